"""Vaults and waivers store these values, so a change in how Markdown is parsed must not alter them."""

import contextlib
import hashlib
import os
from unittest import mock

import pytest

from vaultline.guards.matching import normalization
from vaultline.lifecycle import workspace
from vaultline.lifecycle.publication import extraction

SENTENCE = "The Porto workshop closes in spring because the kiln supplier has doubled its invoices."
WIKILINK_SENTENCE = (
    "We told [[People/Chair|the chair]] that the [[Places/Porto|north]] office loses its funding after the audit."
)
BODIES = {
    "headings and list": f"# Workshop\n\n- {SENTENCE}\n\nSupplier\n========\n1. {WIKILINK_SENTENCE}",
    "code and prose blocks": (
        f"```sh\nmake install PREFIX=/usr/local\n```\n\n```\n{SENTENCE}\n```\n\n    {WIKILINK_SENTENCE}"
    ),
    "unclosed fence": f"```sh\n{SENTENCE}\n{WIKILINK_SENTENCE}",
    "fence closed with a language": f"```sh\nmake install\n```sh\n{SENTENCE}\n```\n{WIKILINK_SENTENCE}",
    "dedented fence in a list": f"- ```sh\nmake install\n```\n{WIKILINK_SENTENCE}",
    "backticks on two lines": f"An open ` tick\n{WIKILINK_SENTENCE} Another ` tick",
    "comments": f"<!--\n```\n-->\n{WIKILINK_SENTENCE} %% {SENTENCE} %%",
}
EXPECTED_DIGESTS = {
    "headings and list": "a097f67c1570ee6b",
    "code and prose blocks": "3721064e43498dcf",
    "unclosed fence": "521600543e4c5c14",
    "fence closed with a language": "3721064e43498dcf",
    "dedented fence in a list": "9b915820d2cf70b6",
    "backticks on two lines": "67ca24d2dcae2dc3",
    "comments": "46051beedcc0b8bb",
}


@pytest.fixture
def vault(project):
    with mock.patch.dict(os.environ, project.machine.env, clear=True), contextlib.chdir(project.root):
        vault = workspace.Workspace(workspace.get_current_context()).vault
        vault.connection.agent_profile_id = "fixed-salt"
        yield vault


def compute_passage_digest(vault, body):
    passages = extraction.extract_private_passages(vault, "30-memory/workshop.md", body)
    return hashlib.sha256(repr(passages).encode()).hexdigest()[:16]


def test_passage_hashes_are_stable(vault):
    actual = {name: compute_passage_digest(vault, body) for name, body in BODIES.items()}
    assert actual == EXPECTED_DIGESTS


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("caf&eacute; &#x4B;il&#110;", "café kiln"),
        ("clay&amp;glaze&#10;kiln", "clay glaze kiln"),
        ("&nbsp;&quot;12 kilns", "kilns"),
        ("clay&notes;glaze&undefined;", "claynotesglaze undefined"),
        ("clay&#156;glaze&#1;kiln", "clay glaze kiln"),
    ],
)
def test_fingerprinted_words_are_stable(content, expected):
    assert (
        normalization.separate_words(normalization.strip_markup(content.encode())).decode().split() == expected.split()
    )
