import pytest


@pytest.mark.parametrize(("confirmed", "day"), [("confirmed: 2021-03-04T12:00:00\n", "2021-03-04"), ("", "2020-01-02")])
def test_due_note_reports_last_confirmation_date(project, confirmed, day):
    project.write_note("db.md", f"---\ncreated: 2020-01-02T12:00:00\n{confirmed}pinned: true\n---\nWe use Postgres.\n")
    expected_label = f"unconfirmed since {day}"
    assert project.run_json("show", "30-memory/db.md")["unconfirmed"] == expected_label
    assert expected_label in project.get_brief()
    assert project.run_json("recall", "postgres")["notes"][0]["unconfirmed"] == expected_label
