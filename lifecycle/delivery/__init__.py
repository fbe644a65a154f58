"""Deliver relevant notes to a session without an explicit search."""
