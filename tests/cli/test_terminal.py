"""Interactive commands, run in a pseudo-terminal."""

import os
import re
import select
import shutil
import signal
import time
from functools import partial

from tests.samples import SOUL
from tests.support import PROGRAM, posix_only, read_file
from vaultline.lifecycle.embeddings import download

pytestmark = posix_only


def run_in_pty(project, arguments, *exchanges, env=None):
    """Run `arguments` in a pseudo-terminal, and return the exit code and output.

    Each exchange is a prompt to wait for and its answer: a line (str), raw keys (bytes) or SIGINT.
    """
    master_fd, slave_fd = os.openpty()
    output, position = b"", 0

    def read_chunk():
        assert select.select([master_fd], [], [], 30)[0], output
        try:
            return os.read(master_fd, 1 << 16)
        except OSError:  # Linux raises EIO when the terminal has closed
            return b""

    streams = dict.fromkeys(("stdin", "stdout", "stderr"), slave_fd)
    reset_sigint = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a background job ignores it
    with project.start_process(PROGRAM, *arguments, env=env, preexec_fn=reset_sigint, **streams) as process:
        os.close(slave_fd)
        try:
            for prompt, answer in exchanges:
                while prompt.encode() not in output[position:]:
                    output += (chunk := read_chunk())
                    assert chunk, output
                position = len(output)
                if isinstance(answer, bytes):
                    time.sleep(0.5)  # let the note render; a key typed earlier would require confirmation
                if answer is not signal.SIGINT:
                    os.write(master_fd, answer if isinstance(answer, bytes) else answer.encode() + b"\n")
                for _ in range(5 * (answer is signal.SIGINT)):  # `input` ignores a signal that arrives too early
                    process.send_signal(answer)
                    time.sleep(1 * (process.poll() is None))
            output += b"".join(iter(read_chunk, b""))
            process.wait(30)
        finally:
            process.kill()
            os.close(master_fd)
    assert b"Traceback" not in output
    return process.returncode, output.decode()


def test_review_edits_approves_rejects_and_skips_candidates(project):
    old_note = project.remember_note("Packages", "Use npm.")
    project.propose_note("A", "Use pnpm.", "--supersedes", old_note["id"], "--evidence", "[bold]npm[/] broke \x1b[2J")
    note_ids = [project.propose_note(title, "Use yarn.")["id"] for title in "BC"]
    project.machine.mock_executable("edit", 'echo "Never bun." >> "$1"')
    keys = ("+Use pnpm.", b"e"), ("Never bun.", b"a"), ("Approved", b"r"), ("Rejected", b"sq")
    _, output = run_in_pty(project, ["review"], *keys, env={"EDITOR": "edit", "COLUMNS": "200", "NO_COLOR": "1"})
    assert not re.search(r"\x1b\[[\d;]*[34]8;[25];", output)
    assert "1 item to review" in output
    assert "-Use npm." in output
    assert "+Use pnpm." in output
    assert "[bold]npm[/]" in output
    assert "\x1b[2J" not in output
    assert "Never bun." in project.run_json("recall", "pnpm")["notes"][0]["excerpt"]
    assert [project.run_json("show", note_id)["status"] for note_id in note_ids] == ["rejected", "candidate"]


def test_review_marks_plain_notes_and_archives_old_state(project, set_clock_days):
    note_path = project.write_note("plain.md", "Typed by hand.\r\n")
    set_clock_days(-40)
    project.run("new-session", "--title", "Old")
    assert (
        "Nothing waits"
        in run_in_pty(project, ["review"], (" mark  ", b"a"), (" archive  ", b"a"), ("Archived", b"q"))[1]
    )
    assert read_file(note_path).count("vaultline-private-") == 2
    assert project.recall_ids("typed") == ["30-memory/plain.md"]
    assert len(list(project.vault.glob("90-archive/sessions/*.md"))) == 1


def test_review_all_projects_approves_note_of_another_project(project):
    other = project.machine.create_repo("blog").run_setup()
    note_id = other.propose_note("There", "Deploy on Tuesdays.")["id"]
    run_in_pty(project, ["review", "--all-projects"], ("blog: There", b"a"), ("Approved", b"q"))
    assert other.run_json("show", note_id)["status"] == "approved"


def test_approve_soul_change_warns_and_prompts(project):
    note_id = project.propose_note("Rules", "Deploy at will.", "--target", "soul")["id"]
    exit_code, output = run_in_pty(project, ["approve", note_id], ("Approve?", "n"))
    assert exit_code == 1
    assert "Another computer" in output
    assert "Deploy" not in read_file(project.vault / SOUL)
    assert run_in_pty(project, ["approve", note_id], ("Approve?", "y"))[0] == 0
    assert "Deploy" in project.get_brief()


def test_approve_shows_enforcement_before_prompt(project):
    note_id = project.propose_note("History", "Keep it.", "--command", "git rebase", "--enforce", "once")["id"]
    _, output = run_in_pty(project, ["approve", note_id], ("Approve?", "n"))
    assert "Denies the first matching call in each chat: running `git rebase`" in output.partition("Approve?")[0]


def test_setup_offers_sync_directories_and_previews_paths(repo):
    (repo.machine.home / "Dropbox").mkdir()
    model_exchanges = [] if download.list_missing_libraries() else [("(recommended)? [Y/n]", "n")]
    exit_code, output = run_in_pty(
        repo, ["setup", "--no-sweeper"], ("A number", "2"), *model_exchanges, ("Write these?", "y"), ("history?", "")
    )
    assert not (repo.machine.state / "meaning").exists()
    assert exit_code == 0
    assert output.index("AGENTS.md") < output.index("Write these?")
    assert (repo.machine.home / "Dropbox/Vaultline/shop" / SOUL).exists()


def test_sigint_exits_130_without_traceback(repo):
    assert run_in_pty(repo, ["setup"], ("A number", signal.SIGINT))[0] == 130


def test_setup_prompt_enables_semantic_search_by_default(project, model_directory):
    shutil.copytree(model_directory, project.machine.state / "meaning")
    exit_code, output = run_in_pty(
        project, ["setup", "--no-sweeper"], ("(recommended)? [Y/n]", ""), ("Write these?", "y"), ("history?", "")
    )
    assert exit_code == 0
    assert "24 MB" in output
    assert "Recall by meaning is on." in output


def test_approve_shows_invisible_characters_and_m_changes_the_label(project):
    note_id = project.propose_note("Packages", "Use pnpm.\U000e0068", "--shareable")["id"]
    exit_code, _ = run_in_pty(project, ["approve", note_id], ("make it private", "m"), ("make it shareable", ""))
    assert exit_code == 1
    assert project.run_json("show", note_id)["shareable"] is True
    _, output = run_in_pty(project, ["approve", note_id], ("make it private", "m"), ("make it shareable", "y"))
    assert r"Use pnpm.\U000e0068" in output
    note = project.run_json("show", note_id)
    assert note["status"] == "approved"
    assert note["shareable"] is False
