"""The command-line interface. Each command parses its arguments, calls one function and renders the result."""
