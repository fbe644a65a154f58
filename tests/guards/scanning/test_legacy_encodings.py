"""A file in a legacy encoding has the same findings as in UTF-8."""

import pytest

from tests.samples import KOREAN, TERMS
from vaultline.core import text

RUSSIAN = "Поставщик тихо согласился снизить плату за лицензию вдвое, если мы подпишем договор до весеннего совета."


@pytest.mark.parametrize(("sentence", "encoding"), [(KOREAN, "cp949"), (RUSSIAN, "cp1251")])
def test_vault_text_is_found_in_legacy_encoding(project, sentence, encoding):
    project.write_note("fee.md", sentence)
    project.stage_files({"a.txt": f"Notes\r\n{sentence}\r\n".encode(encoding), "b.txt": "Café crème".encode("cp1252")})
    assert project.list_findings("--staged") == [("vault-text", "a.txt")]


@pytest.mark.parametrize(
    ("name", "encoding"), [("Müller Söhne", "cp1252"), ("山田商事", "cp932"), ("Łukasz", "cp1250")]
)
def test_private_term_is_reported_once_in_legacy_encoding(project, name, encoding):
    project.append_line(project.vault / TERMS, f"- {name}\n- Zorvane")
    project.stage_files({"a.csv": f"id;client\n1;{name}\n2;Zorvane\n".encode(encoding), "b.txt": "日本語のメモ"})
    findings = project.run_json("check", "--staged", code=1)["findings"]
    assert sorted((finding["path"], finding["line"]) for finding in findings) == [("a.csv", 2), ("a.csv", 3)]


@pytest.mark.parametrize(
    "template",
    ["{}", "{}\n", "x = 1\n" * 5000 + "# {}\n", '<meta charset="windows-1252">{}\n', "\x1b[1m{}\x1b[0m\n"],
    ids=["alone", "line", "after-code", "wrong-declaration", "terminal-log"],
)
@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        ("Søren", "cp1252"),
        ("Dvořák", "cp1250"),
        ("Иван", "cp1251"),
        ("髙橋", "cp932"),
        ("김민수", "cp949"),
        ("鴻海", "cp950"),
        ("王伟", "gb18030"),
    ],
)
def test_decode_code_pages_includes_actual_encoding(template, name, encoding):
    content = template.format(name)
    assert content in text.decode_code_pages(content.encode(encoding))


def test_decode_code_pages_accepts_truncated_last_character():
    content = "이름: 김민수 대리"
    assert f"{content[:-1]}\ufffd" in text.decode_code_pages(content.encode("cp949")[:-1])


def test_decode_code_pages_omits_invalid_encodings():
    assert set(text.decode_code_pages(b"caf\xe9 noir")) == {"café noir", "cafй noir"}
