"""Sync a vault between machines, through git or a sync service."""
