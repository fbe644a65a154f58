import base64
import random


def test_private_key_is_found_with_line_prefixes(repo):
    body = base64.b64encode(random.Random(1).randbytes(48)).decode()
    label = "PRIVATE KEY"
    lines = [f"-----BEGIN {label}-----", body, body[::-1], f"-----END {label}-----"]
    line_prefixes = {"Comment.java": " * ", "Text.kt": "      |"}
    repo.stage_files({name: "".join(f"{prefix}{line}\n" for line in lines) for name, prefix in line_prefixes.items()})
    assert repo.list_findings() == [("secret", name) for name in line_prefixes]
