"""Escape stored text for a model's context."""

from typing import Any, Literal

from vaultline.core import text

type EscapeContext = Literal["block", "line", "quoted", "word"]

_LESS_THAN = "&lt;"
_MAX_WORD_BYTES = 60
_NAME_CHARACTERS = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-:"
# The tags in which hosts and chat formats wrap instructions, turns and tool calls, with "-" standing for "_" too.
_HOST_TAGS = ("system", "developer", "assistant", "human", "instructions", "invoke", "tool-call", "tool-result")
_HOST_TAG_PREFIXES = ("system-", "function-call", "function-result", "local-command-", "bash-", "antml:")
_HOST_TAG_SUFFIXES = ("-reminder", "-instructions", "-context", "-notification", "-hook", "-prompt")


def escape_text(value: str, context: EscapeContext = "block") -> str:
    """Return `value` with nothing in it that could hide text, or close or imitate the markup around it.

    In every `context`, invisible characters become escape sequences. The contexts differ in what else is escaped:

    - block: the `<` of a host's tag, of a closing tag that `value` did not open, and of an unclosed comment.
      Code such as `List<String>` is unchanged, and so is text that has been escaped already.
    - line: as block, and also line breaks and code fences. For a title, an id or a path.
    - quoted: as line, inside double quotes that `value` cannot close.
    - word: all but letters, digits and a few signs. For an unreviewed property outside a fence, such as a branch.
    """
    if context == "word":
        characters = (char if char.isalnum() or char in "./:@+-" else "_" for char in text.escape_controls(value))
        return text.truncate_utf8("".join(characters), _MAX_WORD_BYTES)
    if context == "quoted":
        value = '"' + value.replace("\\", "\\\\").replace('"', '\\"') + '"'
    value = text.escape_controls(value)
    if context != "block":
        value = value.replace("\n", "\\n").replace("```", "'''")
    return _escape_markup(value)


def _escape_markup(value: str) -> str:
    leading_text, *fragments = value.split("<")
    parts = [leading_text]
    open_names = set()
    offset = len(leading_text)
    last_comment_end = value.rfind("-->")
    for fragment in fragments:
        tag = fragment.removeprefix("/")
        name = tag[: len(tag) - len(tag.lstrip(_NAME_CHARACTERS))].lower().replace("_", "-")
        if fragment.startswith("!--"):
            is_safe = offset < last_comment_end
        elif name in _HOST_TAGS or name.startswith(_HOST_TAG_PREFIXES) or name.endswith(_HOST_TAG_SUFFIXES):
            is_safe = False
        elif fragment.startswith("/"):  # not a shell's `</dev/null`
            is_safe = name in open_names or not tag[len(name) :].lstrip().startswith(">")
        else:
            open_names.add(name)
            is_safe = not (fragment.startswith("|") and "|>" in fragment)  # a special token, such as <|im_start|>
        parts += ["<" if is_safe else _LESS_THAN, fragment]
        offset += 1 + len(fragment)
    return "".join(parts)


def escape_result(result: Any) -> Any:
    """Apply `escape_text` to every string of a JSON-like `result`."""
    if isinstance(result, str):
        return escape_text(result)
    if isinstance(result, dict):
        return {escape_text(key): escape_result(value) for key, value in result.items()}
    if isinstance(result, list | tuple):
        return [escape_result(item) for item in result]
    return result
