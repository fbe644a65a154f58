"""Write each sample of credentials.toml to its own subdirectory, for any scanner to check."""

import base64
import random
import re
import string
import sys
import textwrap
import tomllib
import uuid
from pathlib import Path

_ALNUM = string.ascii_letters + string.digits
_ALPHABETS = {
    "alnum": _ALNUM,
    "letters": string.ascii_letters,
    "digits": string.digits,
    "lower": string.ascii_lowercase + string.digits,
    "upper": string.ascii_uppercase + string.digits,
    "hex": string.digits + "abcdef",
    "base32": string.ascii_uppercase + "234567",
    "bech32": "023456789ACDEFGHJKLMNPQRSTUVWXYZ",
    "base64": _ALNUM + "+/",
    "url": _ALNUM + "-_",
    "symbols": _ALNUM + "!@#%^&*(-_=+)",
}
_WORDS = ("Harbor", "maple", "Falcon", "winter", "Copper", "otter", "Lisbon", "violet")


def _generate_value(kind: str, length: int, rng: random.Random) -> str:
    match kind:
        case "chosen":
            return "".join(rng.sample(_WORDS, 2)) + str(rng.randrange(10, 2030)) + rng.choice(("", "!"))
        case "uuid":
            return str(uuid.UUID(bytes=rng.randbytes(16), version=4))
        case "login":
            return base64.b64encode(f"deploy:{_generate_value('alnum', 20, rng)}".encode()).decode()
        case "encoded":
            return base64.b64encode(_generate_value("chosen", 0, rng).encode()).decode()
        case "private":
            return "PRIVATE"
        case "pem":
            return textwrap.fill("MIIEvQIBADANBgkqhkiG9w0BAQEFAASC" + _generate_value("base64", 1592, rng), 64)
    return "".join(rng.choices(_ALPHABETS[kind], k=length))


def write_samples(directory: Path) -> None:
    rng = random.Random(0)
    samples = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))["samples"]
    for number, (name, template) in enumerate(samples):
        content = re.sub(
            r"<<(\w+) ?(\d*)>>", lambda match: _generate_value(match[1], int(match[2] or 0), rng), template
        )
        path = directory / f"{number:03}" / name
        path.parent.mkdir(parents=True)
        path.write_text(content + "\n", encoding="utf-8")


if __name__ == "__main__":
    write_samples(Path(sys.argv[1]))
