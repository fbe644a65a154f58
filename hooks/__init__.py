"""Adapters for git, Codex, Claude Code and MCP, and their installation."""
