"""Link sessions. Each membership is a record in the vault, so a link works across hosts and devices."""

import secrets
from collections.abc import Iterator
from typing import NamedTuple, TypedDict

from vaultline.core import clock, text
from vaultline.core.errors import RefusedError, UsageError
from vaultline.lifecycle.sessions import history, shareable_labels, untrusted_text
from vaultline.lifecycle.sessions.escaping import escape_text
from vaultline.lifecycle.store import layout, markdown, notes, status_codes, usage_ledger, writer
from vaultline.lifecycle.store.catalog import Catalog
from vaultline.lifecycle.store.vault import Vault
from vaultline.lifecycle.workspace import Workspace

_CODE_ALPHABET = "ABCDEFGHJKMNPQRSTUVWXYZ23456789"  # omits the ambiguous I, L, O, 0 and 1
_CODE_LENGTH = 6
_MAX_WITHHELD_NOTICES = 3


class LinkResult(TypedDict):
    code: str
    chats: int


class UnlinkResult(TypedDict):
    left: list[str]


class _LinkUpdate(NamedTuple):
    """A handoff or a turn of another member of the link."""

    timestamp: float
    key: str
    label: str
    text: str


def _require_session(workspace: Workspace) -> usage_ledger.Session:
    if workspace.session is None:
        raise UsageError("`link` and `unlink` work only inside a chat", "ask for it in a chat, with the `link` skill")
    return workspace.session


def _list_members(workspace: Workspace) -> list[notes.Note]:
    links = Catalog(workspace.vault, layout.LINKS).list_notes(layout.LINKS)
    return [note for note in links if note.status == status_codes.ACTIVE]


def link_session(workspace: Workspace, code: str | None = None) -> LinkResult:
    session = _require_session(workspace)
    members = _list_members(workspace)
    if code:
        code = code.strip().upper()
        if not any(note.get("code") == code for note in members):
            raise RefusedError("no active link has that code", "if it is from another computer, sync the vault first")
    else:
        code = session.get_value("link") or "".join(secrets.choice(_CODE_ALPHABET) for _ in range(_CODE_LENGTH))
    member_keys = {note.get("chat") for note in members if note.get("code") == code}
    if session.key not in member_keys:
        unlink_session(workspace)
        fields = {**workspace.build_provenance(), "status": status_codes.ACTIVE, "code": code}
        writer.create_note(workspace.vault, layout.LINKS, "link", "Link", "", fields)
    session.set_values(link=code)
    return {"code": code, "chats": len(member_keys | {session.key})}


def unlink_session(workspace: Workspace) -> UnlinkResult:
    session = _require_session(workspace)
    vault = workspace.vault
    memberships = [note for note in _list_members(workspace) if note.get("chat") == session.key]
    for note in memberships:
        writer.update_note(vault, notes.read_note(vault, note.path), {"status": status_codes.ENDED})
        writer.move_file(vault, note.path, f"{layout.ARCHIVE}/links")
    session.set_values(link="")
    return {"left": [note.get("code") for note in memberships]}


def get_message_code(session: usage_ledger.Session | None) -> str:
    """Return the code of the link to which a plain handoff of `session` is a message, or "" if the user is stopping."""
    return session.get_value("link") if session and not session.get_value("stopping") else ""


def _iter_handoffs(vault: Vault, join_times: dict[str, float]) -> Iterator[_LinkUpdate]:
    catalog = Catalog(vault, layout.HANDOFFS)
    for listed_note in catalog.list_notes(layout.HANDOFFS):
        if listed_note.created < join_times.get(listed_note.get("chat"), float("inf")):
            continue
        note = catalog.read_note(listed_note)
        if catalog.get_status(note) == status_codes.CURRENT:
            label = f"Handoff {escape_text(note.id, 'word')} from a linked {escape_text(note.get('host'), 'word')} chat"
            label = shareable_labels.append_mark(label, note.get_flag("shareable"))
            content = f"{note.title}\n{markdown.render_text(note.body)}"
            yield _LinkUpdate(note.created, text.hash_crc32(note.id), label, content)


def _iter_turns(vault: Vault, join_times: dict[str, float]) -> Iterator[_LinkUpdate]:
    earliest = min(join_times.values(), default=clock.now())
    first_day = f"{layout.HISTORY}/{clock.format_date(earliest - clock.DAY_SECONDS)}"
    metadata_by_path = vault.list_files(layout.HISTORY).files
    paths = [path for path in metadata_by_path if path > first_day and history.parse_session_key(path) in join_times]
    if not paths:  # as with capture off, so the prompt hook need not read the tombstones
        return
    get_cutoff = history.load_cutoff_lookup(vault)
    for path in paths:
        session_key = history.parse_session_key(path)
        for fields, turn in history.read_turns(vault, path, metadata_by_path[path], get_cutoff(path)):
            if turn.timestamp >= int(join_times[session_key]):
                host = escape_text(str(fields.get("host", "")), "word")
                yield _LinkUpdate(turn.timestamp, turn.key, f"A turn of a linked {host} chat", turn.text)


def _list_updates(workspace: Workspace, session: usage_ledger.Session) -> list[_LinkUpdate]:
    """Return the other members' handoffs and turns since each joined, oldest first."""
    code = session.get_value("link")
    join_times = {note.get("chat"): note.created for note in _list_members(workspace) if note.get("code") == code}
    join_times.pop(session.key, None)
    return sorted([*_iter_handoffs(workspace.vault, join_times), *_iter_turns(workspace.vault, join_times)])


def deliver_updates(workspace: Workspace, session: usage_ledger.Session) -> str:
    """Return the updates that `session` has not received, within its quota and the host's limit on hook output."""
    max_bytes = workspace.policy.brief.claude_units // 5 * 4  # the last fifth is reserved for notices and notes
    remaining_bytes = min(session.get_remaining_bytes(usage_ledger.RETRIEVAL), max_bytes)
    delivered_keys = set(session.get_value("given").split())
    new_updates = [update for update in _list_updates(workspace, session) if update.key not in delivered_keys]
    parts = []
    withheld_count = 0
    for update in new_updates:
        part = f"{update.label}:\n{untrusted_text.wrap_in_fence(update.text)}"
        size = len(text.encode_utf8(part))
        if size <= remaining_bytes:
            parts.append(part)
            remaining_bytes -= size
            session.charge_usage(usage_ledger.RETRIEVAL, size)
        elif parts and size <= session.get_remaining_bytes(usage_ledger.RETRIEVAL):
            continue  # deferred to the next prompt
        else:
            withheld_count += 1
            if withheld_count <= _MAX_WITHHELD_NOTICES:
                parts.append(f"{update.label} was held back.")
        delivered_keys.add(update.key)
    session.set_values(given=" ".join(sorted(delivered_keys)))
    if withheld_count:
        parts.append(session.limit_notice)
    return "\n\n".join(parts)
