"""The outbox: the only project directory in which Vaultline deletes files without confirmation."""
