"""Install, diagnose and remove Vaultline's git and host integrations."""
