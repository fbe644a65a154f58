import pytest

from vaultline.lifecycle.search import text_equality


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("Delete with `git branch -D`", "Delete with `git branch -d`"),
        ("Delete with git branch -D.", "Delete with git branch -d."),
        ("Use -d, never -D", "Use -D, never -d"),
        ("Pass --force", "Pass force"),
        ("Run `make Test`", "Run `make test`"),
        ("Run git add .", "Run git add *"),
        ("Run git checkout -- main", "Run git checkout main"),
        ("Delete /tmp/build", "Delete tmp/build"),
        ("Ignore *.log", "Ignore .log"),
        ("Compare main..topic", "Compare main...topic"),
        ("The key is user_id", "The key is user-id"),
        ("The key is userId", "The key is userID"),
        ("Call _reset first", "Call reset first"),
        ("Define __init__ first", "Define init first"),
        ("Format with %m", "Format with %M"),
        ("The limit is 5 MB", "The limit is 5 Mb"),
        ("The limit is 500m", "The limit is 500M"),
        ("Use `a && b`", "Use `a & b`"),
        ("删除分支用-D参数", "删除分支用-d参数"),
        ("```yaml\na:\n  b: 1\n```", "```yaml\na:\nb: 1\n```"),
    ],
)
def test_difference_in_code_is_significant(first, second):
    assert not text_equality.is_equivalent(first, second)
    assert not text_equality.is_near_duplicate(first, second)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("Use `pnpm`.", "use pnpm!"),
        ("Delete with `git branch -D`.", "delete  with git branch -D"),
        ("- Edit (src/app.py) first", "Edit src/app.py first."),
        ("We deploy **on Tuesdays**.", "We deploy on *tuesdays*"),
        ("Send the follow-up - today", "Send the follow up today"),
        ("화요일에 배포한다.", "화요일에 배포한다"),
    ],
)
def test_difference_in_prose_is_ignored(first, second):
    assert text_equality.is_equivalent(first, second)


def test_notes_that_differ_in_an_option_are_stored_and_recalled(project):
    texts = [f"Delete branches with `git branch {option}`" for option in ("-D", "-d", "-d")]
    assert [project.run_json("remember", text)["stored"] for text in texts] == [True, True, False]
    assert len(project.recall_ids("delete branches")) == 2
    titles = [f"About grep {option}" for option in ("-e", "-E", "-E")]
    assert [project.propose_note(title, "Quote the pattern.")["stored"] for title in titles] == [True, True, False]
