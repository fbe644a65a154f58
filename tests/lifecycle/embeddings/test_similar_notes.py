"""The similar-note search with the embedding model."""

import os

import pytest

NOTES = {
    "money": "Money is stored in integer cents\n\nFloats caused rounding errors on invoices.",
    "time": "Timestamps are UTC\n\nConvert to the viewer's zone only in the front end.",
    "backups": "Backups run nightly\n\nThey are restored monthly as a drill.",
    "images": "Images are served from the CDN\n\nUploads are resized on the way.",
    "kiln": "The kiln is cold on Mondays\n\nFire it on Sunday evening.",
    "car": "The company car is parked in the garage\n\nIts keys hang by the door.",
    "german": "Die Datenbank wird jede Nacht gesichert\n\nDie Sicherung liegt im Keller.",
}


@pytest.fixture
def indexed_project(semantic_search, project):
    for name, content in NOTES.items():
        os.utime(project.write_note(f"{name}.md", f"# {content}\n"), (1, 1))
    project.run("index")
    return project


def test_propose_lists_paraphrased_note_as_similar(indexed_project):
    def list_similar_ids(title, body):
        return [note["id"] for note in indexed_project.propose_note(title, body)["similar"]]

    assert list_similar_ids("Our vehicle has a new parking space", "Drivers leave it outside.") == ["30-memory/car.md"]
    assert list_similar_ids("Lunch is at noon", "The canteen has soup.") == []
    assert list_similar_ids("Kunden bekommen eine Rechnung", "Sie kommt monatlich per Post.") == []
