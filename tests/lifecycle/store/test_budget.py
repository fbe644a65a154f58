from tests.support import read_tree, write_file


def get_statuses(project, *options, code=0):
    return {row["name"]: row["status"] for row in project.run_json("budget", *options, code=code)["budgets"]}


def test_budget_warns_at_80_percent_and_strict_fails_when_exceeded(project):
    assert set(get_statuses(project, "--strict").values()) == {"ok"}
    project.write_note("secret-plan.md", "a" * 13108)
    assert get_statuses(project)["single_working_file_bytes"] == "warning"
    assert get_statuses(project, "--strict", "--total-max-files", "3", code=1)["total_files"] == "exceeded"
    assert (
        get_statuses(project, "--strict", "--single-working-file-max-bytes", "16386")["single_working_file_bytes"]
        == "ok"
    )


def test_budget_counts_documents_only_in_total_and_names_no_file(project):
    write_file(project.vault / "40-documents/secret-plan.pdf", "a" * 2_000_000)
    before = read_tree(project.vault)
    assert set(get_statuses(project).values()) == {"ok"}
    assert get_statuses(project, "--total-max-bytes", "1000000")["total_bytes"] == "exceeded"
    assert "secret-plan" not in project.run("budget").text
    assert read_tree(project.vault) == before
