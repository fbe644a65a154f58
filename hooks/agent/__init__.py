"""Handlers for host events. The hook always exits with status 0, and reports a failure to load memory.

Handlers use only the types in `hosts.events`. Host-specific names and formats belong in the host's adapter.
"""
