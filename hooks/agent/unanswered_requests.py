"""Save the user's request to remember as candidates, if the agent ends the turn without a proposal."""

from vaultline.core import text
from vaultline.core.errors import VaultlineError, describe_error
from vaultline.lifecycle import authoring
from vaultline.lifecycle.maintenance import post_write
from vaultline.lifecycle.memory import proposals
from vaultline.lifecycle.sessions import triggers
from vaultline.lifecycle.store.usage_ledger import Session
from vaultline.lifecycle.store.vault import VaultUnavailableError
from vaultline.lifecycle.workspace import Workspace

_DEDUPLICATION_SECONDS = 1
_SECRET_MESSAGE = (
    "What you asked to remember holds a secret, so it was not saved. Give the secret's name, not its value."
)
_EMPTY_REQUEST_MESSAGE = 'Nothing was saved from your request to remember. Say it in a sentence: "Remember that …".'


def _propose_sentence(workspace: Workspace, sentence: str) -> str:
    try:
        result = authoring.propose_note(
            workspace, proposals.build_prompt_proposal(workspace, sentence), loads_model=False
        )
    except VaultUnavailableError:
        raise
    except VaultlineError as error:
        return f"What you asked to remember was not saved: {describe_error(error)}."
    saved_message = f"Saved what you asked to remember as candidate {result['id']}. Approve it with `vaultline review`."
    return result.get("notice", saved_message)


def save_pending_request(workspace: Workspace, session: Session) -> str:
    """Propose each sentence of the pending request, and return a message for the user, or "" if none is pending."""
    workspace.vault.verify_available()  # if this raises, the request stays pending for the next turn
    request = triggers.read_request(session)
    request_hash = text.hash_crc32(str(request))
    if not triggers.is_pending(session) or not session.claim_event(request_hash, _DEDUPLICATION_SECONDS):
        return ""
    messages = [_propose_sentence(workspace, sentence) for sentence in request["sentences"]]
    if request["had_secret"]:
        messages.append(_SECRET_MESSAGE)
    triggers.mark_proposed(session)
    post_write.process_writes(workspace)
    return "Vaultline: " + " ".join(messages or [_EMPTY_REQUEST_MESSAGE])
