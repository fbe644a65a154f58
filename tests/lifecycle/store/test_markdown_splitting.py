import pytest

from vaultline.lifecycle.store import markdown


def test_split_body_does_not_split_inside_code_fence():
    first = "Fire the kiln. " * 4
    second = "\n\n```sh\nheat\n# then wait\n\ncool --slowly --until morning\n```\nGlaze."
    assert list(markdown.split_body(first + second, 100)) == [first, second]


@pytest.mark.parametrize(
    "body", ["```\n" + "# heat\n" * 90 + "```", "가" * 500, "short"], ids=["code", "multibyte", "short"]
)
def test_split_body_is_lossless_and_respects_max_bytes(body):
    parts = list(markdown.split_body(body, 100))
    assert "".join(parts) == body
    assert max(len(part.encode()) for part in parts) <= 100
