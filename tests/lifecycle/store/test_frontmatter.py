"""Differential tests of the flat front matter parser against ruamel.yaml."""

import io

import hypothesis
import hypothesis.strategies as st
import pytest
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.scalarstring import FoldedScalarString, LiteralScalarString, SingleQuotedScalarString

from vaultline.core.cache import Cache
from vaultline.lifecycle.store import frontmatter
from vaultline.policies import loader

KEYS = st.sampled_from(["status", "tags", "summary", "depends_on", "id"])
WORDS = ["plan", "정말", "0123", "no", "it's", "a:b", "C#", "status: approved", "---", "...", "# why", "\n", "\t"]
PUNCTUATION = [*"-?:,[]{}|>\"'%@`~\\ ", "- ", ": ", "  "]
TEXTS = st.lists(st.sampled_from(WORDS) | st.sampled_from(PUNCTUATION), max_size=5).map("".join)
LINES = st.lists(TEXTS, min_size=1, max_size=3).map("\n".join)
STYLES = st.sampled_from([str, SingleQuotedScalarString, LiteralScalarString, FoldedScalarString])
SCALARS = st.builds(lambda style, value: style(value), STYLES, LINES)
PREFIXES = st.sampled_from(["", "", "|\n", ">-\n", "\n", "\n- ", "[", '"', "'", "!!str ", "&name "])
SUFFIXES = st.sampled_from(["", "", "]", '"', "'", " #", " # why", "\n# why", "\n\n- plan"])


@pytest.fixture(scope="module")
def limits(warm_cache):
    return loader.load_policy(Cache(str(warm_cache))).limits


def load_flat_yaml(block):
    """Parse `block` with ruamel.yaml and strip its values. Return None unless they are all strings or string lists."""
    try:
        loaded = YAML(typ="base").load(block)
    except YAMLError, TypeError:
        return None
    fields = {}
    for key, value in loaded.items():
        if isinstance(value, str):
            fields[key] = value.strip()
        elif isinstance(value, list) and all(isinstance(item, str) for item in value):
            fields[key] = [item.strip() for item in value]
        else:
            return None
    return fields


def assert_matches_yaml(block, keys, newline, limits):
    expected = load_flat_yaml(block)
    hypothesis.assume(expected is not None)
    # Ruamel.yaml, unlike the spec, lets an unclosed quote consume the next key.
    hypothesis.assume(list(expected) == keys)
    text = f"---\n{block}---\nBody".replace("\n", newline)
    assert frontmatter.parse_document(text, limits) == (expected, "Body")
    changed = frontmatter.update_fields(text, {"status": "retired"})
    assert frontmatter.parse_document(changed, limits) == ({**expected, "status": "retired"}, "Body")


@hypothesis.settings(max_examples=300)
@hypothesis.given(
    fields=st.dictionaries(KEYS, SCALARS | st.lists(SCALARS, max_size=3), min_size=1, max_size=3),
    width=st.sampled_from([12, 80]),
    newline=st.sampled_from(["\n", "\r\n"]),
)
def test_parse_document_matches_yaml_on_dumped_fields(limits, fields, width, newline):
    writer, stream = YAML(), io.StringIO()
    writer.width = width
    writer.dump(fields, stream)
    assert_matches_yaml(
        stream.getvalue().removesuffix("\n...\n").removesuffix("\n") + "\n", list(fields), newline, limits
    )


@pytest.mark.filterwarnings("ignore::ruamel.yaml.error.ReusedAnchorWarning")
@hypothesis.settings(max_examples=500)
@hypothesis.given(
    fields=st.dictionaries(KEYS, st.tuples(PREFIXES, TEXTS, SUFFIXES).map("".join), min_size=1, max_size=2),
    newline=st.sampled_from(["\n", "\r\n"]),
)
def test_parse_document_matches_yaml_on_handwritten_fields(limits, fields, newline):
    indented = {key: value.replace("\n", "\n  ") for key, value in fields.items()}
    assert_matches_yaml("".join(f"{key}: {value}\n" for key, value in indented.items()), list(fields), newline, limits)


@pytest.mark.parametrize("delimiter", ["---", "..."])
def test_delimiter_in_block_scalar_does_not_close_front_matter(limits, delimiter):
    text = f"---\nsummary: |\n  One\n  {delimiter}\n  Two\nstatus: candidate\n---\nBody"
    assert frontmatter.parse_document(text, limits) == (
        {"summary": f"One\n{delimiter}\nTwo", "status": "candidate"},
        "Body",
    )


@pytest.mark.parametrize("body", ["Body", "Some prose.\n\n---\nMore."])
def test_indented_delimiter_closes_front_matter(limits, body):
    assert frontmatter.parse_document(f"---\nstatus: candidate\n ---\n{body}", limits) == (
        {"status": "candidate"},
        body,
    )


@pytest.mark.parametrize("line", ["title: Re: plan", "title: Step # 2", "tags: #db", "evidence: see #12", "id: !now"])
def test_parse_document_preserves_plain_values_verbatim(limits, line):
    key, _, value = line.partition(": ")
    assert frontmatter.parse_document(f"---\n{line}\n---\n", limits) == ({key: value}, "")
