"""Mark shareable notes in injected text. Private notes are unmarked, which the brief's legend states once."""

SHAREABLE = "shareable"
LEGEND = f"Only what is marked {SHAREABLE} may go into files, commits or pull requests; the rest is private."


def append_mark(source: str, is_shareable: bool) -> str:
    """Return `source`, which is a note's id and any other facts about it, with the mark if `is_shareable`."""
    return f"{source}; {SHAREABLE}" if is_shareable else source
