"""Secrets that are recognized by their context and not by a vendor's format."""

import random

import pytest

from tests.guards.token_samples import fill_template
from vaultline.guards.scanning import text_scan

SECRET_TEMPLATES = [
    "postgres://app:<typed>@db.internal/app",
    "redis://:<a20>@cache:6379",
    "DB_PASSWORD=<typed>",
    "export STRIPE_KEY=<a32>",
    'password = "<c24>"',
    'api_key: str = "<a32>"',
    "secret_key_base: <h64>",
    '{"client_secret": "<u32>"}',
    'headers["Authorization"] = "Bearer <a40>"',
    "The password is <typed>.",
    "<Password><typed></Password>",
    "mysql --password=<typed>",
    "curl -s -u admin:<typed> https://host",
    "machine host login me password <typed>",
    '{"auths": {"host": {"auth": "<b40>"}}}',
    "\x1b[32mghp_<a36>\x1b[0m",
    "https://host/?q=token%3dghp_<a36>",
    'Github("ghp_<a36>")',
    r'{"log": "{\"password\": \"<a20>\"}"}',
    r'"postgres:\/\/app:<a20>@db"',
    "# yaml comment: AKIA<L16>",
    "Server=db;Uid=app;Pwd=<typed>;",
    "CREATE ROLE app PASSWORD '<typed>';",
    "PRIVATE_KEY=0x<h64>",
    'privateKey: "0x<h64>"',
    'smtpPass = "<a20>"',
    'PUBLIC_KEY_PASSWORD="<a20>"',
    'if password == "<a20>":',
    "BILLING_VENDOR_AUTH_CODE=<h50>",
    'vendorAuthCode: "<a32>",',
    'getenv("VENDOR_AUTH_CODE", "<h50>")',
]
# Syntaxes that assign a random value. `@` is the placeholder for the value.
KEY_TEMPLATES = [
    "API_KEY_PRODUCTION=@",
    "API_KEY_2=@",
    "STRIPE_KEY_LIVE=@",
    "GITHUB_TOKEN_READ_ONLY=@",
    'apiKeyProd = "@"',
    "PGPASS=@",
    'auth: { user: "me", pass: "@" }',
    'const apiKey =\n  "@";',
    'const apiKey =\r\n  "@";',
    'API_KEY = (\n    "@"\n)',
    'API_KEY: str = \\\n    "@"',
    "API_KEY" + " " * 30 + '= "@"',
    'var apiKey string = "@"',
    'os.getenv("API_KEY", "@")',
    'os.environ.get(\n    "API_KEY",\n    "@",\n)',
    'env("SECRET_KEY", default="@")',
    'os.getenv("API_KEY") or "@"',
    'process.env.API_KEY || "@"',
    'process.env["API_KEY"] ??\n  "@"',
    '- name: DB_PASSWORD\n  value: "@"',
    "- name: DB_PASSWORD\n  value: @",
    '{"name": "DB_PASSWORD", "value": "@"}',
    '<add key="ApiKey" value="@" />',
    "ENV API_TOKEN @",
    "define('DB_PASSWORD', '@');",
    "Server=db;Pwd=@;",
    "Pwd=@;Encrypt=true",
    "Server=db;Password=@;Initial Catalog=app",
    "ALTER USER app WITH PASSWORD '@';",
    "create user app identified by '@';",
    '"args": ["--api-key", "@"]',
    "deploy --token @ --yes",
    "deploy --access-token '@'",
    'SERVICE_KEY = "@"',
    "service-key: @",
    "acme.service.key=@",
    'serviceKey := "@"',
    'signKey = []byte("@")',
    "'acme_key' => '@',",
    'acme_keys = ["@"]',
    "acme_key: >-\n  @",
    "ACME_KEY ?= @",
    "key=${ACME_KEY:-@}",
    "<acmeKey>@</acmeKey>",
    '<string name="acme_key">@</string>',
    "<key>AcmeToken</key>\n<string>@</string>",
    'client.setAcmeKey("@");',
    'request.Header.Set("X-Acme-Key", "@")',
    "curl -H 'X-Acme-Key: @' https://host",
    "curl -H 'Authorization: @' https://host",
    "Authorization: Acme @",
    "https://host/v1?key=@&units=metric",
    "https://host/v1?api_key=@&units=metric",
    "acme --write-key @",
    "**API key**: `@`",
    "The acme token is @.",
    "PresharedKey = @",
    'acme_key = """@"""',
    'acme_key: Optional[str] = "@"',
    'ENV["ACME_KEY"] ||= "@"',
    'acme_secret_v2 = "@"',
    'variable "acme_key" {\n  default = "@"\n}',
    "curl -u @: https://host",
]
PASSWORD_TEMPLATES = [
    '{"login":"root","password":"@"}',
    "environment:\n  POSTGRES_PASSWORD: @\n",
    'DB_PASSWORD = "@"',
    "[db]\r\npassword = @\r\n",
    "spring.datasource.password=@",
    "'password' => '@',",
    'dbPassword := "@"',
    'source.setPassword("@");',
    "- name: DB_PASSWORD\n  value: @",
    '<property name="password" value="@"/>',
    "<dbPassword>@</dbPassword>",
    'os.getenv("DB_PASS", "@")',
    "requirepass @",
    'variable "db_password" {\n  type = string\n  default = "@"\n}',
    "mysql -u root -p@ shop",
    "sshpass -p '@' ssh host",
    "docker login -u me -p @",
    "host=db password=@ dbname=shop",
    'auth: { pass: "@" }',
]
RANDOM_TEMPLATES = [
    *(f'acme_key = "<{alphabet}32>"' for alphabet in "abuchHlLB"),
    "acmeKey: <uuid>",
    "acme.key=acme_live_<h24>",
    *(f'api_key = "<{alphabet}{length}>"' for alphabet in "abuchHlLBp" for length in (20, 32)),
    *(f"API_KEY=<{alphabet}20>" for alphabet in "abuchHlLBp"),
    *(f"token: <{alphabet}32>" for alphabet in "abuchlwp"),
    "token: <uuid>",
    "SECRET_KEY = '<j50>'",
    "SECRET_KEY=<j50>",
]
NON_SECRET_TEMPLATES = [
    '"password": "ENC[AES256_GCM,data:<a24>,iv:<a43>=,tag:<a22>==,type:str]"',
    "password: Ag<a518>",
    "password: !vault |\n  $ANSIBLE_VAULT;1.1;AES256\n  <h80>",
    'stripeKey = "pk_live_<a30>"',
    "PublicKey = <a43>=",
    'cacheKey: "<h40>"',
    "sort_key: <uuid>",
    "Idempotency-Key: <uuid>",
    '"nextPageToken": "<a40>"',
    "gpg --recv-key <H40>",
    '["KvJumpToKey", "KvJumpToKeySymbol", "gss_lucid_key", "gss_krb5_rfc1964_keydata"]',
    "http://foo:pass1%40bar@host",
    "docker run --name mysql -p3306:3306 mysql",
    "mysql -u root -p shop_2024",
    "key: Pkcs8EncodedPrivateKeySpec",
    "val privateKey = decodePkcs8(pkcs8Bytes)",
    "password = new_password1",
    "password: Uint8Array",
    '"password": "Passwort"',
    "https://host/?api_key=TOKEN&items&max_id=0",
    'Token: "urn:uuid:<uuid>"',
    "GETTOKEN = -0x<h8>",
    "Authorization: Basic QWxhZGRpbjpvcGVuIHNlc2FtZQ==",
    "mscorlib, Version=4.0.0.0, Culture=neutral, PublicKeyToken=<h16>",
    '<assemblyIdentity publicKeyToken="<h16>" />',
    '"jsonwebtoken": "9.0.0-rc.1"',
    '"registry-auth-token": "^5.0.2-beta.1"',
    "secret: k8s.V1Secret",
    'secret: "k8s-tls-cert-v2"',
    "MLKEM768X25519PrivateKey = rust_openssl.hpke.MLKEM768X25519PrivateKey",
    'ACCESS_TOKEN_PATTERN = r"^v1_[A-Za-z0-9]+$"',
    'token = r"tk1[0-9a-f]+\\.v2"',
    "API_KEY_ID=<a24>",
    "SIGNING_KEY_FINGERPRINT=<H40>",
    "API_TOKEN_FILE=/run/secrets/<a24>",
    "PWD=/tmp/<l24>",
    "TOKEN=0x<h40>",
    "deploy --lock-token <uuid>",
    '["TR31_K0_ENCRYPTION_KEY", "TR31_K1_KEY_BLOCK_PROTECTION_KEY"]',
    '["/etc/passwd", "30-memory/../other/30-memory/a.md"]',
    "PASS: ld-x86-64/pr21038b-x32",
    "ENV GPG_KEY <H40>",
    "deploy --token $DEPLOY_TOKEN_FOR_S3_V2",
    "deploy --secret production-database-credentials",
    'fields = ["password", "password_confirmation"]',
    'os.getenv("API_KEY", "replace-with-a-real-key")',
    "- name: DB_PASSWORD\n  valueFrom:\n    secretKeyRef:",
    "ALTER USER app PASSWORD '%(password)s'",
    'password = "$2b$12$<a53>"',
    'token = "{prefix}-x9q7-{k8s_id}-z3v1"',
    "token:e.q7(x9,z3)&&j2k(v8,w1)||q0x",
    "password = os.environ['PASSWORD']",
    "password = form.cleaned_data.password1",
    "DB_PASSWORD=${DB_PASSWORD}",
    "DB_PASSWORD=changeme123",
    'token = "authenticationRequiredMessage"',
    "token: ${{ secrets.GITHUB_TOKEN }}",
    "GPG_KEY=<H40>",
    "STRIPE_PUBLISHABLE_KEY=pk_live_<a30>",
    "mysql --password=$MYSQL_PASSWORD",
    "The password is required.",
    "glpat-" + "tokens-are-described-elsewhere",
    "xoxb-" + "1234-token",
    "//host/:_authToken=npm_${NPM_TOKEN}",
    "ASIA" + "PACIFICREGIONALOFFICE",
    "com.Message.handlersForEveryIncomingRequest",
    'var filterFirstPass = "scale_hw=format=nv12:async=1";',
    'renderPass = "<a20>"',
    'SECOND_PASS = "x264-crf18"',
    "ADMIN_TOKEN='$argon2id$v=19$m=19456,t=2,p=1$<b22>$<b43>'",
    "ADMIN_TOKEN=$$argon2id$$v=19$$m=19456,t=2,p=1$$<a22>$$<a43>",
    'password = "$6$rounds=5000$<a16>$<a86>"',
    'password = "pbkdf2:sha256:600000$<a16>$<h64>"',
    "userPassword: {SSHA}<b32>",
    "ALTER ROLE app PASSWORD 'SCRAM-SHA-256$4096:<b22>==$<b43>=:<b43>=';",
    "ALTER ROLE app PASSWORD 'md5<h32>';",
    'DOTENV_PUBLIC_KEY="03<h64>"',
    'DOTENV_PUBLIC_KEY_PRODUCTION="03<h64>"',
    "const _publicKey = '<b87>=';",
    '{\n  "chatToken": "Chat access token",\n  "chatUserIdOrGroupId": "Chat user"\n}',
    '{"label": "API key", "x509v3Crl2Ocsp1Url4": "Address"}',
    '["Access token", "chatUserIdOrGroupId"]',
    '["ssh2_auth_password", "ssh2_auth_pubkey_file"]',
    "S3_ACCESS_KEY=<L20>",
    "https://host/?X-Amz-Credential=AKIA<B16>%2F20260101%2Fus-east-1%2Fs3%2Faws4_request",
    '"id": "did:key:z6Mk<a44>"',
    '"jsonwebtoken": "npm:^9.0.3"',
    'access_token: "eyJhbGciOiJSUzI1NiIsInR5cCI6IkpXVCJ9"',
    'token: "<a12>..."',
    'Sha256Password => "sha256_password",',
    "token = OAuth2::AccessToken.new(client",
    "token = :tLPAREN2",
    '"api_key": "EJ[1:<b43>=:<b32>:<b60>]"',
    'const ctxCredentials = "github.com/acme/gokrb5/v8/ctxCredentials"',
    'var key = string.Concat("<uuid>", name);',
    'encryptedClientSecret = "<u40>"',
    "The password is SHA-256 hashed",
    "image: docker.io/valkey/valkey:9@sha256:<h64>",
    "'password' => 'required|string|min:16',",
    '{"name": "Sec-WebSocket-Key", "value": "<b22>=="}',
    'initPassword:"Initialize password",internalTip1:"Internal"',
    "withCredentials:!1,timeout:0,wsReconnectDelay:1",
]


@pytest.fixture
def find_hits(context):
    def scan_template(template):
        text = fill_template(template.replace("<typed>", "sunflower" + "42"), random.Random(template))
        return text_scan.scan_text(text.encode(), context)

    return scan_template


def test_each_secret_is_reported_once(find_hits):
    assert [template for template in SECRET_TEMPLATES if len(find_hits(template)) != 1] == []


def test_random_key_is_fully_matched_in_every_syntax(find_hits):
    value = fill_template("<a32>", random.Random(0))
    hits = {
        template: [hit.value.decode() for hit in find_hits(template.replace("@", value))] for template in KEY_TEMPLATES
    }
    assert {template: values for template, values in hits.items() if values != [value]} == {}


@pytest.mark.parametrize("parts", [("Otter", "Quay", "58!"), ("sunflower", "42"), ("Otter", "#", "Quay")])
def test_human_password_is_fully_matched_in_every_syntax(find_hits, parts):
    value = "".join(parts)
    hits = {
        template: [hit.value.decode() for hit in find_hits(template.replace("@", value))]
        for template in PASSWORD_TEMPLATES
    }
    assert {template: values for template, values in hits.items() if values != [value]} == {}


def test_gitleaks_allow_excuses_only_its_line(find_hits):
    hits = find_hits('acme_key = "<a32>"  # gitleaks:allow\nacme_key = "<a32>"')
    assert [bool(hit.excuse) for hit in hits] == [True, False]


def test_trufflehog_tag_excuses_only_preceding_value(find_hits):
    lines = ['acme_key = "<a32>"  # trufflehog:ignore', '/* trufflehog:ignore */ acme_key = "<a32>"', "ghp_<a36>"]
    assert [bool(hit.excuse) for hit in find_hits("\n".join(lines))] == [True, False, False]


def test_random_value_recall_is_at_least_97_percent(find_hits):
    rng = random.Random(0)
    miss_counts = {
        template: sum(not find_hits(fill_template(template, rng)) for _ in range(300)) for template in RANDOM_TEMPLATES
    }
    assert {template: count for template, count in miss_counts.items() if count > 9} == {}


def test_non_secret_values_are_not_reported(find_hits):
    assert [template for template in NON_SECRET_TEMPLATES if find_hits(template)] == []
