"""Letters-only passwords, parameter defaults, and the stricter rules for text written into a vault."""

import random

from tests.guards.token_samples import fill_template
from vaultline.guards import redaction
from vaultline.guards.context import COMMIT, STORED_NOTE, VAULT_WRITE

GENERATED_LETTERS = fill_template("<w16>", random.Random(1))
PASSPHRASE = "-".join(["purple", "monkey", "dishwasher"])
JOINED_WORDS = "sunshine" + "monkey"
WITH_DIGITS = "Otter" + "Quay58"

# In each template, `§` stands for the value.
QUOTED_TEMPLATES = [
    'EMAIL_HOST_PASSWORD = "§"',
    '{"user": "root", "password": "§"}',
    "'password' => '§',",
    'source.setPassword("§");',
    "define('DB_PASSWORD', '§');",
    "CREATE ROLE app WITH PASSWORD '§';",
    "<password>§</password>",
    'passphrase: "§"',
]
UNQUOTED_TEMPLATES = [
    "DB_PASSWORD=§",
    "db:\n  password: §\n  port: 5432",
    "spring.datasource.password=§",
    "- name: DB_PASSWORD\n  value: §",
    "DATABASE_URL=postgres://admin:§@db.prod.acme.io/app",
    "Server=db;Password=§;Encrypt=true",
    "mysql --password=§",
    "PGPASSWORD=§ psql shop",
    "sshpass -p § ssh db",
    "redis://:§@cache:6379",
]
DEFAULT_TEMPLATES = [
    'def connect(host, password="§"):',
    'def connect(host, password: str | None = "§"):',
    'def connect(host, db_password: Optional[str] = "§"):',
    'fun connect(password: String? = "§")',
    'os.getenv("DB_PASSWORD", "§")',
    'os.environ.get(\n    "DB_PASSWORD",\n    "§",\n)',
    'config.get("password", "§")',
    'env("DB_PASSWORD", default="§")',
    'os.getenv("DB_PASSWORD") or "§"',
    'process.env.DB_PASSWORD || "§"',
    'process.env.DB_PASSWORD ?? "§"',
    "getenv('DB_PASSWORD') ?: '§'",
    'ENV.fetch("DB_PASSWORD") { "§" }',
    'env::var("DB_PASSWORD").unwrap_or_else(|_| "§".into())',
    'flag.String("password", "§", "for the database")',
    'psql "${DB_PASSWORD:-§}"',
    ': "${DB_PASSWORD:=§}"',
    "password: ${db.password:§}",
    "{{ db_password | default('§') }}",
    'parser.add_argument("--password", type=str, default="§")',
    '@click.option(\n    "--db-password",\n    "-p",\n    help="For the database",\n    default="§",\n)',
    'password: str = Field(default="§")',
    'password: str = typer.Option("§")',
    ".option('--password <value>', 'for the database', '§')",
    "password: { type: 'string', default: '§' }",
    "password:\n  required: false\n  default: '§'",
    'variable "db_password" {\n  default = "§"\n}',
]
NON_SECRET_CODE = [
    'password = "correct-password"',
    '"password": "Wachtwoord"',
    '"password": "mot de passe"',
    'password: "must have eight letters"',
    'forgotPassword: "recover-access"',
    'KEY_PASSWORD = "mail_smtp"',
    "password = candidate",
    'isLogin ? "current-password" : "one-time-code"',
    '"Remove the password": "ukloni ovu lozinku"',
    "password = derivedFromSeed",
    "password: SomeWrapper",
    "POSTGRES_USER=warehouse\nPOSTGRES_PASSWORD=warehouse",
    "DB_PASSWORD=change-me-please",
    "postgres://warehouse:warehouse@localhost/app",
    f"postgres://admin:{JOINED_WORDS}@db.example.com/app",
    'fields = ["password", "birthday"]',
    "${DB_PASSWORD:-$FALLBACK_2}",
    "${DB_PASSWORD:?is-mandatory}",
    'add_argument("--password")\nadd_argument("--region", default="eu-west-1")',
    "password:\n  required: true\nregion:\n  default: 'eu-west-1'",
]
PROSE_TEMPLATES = [
    "Log in to the admin panel as root with password §",
    "Sign in with the password § and open the settings.",
    "The password is §.",
    "The password for the staging database is `§`, as of today",
    "We changed the password to §.",
    "user: admin, password: §",
    "**Password:** §",
    "The wifi password §",
    "token: §",
    "Use § as the password.",
    "The staging password, §, expires soon",
    "The deploy token is §",
    "Call it with API key §.",
    "비밀번호는 §입니다",
    "密码是§。",
]
ORDINARY_PROSE = [
    "The password is stored in 1Password.",
    "The password is in the team's vault",
    "Reset the password tomorrow",
    "The password is required.",
    "The password is wrong.",
    "The password is case-sensitive.",
    "The password is hashed with argon2id.",
    "The password is $DB_PASSWORD",
    "The password is `DB_PASSWORD`.",
    "Password: see the runbook",
    "Password: 1Password",
    "Password: op://prod/db/password",
    "SSH with password authentication is off.",
    "Users sign in with password and a one-time code.",
    "Log in with password or passkey.",
    "**Given** a valid token, **When** it expires",
    "We use 1Password as the password manager, and argon2id is our password hash.",
    "It sends username and password details.",
    "Send the password to the server over TLS.",
    "Never send the password to Slack.",
    "The password policy is 12 characters.",
    "The password is 16 characters long.",
    "The password field is broken since 2026-03-01.",
    "The token is short-lived.",
    "The token is base64-encoded.",
    "The token is RS256.",
    "Token TTL is 3600s, and the token v2 endpoint replaces it.",
    "token: GITHUB_TOKEN",
    "The secret is prod/db/password.",
    "Rotate the API key SEC-1234 mentions.",
    "Pin to 3.12, and pin: requests.",
    "def log_in(password: str, token: Optional[str] = None):",
    "비밀번호는 1Password에 있다",
]


def find_values(context, text, strictness=COMMIT):
    return [hit.value.decode() for hit in redaction.find_secrets(text, context.derive_context(strictness))]


def find_missed_templates(context, templates, values, strictness=COMMIT):
    return [
        (template, value)
        for template in templates
        for value in values
        if find_values(context, template.replace("§", value), strictness) != [value]
    ]


def test_letters_only_password_is_found(context):
    values = [GENERATED_LETTERS, PASSPHRASE, JOINED_WORDS, PASSPHRASE.title().replace("-", "")]
    assert find_missed_templates(context, QUOTED_TEMPLATES + UNQUOTED_TEMPLATES, values) == []


def test_quoted_password_with_spaces_is_found(context):
    values = [PASSPHRASE.replace("-", " "), fill_template("<w4> <w4> <w4> <w4>", random.Random(1))]
    assert find_missed_templates(context, QUOTED_TEMPLATES, values) == []


def test_parameter_default_is_found(context):
    assert find_missed_templates(context, DEFAULT_TEMPLATES, [WITH_DIGITS, PASSPHRASE, GENERATED_LETTERS]) == []


def test_labels_identifiers_and_samples_are_not_reported(context):
    assert [text for text in NON_SECRET_CODE if find_values(context, text)] == []


def test_secret_in_prose_is_found_before_vault_write(context):
    values = [WITH_DIGITS, PASSPHRASE, GENERATED_LETTERS, "hunter" + "2"]
    assert find_missed_templates(context, PROSE_TEMPLATES, values, VAULT_WRITE) == []


def test_plain_word_or_number_is_found_after_password_keyword(context):
    templates = ["The password is §.", "Log in with password § and wait", "password: §", "The door PIN is §"]
    assert find_missed_templates(context, templates, ["sword" + "fish", "48" + "2916"], VAULT_WRITE) == []


def test_ordinary_prose_is_accepted_for_vault_write(context):
    assert [text for text in ORDINARY_PROSE if find_values(context, text, VAULT_WRITE)] == []


def test_prose_rules_do_not_apply_to_commits(context):
    assert find_values(context, PROSE_TEMPLATES[0].replace("§", WITH_DIGITS)) == []


def test_stored_note_is_exempt_from_commit_rules(context):
    assert find_values(context, f"DB_PASSWORD={PASSPHRASE}", STORED_NOTE) == []


def test_redaction_keeps_rest_of_sentence(context):
    actual = redaction.redact_secrets(f"Log in with password {WITH_DIGITS}, then wait.", context)
    assert actual == "Log in with password [redacted], then wait."
