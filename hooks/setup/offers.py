"""What `setup` offers to a new memory: decision records, other tools' rules, past chats, and capturing history.

Accepting an offer calls the same function as its `command`.
"""

import functools
import os
import shlex
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple, TypedDict

from vaultline.core import files, git, text
from vaultline.core.errors import VaultlineError, describe_error
from vaultline.core.repository import Repo
from vaultline.hooks import hosts
from vaultline.hooks.setup.plan import Plan
from vaultline.lifecycle import directory_registration, importers
from vaultline.lifecycle.importers import previous_imports, repository_sources, source_layouts, transcripts
from vaultline.lifecycle.importers.repository_sources import RepositorySource
from vaultline.lifecycle.importers.results import ProgressCallback
from vaultline.lifecycle.importers.sources import TranscriptSource
from vaultline.lifecycle.search import commit_index
from vaultline.lifecycle.sessions import history
from vaultline.lifecycle.store import external_directories, layout
from vaultline.lifecycle.workspace import ProjectContext, Workspace
from vaultline.policies import read_data_file

type Kind = Literal["decisions", "rules", "chats", "history"]

_ANSWERS_FILE = "answered-offers.json"
_NOUNS = {"decisions": "decision record", "rules": "rule file"}


class Summary(TypedDict):
    kind: Kind
    source: str
    """A path in the repository, the name of an import source, or "capture"."""
    count: int | None
    """The number of files or chats. None for history, which starts empty."""
    description: str
    command: str


class Offer(NamedTuple):
    summary: Summary
    accept: Callable[[Workspace, ProgressCallback], str]
    """Does what the command does, and returns a sentence that reports the result."""


def find_offers(plan: Plan) -> list[Offer]:
    """Return the offers that are neither in use nor answered. A search that fails adds a warning to `plan`."""
    if not (plan.repo and plan.target):
        return []
    project_context = ProjectContext(plan.repo)
    project = project_context.project
    is_connected = project and files.is_same_path(project.vault, plan.target.vault)
    workspace = Workspace(project_context) if is_connected else None
    offers: list[Offer] = []
    for find in (_find_repository_offers, _find_session_offers, _find_history_offers):
        try:
            offers += find(plan, plan.repo, workspace)
        except (VaultlineError, OSError) as error:
            plan.warnings.append(f"The search for existing notes and chats is incomplete: {describe_error(error)}.")
    answers = files.read_state(_get_answers_path(workspace)) if workspace else {}
    return [offer for offer in offers if offer.summary["source"] not in answers]


def record_answer(workspace: Workspace, offer: Offer, is_accepted: bool) -> None:
    with files.update_state(_get_answers_path(workspace)) as answers:
        answers[offer.summary["source"]] = is_accepted


def count_commits(plan: Plan) -> int:
    """Return the number of commit messages that `recall --history` will search. That needs no offer: it is a cache."""
    if not (plan.repo and plan.target and os.path.exists(plan.repo.git_dir)):
        return 0
    max_count_option = f"--max-count={plan.project_context.policy.limits.indexed_commits}"
    arguments = ("rev-list", "--count", max_count_option, "--ignore-missing", "--branches", "HEAD", "--")
    return int(git.try_command(plan.repo, *arguments) or 0)


def start_commit_indexing(plan: Plan) -> int:
    """Start indexing in the background, unless the first search can do it quickly. Return the number of commits."""
    commit_count = count_commits(plan)
    if commit_count >= read_data_file("offers")["min_background_commits"]:
        commit_index.start_indexing(Workspace(ProjectContext(plan.repo)))
    return commit_count


def _get_answers_path(workspace: Workspace) -> str:
    return os.path.join(workspace.connection.vault_state, _ANSWERS_FILE)


def _find_repository_offers(plan: Plan, repo: Repo, workspace: Workspace | None) -> Iterator[Offer]:
    if not os.path.exists(repo.git_dir):  # a dry run before `git init`
        return
    sources = repository_sources.find_sources(repo, plan.hosts, plan.project_context.policy.limits.note_bytes)
    for source in _filter_unused(workspace, repo, sources) if workspace and sources else sources:
        path = repo.get_path(source.path)
        argument = os.path.relpath(path).replace(os.sep, "/")
        argument = shlex.quote(f"./{argument}" if argument.startswith("-") else argument)
        count = text.format_count(source.file_count, _NOUNS[source.kind])
        if source.is_directory:
            description, command = f"{count} in {source.path}, used in place", f"vaultline folder add {argument}"
            accept = functools.partial(_add_directory, path, source.path)
        else:
            description = f"{count}, {source.path}, copied into the vault"
            command = f"vaultline import markdown {argument} --yes"
            accept = functools.partial(_import_file, path, source.path)
        summary = Summary(
            kind=source.kind, source=source.path, count=source.file_count, description=description, command=command
        )
        yield Offer(summary, accept)


def _filter_unused(workspace: Workspace, repo: Repo, sources: list[RepositorySource]) -> list[RepositorySource]:
    """Return the `sources` that are not in an added directory, and from which nothing was imported."""
    directories = external_directories.list_registered(workspace.project_context.connections, workspace.policy, repo)
    notes = previous_imports.ImportHistory(workspace).catalog.notes.values()
    locations = {location for note in notes for location in note.get_list(previous_imports.LOCATIONS_FIELD)}
    return [
        source
        for source in sources
        if not any(f"{location}/".startswith(f"./{source.path}/") for location in locations)
        if not any(_is_served(repo.get_path(source.path), directory.root) for directory in directories)
    ]


def _is_served(path: str, root: str) -> bool:
    """Return whether the added directory `root` serves `path`. It omits hidden entries, such as `.cursor`."""
    if not files.is_within(path, root):
        return False
    relative_path = files.get_relative_path(os.path.realpath(path), root)
    return not any(name.startswith(".") and name != os.curdir for name in relative_path.split("/"))


def _add_directory(path: str, name: str, workspace: Workspace, progress: ProgressCallback) -> str:
    result = directory_registration.add_directory(workspace, path, is_personal=False)
    skipped = f" ({len(result['skipped'])} left out, such as superseded ones)" if result["skipped"] else ""
    return f"Serving {text.format_count(result['notes'] or 0, 'note')} from {name}{skipped}."


def _import_file(path: str, name: str, workspace: Workspace, progress: ProgressCallback) -> str:
    result = importers.run_import(workspace, source_layouts.MARKDOWN_SOURCE, path, approve=True, progress=progress)
    problems = "".join(f" It {item['reason']}." for item in result["unmapped"])
    return f"Added {text.format_count(result['added'], 'note')} from {name}.{problems}"


def _find_session_offers(plan: Plan, repo: Repo, workspace: Workspace | None) -> Iterator[Offer]:
    max_age_days = plan.project_context.policy.lifetimes.import_days
    history_paths = workspace.vault.list_files(layout.HISTORY).files if workspace else {}
    saved_keys = set(map(history.parse_session_key, history_paths))
    timeout = read_data_file("offers")["timeout_seconds"]
    for source in hosts.list_import_sources():
        if not isinstance(source, TranscriptSource):
            continue
        count, is_complete = transcripts.count_sessions(repo, source, max_age_days, saved_keys, timeout)
        if count:
            sessions = text.format_count(count, f"{source.host_title} chat")
            description = f"{'' if is_complete else 'at least '}{sessions} from the last {max_age_days} days"
            description += f", copied to the vault's {layout.HISTORY}/"
            command = f"vaultline import {source.name}"
            summary = Summary(kind="chats", source=source.name, count=count, description=description, command=command)
            yield Offer(summary, functools.partial(_import_sessions, source))


def _import_sessions(source: TranscriptSource, workspace: Workspace, progress: ProgressCallback) -> str:
    result = importers.run_import(workspace, source, None, progress=progress)
    assert "chats" in result
    sessions = text.format_count(result["chats"], f"{source.host_title} chat")
    message = f"Added {text.format_count(result['added'], 'turn')} from {sessions}."
    if result["unmapped"]:
        message += f" {text.format_count(len(result['unmapped']), 'transcript')} could not be read in full."
    if result["candidates"]:
        message += f" Run `vaultline review` for {text.format_count(result['candidates'], 'candidate')} from them."
    return message


def _find_history_offers(plan: Plan, repo: Repo, workspace: Workspace | None) -> Iterator[Offer]:
    if not plan.hosts or (workspace and workspace.connection.capture != "default"):
        return
    days = plan.project_context.policy.lifetimes.history_days
    description = f"each turn's prompt and final answer from now on, for {days} days in the vault's {layout.HISTORY}/"
    summary = Summary(
        kind="history", source="capture", count=None, description=description, command="vaultline capture on"
    )
    yield Offer(summary, _enable_capture)


def _enable_capture(workspace: Workspace, progress: ProgressCallback) -> str:
    return f"Capture is on. History is kept in {history.set_capture(workspace, 'on')['folder']}."
