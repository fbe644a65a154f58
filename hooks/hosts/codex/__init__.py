"""The Codex integration."""
