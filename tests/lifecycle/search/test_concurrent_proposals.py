import json

from tests.support import PROGRAM, read_tree


def test_concurrent_identical_proposals_are_stored_once(project):
    command = (PROGRAM, "new-candidate", "--title", "Packages", "--body", "Use pnpm for packages.", "--json")
    processes = [project.start_process(*command) for _ in range(4)]
    results = [json.loads(process.communicate(timeout=120)[0]) for process in processes]
    assert sorted(result["stored"] for result in results) == [False, False, False, True]
    assert len(read_tree(project.vault / "20-state/candidates")) == 1
