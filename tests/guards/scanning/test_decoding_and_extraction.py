"""Scanning of encoded text, documents, databases and key files, and reporting of unreadable content as gaps."""

import base64
import random
import sqlite3
import zlib
from compression import zstd
from contextlib import closing
from urllib.parse import quote

import pytest

from tests.samples import SENTENCE, make_token
from vaultline.core.cache import Cache
from vaultline.guards import redaction
from vaultline.guards.context import Context
from vaultline.policies import loader

PASSWORD = "Xk29" + "fjQ8zL"


def encode_base64(text):
    return base64.b64encode(text.encode()).decode()


def build_pdf(text):
    stream = zlib.compress(b"BT /F1 9 Tf (%s) Tj ET" % text.encode())
    objects = [
        b"<</Type/Catalog/Pages 2 0 R>>",
        b"<</Type/Pages/Kids[3 0 R]/Count 1>>",
        b"<</Type/Page/Parent 2 0 R/Contents 4 0 R/Resources<</Font<</F1<</Subtype/Type1/BaseFont/Courier>>>>>>>>",
        b"<</Length %d/Filter/FlateDecode>>\nstream\n%s\nendstream" % (len(stream), stream),
    ]
    file, table = b"%PDF-1.4\n", b"xref\n0 5\n0000000000 65535 f \n"
    for index, body in enumerate(objects, 1):
        table += b"%010d 00000 n \n" % len(file)
        file += b"%d 0 obj\n%s\nendobj\n" % (index, body)
    return file + table + b"trailer\n<</Size 5/Root 1 0 R>>\nstartxref\n%d\n%%%%EOF\n" % len(file)


ENCODED_SECRETS = {
    "standard": encode_base64(make_token()),
    "url-safe": base64.urlsafe_b64encode(f"???>>> {make_token()}".encode()).decode().rstrip("="),
    "after-a-path": f"https://host.test/state/{encode_base64(make_token())}",
    "wrapped": base64.encodebytes(f"{'some words ' * 9}{make_token()} and more".encode()).decode().strip(),
    "korean": encode_base64(f"배포에 쓰는 열쇠는 {make_token()}"),
    "percent": "".join(f"%{byte:02X}" for byte in make_token().encode()),
    "entities": "".join(f"&#{byte};" for byte in make_token().encode()),
    "nested": quote(encode_base64(f"?> {encode_base64(make_token())}"), safe=""),
}


def test_encoded_secret_is_reported_at_source_line(repo):
    repo.stage_files(
        {name: f"a\nb\nc\nd\nsee {value}\n" + "last line\n" * 200 for name, value in ENCODED_SECRETS.items()}
    )
    findings = repo.run_json("check", "--staged", code=1)["findings"]
    assert sorted((finding["path"], finding["line"]) for finding in findings) == [
        (name, 5) for name in sorted(ENCODED_SECRETS)
    ]


def test_encoded_secret_is_fully_redacted(machine):
    cache = Cache(str(machine.cache))
    context = Context(loader.load_policy(cache, None), cache)
    for value in ENCODED_SECRETS.values():
        assert redaction.redact_secrets(f"see {value} here\nlast line", context).startswith("see [redacted]")
        assert redaction.redact_secrets(f"see {value}\nlast line", context) == "see [redacted]\nlast line"


def test_kubernetes_secret_value_is_classified_by_its_key(repo):
    manifest = "kind: Secret\ndata:\n  user: {}\n  {}: {}\n"
    repo.stage_files(
        {
            "short.yaml": manifest.format(encode_base64("admin"), "password", encode_base64(PASSWORD)),
            "url.yaml": manifest.format(
                encode_base64("admin"), "url", encode_base64(f"postgres://app:{PASSWORD}@db.corp.test/app")
            ),
            "host.yaml": manifest.format(encode_base64("admin"), "host", encode_base64("db.corp.test")),
            "allowed.yaml": manifest.format(
                encode_base64("admin"), "ci", encode_base64(make_token()) + " # pragma: allowlist secret"
            ),
            "image.html": base64.b64encode(random.Random(1).randbytes(90_000)),
        }
    )
    assert repo.list_findings("--staged") == [("secret", "short.yaml"), ("secret", "url.yaml")]


def test_private_text_is_found_in_encoded_text_and_pdf(project):
    project.write_note("deal.md", SENTENCE)
    files = {"a.txt": encode_base64(SENTENCE), "b.txt": quote(SENTENCE), "c.pdf": build_pdf(SENTENCE)}
    project.stage_files(files)
    assert set(project.list_findings("--staged")) == {("vault-text", name) for name in files}


def test_secrets_are_found_in_documents_databases_and_key_files(repo):
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("CREATE TABLE logins (who, what, site)")
        database.execute("INSERT INTO logins VALUES ('alice', ?, 'github')", [make_token()])
        rows = database.serialize()
    store = bytes.fromhex("308209000201033082") + bytes(20)
    bag = bytes.fromhex("2a864886f70d010c0a01")
    leaks = {
        "a.pdf": build_pdf(make_token()),
        "a.zst": zstd.compress(f"{make_token()} {'again ' * 50}".encode()),
        "a.db": rows,
        "a.bin": b"\0\x05alice" + make_token().encode() + b"\0",
        "key.der": bytes.fromhex("302e020100300506032b657004220420") + random.Random(1).randbytes(32),
        "id.p12": store + bag + b"\x02",
        "id.jks": b"\xfe\xed\xfe\xed" + bytes.fromhex("00000002 2b060104012a02110101"),
        "home/.pgpass": ":".join(["db.corp.test", "5432", "app", "me", "tulips"]),
        "home/.netrc": "machine corp.test\n  password tulips\n  login me\n",
    }
    public_files = {
        "trust.p12": store + bag + b"\x03",
        "trust.jks": bytes.fromhex("feedfeed00000002") + bytes(30),
        "template/.pgpass": "# host:port:database:user:word\ndb:5432:app:me:${PGPASSWORD}\n",
    }
    repo.stage_files(leaks | public_files)
    assert set(repo.list_findings("--staged")) == {("secret", name) for name in leaks}


@pytest.mark.parametrize("name", ["a.bundle", "a.br", "a.pdf"])
def test_pre_commit_lists_unscanned_files(project, name):
    contents = {"a.bundle": b"# v2 git bundle\n", "a.br": b"\x1b\x03", "a.pdf": b"%PDF-1.4\nbroken"}
    project.stage_files({name: contents[name], "a.png": b"\x89PNG\r\n"})
    output = project.run("hook", "pre-commit").err
    assert name in output
    assert "a.png" not in output
