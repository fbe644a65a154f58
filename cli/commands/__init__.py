"""Command modules. Each is imported only when one of its commands is needed."""
