"""Text outside the hunks of an edit occurs in the old version, with the same context."""

import base64
import random

import pytest

from vaultline.guards.matching.diff import Margin, extract_hunks

LINES = [b"Line %d of a long file, which says little.\n" % index for index in range(400)]
OLD = b"".join(LINES)


def test_extract_hunks_returns_nothing_for_unchanged_text():
    assert extract_hunks(OLD, OLD, Margin(160, 0)) == []


def test_extract_hunks_returns_only_changes_and_margins():
    new = b"".join([*LINES[:100], b"added\n", *LINES[100:300], *LINES[305:]])
    insertion_hunk, deletion_hunk = extract_hunks(OLD, new, Margin(160, 0))
    assert b"".join([*LINES[96:100], b"added\n", *LINES[100:104]]) in insertion_hunk
    assert b"".join(LINES[296:300] + LINES[305:309]) in deletion_hunk
    assert len(insertion_hunk + deletion_hunk) < len(new) / 8


def test_word_margin_skips_lines_without_words():
    wordless_lines = [b"= " * 40 + b"\n", b"%20%20%20 \\u0020 <br>\n"] * 30
    old = b"".join([*LINES[:200], *wordless_lines, *LINES[200:]])
    (hunk,) = extract_hunks(old, b"".join([*LINES[:200], *wordless_lines, b"added\n", *LINES[200:]]), Margin(160, 30))
    assert b"".join(LINES[196:200]) in hunk


def test_extract_hunks_does_not_split_wrapped_base64():
    def build_version(word):
        return OLD + base64.encodebytes(OLD[:3000] + word + OLD[:3000]) + OLD

    (hunk,) = extract_hunks(build_version(b"one"), build_version(b"two"), Margin(160, 0))
    assert base64.encodebytes(OLD[:3000] + b"two" + OLD[:3000]) in hunk


@pytest.mark.parametrize("distinct_count", [3, 400], ids=["repetitive", "varied"])
def test_lines_outside_hunks_exist_in_old_version(distinct_count):
    rng = random.Random(distinct_count)
    for _ in range(300):
        old = rng.choices(LINES[:distinct_count], k=rng.randint(0, 200))
        new = list(old)
        for _ in range(rng.randint(1, 5)):
            start = rng.randint(0, len(new))
            end = start + rng.choice([0, 1, 3, 60])
            moved = old[rng.randint(0, len(old)) :][: rng.choice([0, 1, 3, 60])]
            new[start:end] = rng.choice([moved, [b"x\n"]])
        known_texts = [b"".join(old), *extract_hunks(b"".join(old), b"".join(new), Margin(160, 0))]
        for start in range(len(new)):
            run = b"".join(new[start : start + 4])
            assert any(run in item for item in known_texts)
