"""The vault on disk: its layout, and reading and writing notes."""
