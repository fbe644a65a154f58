import json
import random
import tomllib
from pathlib import Path

import pytest

from tests.guards import token_samples
from tests.guards.token_samples import BARE_SAMPLES, SAMPLES, fill_template
from vaultline import policies
from vaultline.core.cache import Cache
from vaultline.guards.context import VAULT_WRITE, Context
from vaultline.guards.scanning import text_scan
from vaultline.policies import loader

RULES_PATH = Path(policies.__file__).with_name("tokens.toml")

FORMATTERS = {
    "alone": "{}".format,
    "prose": "we used {} for the deploy\n".format,
    "full stop": "It was {}. Then it changed.\n".format,
    "comma": "Take {}, then run it.\n".format,
    "parentheses": "the old one ({}) expired\n".format,
    "square brackets": "[{}]\n".format,
    "backticks": "run it with `{}`\n".format,
    "env file": "DEBUG=1\nVALUE={}\nPORT=80\n".format,
    "json": lambda sample: json.dumps({"value": sample, "next": 1}),
}

NON_TOKEN_TEMPLATES = [
    # Words and identifiers
    "sk-learn-compatible-estimators-for-gradient-boosted-trees",
    "sk-proj-settings-panel-header-with-a-very-long-class-name",
    "sk-admin-dashboard-sidebar-navigation-item-collapsed-state",
    "risk-<a48>",
    "hf_hub_download_with_retries_and_exponential_backoff",
    "hf_downloadModelFromTheHubWithRetryPolicy",
    "npm_config_registry npm_package_devDependencies_typescript",
    "napi_create_threadsafe_function napi_get_value_string_utf8",
    "re_compiled_patternForMatchingHeader",
    "fw_updateFirmwareFromServer",
    "rnd_generateRandomNumberSequence",
    "ciosAreResponsibleForTheTechBudgets",
    "hvs.getConfigurationForCurrentUser()",
    "vcp_feature_code_table_for_monitor_brightness_and_contrast_levels",
    "glwt-tokens-are-described-in-the-manual",
    "github_pat_rotation_reminder_for_the_release_workflow",
    "xai-explainability-methods-for-deep-neural-networks-in-medical-imaging",
    "pa-system-installation-and-maintenance-handbook",
    "sb_secret_key_from_the_environment_or_a_file",
    "key-value-store pat-on-the-back secret_key_base",
    "sk-Circle-Spinner-Wrapper sk-fading-circle-rotate-2",
    "sk_car_parking_spaces_for_the_whole_street hf_oauth_expiration_minutes",
    "sk-ant-design-components-for-the-settings-page-header",
    "sk-button-Primary-Large-Rounded-Outline-Disabled-Hovered-Focused-Pressed-Selected-2",
    "bkg_imageForTheSettingsScreenWhenTheDeviceIsLocked glint-Template-Registry-Entries",
    "dp.util.convertDensityIndependentPixelsToScreenPixels service:billing:InvoiceReminderHandler",
    "ghc_compileEveryModuleToObjectCodeInParallel api-<uuid>",
    "BSAlertControllerWithTextFields",
    "_hf_downloadModelFromTheHubWithRetryPolicy_",
    "ASIA" + "PACIFICREGIONALS",
    "ACCA" + "GTTGCGGTACGTGGCA",
    # Digests and identifiers of other things
    "cache_key_<h64> <h32>.<h16> <h32>.componentStylesA.css",
    "<b20>/EAAA<a60>+<b20> <b20>+EAA<a120>/<b20> <b20>+BSA<a28>/<b20>",
    "<a64>\nEAAA<a60>\n<a64>",
    "<a22>:APA91b<u134>",
    "<h40> <h64> <uuid>",
    "cache-key-<h32>",
    "assets/fc-<h32>.js",
    "sha512-<b20>+AIza<a35>/<b25>==",
    "re_<a24>",
    # Public by design
    "pk_live_<a99>",
    "pk_test_<a24>",
    "pk-lf-<uuid>",
    "sb_publishable_<u31>",
    "phc_<a43>",
    "pubkey-<h32>",
    "AC<h32>",
    "age1<l58>",
    "PublicKey = <b43>=",
    "pk.eyJ<a80>.<u22>",
    "APP_USR-<uuid> Mid-client-<u16> xnd_public_production_<a62> mob-<uuid>",
    "https://akab-<l16>-<l16>.luna.akamaiapis.net",
    "mdb_sa_id_<h24>",
    "https://<h32>@o1.ingest.sentry.io/42",
    # Documentation
    "sk-ant-api03-...",
    "sk-ant-api03-" + "x" * 95,
    "sk-proj-" + "A" * 80,
    "ghp_" + "0" * 36,
    "AKIA<L9>EXAMPLE",
    "kubeadm join 10.0.0.1:6443 --token abcdef.0123456789abcdef",
    "MISTRAL_API_KEY=${MISTRAL_API_KEY}",
    "CLOUDFLARE_API_TOKEN=paste-the-token-from-the-dashboard-here-",
    "https://discord.com/api/webhooks/{id}/{token}",
    "https://api.telegram.org/bot{token}/getMe",
    "postgresql://user:password@localhost/app",
]


def generate_sample(name):
    return SAMPLES[name](random.Random(name))


def find_secret_values(text, context):
    return [hit.value.decode() for hit in text_scan.scan_text(text.encode(), context) if hit.rule == "secret"]


def test_samples_cover_at_least_150_formats():
    assert len(SAMPLES) >= 150


@pytest.mark.parametrize("formatter_name", FORMATTERS)
def test_every_format_is_found(context, formatter_name):
    assert [
        name for name in SAMPLES if not find_secret_values(FORMATTERS[formatter_name](generate_sample(name)), context)
    ] == []


@pytest.mark.parametrize("formatter_name", FORMATTERS)
def test_token_is_fully_matched_once(context, formatter_name):
    assert [
        name
        for name in BARE_SAMPLES
        if find_secret_values(FORMATTERS[formatter_name](generate_sample(name)), context) != [generate_sample(name)]
    ] == []


def test_token_is_found_in_markdown_emphasis(context):
    assert [
        name
        for name in BARE_SAMPLES
        for mark in ("_", "__", "*")
        if not find_secret_values(mark + generate_sample(name) + mark, context)
    ] == []


def test_recall_is_at_least_99_percent_for_every_format(context):
    rng = random.Random(0)
    miss_counts = {
        name: sum(not find_secret_values(generate(rng), context) for _ in range(200))
        for name, generate in SAMPLES.items()
    }
    assert {name: count for name, count in miss_counts.items() if count > 2} == {}


@pytest.mark.parametrize(
    ("prefix", "body", "skipped_chars"),
    [
        ("shop_(live|test)_", "[a-z0-9]{24}", 0),
        ("(shop)_(?P<mode>live|test)_", "[a-z0-9]{24}", 0),
        ("shop_(live|test)_", "([a-z0-9]{24})", 10),
        ("shop_(?:live|test)_", "([a-z0-9]{24})", 10),
        ("shop_(live|test)_", "(-)?[a-z0-9]{24}", 0),
    ],
)
def test_only_capture_group_in_body_selects_value(machine, prefix, body, skipped_chars):
    cache = Cache(str(machine.cache))
    overlay = f"[[tokens]]\nid = 'shop'\nname = 'a shop key'\nprefix = '{prefix}'\nbody = '{body}'\n"
    context = Context(loader.load_policy(cache, overlay.encode()), cache)
    tokens = [fill_template("shop_live_<l24>", random.Random(seed)) for seed in range(2)]
    assert find_secret_values("\n".join(tokens), context) == [token[skipped_chars:] for token in tokens]


def test_every_rule_has_a_sample(context):
    matched_ids = set()
    for name in SAMPLES:
        data = generate_sample(name).encode()
        text = text_scan.prefilter_text(data, context)
        matched_ids |= {rule.id for rule, _ in text.patterns.find_tokens(data, text.triggers, VAULT_WRITE)}
    ids = [rule["id"] for rule in tomllib.loads(RULES_PATH.read_text(encoding="utf-8"))["tokens"]]
    assert len(ids) == len(set(ids))
    assert set(ids) - matched_ids == set()


def test_google_key_is_exempt_only_in_firebase_web_config(context):
    def match_rule_ids(next_key):
        data = f'apiKey: "{generate_sample("google-api")}",\n  {next_key}: "shop.firebaseapp.com"'.encode()
        text = text_scan.prefilter_text(data, context)
        return {rule.id for rule, _ in text.patterns.find_tokens(data, text.triggers, VAULT_WRITE)}

    assert "google-api" not in match_rule_ids("authDomain")
    assert "google-api" in match_rule_ids("model")


def test_token_like_strings_are_not_reported(context):
    assert [
        template
        for template in NON_TOKEN_TEMPLATES
        if find_secret_values(fill_template(template, random.Random(template)), context)
    ] == []


@pytest.mark.parametrize("path", [RULES_PATH, Path(token_samples.__file__), Path(__file__)], ids=lambda p: p.name)
def test_rule_and_sample_files_contain_no_token(context, path):
    assert text_scan.scan_text(path.read_bytes(), context) == []
