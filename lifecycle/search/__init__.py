"""Index, rank and excerpt notes for a query."""
