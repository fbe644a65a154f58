"""Notices that commands print when they skip a step or find a problem."""

from tests.support import write_file


def test_new_handoff_suggests_current_for_draft(project):
    assert "--current" in project.run("new-handoff", "--title", "Login form").out
    assert "--current" not in project.run("new-handoff", "--title", "Price list", "--current").out


def test_sync_reports_only_performed_steps(project):
    project.git("init", "-q", project.vault.parent)
    assert project.run("sync").out.startswith("Committed ")
    assert project.run("sync").out.startswith("Nothing new")


def test_status_reports_missing_external_directory(project):
    directory = write_file(project.machine.home / "Notes/kiln.md", "It is cold on Mondays.").parent
    project.run("folder", "add", directory)
    assert project.run_json("status")["ok"]
    directory.rename(directory.with_name("Moved"))
    assert "the folder notes is missing" in project.run("status").out


def test_recall_formats_wikilink_authors_as_names(project):
    project.write_note("kiln.md", '---\nauthor:\n  - "[[Claybank]]"\n  - Glazeworks\n---\nThe kiln is cold on Mondays.')
    assert project.run_json("recall", "kiln")["notes"][0]["source"] == "Claybank, Glazeworks"


def test_status_lists_moved_checkout_once_after_session_start(project):
    project.root = project.root.rename(project.root.with_name("moved"))
    project.run_hook("SessionStart")
    status = project.run_json("status")
    assert status["ok"]
    assert [row["folder"] for row in status["projects"]] == [str(project.root)]


def test_doctor_reports_stray_notes(project):
    project.write_note("kiln.md", "It is cold on Mondays.")
    assert "stray notes" not in project.run_doctor()
    stray_paths = ("30-memory/glaze.txt", "Inbox/clay.md", "Untitled.md")
    for path in stray_paths:
        write_file(project.vault / path, "A thought.")
    assert [row.split()[0] for row in project.run_doctor()["stray notes"]["detail"].split("; ")] == list(stray_paths)
