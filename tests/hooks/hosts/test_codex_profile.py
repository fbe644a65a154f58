import itertools
from fnmatch import fnmatchcase

import pytest

from vaultline.hooks.hosts.codex import install
from vaultline.policies.models import ProtectedPaths

NAME_SEGMENTS = ["", ".env", ".", "example", "sample", "ample", "e", "test", ".pem", "local", "-"]


@pytest.mark.parametrize(
    ("patterns", "exceptions"),
    [
        ([".env", ".env.*"], [".env*.example", ".env*.sample"]),
        ([".env.*"], [".env.test", ".env.e-test"]),
        (["*.pem"], ["test.pem", "*-sample.pem"]),
        ([".env*"], ["*.example"]),
    ],
)
def test_deny_globs_match_exactly_the_protected_names(patterns, exceptions):
    globs = install.build_deny_globs(ProtectedPaths(name="Keys", patterns=patterns, exceptions=exceptions))

    def matches_any(name, glob_patterns):
        return any(fnmatchcase(name, pattern.removeprefix("**/")) for pattern in glob_patterns)

    for name in {"".join(parts) for parts in itertools.product(NAME_SEGMENTS, repeat=4)}:
        assert matches_any(name, globs) == (matches_any(name, patterns) and not matches_any(name, exceptions)), name
