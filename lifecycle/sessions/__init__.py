"""Per-session state and text handling: the caller, quota, links, captured turns, triggers and escaping."""
