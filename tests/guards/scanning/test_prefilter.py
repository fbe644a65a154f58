"""Scanning hunks in batches gives the same findings as scanning each file in full."""

import base64
import os
import random
import re

import pytest

from vaultline.core.cache import Cache
from vaultline.guards.scanning import blobs, prefilter
from vaultline.policies import loader

NOTE = "We keep the old kiln until the insurer's visit in April, because the inspectors have approved only that oven."
FILLER = "".join(f"def step_{index}(value):\n    return value + {index}\n\n" for index in range(300))
NOTE_HEAD, NOTE_TAIL = NOTE[:60], NOTE[60:]
KEY_START = "-----BEGIN RSA " + "PRIVATE KEY-----\n"


def pad_with_filler(middle):
    return f"{FILLER}{middle}\n\n{FILLER.replace('step', 'stage')}"


def generate_token():
    return "ghp_" + base64.b32encode(os.urandom(25)).decode()[:36]


def scan_history(project):
    """Return each finding's rule, path, line and commit, after clearing the commit cache."""
    for path in project.machine.cache.glob("checked-commits-*"):
        path.unlink()
    report = project.run_json("check", "--history", code=None)
    return [(finding["rule"], finding["path"], finding["line"], finding["commit"]) for finding in report["findings"]]


@pytest.mark.parametrize(
    "before",
    [NOTE_HEAD, f"{NOTE_HEAD}\n\n{FILLER.replace('step', 'part')}{NOTE_TAIL}"],
    ids=["completed", "joined by a deletion"],
)
def test_edit_that_completes_passage_is_reported(project, before):
    project.write_note("kiln.md", f"# Kiln\n\n{NOTE}\n")
    project.commit({"a.py": pad_with_filler(before)})
    project.stage_files({"a.py": pad_with_filler(f"{NOTE_HEAD}\n\n{NOTE_TAIL}")})
    assert project.list_findings("--staged") == [("vault-text", "a.py")]


def test_added_secret_or_removed_pragma_is_reported(project):
    line = f"x = '{generate_token()}'"
    project.commit({"a.py": pad_with_filler("x = 1"), "b.py": pad_with_filler(f"{line}  # pragma: allowlist secret")})
    project.stage_files({"a.py": pad_with_filler(line), "b.py": pad_with_filler(line)})
    assert project.list_findings("--staged") == [("secret", "a.py"), ("secret", "b.py")]


def test_clean_edit_increments_scanned_count(project):
    project.commit({"a.py": pad_with_filler("x = 1")})
    project.stage_files({"a.py": pad_with_filler("x = 2")})
    report = project.run_json("check", "--staged")
    assert report["findings"] == []
    assert report["scanned"] == 1


def test_key_body_added_far_from_pem_header_is_reported(repo):
    headers = KEY_START + "Comment: nothing to see here, for a good many lines\n" * 40
    key = base64.encodebytes(os.urandom(600)).decode()
    for middle in ("none", "none yet", "none"):  # the third version equals the first
        repo.commit({"a.py": pad_with_filler(headers + middle)})
    commit = repo.commit({"a.py": pad_with_filler(headers + key)})
    assert scan_history(repo) == [("secret", "a.py", 901, commit)]


def test_kubernetes_value_added_far_from_kind_is_reported(repo):
    head = "kind: Secret\ndata:\n" + "".join(f"  # setting {index} was removed\n" for index in range(100))
    repo.commit({"a.yml": head})
    commit = repo.commit({"a.yml": f"{head}  password: {base64.b64encode(b'Kiln' + b'4tOven9').decode()}\n"})
    assert scan_history(repo) == [("secret", "a.yml", 103, commit)]


def test_custom_token_rule_matches_across_many_lines(repo):
    repo.commit(
        {".vaultline.toml": "[[tokens]]\nid = 'till'\nname = 'a code'\nprefix = 'TILL'\nbody = '[^!]*!(K\\d{4})'"}
    )
    repo.commit({"a.txt": f"TILL\n{FILLER}"})
    commit = repo.commit({"a.txt": f"TILL\n{FILLER}!K4827"})
    assert scan_history(repo) == [("secret", "a.txt", 902, commit)]


def test_only_multiline_rules_match_newline_in_body(tmp_path):
    look_around = r"\(\?<?[=!](?:\\.|\[(?:\\.|[^\]])*\]|[^()]|\((?:\\.|\[(?:\\.|[^\]])*\]|[^()]|\([^()]*\))*\))*\)"
    for rule in loader.load_policy(Cache(str(tmp_path))).tokens:
        atoms = re.findall(r"\[(?:\\.|[^\]\\])*\]|\\[a-zA-Z]", re.sub(look_around, "", rule.body))
        spans_lines = "(?s" in rule.body or any(re.fullmatch(atom, "\n") for atom in atoms)
        assert rule.multiline == spans_lines, rule.id


def test_batched_files_are_reported_separately_in_any_encoding(project):
    project.append_line(project.vault / "00-system/PRIVATE_TERMS.md", "- Çelik Işık")
    sentence = "Çelik Işık ödemeyi geciktirdi"
    project.stage_files(
        {"a.txt": sentence, "b.txt": base64.b64encode(sentence.encode()), "c.txt": "Çelik", "d.txt": "Işık"}
    )
    assert project.list_findings("--staged") == [("private-term", "a.txt"), ("private-term", "b.txt")]


def test_private_term_with_ligature_is_found_in_binary_data(project):
    project.append_line(project.vault / "00-system/PRIVATE_TERMS.md", "- Grossfield")
    project.stage_files({"a.bin": "\0\1 Großﬁeld \0".encode(), "b.bin": "\0\1 Großﬂeld \0".encode()})
    assert project.list_findings("--staged") == [("private-term", "a.bin")]


def test_author_and_message_are_decoded_separately(project):
    project.append_line(project.vault / "00-system/PRIVATE_TERMS.md", "- Müller Söhne")
    tree = project.git("rev-parse", "HEAD^{tree}")
    identity = "Müller Söhne <m@example.com> 1700000000 +0000".encode("cp1252")
    raw_commit = b"tree %s\nauthor %s\ncommitter %s\n\n%s\n" % (tree.encode(), identity, identity, "고침".encode())
    commit = project.git("hash-object", "-w", "-t", "commit", "--stdin", stdin=raw_commit)
    project.git("branch", "other", commit)
    assert scan_history(project) == [("private-term", "(author)", None, commit)]


@pytest.mark.parametrize("limit_name", ["_MAX_BUFFERED_BYTES", "_MAX_BUFFERED_BLOBS"])
def test_blobs_over_buffer_limits_get_full_scan(repo, monkeypatch, limit_name):
    monkeypatch.setattr(blobs, limit_name, 0)
    repo.commit({"a.py": pad_with_filler("x = 1")})
    commit = repo.commit({"a.py": pad_with_filler(f"x = '{generate_token()}'")})
    repo.commit({"a.py": pad_with_filler("x = 2")})
    assert scan_history(repo) == [("secret", "a.py", 901, commit)]


def test_prefilter_matches_full_scan_on_random_history(project, monkeypatch):
    project.write_note("kiln.md", f"# Kiln\n\n{NOTE}\n")
    project.append_line(project.vault / "00-system/PRIVATE_TERMS.md", "- Zorvane Holdings")
    rng = random.Random(7)
    wrapped = base64.encodebytes(f"{FILLER[:400]}{generate_token()}\n{FILLER[:400]}".encode()).decode()
    trigger_lines = [
        NOTE_HEAD,
        NOTE_TAIL,
        NOTE,
        "Zorvane\nHoldings",
        "Holdings",
        generate_token(),
        KEY_START,
        wrapped,
        "# pragma: allowlist nextline secret",
    ]
    versions = {name: FILLER.split("\n") for name in ("a.py", "b.py", "c.py")}
    for _ in range(40):
        name = rng.choice(sorted(versions))
        lines = versions[name]
        position = rng.choice([0, 300, 301, 600, len(lines)])
        lines[position : position + rng.choice([0, 0, 1, 2])] = rng.choice([["pass"], [], rng.sample(trigger_lines, 2)])
        project.commit({name: "\n".join(lines)}, message=rng.choice(["Change", "Change", "Tidy", NOTE]))
    prefiltered_findings = scan_history(project)
    assert {rule for rule, *_ in prefiltered_findings} == {"secret", "vault-text", "private-term"}
    monkeypatch.setattr(prefilter, "filter_entries", lambda entries, *_: entries)
    monkeypatch.setattr(prefilter, "filter_messages", lambda oids, *_: oids)
    assert scan_history(project) == prefiltered_findings


def test_identical_blob_is_checked_at_each_path(repo):
    leak = f"x = '{generate_token()}'"
    commit = repo.commit({"a.py": leak, "b.py": leak, "clean.txt": "DEBUG=1", "z/.env": "DEBUG=1"})
    expected = [("secret", "a.py", 1), ("secret", "b.py", 1), ("protected-path", "z/.env", None)]
    assert set(scan_history(repo)) == {(*finding, commit) for finding in expected}
