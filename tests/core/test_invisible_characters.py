"""Invisible characters are escaped, and text that needs them stays readable."""

import sys

import pytest
import regex

from vaultline.core import text


def encode_as_tags(ascii_text):
    return "".join(chr(0xE0000 + ord(letter)) for letter in ascii_text)


def test_exactly_the_invisible_code_points_are_escaped_between_ascii_letters():
    code_points = "".join(map(chr, range(sys.maxunicode + 1)))
    pattern = r"(?V1)[[\p{Default_Ignorable_Code_Point}\p{Cc}\p{Cf}\p{Cs}\p{Zl}\p{Zp}]--[\t\n\p{Bidi_Class=AN}]]"
    expected = set(regex.findall(pattern, code_points))
    actual = set(code_points) - set(text.escape_controls("a".join(code_points)))
    assert actual == expected


@pytest.mark.parametrize(
    "content",
    [
        "👩\u200d👩\u200d👧 👩🏽\u200d💻 🏳\ufe0f\u200d🌈 ❤\ufe0f\u200d🔥 🙂\u200d↔\ufe0f",
        "⚠\ufe0f ‼\ufe0f ℹ\ufe0f ©\ufe0e 1\ufe0f\u20e3 🇰🇷",
        "🏴" + encode_as_tags("gbsct\x7f"),
        "می\u200cخواهم ه\u200d",
        "क्\u200dष क्\u200cष র\u200d্যাব ශ්\u200dරී",
        "葛\U000e0100城 辻\ufe00",
        "ᠠ\u180bᠠ ᠨ\u180eᠠ",
        "ภาษา\u200bไทย",
        "\u0600١٢\tno\u00a0break\u3000한글\n",
    ],
)
def test_emoji_and_scripts_keep_their_invisible_characters(content):
    assert text.escape_controls(content) == content


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("a\u200db\u200cc\u200b", r"a\u200db\u200cc\u200b"),
        ("a\ufe0f1\ufe0fb\U000e0100", r"a\ufe0f1\ufe0fb\U000e0100"),
        ("😀\ufe0f\ufe0f\ufe01", "😀\ufe0f" + r"\ufe0f\ufe01"),
        ("葛\U000e0100\U000e0101", "葛\U000e0100" + r"\U000e0101"),
        ("葛\U000e0159", r"葛\U000e0159"),
        ("ی\u200c\u200d\u200cخ", "ی\u200c" + r"\u200d\u200cخ"),
        ("😀\u200d\u200d😀", r"😀\u200d\u200d😀"),
        ("🏴" + encode_as_tags("hi\x7f"), r"🏴\U000e0068\U000e0069\U000e007f"),
        ("🏴" + encode_as_tags("gbeng\x7fx"), "🏴" + encode_as_tags("gbeng\x7f") + r"\U000e0078"),
        ("\x1b[2J\r\u202e\u3164", r"\x1b[2J\r\u202e\u3164"),
    ],
)
def test_runs_and_misplaced_characters_are_escaped(content, expected):
    assert text.escape_controls(content) == expected
