"""How a file's path affects which secrets are reported in it."""

import base64
import random
import string

import pytest

from tests.guards.token_samples import SAMPLES, fill_template
from vaultline.core.cache import Cache
from vaultline.guards.context import Context
from vaultline.guards.scanning import scanner, text_scan
from vaultline.policies import loader

CONFIG, TEST, DOCUMENTATION = PATHS = ["config/app.yml", "spec/app.yml", "docs/app.md"]
PLACEHOLDER_PASSWORD = "Password" + "1!"
HUMAN_PASSWORD = "Otter" + "Quay58"


@pytest.fixture
def is_reported(machine):
    cache = Cache(str(machine.cache))
    context = Context(loader.load_policy(cache), cache)

    def has_hits(path, text):
        return bool(scanner.apply_path_rules(path, text_scan.scan_text(text.encode(), context), text.encode, context))

    return has_hits


@pytest.mark.parametrize(
    ("template", "expected_paths"),
    [
        ('password: "<a24>"', PATHS),
        ("api_key: <h32>", PATHS),
        (f'password: "{HUMAN_PASSWORD}"', [CONFIG, DOCUMENTATION]),
        (f'staging_password: "{HUMAN_PASSWORD}"', PATHS),
        (f"url: postgres://admin:{HUMAN_PASSWORD}@db.eu.acme.io/app", PATHS),
        (f'login(password="{HUMAN_PASSWORD}", host="sftp.acme.io")', PATHS),
        (f'login(password="{HUMAN_PASSWORD}", host="sftp.example.com")', [CONFIG, DOCUMENTATION]),
        ('password: "x7#Kq9' + '!vLm2$"', PATHS),
        ("key: <h40>", [CONFIG, DOCUMENTATION]),
        (f"ghp_{string.ascii_letters[:36]}", [CONFIG, DOCUMENTATION]),
        (f'password: "{PLACEHOLDER_PASSWORD}"', [CONFIG]),
        ("api_key: test_<h32>", [CONFIG]),
        ("api_key: " + "wertwegsdfbdf" + "243w567fg8ihuon", [CONFIG]),
        ("secret: " + base64.b64encode(b"the-client-app-secret").decode(), [CONFIG]),
        (f'# password: "{PLACEHOLDER_PASSWORD}"', []),
    ],
    ids=range(15),
)
def test_reported_paths_depend_on_value(is_reported, template, expected_paths):
    text = fill_template(template, random.Random(1))
    assert [path for path in PATHS if is_reported(path, text)] == expected_paths


def test_test_paths_are_matched_by_whole_words(is_reported):
    paths = ["contest/app.yml", "latest.yml", "NOTES.md", "a_test.go", "src/LoginTest.java", "locales/fi.js"]
    assert [path for path in paths if is_reported(path, f'password: "{PLACEHOLDER_PASSWORD}"')] == paths[:3]


def test_only_vendor_formats_are_reported_in_translations(is_reported):
    texts = [fill_template(template, random.Random(1)) for template in ("ghp_<a36>", "token: <a32>")]
    assert [is_reported("lang/pt-BR/auth.yml", text) for text in texts] == [True, False]
    assert is_reported("i18n/client.yml", texts[1])


def test_markdown_list_item_is_not_comment(is_reported):
    assert [is_reported(path, f' * password: "{PLACEHOLDER_PASSWORD}"') for path in ("NOTES.md", "App.java")] == [
        True,
        False,
    ]


def test_rust_test_module_counts_as_test(is_reported):
    line = f'let password = "{HUMAN_PASSWORD}";\n'
    texts = [f"{line}#[cfg(test)]\n", f"#[cfg(test)]\n{line}"]
    assert [is_reported("src/lib.rs", text) for text in texts] == [True, False]


def test_unquoted_operand_is_code_only_in_source_files(is_reported):
    assert [is_reported(path, "password = " + "sunflower42") for path in ("app.ini", "app.py")] == [True, False]


def test_minified_statement_is_code_only_in_source_files(is_reported):
    text = "o.questionToken=" + "t1?a2:b3,o.flags=1"
    assert [is_reported(path, text) for path in ("app.ini", "app.js")] == [True, False]


def test_every_vendor_sample_is_reported_in_tests(is_reported):
    assert [name for name, generate in SAMPLES.items() if not is_reported(TEST, generate(random.Random(name)))] == []


def test_random_keys_are_reported_in_tests_97_times_in_100(is_reported):
    rng = random.Random(0)
    templates = [f'api_key: "<{alphabet}{length}>"' for alphabet in "abhlB" for length in (20, 32)]
    miss_counts = {
        template: sum(not is_reported(TEST, fill_template(template, rng)) for _ in range(200)) for template in templates
    }
    assert {template: count for template, count in miss_counts.items() if count > 6} == {}
