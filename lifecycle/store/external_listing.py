"""List a user's own directory of notes. Serving in place, guarding and importing all use this traversal."""

import os
import re
import unicodedata
from collections.abc import Container, Iterable
from re import Pattern

from vaultline.core import files
from vaultline.lifecycle.store import layout, listing, logseq, obsidian

# The reasons for skipping a path, each worded to follow that path.
NOT_MARKDOWN = "is not Markdown"
HIDDEN = "is hidden, or a program's own"
VAULT = "is a Vaultline vault"
TEMPLATE = "is an Obsidian template"
OBSIDIAN_EXCLUDED = "is among Obsidian's excluded files"
LOGSEQ_HIDDEN = "is hidden by Logseq's config.edn"
LOGSEQ_BACKUP = "is a Logseq backup"
GUARDED_REASONS = (OBSIDIAN_EXCLUDED, LOGSEQ_HIDDEN, LOGSEQ_BACKUP)
"""Files that are skipped for these reasons hold the user's text, so the guard reads them."""

_NODE_MODULES = "node_modules"


def is_vault(path: str) -> bool:
    """Return whether `path` is a Vaultline vault, even a partially synced one."""
    return any(os.path.exists(os.path.join(path, marker_path)) for marker_path in (layout.MANIFEST, layout.CANDIDATES))


def _normalize_prefix(directory: str) -> str:
    """Return `directory` in NFC, with forward slashes and a trailing slash."""
    return unicodedata.normalize("NFC", os.path.join(directory, "").replace(os.sep, "/"))


class _Exclusions:
    """The exclusion rules of the note applications at, above and below `root`.

    A rule that covers all of `root` is dropped, because the user named that directory explicitly.
    """

    def __init__(self, root: str, disabled_reasons: Container[str]) -> None:
        self._root = _normalize_prefix(root)
        self._disabled_reasons = disabled_reasons
        self._prefixes: dict[str, tuple[str, ...]] = {}
        self._patterns: list[tuple[str, Pattern[str]]] = []
        self.settings_files: list[str] = []
        self.invalid_pattern_count = 0

    def _add_prefixes(self, reason: str, base_directory: str, prefixes: Iterable[str]) -> None:
        for prefix in prefixes:
            absolute_path = files.fold_name(_normalize_prefix(base_directory) + prefix)
            if reason not in self._disabled_reasons and not files.fold_name(self._root).startswith(absolute_path):
                self._prefixes[reason] = (*self._prefixes.get(reason, ()), absolute_path)

    def _add_pattern(self, base_directory: str, source: str) -> None:
        try:
            pattern = re.compile(re.sub(r"\(\?<(?=\w)", "(?P<", source), re.IGNORECASE)  # JavaScript's named groups
        except re.error, OverflowError:
            self.invalid_pattern_count += 1
            return
        base = _normalize_prefix(base_directory)
        if not (self._root != base and self._root.startswith(base) and pattern.search(self._root.removeprefix(base))):
            self._patterns.append((base, pattern))

    def load_obsidian_vault(self, directory: str) -> None:
        self.settings_files += obsidian.list_settings_files(directory)
        self._add_prefixes(TEMPLATE, directory, (f"{path}/" for path in obsidian.read_template_paths(directory)))
        if OBSIDIAN_EXCLUDED not in self._disabled_reasons:
            prefixes, patterns = obsidian.read_exclusion_filters(directory)
            self._add_prefixes(OBSIDIAN_EXCLUDED, directory, prefixes)
            for source in patterns:
                self._add_pattern(directory, source)

    def load_logseq_graph(self, directory: str) -> None:
        self.settings_files.append(logseq.get_config_path(directory))
        self._add_prefixes(LOGSEQ_BACKUP, directory, logseq.BACKUP_DIRECTORIES)
        if LOGSEQ_HIDDEN not in self._disabled_reasons:
            self._add_prefixes(LOGSEQ_HIDDEN, directory, logseq.read_hidden_prefixes(directory))

    def match_prefix(self, path: str) -> str:
        """Return the reason that excludes `path` and everything below it, or ""."""
        if not self._prefixes:
            return ""
        absolute_path = files.fold_name(f"{self._root}{path}/")
        return next((reason for reason, prefixes in self._prefixes.items() if absolute_path.startswith(prefixes)), "")

    def match_file(self, path: str) -> str:
        """Return the reason that excludes the file at `path`, or ""."""
        for base, pattern in self._patterns:
            absolute_path = self._root + unicodedata.normalize("NFC", path)
            if absolute_path.startswith(base) and pattern.search(absolute_path.removeprefix(base)):
                return self.match_prefix(path) or OBSIDIAN_EXCLUDED
        return self.match_prefix(path)


class CollectionListing(listing.Listing):
    """The files below `root` that end with one of `suffixes`, without those that their application excludes.

    `omitted_directories` are absolute paths that are not entered. Rules with one of `disabled_reasons` do not apply.
    With `report_skipped`, excluded directories are entered so that `skipped` can name each of their files.
    """

    def __init__(
        self,
        root: str,
        suffixes: tuple[str, ...],
        *,
        omitted_directories: Iterable[str] = (),
        disabled_reasons: Container[str] = (),
        report_skipped: bool = False,
        allow_vault_root: bool = False,
    ) -> None:
        self.skipped: dict[str, str] = {}
        """The reason for each path that is not in `files`. It is complete only with `report_skipped`."""
        self._root = root = os.path.abspath(root)
        self._omitted_prefixes = {files.fold_name(_normalize_prefix(path)) for path in omitted_directories}
        self._report_skipped = report_skipped
        self._allow_vault_root = allow_vault_root
        self._exclusions = exclusions = _Exclusions(root, disabled_reasons)
        if obsidian_vault := obsidian.find_enclosing_vault(root):
            exclusions.load_obsidian_vault(obsidian_vault)
        if logseq_graph := logseq.find_enclosing_graph(root):
            exclusions.load_logseq_graph(logseq_graph)
        super().__init__(root, [layout.ROOT], suffixes)
        for path in list(self.files):
            if reason := exclusions.match_file(path):
                self.skipped[path] = reason
                del self.files[path]
        for file in exclusions.settings_files:
            self.directories[files.get_relative_path(file, root)] = files.read_signature(file)
        self.invalid_pattern_count = exclusions.invalid_pattern_count

    def _add_entries(self, prefix: str, entries: Iterable[os.DirEntry[str]]) -> list[str]:
        by_name = {entry.name: entry for entry in entries}
        directory = os.path.normpath(os.path.join(self._root, prefix))
        may_be_skipped = bool(prefix) or not self._allow_vault_root
        if may_be_skipped and (layout.SYSTEM in by_name or layout.STATE in by_name) and is_vault(directory):
            self.skipped[prefix] = VAULT
            return []
        if obsidian.SETTINGS_DIRECTORY in by_name:
            self._exclusions.load_obsidian_vault(directory)
        if logseq.SETTINGS_DIRECTORY in by_name:
            self._exclusions.load_logseq_graph(directory)
        retained_entries = (entry for name, entry in by_name.items() if name != _NODE_MODULES)
        subdirectories = super()._add_entries(prefix, retained_entries)
        if self._report_skipped:
            self._record_unlisted(prefix, by_name, set(subdirectories))
        return [path for path in subdirectories if self._should_enter(path)]

    def _record_unlisted(self, prefix: str, names: Iterable[str], subdirectories: set[str]) -> None:
        for name in names:
            if prefix + name not in self.files and prefix + name not in subdirectories:
                is_hidden = name == _NODE_MODULES or name.startswith(listing.IGNORED_PREFIXES)
                self.skipped[prefix + name] = HIDDEN if is_hidden else NOT_MARKDOWN

    def _should_enter(self, path: str) -> bool:
        if files.fold_name(_normalize_prefix(os.path.join(self._root, path))) in self._omitted_prefixes:
            return False
        return self._report_skipped or not self._exclusions.match_prefix(path)
