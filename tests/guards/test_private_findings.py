"""Exact copies of vault files, private terms in identifiers, and the fixes that a finding offers."""

import base64
import io
import random
import zipfile

import pytest

from tests import samples
from tests.samples import make_token
from tests.support import read_file, write_file

SHORT_NOTE = "Fire the auditor.\nSeverance is 80k.\n"


def get_single_finding(project, **options):
    (finding,) = project.run_json("check", "--staged", code=1, **options)["findings"]
    return finding


def build_zip(content):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("inner.txt", content)
    return buffer.getvalue()


def test_exact_copy_is_detected_in_any_encoding_or_archive(project):
    image = random.Random(1).randbytes(5 << 20)
    project.write_note("short.md", SHORT_NOTE)
    project.write_note("prices.csv", "a,1\r\nb,2\r\n")
    project.write_note("picture.png", image)
    project.write_note("blank.md", "\n")
    copies = {
        "same": SHORT_NOTE,
        "windows": "\ufeff" + SHORT_NOTE.replace("\n", "\r\n"),
        "wide": SHORT_NOTE.encode("utf-16"),
        "unended": SHORT_NOTE.strip(),
        "packed": build_zip(SHORT_NOTE),
        "table": "a,1\nb,2\n",
        "picture": image,
    }
    project.stage_files({**copies, "as-long": "a,1\nb,3\n", "blank": "\n", "empty": ""})
    assert project.list_findings("--staged") == [("vault-text", name) for name in sorted(copies)]


def test_private_term_matches_in_identifiers_but_not_inside_words(project):
    project.append_line(samples.TERMS, "- Globex Holdings\n- Initech\n- Ace\n- Großmann")
    matching = [
        "GlobexHoldingsClient", "get_globex_holdings", "INITECH_URL", "newInitech", "HTTPInitechAPI", "initech2",
        "Straße = getGroßmannId",
    ]  # fmt: skip
    encoded = base64.b64encode(random.Random(2).randbytes(30)).decode()
    non_matching = ["place", "PLACE", "Aces", "faceValue", "Interface", "initechnology", f"{encoded}xAce9{encoded}"]
    project.stage_files({f"{index}.py": content for index, content in enumerate(matching + non_matching)})
    assert project.list_findings("--staged") == [("private-term", f"{index}.py") for index in range(len(matching))]


def test_finding_includes_note_id_and_share_clears_it(project):
    note = project.remember_note("Supplier", samples.SENTENCE)["id"]
    project.stage_files({"doc.md": samples.SENTENCE})
    finding = get_single_finding(project)
    assert finding["note"] == note
    assert all(remedy in finding["fix"] for remedy in ("reword", "vaultline allow", f"vaultline share {note}"))
    for output_format in ("text", "sarif", "github"):
        assert note in project.run("check", "--staged", "--format", output_format, code=1).out

    project.run("share", note, code=1)
    project.run("share", note, "--digest", "0" * 64, code=1)
    assert project.list_findings("--staged")
    project.run("share", note, "--digest", project.run_json("show", note)["digest"])
    assert project.list_findings("--staged") == []
    project.run("share", note, "--undo")
    assert project.list_findings("--staged")


def test_plain_note_path_is_redacted_in_ci_output(project):
    path = project.write_note("layoffs.md", samples.SENTENCE)
    project.stage_files({"doc.md": samples.SENTENCE})
    assert get_single_finding(project)["note"] == "30-memory/layoffs.md"
    handle = get_single_finding(project, env={"CI": "true"})["note"]
    for output_format, env in (("sarif", {}), ("github", {}), ("text", {"CI": "true"}), ("json", {"CI": "true"})):
        output = project.run("check", "--staged", "--format", output_format, code=1, env=env).text
        assert handle in output
        assert "layoffs" not in output

    project.append_line(samples.TERMS, "- Layoffs")
    assert "layoffs" not in str(get_single_finding(project))
    project.run("share", handle, "--digest", project.run_json("show", handle)["digest"])
    assert samples.SENTENCE in read_file(path)
    assert project.list_findings("--staged") == []


def test_fix_omits_share_for_non_markdown_file(project):
    project.write_note("supplier.txt", samples.SENTENCE)
    project.stage_files({"doc.md": samples.SENTENCE})
    finding = get_single_finding(project)
    assert finding["note"] == "30-memory/supplier.txt"
    assert "share" not in finding["fix"]


def test_personal_note_id_in_finding_resolves_to_that_note(project):
    personal_vault = project.run_json("setup", "--global", "--yes")["vault"]
    write_file(f"{personal_vault}/30-memory/family.md", samples.SENTENCE)
    project.write_note("family.md", "Another note, at the same path.")
    project.stage_files({"doc.md": samples.SENTENCE})
    for env in ({}, {"CI": "true"}):
        assert project.run_json("show", get_single_finding(project, env=env)["note"])["text"] == samples.SENTENCE


def test_shareable_candidate_stays_shareable_through_approval(project):
    note = project.propose_note("Supplier", samples.SENTENCE, "--shareable")["id"]
    project.stage_files({"doc.md": samples.SENTENCE})
    assert project.list_findings("--staged") == []
    project.approve_note(note)
    assert project.list_findings("--staged") == []


def test_share_is_denied_in_bypass_permissions_mode(project):
    arguments = {"command": "vaultline share f-0123456789 --digest 1"}
    response = project.run_hook(
        "PreToolUse", tool_name="Bash", tool_input=arguments, permission_mode="bypassPermissions"
    )
    assert response["hookSpecificOutput"]["permissionDecision"] == "deny"


def test_memory_block_is_reported_when_changed_and_is_waivable(project):
    def build_block(memory):
        return "<{0}>\n- {1}\n</{0}>\n".format("relevant-memories", memory)

    project.commit({"prompt.txt": build_block("likes tea")})
    project.stage_files({"prompt.txt": build_block("likes tea") + "More.\n"})
    assert project.list_findings("--staged") == []
    project.stage_files({"prompt.txt": build_block("is moving to Oslo")})
    project.run("allow", get_single_finding(project)["fingerprint"], "--reason", "A fixture")
    project.git("add", "-A")
    assert project.list_findings("--staged") == []

    project.commit({"record.txt": samples.make_marker()})
    project.stage_files({"record.txt": read_file(project.root / "record.txt") + "\nMore.\n"})
    project.run("allow", get_single_finding(project)["fingerprint"], "--reason", "A fixture", code=1)


@pytest.mark.parametrize("content", ["A report for Northwind", samples.SENTENCE])
def test_write_of_own_private_text_is_allowed_without_remote(project, content):
    def get_denial(text):
        return project.get_denial("Write", "claude", file_path=str(project.root / "report.md"), content=text)

    project.append_line(samples.TERMS, "- Northwind")
    project.write_note("supplier.md", samples.SENTENCE)
    assert not get_denial(content)
    assert "(secret)" in get_denial(f"{content}\n{samples.make_token()}")
    assert "(private-marker)" in get_denial(f"{content}\n{samples.make_marker()}")
    project.stage_files({"other.md": content})
    assert project.list_findings("--staged")
    project.add_remote()
    assert get_denial(content)


def test_write_of_foreign_private_text_is_denied_without_remote(project):
    other = project.machine.create_repo("client").run_setup()
    other.append_line(samples.TERMS, "- Northwind")
    write_file(other.vault / "30-memory/supplier.md", samples.SENTENCE)
    other.run("check", "--staged")
    for text in ("A report for Northwind", samples.SENTENCE):
        denial = project.get_denial("Write", "claude", file_path=str(project.root / "report.md"), content=text)
        assert "another project" in denial
        assert "supplier.md" not in denial
    project.stage_files({"doc.md": samples.SENTENCE})
    assert "supplier.md" not in str(get_single_finding(project))


def test_pre_commit_warns_about_unstaged_waiver(project):
    project.stage_files({"a.txt": make_token()})
    (finding,) = project.run_json("check", "--staged", code=1)["findings"]
    project.run("allow", finding["fingerprint"], "--reason", "A fixture")
    assert "not in force until you `git add` it" in project.run("hook", "pre-commit", code=1).err
