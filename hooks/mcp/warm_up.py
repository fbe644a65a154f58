"""Load what hook events need in a background thread. An event that arrives earlier does not wait for it."""

import contextlib
import gc
import threading

from vaultline.core import clock, process
from vaultline.lifecycle.embeddings import encoder, settings
from vaultline.lifecycle.search import corpora
from vaultline.lifecycle.search.index import query_indexes
from vaultline.lifecycle.sessions import caller, checkpoint_text
from vaultline.lifecycle.sessions.checkpoints import Checkpoint
from vaultline.lifecycle.workspace import Workspace, get_current_context

_INDEX_TIMEOUT_SECONDS = 0.1  # a longer update runs in another process, where it does not compete for the GIL
_FIRST_EVENT_TIMEOUT_SECONDS = 1  # a scripted run sends its prompt at once, and loading the model would slow it
_SAMPLE_TEXT = "Check the build"
_SAMPLE_SCRIPT = "git status"


class WarmUp:
    def __init__(self) -> None:
        self._thread: threading.Thread | None = None
        self._state_dir = ""
        self._event_answered = threading.Event()

    def notify_event_answered(self) -> None:
        self._event_answered.set()
        self.start_if_needed()

    def start_if_needed(self) -> None:
        """Start at the first call, and again if semantic search has been enabled since."""
        if self._thread is None or (not self._thread.is_alive() and self._is_encoder_missing()):
            self._thread = threading.Thread(target=self._run_steps, daemon=True)
            self._thread.start()

    def _is_encoder_missing(self) -> bool:
        state_dir = self._state_dir
        return bool(state_dir) and settings.is_enabled(state_dir) and not encoder.get_loaded_encoder(state_dir)

    def _run_steps(self) -> None:
        if caller.is_memory_disabled(None):
            return
        with contextlib.suppress(Exception):  # an event repeats the step that failed, and reports the error
            project_context = get_current_context()
            if project_context.connections:
                self._state_dir = project_context.state_dir
                _warm_handlers(Workspace(project_context))
        self._event_answered.wait(_FIRST_EVENT_TIMEOUT_SECONDS)
        if self._state_dir and (text_encoder := encoder.load_if_available(self._state_dir)):
            text_encoder.embed_text(_SAMPLE_TEXT)  # the first run allocates the network's buffers
        gc.freeze()  # limit later collections to objects that calls allocate


def _warm_handlers(workspace: Workspace) -> None:
    """Parse a script and select notes, which imports the handlers' modules, loads the grammar and updates the index."""
    from vaultline.hooks.agent.shell import parser
    from vaultline.lifecycle.delivery import selection, topic
    from vaultline.lifecycle.delivery.activity import Activity

    directory = workspace.repo.root if workspace.repo else "."
    commands = [command.words for command in parser.parse_script(_SAMPLE_SCRIPT, directory, "bash").commands]
    deadline = clock.Deadline(_INDEX_TIMEOUT_SECONDS)
    is_complete = query_indexes(
        lambda: (corpora.open_memory_index(vault, deadline) for vault in workspace.sources),
        lambda indexes: all(index.is_complete for index in indexes),
    )
    if not is_complete:
        process.spawn_background("index", "--background", directory)
    checkpoint_text.add_prompt(workspace, Checkpoint(), _SAMPLE_TEXT, clock.now())  # loads the secret matcher
    activity = Activity(_SAMPLE_TEXT, commands=commands)
    selection.select_notes(workspace, activity, topic.NO_TOPIC, set(), selection.ByteLimits(), deadline)
