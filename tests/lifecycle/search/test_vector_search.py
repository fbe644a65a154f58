"""Recall with the real model: paraphrased queries, background embedding, and missing or corrupt vectors."""

import contextlib
import sqlite3
from types import SimpleNamespace

import pytest

from tests.support import PROGRAM, wait_until
from vaultline.lifecycle.embeddings import encoder, model, vector_store

NOTES = {
    "prod.md": "# Never touch the production database\n\nUse the nightly snapshot for queries.\n",
    "pnpm.md": "# Use pnpm\n\nThe other one corrupts the symlinks.\n",
    "lunch.md": "# Team lunch\n\nWe eat together on Thursdays at noon.\n",
    "cents.md": "# Money is stored in integer cents\n\nFloats lose precision.\n",
}
PARAPHRASED_QUERY = "can you run this SQL on live?"


@pytest.fixture
def embedded_texts(monkeypatch):
    """Record the texts that are embedded in this process."""
    texts = []
    embed_text = encoder.Encoder.embed_text
    monkeypatch.setattr(encoder.Encoder, "embed_text", lambda self, text: texts.append(text) or embed_text(self, text))
    return texts


@pytest.fixture
def indexed_project(project, semantic_search):
    for name, content in NOTES.items():
        project.write_note(name, content)
    assert project.run_json("index")["complete"]
    return project


def recall_top_note(project, query, *options):
    return project.recall_ids(query, *options)[0].removeprefix("30-memory/")


def get_store_path(project):
    (path,) = project.machine.cache.rglob(vector_store.FILE_NAME)
    return path


def read_stored_vectors(project):
    with contextlib.closing(sqlite3.connect(get_store_path(project))) as database:
        return {rows for (rows,) in database.execute("SELECT rows FROM vectors")}


def test_recall_ranks_paraphrase_equally_in_cli_and_mcp(indexed_project):
    assert (
        recall_top_note(indexed_project, PARAPHRASED_QUERY)
        == recall_top_note(indexed_project, PARAPHRASED_QUERY, "--all-projects")
        == "prod.md"
    )
    assert recall_top_note(indexed_project, "which package manager do we have?") == "pnpm.md"
    with indexed_project.open_mcp() as tools:
        assert [note["id"] for note in tools("recall", query=PARAPHRASED_QUERY)["notes"]] == indexed_project.recall_ids(
            PARAPHRASED_QUERY
        )


def test_recall_excerpts_nearest_chunk_of_long_note(indexed_project):
    filler = "".join(f"Shelf {number} of the storeroom was repainted in grey last spring.\n" for number in range(30))
    indexed_project.write_note(
        "office.md", f"# Office\n\n{filler}Dogs and cats are welcome, if they are house-trained.\n"
    )
    indexed_project.run("index")
    assert "Dogs and cats" in indexed_project.run_json("recall", "may I bring my puppy?")["notes"][0]["excerpt"]


def test_recall_matches_new_note_lexically_and_requests_embedding_once(indexed_project, background_commands):
    background_commands.clear()
    indexed_project.write_note("kiln.md", "# Kiln\n\nThe kiln database is cold on Mondays.\n")
    assert (
        recall_top_note(indexed_project, "is the kiln database cold?")
        == recall_top_note(indexed_project, "kiln")
        == "kiln.md"
    )
    assert background_commands == [("index", "--embed", str(indexed_project.root))]


def test_remember_embeds_note_in_background(indexed_project):
    indexed_project.run_process(PROGRAM, "remember", "Dogs are welcome in the office")
    wait_until(lambda: len(read_stored_vectors(indexed_project)) == len(NOTES) + 1)
    assert "Dogs" in indexed_project.run_json("recall", "may I bring my puppy?")["notes"][0]["title"]


def test_index_reembeds_only_changed_text(indexed_project, embedded_texts):
    proposal = indexed_project.propose_note("Dogs are welcome", "They must be house-trained.")
    indexed_project.run("index")
    embedded_texts.clear()
    indexed_project.approve_note(proposal["id"])
    (indexed_project.vault / "30-memory/prod.md").rename(indexed_project.vault / "30-memory/live.md")
    indexed_project.write(".vaultline.toml", "[recall]\nnotes = 2\n")
    embedded_texts.clear()
    indexed_project.append_line("30-memory/lunch.md", "Bring a fork.")
    indexed_project.run("index")
    assert len(embedded_texts) == 1
    assert "fork" in embedded_texts[0]
    assert len(read_stored_vectors(indexed_project)) == len(NOTES) + 1
    assert recall_top_note(indexed_project, PARAPHRASED_QUERY) == "live.md"


def test_forget_erases_only_that_notes_vectors(indexed_project):
    before = read_stored_vectors(indexed_project)
    indexed_project.run("forget", "30-memory/lunch.md", "--yes")
    (removed_vector,) = before - read_stored_vectors(indexed_project)
    assert removed_vector not in get_store_path(indexed_project).read_bytes()
    assert recall_top_note(indexed_project, PARAPHRASED_QUERY) == "prod.md"


@pytest.mark.parametrize("damage", ["file", "vector"])
def test_corrupt_store_falls_back_to_lexical_search_and_is_rebuilt(indexed_project, background_commands, damage):
    if damage == "file":
        get_store_path(indexed_project).write_bytes(b"not a database" * 99)
    else:
        with contextlib.closing(sqlite3.connect(get_store_path(indexed_project))) as database, database:
            database.execute("UPDATE vectors SET rows = zeroblob(384)")
    background_commands.clear()
    assert recall_top_note(indexed_project, "team lunch") == "lunch.md"
    (command,) = background_commands
    indexed_project.run(*command)
    assert recall_top_note(indexed_project, PARAPHRASED_QUERY) == "prod.md"


def test_index_replaces_vectors_of_other_model(indexed_project, background_commands, monkeypatch):
    spec = model.get_spec()
    other_spec = spec._replace(network=spec.network._replace(sha256="0" * 64))
    monkeypatch.setattr(vector_store, "model", SimpleNamespace(get_spec=lambda: other_spec))
    background_commands.clear()
    assert "not embedded yet" in indexed_project.run_doctor()["vectors"]["detail"]
    assert recall_top_note(indexed_project, "team lunch") == "lunch.md"
    (command,) = background_commands
    indexed_project.run(*command)
    assert recall_top_note(indexed_project, PARAPHRASED_QUERY) == "prod.md"


def test_unwritable_cache_falls_back_to_lexical_search(indexed_project, background_commands):
    directory = get_store_path(indexed_project).parent
    directory.rename(directory.with_name("elsewhere"))
    directory.write_bytes(b"in the way")
    background_commands.clear()
    assert recall_top_note(indexed_project, "team lunch") == "lunch.md"
    assert not background_commands


def test_non_latin_query_uses_lexical_search(indexed_project):
    indexed_project.write_note("deploy.md", "# 배포\n\n배포는 화요일에만 합니다.\n")
    indexed_project.write_note("meal.md", "# 점심\n\n점심은 정오에 먹습니다.\n")
    indexed_project.run("index")
    assert indexed_project.recall_ids("배포 요일") == ["30-memory/deploy.md"]


def test_recall_reports_no_match_for_unrelated_query(indexed_project):
    result = indexed_project.run_json("recall", "what is the capital of Peru?")
    assert result["fit"] == "none"
    assert result["notes"] == []
    assert "No note matches" in result["notice"]
    assert indexed_project.run_json("recall", PARAPHRASED_QUERY)["fit"] == "good"


def test_lexical_search_classifies_relevance(project):
    for name, content in NOTES.items():
        project.write_note(name, content)
    result = project.run_json("recall", "which team won the football world cup?")
    assert result["fit"] == "weak"
    assert result["notes"]
    assert "No note clearly fits" in result["notice"]
    assert project.run_json("recall", "when is the team lunch?")["fit"] == "good"
    assert project.run_json("recall", "zebra")["fit"] == "none"
