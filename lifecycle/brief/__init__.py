"""The brief: the memory that is injected at the start of a session."""
