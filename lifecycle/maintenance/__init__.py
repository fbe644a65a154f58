"""Maintenance tasks: warming caches, updating indexes after writes, and deleting expired data."""
