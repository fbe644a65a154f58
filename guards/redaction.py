"""Redact matched values from output and stored data."""

import re

from vaultline.core.text import encode_utf8
from vaultline.guards.context import VAULT_WRITE, Context
from vaultline.guards.findings import Hit
from vaultline.guards.rules import secret
from vaultline.guards.scanning import decoders, text_scan

REDACTED = "[redacted]"
_NON_SPACE_BYTES = bytes(range(ord("!"), 256))


def find_secrets(text: str, context: Context) -> list[Hit]:
    """Return the secrets in `text`, which is bound for the vault or a model. Pragmas are ignored."""
    return [hit for hit in text_scan.scan_text(encode_utf8(text), context) if hit.rule == secret.RULE]


def find_secrets_before_write(text: str, context: Context) -> list[Hit]:
    """Return the secrets in `text` under the strictest rules, which include those for prose."""
    return find_secrets(text, context.derive_context(VAULT_WRITE))


def redact_secrets(text: str, context: Context) -> str:
    """Return `text` with every value redacted that `find_secrets_before_write` reports."""
    context = context.derive_context(VAULT_WRITE)
    lines = _redact_encoded(_redact_spans(encode_utf8(text), context), context).split(b"\n")
    hits = text_scan.scan_text(b"\n".join(lines), context)
    for line_number in secret.get_line_numbers(hits):  # an escaped secret has no span, so redact its whole line
        lines[line_number - 1] = REDACTED.encode()
    return b"\n".join(lines).decode("utf-8", "replace")


def _redact_encoded(data: bytes, context: Context) -> bytes:
    """Redact the encoded words, including their continuation lines, on each line that has a secret."""
    encoded_spans = decoders.find_encoded_spans(data, decoders.detect_encodings(data, context.cache))
    hits = [hit for hit in text_scan.scan_text(data, context) if hit.rule == secret.RULE] if encoded_spans else []
    if not hits:
        return data
    secret_lines = secret.get_line_numbers(hits)
    parts = []
    position = counted_offset = 0
    line = 1
    for start, end, _ in encoded_spans:
        line += data.count(b"\n", counted_offset, start)
        counted_offset = start
        if line not in secret_lines or end <= position:
            continue
        if start >= position:
            parts += [data[position:start].rstrip(_NON_SPACE_BYTES), REDACTED.encode()]
        space = re.compile(rb"\s").search(data, end)
        position = space.start() if space else len(data)
    data = b"".join([*parts, data[position:]])
    for value in {hit.value for hit in hits}:  # the name may be encoded while the value is plain
        data = data.replace(value, REDACTED.encode())
    return data


def _redact_spans(data: bytes, context: Context) -> bytes:
    text = text_scan.prefilter_text(data, context)
    if not text.triggers:
        return data
    parts = []
    position = 0
    for hit in secret.in_text(text, context):
        start, end = hit.span
        parts += [data[position:start], REDACTED.encode()]
        position = end
    return b"".join([*parts, data[position:]])


def redact_name(path: str, context: Context) -> str:
    """Return `path`, a file path or a ref name, with its private components redacted."""

    def is_private(part: str) -> bool:
        return bool(text_scan.scan_text(encode_utf8(part), context))

    if not is_private(path):
        return path
    redacted_path = "/".join(REDACTED if is_private(part) else part for part in path.split("/"))
    return REDACTED if is_private(redacted_path) else redacted_path
