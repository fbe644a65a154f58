"""Resolve sync conflicts. The discarded side is archived, never deleted."""

import difflib
import itertools
import os
import posixpath
from typing import TypedDict

from vaultline.core import files, text
from vaultline.core.errors import RefusedError
from vaultline.lifecycle.memory import approval, leases, lookup
from vaultline.lifecycle.store import conflict_copies, layout, listing, notes, undo_journal, writer
from vaultline.lifecycle.store.catalog import Catalog
from vaultline.lifecycle.store.vault import Vault
from vaultline.lifecycle.workspace import Workspace

SIDES = ("original", "copy", "both")


class ResolveResult(TypedDict):
    path: str
    status: str


def find_probable_copies(catalog: Catalog) -> dict[str, str]:
    """Map each served note named like `name (1).md` to `name.md`, if that is also served and nearly identical.

    No shared id proves that they are the same note, so both stay served until the user decides.
    """
    min_percent = catalog.vault.policy.notes.copy_similarity_percent

    def read_text(note: notes.Note) -> str:
        current_note = catalog.read_note(note)
        return notes.append_properties(current_note, notes.get_visible_text(current_note.body))

    originals = {}
    for path, copy in catalog.notes.items():
        original = catalog.notes.get(conflict_copies.strip_copy_suffix(path))
        if original is None or original is copy or not (catalog.is_served(copy) and catalog.is_served(original)):
            continue
        if copy.get("id") and original.get("id"):  # equal ids are in `catalog.conflicts`; different ones are two notes
            continue
        if 100 * conflict_copies.compute_similarity(read_text(copy), read_text(original)) >= min_percent:
            originals[path] = original.path
    return originals


def find_file_conflicts(catalog: Catalog) -> dict[str, str]:
    """Map each conflict copy that is resolved as a whole file, rather than as a note, to its original's path."""
    vault = catalog.vault
    originals = find_probable_copies(catalog)
    for path in sorted(listing.Listing(vault.root, [""], suffixes=("",), excluded=(layout.CONFLICTS,)).files):
        original = conflict_copies.get_original_path(path)
        if not original:
            continue
        note = catalog.notes.get(path)
        if note is None or catalog.is_from_other_device(note) or os.path.isdir(vault.get_path(original)):
            originals[path] = original
    return originals


def _should_merge(vault: Vault, original: str) -> bool:
    """Return whether keeping both sides merges their lines, because the file `original` must be unique."""
    return original in (layout.PRIVATE_TERMS, *vault.profile_paths.values())


def list_allowed_sides(vault: Vault, original: str) -> tuple[str, ...]:
    """Return the valid values of `keep`. A required file must be unique, so "both" needs a merge."""
    if original in layout.REQUIRED_FILES and not _should_merge(vault, original):
        return ("original", "copy")
    return SIDES


def _require_side(vault: Vault, original: str, keep: str) -> None:
    if keep not in list_allowed_sides(vault, original):
        raise RefusedError(f"cannot keep both sides of {original}", "merge the two manually, then keep the original")


def resolve_conflict(workspace: Workspace, name: str, keep: str, lease_id: str | None = None) -> ResolveResult:
    for vault in workspace.vaults:
        path = _get_relative_path(vault, name)
        has_copy_name = conflict_copies.get_original_path(path) or conflict_copies.strip_copy_suffix(path) != path
        if not (has_copy_name and os.path.lexists(vault.get_path(path))):
            continue
        with leases.lock_vault(workspace, vault, lease_id):
            original = find_file_conflicts(Catalog(vault)).get(path)
            if original:
                kept_path = resolve_file_conflict(vault, path, original, keep)
                return {"path": vault.get_path(kept_path), "status": "resolved"}
        return _resolve_note_conflict(workspace, vault.qualify_path(path), keep, lease_id)
    return _resolve_note_conflict(workspace, name, keep, lease_id)


def _get_relative_path(vault: Vault, name: str) -> str:
    """Convert `name`, as shown by `review`, `sync` or a file manager, to a path relative to `vault`."""
    path = name.removeprefix(vault.root + os.sep).replace(os.sep, "/")
    if os.path.lexists(vault.get_path(path)):
        return path
    return path.removeprefix(os.path.basename(vault.root) + "/")


def _make_archive_path(original: str) -> str:
    return f"{layout.CONFLICTS}/{os.urandom(3).hex()}-{layout.get_file_name(original)}"


def resolve_file_conflict(vault: Vault, copy: str, original: str, keep: str) -> str:
    """Return the path of the kept file. `original` may be a directory. The caller holds the write lock."""
    _require_side(vault, original, keep)
    has_original = os.path.lexists(vault.get_path(original))
    if keep == "original":
        if not has_original:
            raise RefusedError("the original no longer exists", "use `--keep copy`")
        if conflict_copies.get_original_path(copy):
            writer.move_file(vault, copy, layout.CONFLICTS)
        else:  # `forget` finds the archived copy by the name of its original
            undo_journal.move_file(vault, copy, _make_archive_path(original))
        return original
    target = original
    if has_original and keep == "copy":
        writer.move_file(vault, original, layout.CONFLICTS)
    elif has_original:
        stem, extension = os.path.splitext(original)
        names = (f"{stem}-{number}{extension}" for number in itertools.count(2))
        target = next(name for name in names if not os.path.lexists(vault.get_path(name)))
    undo_journal.move_file(vault, copy, target)
    vault.has_new_text = True
    return target


def _resolve_note_conflict(workspace: Workspace, name: str, keep: str, lease_id: str | None) -> ResolveResult:
    with approval.lock_note(workspace, name, lease_id) as note_ref:
        return {"path": note_ref.catalog.vault.get_path(resolve_conflict_locked(note_ref, keep)), "status": "resolved"}


def resolve_conflict_locked(note_ref: lookup.NoteRef, keep: str) -> str:
    """Return the path of the kept note. The caller holds the write lock."""
    catalog, copy = note_ref
    vault = catalog.vault
    original = catalog.conflicts.get(copy.path)
    if original is None:
        raise RefusedError("the note is not a conflict copy", "`vaultline review` lists them by path")
    if keep != "original" and copy.problem:
        raise RefusedError(f"the copy {copy.reason}")
    _require_side(vault, original, keep)
    if keep == "both" and _should_merge(vault, original):
        _merge_lines(vault, copy, notes.read_note(vault, original))
        writer.move_file(vault, copy.path, layout.CONFLICTS)
        return original
    if keep == "both":
        new_id = writer.generate_id("note")
        writer.update_note(vault, copy, {"id": new_id})
        path = posixpath.join(posixpath.dirname(copy.path), writer.build_file_name(copy.title, new_id))
        undo_journal.move_file(vault, copy.path, path)
        return path
    if keep == "copy":
        original_data = files.read_bytes(vault.get_path(original))
        if original_data is not None:
            undo_journal.write_file(vault, _make_archive_path(original), original_data)
        undo_journal.write_file(vault, original, copy.data, expected_data=original_data)
        vault.has_new_text = True
    elif not os.path.lexists(vault.get_path(original)):
        raise RefusedError("the original no longer exists", "use `--keep copy`, or `vaultline forget` it")
    writer.move_file(vault, copy.path, layout.CONFLICTS)
    return original


def _merge_lines(vault: Vault, copy: notes.Note, original: notes.Note) -> None:
    """Insert the lines that only `copy` has into `original`, each after the original's lines of the same hunk."""
    original_lines = text.normalize_newlines(original.body).splitlines()
    copy_lines = text.normalize_newlines(writer.strip_markers(vault, copy.body)).splitlines()
    lines = []
    matcher = difflib.SequenceMatcher(None, original_lines, copy_lines, autojunk=False)
    for _, original_start, original_end, copy_start, copy_end in matcher.get_opcodes():
        lines += original_lines[original_start:original_end]
        lines += [line for line in copy_lines[copy_start:copy_end] if line not in original_lines]
    writer.update_note(vault, original, {}, "\n".join(lines) + "\n")
