"""The `vault-text` and `private-term` guards."""

import shutil
import textwrap
import unicodedata

import pytest

from tests.samples import KOREAN, SENTENCE, SOUL, TERMS, make_prose
from tests.support import write_file


def list_blocked_paths(project, contents):
    project.stage_files(contents)
    return {path for _, path in project.list_findings("--staged")}


def test_vault_text_matches_reformatted_passage(project, matcher_backend):
    project.write_note("deal.md", f"# Deal\n\nSome opening words. {SENTENCE}\n\n{KOREAN}\n")
    words = SENTENCE.split()
    copies = {
        "upper.md": SENTENCE.upper(),
        "comment.py": textwrap.fill(SENTENCE, 30, initial_indent="# ", subsequent_indent="# "),
        "punctuated.md": ", ".join(words),
        "part.md": "We heard that " + " ".join(words[3:16]),
        "korean.md": KOREAN.replace(" ", "\n// "),
        "decomposed.md": unicodedata.normalize("NFD", KOREAN),
    }
    clean_files = {
        "short.md": " ".join(words[:8]),
        "paraphrase.md": "A discount is on offer if the contract is signed soon.",
    }
    assert list_blocked_paths(project, copies | clean_files) == set(copies)


def test_vault_text_matches_any_12_word_window(project):
    words = make_prose(60).split()
    project.write_note("long.md", " ".join(words))
    copies = {f"{start}.md": " ".join(words[start : start + 12]) for start in range(49)}
    assert list_blocked_paths(project, copies) == set(copies)


def test_vault_text_matches_profiles_and_candidates_but_not_history(project):
    project.append_line(SOUL, make_prose(14, 1))
    project.propose_note("Idea", make_prose(14, 2))
    write_file(project.vault / "60-history/2027-01-01/a.md", make_prose(14, 3))
    assert list_blocked_paths(project, {f"{seed}.md": make_prose(14, seed) for seed in (1, 2, 3)}) == {"1.md", "2.md"}


def test_handoff_text_requires_longer_match(project):
    project.run("new-handoff", "--title", "Work", "--body", make_prose(60))
    assert list_blocked_paths(project, {"message.md": make_prose(25), "copy.md": make_prose(45)}) == {"copy.md"}


def test_vault_text_ignores_code_urls_templates_and_shareable_notes(project):
    url = "https://example.com/" + make_prose(20, 2).replace(" ", "/")
    project.write_note("code.md", f"Run this:\n```sh\n{make_prose(20, 1)}\n```\nSee {url}\n")
    project.write_note("open.md", f"---\nshareable: true\n---\n{make_prose(20, 3)}\n")
    template = (project.vault / "00-system/MEMORY_POLICY.md").read_text(encoding="utf-8").split("-->")[1]
    assert (
        list_blocked_paths(
            project, {"a.sh": make_prose(20, 1), "b.md": url, "c.md": make_prose(20, 3), "d.md": template}
        )
        == set()
    )


def test_no_verify_commit_does_not_make_text_public(project):
    note = project.write_note("deal.md", SENTENCE)
    assert project.list_findings() == []
    project.commit({"leak.md": SENTENCE})
    write_file(note, f"{SENTENCE}\nA later line does not make the earlier one newer.")
    assert list_blocked_paths(project, {"again.md": SENTENCE}) == {"again.md"}
    assert project.list_findings("--history") == [("vault-text", "leak.md")]


@pytest.mark.parametrize("style", ["- {}", "* {}", "1. {}", "- **{}**", "- [ ] {}"])
def test_terms_match_as_whole_words_in_any_case(project, style):
    project.append_line(TERMS, "\n".join(map(style.format, ["Acme Corp", "Ann", "Müller", "한빛전자"])))
    hits = {"a": "ACME  CORP.", "b": "ask ann", "c": "MÜLLER", "d": "한빛전자와 계약", "e": "acme_corp"}
    assert list_blocked_paths(project, hits | {"f": "annual planning", "g": "acme corporation"}) == set(hits)


def test_offline_vault_uses_last_snapshot(project):
    project.write_note("deal.md", SENTENCE)
    project.append_line(TERMS, "- Initech")
    assert project.list_findings() == []
    shutil.move(project.vault, project.vault.with_name("away"))
    shutil.rmtree(project.machine.cache / "vaults")
    assert list_blocked_paths(project, {"a.md": SENTENCE, "b.md": "Initech"}) == {"a.md", "b.md"}
    assert "last fingerprints" in project.run("check", code=1).out


def test_prepublish_without_vault_reports_skipped_guards(project, machine_factory):
    clone = machine_factory("runner").clone_repo(project.root)
    assert "vault-text and private-term did not run" in clone.run("prepublish").out


def test_parse_terms_strips_trailing_comment(project):
    project.append_line(TERMS, "- Globex (our client)\n- Initech: the customer\n- Project: Falcon")
    hits = {"a": "Globex", "b": "Initech", "c": "project falcon"}
    assert list_blocked_paths(project, hits | {"d": "our client's project"}) == set(hits)


def test_parse_terms_handles_inline_lists_tables_and_comments(project):
    term_lines = (
        "Initech, Hooli, Vandelay Industries, Wonka, Dunder",
        "- Stark / Wayne; Oscorp",
        "- Gringotts, Ltd.",
        "- Cyberdyne, our oldest client",
        "- **Tyrell** - Berlin",
        "- Soylent: Food client",
        "Ask before adding a name here, please",
        "",
        "| Client | Remark |\n|:--|---|\n| [[Massive Dynamic]] | Large |",
    )
    project.append_line(TERMS, "\n".join(term_lines))
    names = "Initech Hooli Dunder Stark Wayne Oscorp Gringotts Cyberdyne Tyrell Soylent massive_dynamic"
    clean_files = {"harmless": "Ask Shop Ltd in Berlin, please: our oldest client, a large food client. Remark."}
    hits = {str(number): name for number, name in enumerate(names.split())}
    assert list_blocked_paths(project, hits | clean_files) == set(hits)


def test_note_in_any_vault_directory_is_private(project):
    thai = "ผู้ขายตกลงลดค่าธรรมเนียมลงครึ่งหนึ่งหากเราลงนามก่อนการประชุม"
    write_file(project.vault / "Untitled.md", SENTENCE)
    write_file(project.vault / "Clients/a.md", thai)
    assert list_blocked_paths(project, {"a": SENTENCE, "b": thai}) == {"a", "b"}


def test_check_matches_many_notes_and_terms(project, matcher_backend):
    project.append_line(TERMS, "- Globex\n- Initech")
    copies = {f"{number}.md": make_prose(13, number) for number in range(20)}
    for name, content in copies.items():
        project.write_note(name, content)
    assert list_blocked_paths(project, copies | {"a": "Initech", "b": make_prose(13, 99)}) == {*copies, "a"}


def test_foreign_undated_note_matches_only_uncommitted_content(project):
    project.stage_files({"old.md": SENTENCE})
    project.git("commit", "--no-verify", "-m", "Add")
    client = project.machine.create_repo("umbrella").run_setup()
    client.write_note("deal.md", SENTENCE)
    client.write_note("prices.csv", "plan,price\ngold,7\n")
    client.run("index")
    project.stage_files({"new.csv": "plan,price\ngold,7\n"})
    assert [path for _, path in project.list_findings()] == ["new.csv"]
