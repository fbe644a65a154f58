"""No file is skipped for its name, encoding or size."""

import bz2
import gzip
import hashlib
import io
import json
import lzma
import tarfile
import zipfile

import pytest

from tests.samples import SENTENCE, make_token
from tests.support import write_file
from vaultline.guards.scanning import scanner

LINE = f"first\nkey {make_token()} here\n"


def build_zip(members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def build_tar(name, content):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as archive:
        member = tarfile.TarInfo(name)
        member.size = len(content)
        archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def build_docx(*runs):
    return build_zip(
        {"word/document.xml": "<w:p>" + "".join(f"<w:r><w:t>{run}</w:t></w:r>" for run in runs) + "</w:p>"}
    )


FILES_BY_NAME = {
    "package-lock.json": LINE.encode(),
    "swagger/a.png": b"\x89PNG\0\0" + LINE.encode(),
    "latin1.txt": b"caf\xe9 " + LINE.encode(),
    "utf16.txt": LINE.encode("utf-16"),
    "utf16-be.txt": ("\ufeff" + LINE).encode("utf-16-be"),
    "utf16-unmarked.txt": LINE.encode("utf-16-le"),
    "utf32.txt": LINE.encode("utf-32"),
    "escaped.json": json.dumps({"log": f"line\n{make_token()}"}).encode(),
    "unicode-escaped.json": ('"' + "".join(f"\\u{ord(c):04x}" for c in make_token()) + '"').encode(),
    "zip.dat": build_zip({"inner/a.txt": LINE}),
    "gzip.dat": gzip.compress(LINE.encode()),
    "bzip2.dat": bz2.compress(LINE.encode()),
    "xz.dat": lzma.compress(LINE.encode()),
    "nested.dat": gzip.compress(build_tar("a.zip", build_zip({"b.txt": LINE.encode("utf-16")}))),
    "split.docx": build_docx(make_token()[:9], make_token()[9:]),
}


def test_secret_is_found_in_every_file_format(repo, matcher_backend, monkeypatch):
    if matcher_backend == "re":  # it needs about 10 s for a chunk of the default size
        monkeypatch.setattr(scanner, "_CHUNK_BYTES", 256 << 10)
    contents = FILES_BY_NAME | {
        "long-line.js": b"a " * (scanner._CHUNK_BYTES // 2 - 100) + make_token().encode(),
        "across-chunks.log": b" " * (scanner._CHUNK_BYTES - 20) + make_token().encode() + b" " * 100,
    }
    repo.stage_files(contents)
    assert repo.list_findings("--staged") == [("secret", name) for name in sorted(contents)]


def test_line_numbers_are_correct_in_any_encoding(repo):
    repo.stage_files({name: FILES_BY_NAME[name] for name in ("latin1.txt", "utf16.txt", "utf16-unmarked.txt")})
    assert [finding["line"] for finding in repo.run_json("check", code=1)["findings"]] == [2, 2, 2]


def test_private_text_is_found_in_docx_and_utf16(project):
    project.write_note("deal.md", SENTENCE)
    project.stage_files({"deal.docx": build_docx(SENTENCE[:30], SENTENCE[30:]), "deal.txt": SENTENCE.encode("utf-16")})
    assert set(project.list_findings("--staged")) == {("vault-text", "deal.docx"), ("vault-text", "deal.txt")}


def test_lfs_object_is_scanned_if_present_else_reported_as_gap(repo):
    name = hashlib.sha256(LINE.encode()).hexdigest()
    repo.stage_files({"big.bin": f"version https://git-lfs.github.com/spec/v1\noid sha256:{name}\nsize {len(LINE)}\n"})
    assert [gap["path"] for gap in repo.run_json("check", "--staged")["unscanned"]] == ["big.bin"]
    write_file(repo.root / ".git/lfs/objects" / name[:2] / name[2:4] / name, LINE)
    assert repo.list_findings("--staged") == [("secret", "big.bin")]


def build_nested_zip(depth):
    return build_zip({"a": build_nested_zip(depth - 1)}) if depth else b"fine"


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (build_nested_zip(6), "more than 5 deep"),
        (build_zip({"a.txt": "fine" * 100})[:-30], "damaged"),
        (b"7z\xbc\xaf\x27\x1c" + bytes(40), "cannot open"),
    ],
    ids=["deep", "damaged", "7z"],
)
def test_unreadable_archive_blocks_until_waived(repo, content, reason):
    repo.stage_files({"a.bin": content})
    (gap,) = repo.run_json("check", "--staged", code=3)["unscanned"]
    assert reason in gap["reason"]
    assert gap["fingerprint"] in gap["fix"]
    repo.run("allow", gap["fingerprint"], "--reason", "A fixture")
    repo.git("add", ".vaultline.toml")
    assert repo.list_findings("--staged") == []


def test_submodule_is_reported_as_gap(repo):
    repo.git("update-index", "--add", "--cacheinfo", f"160000,{repo.git('rev-parse', 'HEAD')},vendor")
    (gap,) = repo.run_json("check", "--staged")["unscanned"]
    assert gap["path"] == "vendor"
    assert gap["reason"] == "is another repository; check it there"
