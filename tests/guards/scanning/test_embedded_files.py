"""Scanning of files that are embedded in text as base64."""

import base64
import gzip
import io
import lzma
import random
import zipfile

import pytest

from tests.samples import SENTENCE, make_token

# The DER header of a private key, followed by random padding.
KEY = bytes.fromhex("3082 04bd 020100 300d 0609 2a864886f70d010101 0500") + random.Random(0).randbytes(1195)
CERTIFICATE = bytes.fromhex("308204bd308203a5a003020102") + random.Random(1).randbytes(1195)


def build_zip(content):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("settings.txt", content)
    return file.getvalue()


def list_findings(repo, *options):
    report = repo.run_json("check", *options, code=None)
    return [(finding["rule"], finding["path"], finding["line"]) for finding in report["findings"]]


@pytest.mark.parametrize("compress", [build_zip, gzip.compress, lzma.compress])
@pytest.mark.parametrize("encode", [base64.b64encode, base64.urlsafe_b64encode, base64.encodebytes])
def test_secret_is_found_in_base64_archive(repo, compress, encode):
    content = encode(compress(f"{'filling ' * 50}\nkey: {make_token()}\n".encode()))
    repo.commit({"values.yml": b"name: shop\n"})
    repo.stage_files({"values.yml": b"name: shop\nbundle: |\n" + content + b"\n"})
    assert list_findings(repo, "--staged") == [("secret", "values.yml", 3)]


def test_private_text_is_found_in_base64_archive(project):
    project.write_note("fee.md", SENTENCE)
    project.stage_files(
        {"page.html": b'<a href="data:application/zip;base64,%s">' % base64.b64encode(build_zip(SENTENCE))}
    )
    assert list_findings(project, "--staged") == [("vault-text", "page.html", 1)]


def test_der_key_is_reported_once_and_certificate_is_ignored(repo):
    pem = b"-----BEGIN " + b"PRIVATE KEY-----\n" + base64.encodebytes(KEY) + b"-----END PRIVATE KEY-----\n"
    assignment = b"SIGNER = '%s'" % base64.b64encode(KEY)
    contents = {"a.pem": pem, "b.py": assignment, "c.py": assignment + b"  # pragma: allowlist secret"}
    contents["example.md"] = b"It starts with %s..." % base64.b64encode(KEY)[:200]
    repo.stage_files(contents | {"d.py": b"TRUSTED = '%s'" % base64.b64encode(CERTIFICATE)})
    assert list_findings(repo, "--staged") == [("secret", "a.pem", 1), ("secret", "b.py", 1)]


def test_truncated_base64_archive_is_non_blocking_gap(repo):
    repo.stage_files({"README.md": b"For example: %s..." % base64.b64encode(gzip.compress(CERTIFICATE))[:40]})
    (gap,) = repo.run_json("check", "--staged")["unscanned"]
    assert gap["reason"] == "holds base64 that is a damaged gzip archive"
    assert gap["blocks"] is False


def test_nested_base64_archives_stop_at_depth_limit(repo):
    content = make_token().encode()
    for _ in range(12):
        content = base64.b64encode(gzip.compress(content))
    repo.stage_files({"a.txt": content})
    (gap,) = repo.run_json("check", "--staged")["unscanned"]
    assert "nests archives" in gap["reason"]
