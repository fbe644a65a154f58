"""Write and move a vault's files, recording each step for rollback while a transaction is open."""

import contextlib
import os
from collections.abc import Iterator
from typing import Protocol

from vaultline.core import files

_ABSENT_DIGEST = ""


class JournaledVault(Protocol):
    journal: list[Step] | None
    was_written: bool
    has_new_text: bool

    def get_path(self, relative_path: str) -> str: ...


class WriteStep:
    def __init__(self, file: str, new_data: bytes) -> None:
        self.file = file
        self.new_data = new_data
        self.old_data = files.read_bytes(file)
        self.old_stat = None if self.old_data is None else os.stat(file)

    def record_digests(self, expected: dict[str, str]) -> None:
        expected[self.file] = files.hash_chunks([self.new_data])

    def undo_change(self) -> None:
        if self.old_data is None or self.old_stat is None:
            files.remove_file(self.file)
            return
        files.write_atomic(self.file, self.old_data, expected_content=self.new_data)
        # Restore the mtime: it is the creation time of a note without a date.
        os.utime(self.file, ns=(self.old_stat.st_atime_ns, self.old_stat.st_mtime_ns))


class MoveStep:
    def __init__(self, source: str, target: str) -> None:
        self.source = source
        self.target = target
        self.digest = compute_digest(source)

    def record_digests(self, expected: dict[str, str]) -> None:
        expected[self.source] = _ABSENT_DIGEST
        expected[self.target] = self.digest

    def undo_change(self) -> None:
        files.move_file(self.target, self.source)


Step = WriteStep | MoveStep


def compute_digest(file: str) -> str:
    """Return a digest of the symlink, directory or file at `file`, or `_ABSENT_DIGEST` if it does not exist."""
    if not os.path.lexists(file):
        return _ABSENT_DIGEST
    if os.path.islink(file):
        return files.hash_chunks([b"link", os.fsencode(os.readlink(file))])
    if os.path.isdir(file):
        names = sorted(os.listdir(file))
        return files.hash_chunks(os.fsencode(f"{name}\0{compute_digest(os.path.join(file, name))}") for name in names)
    return files.hash_chunks(files.iter_chunks(file)) if os.path.isfile(file) else "special"


def write_file(vault: JournaledVault, path: str, data: bytes, expected_data: bytes | None = None) -> None:
    file = vault.get_path(path)
    step = None if vault.journal is None else WriteStep(file, data)
    files.write_atomic(file, data, expected_content=expected_data)
    _record_step(vault, step)


def move_file(vault: JournaledVault, source: str, target: str) -> None:
    step = None if vault.journal is None else MoveStep(vault.get_path(source), vault.get_path(target))
    files.move_file(vault.get_path(source), vault.get_path(target))
    _record_step(vault, step)


def _record_step(vault: JournaledVault, step: Step | None) -> None:
    vault.was_written = True
    if step and vault.journal is not None:
        vault.journal.append(step)


@contextlib.contextmanager
def open_transaction(vault: JournaledVault) -> Iterator[list[Step]]:
    """Yield the list of steps taken in the block. An exception undoes them, unless their files have changed since."""
    steps: list[Step] = []
    vault.journal = steps
    try:
        yield steps
    except Exception:
        if not list_changed_files(steps):
            undo_steps(vault, steps)
        raise
    finally:
        vault.journal = None


def list_changed_files(steps: list[Step]) -> list[str]:
    """Return the files that have changed since `steps` were applied."""
    expected: dict[str, str] = {}
    for step in steps:
        step.record_digests(expected)
    return [file for file, digest in expected.items() if compute_digest(file) != digest]


def undo_steps(vault: JournaledVault, steps: list[Step]) -> None:
    """Undo `steps` in reverse order, popping each once it is undone, so that an interrupted undo can resume."""
    while steps:
        steps[-1].undo_change()
        steps.pop()
        vault.was_written = True
        vault.has_new_text = True
