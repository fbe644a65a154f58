"""Sample data for tests. Tokens and markers are generated at run time, so that none is committed."""

import random

from tests.guards.token_samples import fill_template

SENTENCE = "The supplier quietly agreed to halve the licence fee if we sign before the board meets in spring."
KOREAN = "공급업체는 이사회가 열리기 전에 계약하면 사용료를 절반으로 낮추기로 비밀리에 합의했다."
SOUL = "00-system/SOUL.md"
PROJECT = "10-project/PROJECT.md"
PREFERENCES = "10-project/USER_PREFERENCES.md"
TERMS = "00-system/PRIVATE_TERMS.md"


def make_token(seed=0):
    return fill_template("ghp_<a36>", random.Random(seed))


def make_marker(seed=0):
    return fill_template("vaultline-private-<h32>", random.Random(seed))


def make_prose(word_count, seed=0):
    """Return sentences of random words, which no other text contains."""
    rng = random.Random(seed)
    words = ("".join(rng.choice("bdfgklmnprstvz") + rng.choice("aeiou") for _ in range(3)) for _ in range(word_count))
    return " ".join(word + "." * (index % 10 == 9) for index, word in enumerate(words))
