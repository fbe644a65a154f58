import random
import textwrap

import pytest

from vaultline.core.cache import Cache
from vaultline.core.database import open_database
from vaultline.guards import report
from vaultline.guards.matching import near_duplicates, tokenizer
from vaultline.guards.matching.passage_index import SCHEMA, PassageIndex
from vaultline.policies import loader

NOTE = "We keep the old kiln until the insurer's visit in April, because the inspectors have approved only that oven."
UNSPACED = [
    ("董事会决定在三月关闭里斯本办事处，融资结束之前不得通知任何员工。", "决定", "打算"),
    ("取締役会は三月に大阪支店を閉鎖すると決定し、資金調達が終わるまで社員には知らせない。", "決定し", "決め"),
    (
        "이사회는 삼월에 부산 사무소를 닫기로 결정했고 투자 유치가 끝날 때까지 직원에게 알리지 않는다.",
        "결정했고",
        "했으며",
    ),
]


@pytest.fixture(scope="module")
def policy(tmp_path_factory):
    return loader.load_policy(Cache(str(tmp_path_factory.mktemp("cache"))))


@pytest.fixture
def index():
    index = PassageIndex("salt")
    yield index
    index.close()


@pytest.fixture
def add_note(index, policy):
    return lambda name, note, is_work_note=False: index.set_passages(
        name, tokenizer.split_passages([note], is_work_note, index.salt, policy)
    )


@pytest.fixture
def find_matches(index, policy):
    return lambda text: near_duplicates.PassageMatcher([index], policy).find_matches(text.encode())


def wrap_note(prefix):
    return "\n".join(prefix.format(index) + line for index, line in enumerate(textwrap.wrap(NOTE, 14), 98))


@pytest.mark.parametrize(
    "copy",
    [
        NOTE.replace("approved", "accepted"),
        NOTE.replace("old ", "").replace("only ", ""),
        NOTE.replace("April", "early April next year"),
        "Because the inspectors approved only that oven, we are keeping the old kiln until the insurer's April visit.",
        " ".join(f'<span class="word plain">{word}</span>' for word in NOTE.split()),
        NOTE.replace(" ", "&nbsp;").replace("e", "&#101;"),
        NOTE.replace(" ", "\u00a0"),
        *map(wrap_note, ["{:6}\t", "{}→", "docs/plan.md:{}:", "// ", "REM "]),
    ],
)
def test_matcher_finds_edited_or_marked_up_copy(add_note, find_matches, copy):
    add_note("kiln", NOTE)
    assert {(match.note, match.line) for match in find_matches(f"first\nsecond\n{copy}")} == {("kiln", 3)}


def test_matcher_ignores_different_text_on_same_topic(add_note, find_matches):
    add_note("kiln", NOTE)
    assert not find_matches("Show the old kiln's temperature on the page, and let inspectors download it.")


@pytest.mark.parametrize(("note", "old", "new"), UNSPACED)
def test_matcher_finds_copy_in_unspaced_script(add_note, find_matches, note, old, new):
    add_note("plan", note)
    assert find_matches("\n# ".join(textwrap.wrap(note.replace(old, new), 7)))
    assert not find_matches(note[:8])


@pytest.mark.parametrize(("is_work_note", "run_length"), [(False, 12), (True, 40)])
def test_matcher_finds_exact_runs_across_sentence_boundaries(add_note, find_matches, is_work_note, run_length):
    rng = random.Random(1)
    vocabulary = ["the", "with", "because", "would", "kiln.", "there.", "2041", *(f"w{n}x" for n in range(9))]
    words = rng.choices(vocabulary, k=300)
    add_note("note", " ".join(words), is_work_note)
    for start in range(len(words) - run_length + 1):
        assert find_matches(" ".join(words[start : start + run_length])), start
        if is_work_note:
            assert not find_matches(" ".join(words[start : start + run_length - 1]))


def test_matcher_finds_run_when_seed_overflows(add_note, find_matches):
    notes = [f"a{n} b{n} c{n} d{n} e{n} f{n} and so it was with them" for n in range(60)]
    for note in notes:
        add_note(note, note)
    for note in notes:
        assert note in {match.note for match in find_matches(note)}


def test_index_deduplicates_passages_until_last_owner_is_removed(index, add_note, find_matches):
    for name in ("one", "two", "three"):
        add_note(name, NOTE)
    index.remove_passages("one")
    assert {match.note for match in find_matches(NOTE)} == {"two"}
    index.remove_passages("two")
    add_note("three", "")
    assert not find_matches(NOTE)
    assert not index.database.execute("SELECT * FROM seeds").fetchall()


def test_edit_preserves_passage_keys_of_other_sentences(policy):
    before, after = (
        tokenizer.split_passages([f"{NOTE} {end}"], False, "salt", policy) for end in ("Ask Mira.", "Tell nobody.")
    )
    assert before[0] == after[0]
    assert before[0] != tokenizer.split_passages([NOTE], False, "pepper", policy)[0]


def test_index_file_has_no_plaintext_and_reopens(tmp_path, policy):
    path = tmp_path / "index"
    write_index = PassageIndex("salt", open_database(str(path), SCHEMA, 1))
    write_index.set_passages("note", tokenizer.split_passages([NOTE], False, "salt", policy))
    write_index.close()
    assert b"kiln" not in path.read_bytes()
    reopened_index = PassageIndex("salt", open_database(str(path), SCHEMA, 1, mode="existing"))
    assert near_duplicates.PassageMatcher([reopened_index], policy).find_matches(NOTE.encode())
    reopened_index.close()


@pytest.mark.parametrize("padding", ["", "the", "we have only the", "Other words altogether."])
def test_match_span_is_independent_of_surrounding_text(add_note, find_matches, padding):
    add_note("kiln", NOTE)
    copy = "Inspectors approved that oven only, so we keep our old kiln until an insurer's April visit"
    (match,) = find_matches(f"{padding} {copy} {padding}")
    assert match.words[match.start] == b"inspectors"
    assert match.words[match.end - 1] == b"visit"


def test_matcher_finds_copy_in_binary_data(index, add_note, policy):
    add_note("kiln", NOTE)
    noise = random.Random(0).randbytes(5000)
    assert near_duplicates.PassageMatcher([index], policy).find_matches(noise + b"\0" + NOTE.encode() + b"\0" + noise)


def test_email_address_counts_as_one_word(add_note, find_matches):
    trailer = "Reviewed-and-tested-by: kiln-robot <4711+kiln-robot@mail.pottery.example.org>"
    add_note("trailer", trailer)
    assert not find_matches(trailer)


def test_lower_word_weight_is_reported_as_relaxed_setting(tmp_path, policy):
    relaxed_policy = loader.load_policy(Cache(str(tmp_path)), b"[vault_text]\nrare_weight = 8\n")
    assert list(report._find_relaxed_settings(policy, relaxed_policy)) == ["lowers vault_text.rare_weight"]
