import pytest

from tests.support import read_file, read_tree
from vaultline.lifecycle.search import text_equality

UNRELATED_TITLES = """\
Deploy on Tuesdays|The staging database is Postgres 16|Use pnpm for packages|Invoices go out monthly|\
Retry webhooks three times|Logs are kept for thirty days|Feature flags live in Unleash|Squash pull requests|\
Prefer small commits|The design system is called Birch|Images are resized at upload|Sessions expire after an hour|\
Never force push to main|Backups run nightly|Switch the queue to RabbitMQ|Errors go to Sentry|Prices are in cents|\
The mobile app ships fortnightly|Support answers within a day|Search runs on Meilisearch|Emails use Postmark|\
Migrations must be reversible|The admin panel needs two factors|Translations come from Crowdin|Tests run with pytest|\
The linter is eslint|Cache product pages for a minute|Refunds need a manager|Use UTC everywhere""".split("|")  # noqa: SIM905
PLAN = "The lighthouse launch moves to spring because the harbour supplier cannot deliver brass lenses before winter."


@pytest.fixture
def populated_project(project):
    for number, title in enumerate(UNRELATED_TITLES):
        project.write_note(f"{number}.md", f"# {title}\n\nAgreed with the team after some discussion.\n")
    return project


def list_similar_titles(result):
    return [note["title"] for note in result["similar"]]


@pytest.mark.parametrize("status", ["candidate", "approved", "rejected"])
def test_propose_reports_duplicate_without_storing_it(project, status):
    note_id = project.propose_note("Deploy day", "We don't deploy on Fridays.")["id"]
    if status == "approved":
        project.approve_note(note_id)
    if status == "rejected":
        project.run("reject", note_id)
    before = read_tree(project.vault)
    duplicate = project.propose_note("deploy  day!", "WE DON’T deploy,\non fridays")
    assert duplicate["id"] == note_id
    assert duplicate["status"] == status
    assert duplicate["stored"] is False
    assert note_id in project.run("new-candidate", "--title", "We dont deploy on Fridays").out
    assert read_tree(project.vault) == before
    assert project.propose_note("Deploy day", "We don't deploy on Mondays.")["stored"]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("Wait 1.5 seconds", "Wait 15 seconds"),
        ("Keep it at -5", "Keep it at 5"),
        ("We write C#", "We write C"),
        ("We write C++", "We write C"),
        ("Require x >= 3", "Require x <= 3"),
        ("Require x != y", "Require x = y"),
        ("Do squash the commits of a branch", "Do not squash the commits of a branch"),
        ("Ask Mina about billing questions", "Ask Omar about billing questions"),
        ("We format the code with black", "We format the code with ruff"),
        ("Prefer tabs to spaces", "Prefer spaces to tabs"),
        ("Migrate before the deploy", "Migrate after the deploy"),
        ("금요일에는 배포한다", "금요일에는 배포 안 한다"),
        (PLAN, PLAN.replace("cannot", "can")),
    ],
)
def test_is_near_duplicate_rejects_significant_difference(first, second):
    assert text_equality.normalize_text(first) != text_equality.normalize_text(second)
    assert not text_equality.is_near_duplicate(first, second)


def test_propose_detects_duplicate_of_plain_file_or_stop_words(project):
    project.write_note("day.md", "# Deploy day\n\nWe deploy on **Tuesdays**.\n")
    assert project.propose_note("Deploys", "We deploy on Tuesdays")["id"] == "30-memory/day.md"
    for title in ("Just do it", "화요일에 배포한다"):
        assert [project.propose_note(title, "")["stored"] for _ in range(2)] == [True, False]


def test_propose_stores_same_body_with_other_title_or_options(project):
    project.run("setup", "--global", "--yes", "--no-sweeper", "--host", "codex")
    old_id = project.remember_note("Staging port", "It is 5432.")["id"]
    assert project.propose_note("Production port", "It is 5432.")["stored"]
    assert project.propose_note("Staging port", "It is 5432.", "--scope", "personal")["stored"]
    assert not project.propose_note("Staging port", "It is 5432.", "--supersedes", old_id)["stored"]
    for is_stored in (True, False):
        assert (
            project.propose_note("Staging port", "It is 5432.", "--supersedes", old_id, "--pinned")["stored"]
            is is_stored
        )
    project.run("retire", old_id)
    project.propose_note("Cache", "Use Redis.")
    assert project.propose_note("Cache", "Use Redis.", "--target", "project")["stored"]


def test_propose_lists_only_similar_notes(populated_project):
    ruff_note = populated_project.remember_note(
        "Switch the formatter to ruff", "It is much faster, and sorts imports too."
    )
    result = populated_project.propose_note("We format with black", "")
    assert [(note["id"], note["title"]) for note in result["similar"]] == [
        (ruff_note["id"], "Switch the formatter to ruff")
    ]
    assert "Switch the formatter to ruff" in list_similar_titles(
        populated_project.propose_note("Code style", "We format with black.")
    )
    assert list_similar_titles(populated_project.propose_note("Lint with biome", "It replaces two tools.")) == [
        "The linter is eslint"
    ]
    assert list_similar_titles(populated_project.propose_note("Deploy on Thursdays", "")) == ["Deploy on Tuesdays"]
    for title in ("Use Figma for mockups", "Never switch the office plants", "Prefer tea"):
        assert list_similar_titles(populated_project.propose_note(title, "")) == []


def test_propose_withholds_unreviewed_and_over_quota_titles(project):
    approved_id = project.remember_note("Deploy on Tuesdays", "")["id"]
    candidate_id = project.propose_note("Deploy at will", "")["id"]

    def propose_similar_titles(title, session):
        result = project.run_json("new-candidate", "--title", title, env={"CODEX_THREAD_ID": session})
        return {note["id"]: note["title"] for note in result["similar"]}

    assert propose_similar_titles("Deploy on Mondays", "one") == {approved_id: "Deploy on Tuesdays", candidate_id: ""}
    policy = read_file(project.root / ".vaultline.toml")
    project.commit({".vaultline.toml": policy + "\n[allowance]\nchat_retrieval_bytes = 10\n"})
    assert propose_similar_titles("Deploy on Sundays", "two")[approved_id] == ""


def test_recall_matches_aliases(project):
    result = project.remember_note(
        "Deploy on Tuesdays", "Support is staffed.", "--alias", "release day", "--alias", "ship"
    )
    assert project.recall_ids("when do we ship") == [result["id"]]


@pytest.mark.parametrize(("decision", "rules"), [("approve", []), ("reject", ["vault-text"])])
def test_shareable_flag_applies_from_proposal_until_rejection(project, decision, rules):
    note_id = project.propose_note("Launch", PLAN, "--shareable")["id"]
    assert project.run_json("show", note_id)["warnings"] == []
    project.stage_files({"plan.txt": PLAN})
    assert project.list_findings("--staged") == []
    if decision == "approve":
        project.approve_note(note_id)
    else:
        project.run("reject", note_id)
    assert [rule for rule, _ in project.list_findings("--staged")] == rules


def test_recall_deduplicates_near_duplicate_notes(populated_project):
    populated_project.run("setup", "--global", "--yes", "--no-sweeper", "--host", "codex")
    rule = "Rotate the kiln shelves every spring so that they wear evenly"
    populated_project.remember_note("Shelves", rule, "--scope", "personal")
    for number in range(40):
        variants = (rule, rule.upper() + "!", f"Reminder: {rule}.", rule.replace("the kiln", "our kiln"))
        populated_project.write_note(f"copy-{number}.md", f"# Rule {number}\n\n{variants[number % len(variants)]}\n")
    populated_project.write_note(
        "wash.md", "Paint kiln shelves with wash, let them dry overnight, and fire them empty once."
    )
    populated_project.write_note(
        "store.md", "Spare kiln shelves stand on edge in the dry cupboard behind the glazing room door."
    )
    first, *others = populated_project.recall_ids("rotate kiln shelves")
    assert sorted(others) == ["30-memory/store.md", "30-memory/wash.md"]
    delivery = populated_project.get_context("UserPromptSubmit", prompt="rotate kiln shelves")
    assert first in delivery
    assert delivery.count("copy-") <= 1


def test_recall_keeps_notes_differing_in_number_or_title(project):
    for number in (30, 60):
        project.write_note(
            f"{number}.md", f"The gateway gives up on a slow upstream after a timeout of {number} seconds."
        )
    for note_id in ("Staging", "Production"):
        project.write_note(f"{note_id}.md", f"# {note_id} port\n\nIt is 5432.\n")
    assert len(project.recall_ids("gateway timeout")) == len(project.recall_ids("port")) == 2
