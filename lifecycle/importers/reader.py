"""Read the root directories of an import into chunks."""

import os

from vaultline.guards import redaction
from vaultline.lifecycle.importers import parser, previous_imports
from vaultline.lifecycle.importers.results import ImportReport
from vaultline.lifecycle.importers.sources import NoteSource
from vaultline.lifecycle.store import external_listing, listing
from vaultline.lifecycle.workspace import Workspace


class SourceSnapshot:
    """The chunks of every file under `roots`, keyed by location."""

    def __init__(self, workspace: Workspace, source: NoteSource, roots: list[str], report: ImportReport) -> None:
        self._workspace = workspace
        self._vault = workspace.vault
        self.source = source
        self.roots = roots
        self._report = report
        self._resolver = previous_imports.LocationResolver(workspace)
        self.chunks_by_location: dict[str, list[parser.Chunk]] = {}
        self.unread_locations: set[str] = set()
        first_root, *other_roots = roots
        self._read_root(first_root, "")
        for root in other_roots:
            self._read_root(root, f"{os.path.basename(root)}/")

    def _read_root(self, root: str, prefix: str) -> None:
        map_path = self.source.build_mapper(root, self._workspace.connection.device_id)
        if os.path.isfile(root):
            root, name = os.path.split(root)
            facts_by_path = {name: listing.convert_stat(os.stat(os.path.join(root, name)), 0)}
        else:
            scan = external_listing.CollectionListing(
                root, listing.ANY_SUFFIX, report_skipped=True, allow_vault_root=True
            )
            facts_by_path = scan.files
            if scan.invalid_pattern_count:
                reason = "in Obsidian's settings has a regular expression that cannot be compiled"
                self._report.record_skipped("userIgnoreFilters", reason)
            for path, reason in sorted(scan.skipped.items()):
                self._report.record_skipped(prefix + path, reason)
                if reason == external_listing.LOGSEQ_BACKUP:  # retires a note that was imported from it
                    self.chunks_by_location[self._resolver.get_location(os.path.join(root, path))] = []
        superseded_names: set[str] = set()
        for path, facts in facts_by_path.items():
            superseded_names.update(parser.list_superseded_names(self._vault, os.path.join(root, path), facts))
        for path, facts in sorted(facts_by_path.items()):
            file_path = os.path.join(root, path)
            name = redaction.redact_name(prefix + path, self._vault.guard_context)
            location = self._resolver.get_location(file_path)
            self.unread_locations.add(location)
            with self._report.record_errors(name):
                try:
                    chunks = parser.read_chunks(
                        self._vault,
                        file_path,
                        name,
                        facts,
                        map_path(path),
                        superseded_names,
                        self.source.split_sections,
                    )
                except parser.InactiveSourceError:
                    self.chunks_by_location[location] = []
                    raise
                self.chunks_by_location[location] = chunks
                if any(chunk.is_redacted for chunk in chunks):
                    self._report.result["redacted"] += 1
        self.unread_locations -= self.chunks_by_location.keys()

    def filter_retained(self, locations: list[str], roots: list[str]) -> set[str]:
        """Return the `locations` that this import neither read nor found to be deleted under `roots`."""
        return {
            location
            for location in locations
            if location not in self.chunks_by_location
            if location in self.unread_locations or not self._resolver.is_deleted(location, roots)
        }
