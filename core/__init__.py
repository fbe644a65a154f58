"""Low-level utilities: errors, git, files, paths, processes, the cache and the clock.

Hooks import this layer at every prompt, so it avoids slow imports such as `pathlib` and `dataclasses`.
"""

VERSION = "0.3.0"
