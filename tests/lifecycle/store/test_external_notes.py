"""The statuses, properties and dates of notes that Vaultline did not write."""

import pytest

from tests.support import write_file
from vaultline.core import clock
from vaultline.core.cache import Cache
from vaultline.lifecycle.store import dates, external_notes
from vaultline.policies import loader


@pytest.fixture(scope="module")
def rules(warm_cache):
    return loader.load_policy(Cache(str(warm_cache))).notes


@pytest.mark.parametrize(
    ("expected", "raw_statuses"),
    [
        ("approved", ["", "Accepted", "draft", "done", "applied", "[[Active]], [[Soon]]", "not deprecated"]),
        ("approved", ["accepted, supersedes ADR-3", "~~Proposed~~ Accepted", "proposed 2020, accepted 2021"]),
        ("approved", ["Superseded in part by ADR-9", "Accepted. Rejected options are below"]),
        ("superseded", ["superseded by ADR-7", "Superceded by [7. Queue](0007.md)", "Accepted (superseded-by 7)"]),
        ("retired", ["DEPRECATED", "⚠️ Deprecated since May", "obsolete"]),
        ("rejected", ["**Rejected**", "withdrawn 2026-01-02"]),
        ("candidate", ["Proposed", "proposed (2026-01-02)", "제안됨"]),
    ],
)
def test_parse_status_maps_free_text_to_status_code(rules, expected, raw_statuses):
    assert {
        raw_status: external_notes.parse_status(raw_status, "", rules) for raw_status in raw_statuses
    } == dict.fromkeys(raw_statuses, expected)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (
            "# 2. Queue\n\nDate: 2026-01-02\n\n## Status\n\nAccepted\n\nSuperseded by [7](7.md)\n\n## Context",
            "superseded",
        ),
        ("# Queue\n\n## Status\n\nAccepted\n\nSupersedes [1](1.md)\n\n## Options\n\nRejected", "approved"),
        ("# Queue\n\n* Deciders: us\n* **Status:** proposed\n\nText", "candidate"),
        ("# Queue\n\n| Status | Deprecated |\n", "retired"),
        ("# Monday\n\nSent the patch.\n\nStatus: rejected", "approved"),
        ("# Format\n\n```\n## Status\nrejected\n```", "approved"),
    ],
)
def test_parse_status_reads_decision_record_body(rules, body, expected):
    assert external_notes.parse_status("", body, rules) == expected
    assert external_notes.parse_status("approved", body, rules) == "approved"


def test_candidate_requires_exact_approved_status(project):
    for name in ("", "accepted", "active", "aproved", "approved by nobody"):
        write_file(project.vault / f"20-state/candidates/a{name}.md", f"---\nstatus: {name}\n---\nLychee {name}")
    project.write_note("old.md", "---\nstatus: superseded by ADR-7\n---\nLychee once")
    project.write_note("new.md", "---\nstatus: draft\n---\nLychee now")
    assert project.recall_ids("lychee") == ["30-memory/new.md"]


def test_reserved_property_with_foreign_value_is_plain_text(project):
    front_matters = [
        "id: <% tp.file.title %>\ntitle: {{title}}\ndate: {{date}}\n<%* tR += 1 %>",
        "kind: handoff\ntarget: 10 km\npinned: top left",
        "scope: device\ndevice: Pixel 9",
        "expires: never\nsuperseded_by: null\ndepends_on: '[[Other]]'",
        "status:\n  build: rejected\nAuthor's note: fine\nog:title: a\nog:type: b",
        "related:\n  - [[One]], [[Two]]\n  - @someone",
    ]
    for front_matter in front_matters:
        project.write_note("Mine.md", f"---\n{front_matter}\n---\nLychee")
        (note,) = project.run_json("recall", "lychee")["notes"]
        assert note["id"] == "30-memory/Mine.md"
        assert note["title"] == "Mine"
        assert note["unconfirmed"] == ""
        assert front_matter.splitlines()[0].partition(":")[0] in note["excerpt"]


def test_properties_are_searched_and_shown(project):
    project.write_note("Acme.md", '---\nowner: "[[Quill]]"\nstatus: signed\naddress:\n  city: Busan\nempty:\n---\n')
    for word in ("quill", "signed", "busan"):
        (note,) = project.run_json("recall", word)["notes"]
        assert note["excerpt"] == "owner: Quill\naddress: city: Busan\nstatus: signed"
    assert project.run_json("show", "30-memory/Acme.md")["properties"]["status"] == "signed"


def test_metadata_properties_are_not_searched(project):
    project.remember_note("Database", "We use Postgres.")
    assert project.recall_ids("terminal") == project.recall_ids("approved") == []


def test_date_property_takes_precedence_over_file_name(project):
    project.write_note("2026-03-09.md", "---\ncreated: <% tp.date.now() %>\n---\nLychee")
    project.write_note("2026-03-10.md", "---\ndate created: 2025-01-02\n---\nGuava")
    assert project.run_json("recall", "lychee")["notes"][0]["date"] == "2026-03-09"
    assert project.run_json("recall", "guava")["notes"][0]["date"] == "2025-01-02"


def test_find_in_path_parses_only_unambiguous_dates():
    for name in (
        "2026_03_19 log",
        "202603191405 idea",
        "2026/03/19",
        "March 19th, 2026",
        "19.03.2026",
        "2026년 3월 19일",
    ):
        assert clock.format_date(dates.find_in_path(f"a/{name}.md")) == "2026-03-19"
    for name in ("0007-queue", "2026-13-40", "01-02-2026", "CVE-2026-1234", "2026-03"):
        assert dates.find_in_path(f"a/{name}.md") is None


def test_decision_record_date_is_read_under_title(project):
    project.write_note("0002-queue.md", "# 2. Queue\n\n* Status: accepted\n* Date: 2016-02-12\n\nLychee")
    assert project.run_json("recall", "lychee")["notes"][0]["date"] == "2016-02-12"
    assert dates.find_under_title("# Trip\n\nWe booked it.\n\nDate: 2016-02-12") is None


def test_new_candidate_deduplicates_note_with_evidence(project):
    arguments = ("new-candidate", "--title", "Database", "--body", "We use Postgres.", "--evidence", "The lychee log")
    first = project.run_json(*arguments)
    project.run("approve", first["id"], "--digest", first["digest"])
    assert project.run_json(*arguments)["id"] == first["id"]
