"""The scripts that do not separate words with spaces, as the ranges of a regular expression's character class.

`guards.matching.normalization.UNSPACED_PATTERN` is narrower and must not change, because stored hashes depend on it.
"""

import re

SOUTHEAST_ASIAN = (
    "\u0e00-\u0eff"  # Thai, Lao
    "\u1000-\u109f\ua9e0-\ua9ff\uaa60-\uaa7f"  # Myanmar
    "\u1780-\u17ff\u19e0-\u19ff"  # Khmer
)
UNSPACED = SOUTHEAST_ASIAN + (
    "\u3005-\u3007\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"  # Han
    "\u3040-\u30ff\u31f0-\u31ff\uff66-\uff9f"  # kana
    "\u1100-\u11ff\u3130-\u318f\uac00-\ud7af\uffa0-\uffdc"  # Hangul, in which particles attach to the word
    "\u3100-\u312f\u31a0-\u31bf\ua000-\ua4cf"  # Bopomofo, Yi
)


def is_unspaced(text: str) -> bool:
    """Return whether the first character of `text` is in `UNSPACED`."""
    return not text.isascii() and bool(re.match(f"[{UNSPACED}]", text))
