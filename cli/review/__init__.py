"""The review screen. Only this package imports Textual.

Textual evaluates the annotations of its callbacks, so do not use `if TYPE_CHECKING:` imports here.
"""
