"""Recognize the parts of a private note that are public: commands, source code and well-known licences.

When in doubt, text is private. The rules are in `policies/public_text.toml`.
"""

import functools
import os
import re
from collections.abc import Sequence
from typing import Any

from vaultline import policies
from vaultline.core import files
from vaultline.core.cache import Cache

_POLICY_PATH = os.path.join(policies.DATA_DIRECTORY, "public_text.toml")
_LINE_PREFIX_PATTERN = r"[\s>]*(?:[-*+] +|\d+\. +)?"
_PROMPT_PATTERN = r"(?:\$|PS[^>]*>) +"
_COMMAND_PREFIX_PATTERN = r"(?:sudo +|[A-Z_]+=\S* +)*"
_CODE_SPAN_PATTERN = r"(?<!`)(`{1,2})([^`\n]+)\1(?!`)"
_PLAIN_WORDS_PATTERN = r"(?<![\w./-])(?:[^\W\d_]+,? ?)+"
_CODE_HINTS = (" -", "&&", "||", "$ ", "> ", ";", "{")
_FIELD_SEPARATORS = str.maketrans(dict.fromkeys(',;|":', " "))
_MAX_LINE_CHARS = 2000  # only this prefix of a line is classified, which bounds the time for a pasted log
_SHINGLE_WORDS = 6


class Classifier:
    def __init__(self, cache: Cache) -> None:
        signature = files.read_signature(_POLICY_PATH)
        self._rules: dict[str, Any] = cache.get_or_compute("public-text", signature, _read_rules)
        self._languages = set(self._rules["languages"].split())
        self._programs = set(self._rules["programs"].split())
        self._stop_words = set(self._rules["stop_words"].split())

    def is_code_block(self, language: str, block: Sequence[str]) -> bool:
        """Return whether a fenced or indented block is code, as opposed to data or prose."""
        rules = self._rules
        lines = [line.lstrip(" \t>").rstrip()[:_MAX_LINE_CHARS] for line in block if any(map(str.isalnum, line))]
        lines = [line for line in lines if not re.match(rules["comment"], line)]
        if language.lower() in self._languages:
            record_count = sum(map(self.has_record_value, lines))
            return bool(record_count < max(rules["tagged_data_lines"], len(lines) * rules["tagged_data_percent"] / 100))
        if 100 * sum(map(self._is_data, lines)) >= len(lines) * rules["data_percent"]:
            return False
        code_count = sum(self._has_command_prefix(line) or bool(re.search(rules["syntax"], line)) for line in lines)
        return bool(100 * code_count >= len(lines) * rules["code_percent"])

    def is_code_line(self, line: str) -> bool:
        """Return whether a line outside a code block is, as a whole, a command or a statement."""
        if len(line) > _MAX_LINE_CHARS or not any(hint in line for hint in _CODE_HINTS):
            return False
        line = re.sub(f"^{_LINE_PREFIX_PATTERN}", "", line).rstrip()
        shell_pattern = f"^{_PROMPT_PATTERN}|{self._rules['shell_syntax']}"
        is_command = self._has_command_prefix(line) and re.search(shell_pattern, line)
        return bool(is_command or re.search(self._rules["statement"], line)) and not self._is_data(line)

    def join_code_spans(self, text: str) -> str:
        """Join the words of each inline code span, so that the span counts as one word of its sentence."""

        def join_words(match: re.Match[str]) -> str:
            return match[0] if self._is_data(match[2][:_MAX_LINE_CHARS]) else "_".join(match[0].split())

        return re.sub(_CODE_SPAN_PATTERN, join_words, text) if "`" in text else text

    def remove_licences(self, text: str) -> str:
        """Replace each long run of a well-known licence's words with a paragraph break."""
        if not re.search(self._rules["licence_hint"], text):
            return text
        words = list(re.finditer(r"\w+", text))
        known_shingles = _load_licence_shingles()
        runs: list[list[int]] = []
        for start, shingle in enumerate(_list_shingles([word[0].lower() for word in words])):
            if shingle in known_shingles:
                if not runs or runs[-1][1] < start:
                    runs.append([start, start])
                runs[-1][1] = start + _SHINGLE_WORDS
        private_parts = []
        offset = 0
        for start, end in runs:
            if end - start >= self._rules["licence_words"]:
                private_parts.append(text[offset : words[start].start()])
                offset = words[end - 1].end()
        return "\n\n".join([*private_parts, text[offset:]])

    def _has_command_prefix(self, line: str) -> bool:
        match = re.match(rf"(?P<prompt>{_PROMPT_PATTERN})?{_COMMAND_PREFIX_PATTERN}(?P<program>\S+)", line)
        return bool(match and (match["prompt"] or match["program"] in self._programs or line.startswith("./")))

    def has_record_value(self, line: str) -> bool:
        return bool(re.search(self._rules["record_value"], line))

    def _is_data(self, line: str) -> bool:
        return self.has_record_value(line) or self._has_sentence(line)

    def _has_sentence(self, line: str) -> bool:
        runs = (run.lower().replace(",", "").split() for run in re.findall(_PLAIN_WORDS_PATTERN, line))
        return any(
            len(run) >= self._rules["sentence_words"]
            and sum(word in self._stop_words for word in run) >= self._rules["sentence_stop_words"]
            for run in runs
        )


def separate_fields(row: str) -> str:
    """Put spaces between the fields of a CSV or JSON row, which would otherwise count as one word."""
    return row.translate(_FIELD_SEPARATORS)


def _read_rules() -> dict[str, Any]:
    import tomllib

    with open(_POLICY_PATH, "rb") as file:
        return tomllib.load(file)


def _list_shingles(words: list[str]) -> list[tuple[str, ...]]:
    return list(zip(*(words[offset:] for offset in range(_SHINGLE_WORDS)), strict=False))


@functools.cache
def _load_licence_shingles() -> set[tuple[str, ...]]:
    from identify.vendor.licenses import LICENSES  # slow to index, and few notes quote a licence

    return {shingle for _, licence in LICENSES for shingle in _list_shingles(re.findall(r"\w+", licence.lower()))}
