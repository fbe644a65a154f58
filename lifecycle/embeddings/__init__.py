"""Semantic search: the embedding model, and the vectors of notes and queries."""
