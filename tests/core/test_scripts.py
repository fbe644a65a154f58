import pytest

from vaultline.core import unicode_scripts


@pytest.mark.parametrize("word", ["ภาษา", "ພາສາ", "ភាសា", "ဘာသာ", "言語", "々", "ことば", "ｺﾄﾊﾞ", "언어", "𠮷田"])
def test_is_unspaced_accepts_script_without_spaces(word):
    assert unicode_scripts.is_unspaced(word)


@pytest.mark.parametrize("word", ["", "language", "a言語", "язык", "ენა", "ቋንቋ", "。", "🙂"])
def test_is_unspaced_rejects_other_first_character(word):
    assert not unicode_scripts.is_unspaced(word)
