"""The progress and result of an import."""

import contextlib
from collections.abc import Callable, Iterator
from typing import TypedDict, final

from vaultline.core.errors import VaultlineError
from vaultline.guards import redaction
from vaultline.lifecycle.importers import parser
from vaultline.lifecycle.store.vault import Vault

ProgressCallback = Callable[[int, int], None]
"""Called with the number of completed items and the total."""


class UnmappedFile(TypedDict):
    path: str
    reason: str


class ImportResult(TypedDict):
    source: str
    path: str
    paths: list[str]
    """All the roots that were read. `path` is the first."""
    dry_run: bool
    added: int
    unmapped: list[UnmappedFile]
    skipped: list[UnmappedFile]
    """The files that were excluded deliberately."""


@final
class NoteImportResult(ImportResult):
    approved: int
    known: int
    retired: int
    redacted: int


@final
class SessionImportResult(ImportResult):
    chats: int
    candidates: int
    """The number of new candidates created from the user's requests to remember something."""


class ImportReport:
    def __init__(self, vault: Vault, source: str, roots: list[str], dry_run: bool) -> None:
        self._vault = vault
        self.failures: list[UnmappedFile] = []
        self.result = NoteImportResult(
            source=source,
            path=roots[0],
            paths=roots,
            dry_run=dry_run,
            added=0,
            approved=0,
            known=0,
            retired=0,
            redacted=0,
            unmapped=[],
            skipped=[],
        )

    @contextlib.contextmanager
    def record_errors(self, name: str) -> Iterator[None]:
        """Record an error in the file `name` and suppress it, so that the import continues."""
        try:
            yield
        except (VaultlineError, PermissionError) as error:
            unmapped = UnmappedFile(path=name, reason=str(error))
            self.result["unmapped"].append(unmapped)
            if not isinstance(error, parser.InactiveSourceError):
                self.failures.append(unmapped)

    def record_skipped(self, name: str, reason: str) -> None:
        path = redaction.redact_name(name, self._vault.guard_context)
        self.result["skipped"].append(UnmappedFile(path=path, reason=reason))
