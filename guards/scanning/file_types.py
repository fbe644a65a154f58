"""Detect a file's format, and whether it is a credential file, from its signature or name."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from vaultline.core import text
from vaultline.guards.findings import Hit
from vaultline.guards.rules import secret

if TYPE_CHECKING:
    from vaultline.policies.models import SecretSettings

PDF = "PDF"
SQLITE = "SQLite"

_SUPPORTED_SIGNATURES = {
    b"PK\x03\x04": "zip",
    b"\x1f\x8b\x08": "gzip",
    b"\xfd7zXZ\0": "xz",
    b"\x28\xb5\x2f\xfd": "Zstandard",
    b"\x50\x2a\x4d\x18": "Zstandard",  # a skippable frame, with which pzstd starts
    b"%PDF-": PDF,
    b"SQLite format 3\0": SQLITE,
    **{b"BZh%d1AY&SY" % level: "bzip2" for level in range(1, 10)},
}
_BLOCKING_SIGNATURES = {b"7z\xbc\xaf\x27\x1c": "7z", b"Rar!\x1a\x07": "RAR"}
_OPAQUE_SIGNATURES = {
    b"# v2 git bundle\n": "a git bundle",
    b"# v3 git bundle\n": "a git bundle",
    b"PACK\0\0\0": "a git pack",
    b"\x04\x22\x4d\x18": "an LZ4 file",
    b"\x02\x21\x4c\x18": "an LZ4 file",
    b"mozLz40\0": "an LZ4 file",
    b"MSCF\0\0\0\0": "a cabinet",
    b"\xed\xab\xee\xdb": "an RPM package",
    b"!<arch>\n": "an ar archive or a Debian package",
    b"hsqs": "a SquashFS image",
    b"xar!\0": "a xar archive",
    b"LZIP\x01": "an lzip file",
    b"\x89LZO\0": "an lzop file",
    b"\x5d\0\0\x80\0": "an LZMA file",
    b"\x1f\x9d\x90": "a compressed file",
    b"\xff\x06\0\0sNaPpY": "a Snappy file",
    b"bvx2": "an LZFSE file",
    b"MSWIM\0": "a Windows image",
    b"QFI\xfb": "a disk image",
    b"Cr24": "a browser extension",
    b"PAR1\x15": "a Parquet file",
    b"Obj\x01": "an Avro file",
    b"PGDMP\x01": "a PostgreSQL dump",
    b"ANDROID BACKUP\n": "an Android backup",
    **{b"\x78" + level: "a zlib stream" for level in (b"\x01", b"\x9c", b"\xda")},
}
_FORMAT_BY_SUFFIX = {"br": "a Brotli file", "dmg": "a disk image", "lzma": "an LZMA file", "msi": "an installer"}
_FORMAT_BY_SIGNATURE = {**_SUPPORTED_SIGNATURES, **_BLOCKING_SIGNATURES, **_OPAQUE_SIGNATURES}
_SIGNATURES = tuple(_FORMAT_BY_SIGNATURE)
_SIGNATURE_PREFIXES = frozenset(signature[:2] for signature in _FORMAT_BY_SIGNATURE)
_TAR_SIGNATURES = (b"ustar\0", b"ustar ")
_TAR_OFFSET = 257

BLOCKING_FORMATS = frozenset(_BLOCKING_SIGNATURES.values())
"""Unsupported archive formats, which block."""
OPAQUE_FORMATS = frozenset(_OPAQUE_SIGNATURES.values())
"""Other unsupported containers, which are reported as gaps and block only in `prepublish`."""

MAX_HEAD_BYTES = 1 << 20  # the maximum read from a password file

_SEQUENCE_PATTERN = rb"\x30(?:[\x00-\x80]|\x81.|\x82..|\x83...)"
_PKCS_OID = rb"\x2a\x86\x48\x86\xf7\x0d\x01"  # 1.2.840.113549.1
_SUN_OID = rb"\x2b\x06\x01\x04\x01\x2a\x02"  # 1.3.6.1.4.1.42.2
_DER_KEY = "a private key"
# (name, header pattern). A key store must also contain a key, because one with only certificates is public.
_KEY_FORMATS = (
    ("a PKCS#12 key store", _SEQUENCE_PATTERN + rb"\x02\x01\x03\x30.*?" + _PKCS_OID + rb"\x0c\x0a\x01[\x01\x02\x05]"),
    ("a Java key store", rb"(?:\xfe\xed\xfe\xed|\xce{4}).*?(?:" + _SUN_OID + rb"(?:\x11\x01|\x13)\x01|SealedObject)"),
    (_DER_KEY, _SEQUENCE_PATTERN + rb"\x02\x01[\x00\x01]" + _SEQUENCE_PATTERN + rb"\x06.[\x2a\x2b\x60]"),  # PKCS#8
    # PKCS#8, encrypted
    (_DER_KEY, _SEQUENCE_PATTERN + _SEQUENCE_PATTERN + rb"\x06." + _PKCS_OID + rb"(?:\x05|\x0c\x01)"),
    (_DER_KEY, _SEQUENCE_PATTERN + rb"\x02\x01\x00\x02[\x41\x81\x82]"),  # RSA or DSA
    (_DER_KEY, _SEQUENCE_PATTERN + rb"\x02\x01\x01\x04[\x1c\x20\x30\x42]"),  # elliptic curve
    ("a KeePass database", rb"\x03\xd9\xa2\x9a"),
    ("a macOS keychain", rb"kych\x00\x01"),
)
_KEY_SIGNATURES = (b"\x30", b"\xfe\xed\xfe\xed", b"\xce\xce\xce\xce", b"\x03\xd9\xa2\x9a", b"kych")
_DER_LONG_FORM = 0x80  # plus the number of bytes that hold the length
_ANDROID_DEBUG_ALIAS = "androiddebugkey"  # the alias of a key that app templates ship, and that no app store accepts

_PGPASS_PATTERN = rb"(?m)^(?!#)(?:(?>(?:\\.|[^:\\\n])*):){4}([^\r\n]+)"
_NETRC_PATTERN = rb"(?m)^(?![ \t]*#)[^\n]*?(?<!\S)password\s+(\S+)"
_PASSWORD_FILES = {
    ".pgpass": _PGPASS_PATTERN,
    "pgpass": _PGPASS_PATTERN,
    "pgpass.conf": _PGPASS_PATTERN,
    ".netrc": _NETRC_PATTERN,
    "_netrc": _NETRC_PATTERN,
}
_PLACEHOLDER_PATTERN = rb"""(?i)["']?(?:[$<{%].*[>}%]|\$[A-Z_]+|\*|password|postgres|secret|change.?me)["']?"""


def detect_format(head: bytes) -> str:
    """Return the container format that the signature in `head` indicates, or an empty string."""
    if head[:2] in _SIGNATURE_PREFIXES and head.startswith(_SIGNATURES):
        return next(name for signature, name in _FORMAT_BY_SIGNATURE.items() if head.startswith(signature))
    return "tar" if head.startswith(_TAR_SIGNATURES, _TAR_OFFSET) else ""


def detect_format_by_suffix(path: str) -> str:
    _, dot, suffix = path.rpartition(".")
    return _FORMAT_BY_SUFFIX.get(suffix.lower(), "") if dot else ""


def scan_key_file(head: bytes) -> list[Hit]:
    if not head.startswith(_KEY_SIGNATURES):
        return []
    if _ANDROID_DEBUG_ALIAS.encode() in head or _ANDROID_DEBUG_ALIAS.encode("utf-16-be") in head:
        return []
    for name, pattern in _KEY_FORMATS:
        if re.match(pattern, head, re.DOTALL):
            return [Hit(secret.RULE, f"is {name}", text.hash_sha256(head).encode())]
    return []


def is_truncated_der(content: bytes) -> bool:
    """Return whether `content` is shorter than its DER length field declares, as in a documentation example."""
    if not content.startswith(b"\x30"):
        return False
    first, *rest = content[1:5]
    length = int.from_bytes(rest[: first - _DER_LONG_FORM]) if first > _DER_LONG_FORM else first
    return len(content) < length


def is_password_file(path: str) -> bool:
    return _get_lowercase_name(path) in _PASSWORD_FILES


def _get_lowercase_name(path: str) -> str:
    _, _, name = path.rpartition("/")
    return name.lower()


def scan_password_file(path: str, content: bytes, secrets: SecretSettings) -> Iterator[Hit]:
    """Yield a hit for each password field that is not a placeholder, however weak its value."""
    data = text.decode_bytes(content, "", "replace").encode()
    line = 1
    counted_offset = 0
    for match in re.finditer(_PASSWORD_FILES[_get_lowercase_name(path)], data):
        line += data.count(b"\n", counted_offset, match.start(1))
        counted_offset = match.start(1)
        if not (re.fullmatch(_PLACEHOLDER_PATTERN, match[1]) or re.search(secrets.placeholder.encode(), match[1])):
            yield Hit(secret.RULE, "holds a password in a password file", match[1], line=line)
