"""Static analysis of shell scripts with tree-sitter. It finds mistakes, not deliberate obfuscation.

`parser.parse_script` returns a script's commands. Importing it loads tree-sitter; importing `command` does not.
"""
