"""Run the guards for a project, using the private text of its vaults."""
