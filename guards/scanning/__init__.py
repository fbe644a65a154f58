"""Extract and decode text from files of any type and size, and run the text guards on it."""
