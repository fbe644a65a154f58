"""Logseq's conventions for page titles, backups and hidden files."""

import os
import re

from vaultline.core import files

SETTINGS_DIRECTORY = "logseq"
BACKUP_DIRECTORIES = ("logseq/bak/", "logseq/version-files/")
_TITLE_PROPERTY_PATTERN = r"(?i)\s*(?:[^\s:]+::.*\n)*?title::[ \t]+(?P<title>\S.*)"
_EDN_STRING_PATTERN = r'"(?:[^"\\]|\\.)*+"'


def get_config_path(graph_root: str) -> str:
    return os.path.join(graph_root, SETTINGS_DIRECTORY, "config.edn")


def find_enclosing_graph(path: str) -> str | None:
    """Return the root of the nearest graph above `path`."""
    parent = os.path.dirname(path)
    if parent == path:
        return None
    return parent if os.path.isfile(get_config_path(parent)) else find_enclosing_graph(parent)


def read_hidden_prefixes(graph_root: str) -> list[str]:
    """Return the path prefixes under `:hidden` in the graph's configuration, relative to `graph_root`."""
    try:
        config = (files.read_bytes(get_config_path(graph_root)) or b"").decode("utf-8", "replace")
    except OSError:
        return []
    if ":hidden" not in config:
        return []
    without_comments = re.sub(rf"({_EDN_STRING_PATTERN})|;.*", r"\1", config)
    vector = re.search(rf":hidden\s*\[((?:[\s,]|{_EDN_STRING_PATTERN})*+)\]", without_comments)
    return [quoted[1:-1].removeprefix("/") for quoted in re.findall(_EDN_STRING_PATTERN, vector[1])] if vector else []


def parse_title_property(body: str) -> str:
    """Return the value of `title::` among the `key:: value` lines that start `body`, or ""."""
    match = re.match(_TITLE_PROPERTY_PATTERN, body) if "::" in body else None
    return match["title"].strip() if match else ""


def decode_page_name(stem: str, file_path: str) -> str:
    """Return the page name that `stem` encodes, or "" if `file_path` is not a page of a graph."""
    may_be_page = "___" in stem or "%" in stem or f"{os.sep}pages{os.sep}" in os.path.normpath(file_path)
    if not (may_be_page and find_enclosing_graph(os.path.abspath(file_path))):
        return ""
    decoded = re.sub(r"(?i)%([0-7][0-9a-f])", lambda escape: chr(int(escape[1], 16)), stem.replace("___", "/"))
    return "/".join(filter(None, decoded.split("/")))
