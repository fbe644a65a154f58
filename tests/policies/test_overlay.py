import tomllib

import pytest

from tests.samples import make_token
from vaultline import policies
from vaultline.guards import registry

INVALID_OVERLAYS = {
    "[files]\nmax_byte = 5": "files.max_byte: unknown key (did you mean max_bytes?); allowed here: max_bytes",
    '[files]\nmax_bytes = "big"': "files.max_bytes: must be a valid integer",
    "[brief]\nsession_bytes = 99999": "brief.session_bytes: must be at most 12288",
    "[lifetimes]\noutbox_days = 8": "lifetimes.outbox_days: must be at most 7",
    "[limits]\nnote_bytes = 1": "limits: unknown key",
    'disable = ["secret"]': "disable: unknown key",
    'outbox = "."': "outbox: must be a path inside the repository",
    'outbox = "../x"': "outbox: must be a path inside the repository",
    '[[protected]]\nname = "x"\npatterns = ["!.env"]': "protected[0].patterns[0]: cannot start with `!`",
    '[[tokens]]\nid = "x"\nname = "x"\nprefix = "("': "tokens[0]: must be a regular expression",
    '[[waivers]]\nrule = "private-marker"\npath = "a"\nfingerprint = "0"\nreason = "x"': "waivers[0].rule: must be",
    "[files": "is not valid TOML",
    "a = " + "[" * 5000: "nested too deeply",
    "#" * (2 << 20): "larger than the limit of 1 MiB",
}


@pytest.mark.parametrize("overlay", INVALID_OVERLAYS, ids=INVALID_OVERLAYS.values())
def test_invalid_overlay_fails_check_with_its_error(repo, overlay):
    repo.stage_files({".vaultline.toml": overlay})
    message = repo.run("check", "--staged", code=3).err
    assert ".vaultline.toml" in message
    assert INVALID_OVERLAYS[overlay] in message


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_overlay_accepts_bom_and_crlf(repo, encoding):
    repo.stage_files({".vaultline.toml": "[files]\r\nmax_bytes = 200\r\n".encode(encoding), "a.txt": "a" * 201})
    assert repo.list_findings() == [("byte-budget", "a.txt")]


def test_range_check_uses_policy_of_tip_commit(repo):
    repo.commit({"a.txt": make_token()})
    repo.run("allow", "--existing", "--reason", "A fixture")
    repo.git("add", "-A")
    assert repo.list_findings("--history") == [("secret", "a.txt")]
    repo.commit()
    assert repo.list_findings("--history") == repo.list_findings("--range", "HEAD~2..HEAD") == []


def test_policy_subcommands_print_overlay_rules_and_schema(repo):
    repo.write(".vaultline.toml", "[files]\nmax_bytes = 200\n")
    assert tomllib.loads(repo.run("policy", "show").out)["files"] == {"max_bytes": 200, "agents_chain_bytes": 32768}
    assert {repo.run_json("policy", "explain", rule)["rule"] for rule in registry.GUARDS} == set(registry.GUARDS)
    assert {"waivers", "outbox", "files"} <= set(repo.run_json("policy", "schema")["properties"])


def test_get_default_limit_matches_loaded_policy(repo):
    limits = repo.run_json("policy", "show")["limits"]
    assert {key: policies.get_default_limit(key) for key in limits} == limits
