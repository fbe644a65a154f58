"""The Claude Code integration."""
