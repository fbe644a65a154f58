"""The model behind the review screen: rows, details, decisions and undo."""
