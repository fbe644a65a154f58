"""Search what happened: captured turns, work records and commit messages. Nobody has reviewed any of it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from vaultline.core import clock, git, text
from vaultline.guards import redaction
from vaultline.lifecycle.search import commit_index, corpora, ranking, record_corpora
from vaultline.lifecycle.search.index import Index, IndexedDocument, Metadata, query_indexes
from vaultline.lifecycle.search.scoring import Match
from vaultline.lifecycle.store import properties, status_codes
from vaultline.lifecycle.store.vault import Vault
from vaultline.lifecycle.workspace import Workspace

_NOUN_BY_KIND = {
    "handoff": "handoff",
    "session": "session note",
    "task": "finished task",
    corpora.TURN: "turn",
    commit_index.KIND: "commit",
}
_ADJECTIVE_BY_STATUS = {status_codes.RETIRED: "closed", status_codes.SUPERSEDED: "superseded"}
_CAPTURE_OFF_NOTICE = "Capture is off, so new chats are not saved; the user can run `vaultline capture on`."


class HistoryResult(NamedTuple):
    matches: list[Match]
    """In descending order of score."""
    owners: dict[Vault, Workspace]
    notices: list[str]
    is_listing: bool
    """Whether the query names only a date, and `matches` are the newest items of that date."""


def search_history(
    workspaces: Sequence[Workspace],
    query: str,
    commit_seconds: float,
    vault_deadline: clock.Deadline = clock.NO_DEADLINE,
) -> HistoryResult:
    """Index the vaults until `vault_deadline` and commits for about `commit_seconds`, and rank what is indexed."""
    vault_owners = {vault.root: (vault, workspace) for workspace in workspaces for vault in workspace.vaults}
    owners = dict(vault_owners.values())
    notices: list[str] = []

    def open_indexes() -> Iterator[Index]:
        for vault, _ in vault_owners.values():
            yield record_corpora.open_work_index(vault, vault_deadline)
            yield corpora.open_history_index(vault, vault_deadline)
        deadline = clock.Deadline(commit_seconds)
        for workspace in workspaces:
            try:
                index = commit_index.open_index(workspace, deadline)
            except git.GitError as error:
                notices.append(f"The commits of {workspace.connection.project_id} were not searched: {error.cause}.")
                continue
            if index:
                owners[index.vault] = workspace
                if not index.is_complete:
                    indexed = f"the newest {text.format_count(index.document_count, 'commit')}"
                    notices.append(f"Only {indexed} of {workspace.connection.project_id} are indexed so far.")
                yield index

    result = query_indexes(open_indexes, lambda indexes: ranking.Ranking(indexes, query, has_exact_dates=True))
    matches = [match for match in result.matches if match.is_in_date_range or not result.is_date_listing]
    return HistoryResult(matches, owners, list(dict.fromkeys(notices)), result.is_date_listing)


def _is_commit(match: Match) -> bool:
    return match.metadata.get("kind") == commit_index.KIND


def select_matches(result: HistoryResult, limit: int) -> list[Match]:
    """Return the top `limit` matches, with half of them reserved for records and turns that clearly fit."""
    matches = result.matches
    if not result.is_listing:  # equal messages of one day are distinct events
        groups = [[match for match in matches if match.vault is vault] for vault in result.owners]
        unique_matches = {match for group in groups for match in ranking.deduplicate_matches(group, 2 * limit)}
        matches = [match for match in matches if match in unique_matches]
    reserved = [
        match
        for match in matches
        if not _is_commit(match) and ranking.is_strong_match(match, result.owners[match.vault].policy.recall)
    ][: (limit + 1) // 2]
    selected = list(dict.fromkeys([*reserved, *matches]))[:limit]
    for match in filter(_is_commit, selected):
        if _redact_commit(result.owners[match.vault].vault, match.document):
            match.body, match.unit_scores = match.document["body"], {}
    return [match for match in matches if match in selected]


def _redact_commit(vault: Vault, document: IndexedDocument) -> bool:
    """Apply the project's own rules, which the shared index does not. Return whether the message changed."""
    metadata, old_body = document["about"], document["body"]
    author = properties.get_string(metadata["fields"], "author")
    metadata["fields"] = {"author": redaction.redact_secrets(author, vault.guard_context)}
    document["body"] = redaction.redact_secrets(old_body, vault.guard_context)
    metadata["title"] = text.truncate_utf8(document["body"].partition("\n")[0], vault.policy.limits.title_bytes)
    return document["body"] != old_body


def list_capture_notices(workspaces: Sequence[Workspace]) -> list[str]:
    return [] if any(workspace.connection.saves_history for workspace in workspaces) else [_CAPTURE_OFF_NOTICE]


def describe_source(metadata: Metadata) -> str:
    """Return a heading that is safe outside a fence, since it has none of the item's own text."""
    kind = metadata["kind"]
    if kind == commit_index.KIND:
        return f"Commit {metadata['id'].removeprefix(kind + '-')}"
    name = f"{_ADJECTIVE_BY_STATUS.get(metadata.get('status', ''), '')} {_NOUN_BY_KIND[kind]}".strip()
    return f"A {name} on {clock.format_date(metadata['created'])}"


def build_hint(workspaces: Sequence[Workspace], query: str) -> list[str]:
    """Return a notice that counts the history items that clearly fit `query`, if there are any."""
    policy = workspaces[0].policy
    vault_deadline = clock.Deadline(policy.limits.history_seconds)
    matches = search_history(workspaces, query, policy.limits.history_hint_seconds, vault_deadline).matches
    counts = Counter(match.metadata["kind"] for match in matches if ranking.is_strong_match(match, policy.recall))
    summary = ", ".join(text.format_count(counts[kind], noun) for kind, noun in _NOUN_BY_KIND.items() if counts[kind])
    advice = "Ask again with `--history`, or the tool's `history: true`."
    return [f"History may have the answer, in at least {summary}. {advice}"] if counts else []


def find_item(workspace: Workspace, name: str) -> IndexedDocument | None:
    """Return the commit or the turn whose id is `name`. Work records are files, which `lookup` finds."""
    kind, _, _ = name.partition("-")

    def open_indexes() -> Iterator[Index]:
        if kind == corpora.TURN:
            yield from map(corpora.open_history_index, workspace.vaults)
        elif kind == commit_index.KIND:
            index = commit_index.open_index(workspace, clock.Deadline(workspace.policy.limits.history_seconds))
            yield from filter(None, [index])

    documents = query_indexes(open_indexes, lambda indexes: [index.find_by_name(name) for index in indexes])
    document = next(filter(None, documents), None)
    if document is None or (document["about"]["expires"] or float("inf")) <= clock.now():
        return None
    if kind == commit_index.KIND:
        _redact_commit(workspace.vault, document)
    return document
