"""Concurrent writers lose no journal entries, so `uninstall` still restores files byte for byte."""

import sys

from tests.support import PROGRAM, read_tree
from vaultline.hooks import config_edits

UNTERMINATED_LINE = b"A line with no line feed"  # without the journal, removing the block would leave a newline
WRITER_SCRIPT = """
import sys
from vaultline.hooks import config_edits

journal = config_edits.Journal(sys.argv[1], ".")
print("ready", flush=True)
sys.stdin.readline()
for path in sys.argv[2:]:
    edit = config_edits.build_block_edit(path, "ours")
    journal.apply_change(edit, config_edits.plan_addition(edit))
"""


def test_journal_keeps_all_entries_of_concurrent_writers(repo):
    journal_path = repo.root / ".git" / "journal.json"
    batches = [[repo.write(f"{writer}-{number}.md", UNTERMINATED_LINE) for number in range(15)] for writer in "abc"]
    writers = [repo.start_process(sys.executable, "-c", WRITER_SCRIPT, journal_path, *batch) for batch in batches]
    for writer in writers:
        assert writer.stdout.readline().strip() == b"ready"
    for writer in writers:
        writer.stdin.write(b"go\n")
        writer.stdin.flush()
    assert [writer.communicate(timeout=120) for writer in writers] == [(b"", b"")] * len(writers)

    journal = config_edits.Journal(str(journal_path), str(repo.root))
    for path in (path for batch in batches for path in batch):
        assert b"ours" in path.read_bytes()
        assert journal.plan_removal(config_edits.build_block_edit(str(path), "ours")).new_content == UNTERMINATED_LINE


def test_uninstall_reverts_concurrent_setups(repo):
    repo.commit(
        {".codex/hooks.json": '{ "hooks" :{} }', ".mcp.json": '{ "mcpServers" :{} }', "AGENTS.md": UNTERMINATED_LINE}
    )
    before = read_tree(repo.root)
    repo.run_setup("--host", "none")
    command = (PROGRAM, "setup", "--yes", "--no-sweeper", "--host")
    processes = {host: repo.start_process(*command, host) for host in ("codex", "claude")}
    errors = {host: process.communicate(timeout=120)[1] for host, process in processes.items()}
    for host, process in processes.items():
        if process.returncode:  # the other process changed a file after this one planned its edit
            assert b"changed since it was read" in errors[host]
            repo.run_setup("--host", host)
    assert all(b"vaultline" in (repo.root / name).read_bytes() for name in (".codex/hooks.json", ".mcp.json"))

    repo.run("uninstall", "--project", "--yes")
    assert read_tree(repo.root) == before
