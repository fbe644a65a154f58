import pytest

from tests.samples import make_marker, make_token
from tests.support import read_file


def waive_path(repo, glob, rule="secret", code=0):
    return repo.run("allow", "--path", glob, "--rule", rule, "--reason", "Fixtures", code=code)


@pytest.mark.parametrize("glob", ["keys", "./keys/", "keys/**", "keys/*"])
def test_path_waiver_covers_only_its_directory_and_rule(repo, glob):
    repo.stage_files(
        {
            "keys/a.txt": make_token(1),
            "keys/b.md": make_marker(),
            "src/keys/a.txt": make_token(2),
            "keys2/a.txt": make_token(3),
        }
    )
    waive_path(repo, glob)
    assert ("secret", "keys/a.txt") in repo.list_findings("--staged")
    repo.git("add", "-A")
    assert set(repo.list_findings("--staged")) == {
        ("private-marker", "keys/b.md"),
        ("secret", "src/keys/a.txt"),
        ("secret", "keys2/a.txt"),
    }


def test_byte_budget_waiver_does_not_waive_secrets(repo):
    repo.stage_files({".vaultline.toml": "files.max_bytes = 500\n", "data/a.txt": "word " * 200 + make_token()})
    waive_path(repo, "data", "byte-budget")
    repo.git("add", "-A")
    assert repo.list_findings() == [("secret", "data/a.txt")]


def test_path_waiver_is_deduplicated_and_reported_as_new(repo):
    waive_path(repo, "keys")
    waive_path(repo, "keys/")
    assert read_file(repo.root / ".vaultline.toml").count("[[path_waivers]]") == 1
    repo.git("add", "-A")
    repo.commit({"keys/a.txt": make_token()})
    assert "new waiver: secret in keys: Fixtures" in repo.run("check", "--range", "HEAD~1..HEAD").out
    repo.commit({".vaultline.toml": read_file(repo.root / ".vaultline.toml") + "# A remark\n"})
    assert repo.run_json("check", "--range", "HEAD~1..HEAD")["new_waivers"] == []


def test_allow_path_rejects_match_all_glob(repo):
    for glob in ("", ".", "/", "**", "**/*", "*.*", "?*", "[!x]*", "keys/..", "../keys", "!keys", str(repo.root)):
        waive_path(repo, glob, code=2)
    waive_path(repo, "keys", "vault-text", code=2)
    waive_path(repo, f"keys/{make_token()}", code=1)
    assert not (repo.root / ".vaultline.toml").exists()


@pytest.mark.parametrize(("rule", "glob", "key"), [("secret", "**", "path"), ("private-marker", "keys", "rule")])
def test_policy_loader_rejects_invalid_path_waiver(repo, rule, glob, key):
    repo.stage_files({".vaultline.toml": f'[[path_waivers]]\nrule = "{rule}"\npath = "{glob}"\nreason = "x"\n'})
    assert f"path_waivers[0].{key}" in repo.run("check", code=3).err
