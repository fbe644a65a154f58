import shutil


def start_branch(project, branch, title):
    project.git("checkout", "-q", "-b", branch, "main")
    project.commit({f"{branch}.txt": "draft"})
    project.run("new-handoff", "--title", title, "--next", f"Finish {title}", "--current")


def test_handoff_follows_renames_until_its_branch_is_merged(project):
    project.commit()
    start_branch(project, "wip", "login")
    start_branch(project, "search", "search")
    project.git("branch", "-m", "wip", "feature/draft")
    assert "login" in project.get_brief()
    project.git("checkout", "-q", "feature/draft")
    project.git("commit", "-q", "--no-verify", "--amend", "-m", "Reworded")
    project.git("branch", "-m", "feature/login")
    assert "Finish login" in project.get_brief()
    project.git("checkout", "-q", "main")
    assert "login" in project.get_brief()
    project.git("merge", "-q", "feature/login")
    assert "login" not in project.get_brief()


def test_handoff_survives_a_rename_without_reflog_but_not_a_deletion(project):
    project.commit()
    start_branch(project, "wip", "login")
    project.git("branch", "-m", "feature")
    project.git("checkout", "-q", "main")
    shutil.rmtree(project.root / ".git/logs")
    assert "Finish login" in project.get_brief()
    project.git("branch", "-D", "feature")
    assert "login" not in project.get_brief()
