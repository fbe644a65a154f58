"""Input sources for the guards: the index, the work tree and commits."""
