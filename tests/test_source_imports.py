"""The source uses only the public interfaces of Python and of its libraries."""

import ast

import pytest

from tests.installation import PACKAGE_DIRECTORIES
from tests.support import ROOT

PLATFORM_MODULES = ("nt", "posix")  # private in effect: `os` is their public interface


def is_private(dotted_name):
    parts = dotted_name.split(".")
    return parts[0] in PLATFORM_MODULES or any(part.startswith("_") and not part.endswith("__") for part in parts)


def find_violations(source):
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Import(names=aliases):
                yield from filter(is_private, (alias.name for alias in aliases))
            case ast.ImportFrom(module=module, names=aliases):
                yield from filter(is_private, (f"{module}.{alias.name}" for alias in aliases))
            case ast.Name(id="__import__") | ast.Attribute(value=ast.Name(id="sys"), attr="modules" | "meta_path"):
                yield ast.unparse(node)


def test_source_has_no_private_import_and_no_access_to_import_state():
    paths = [path for directory in PACKAGE_DIRECTORIES for path in (ROOT / directory).rglob("*.py")]
    assert paths
    assert [(path, name) for path in paths for name in find_violations(path.read_bytes())] == []


@pytest.mark.parametrize(
    "source",
    [
        "import _thread",
        "import posix",
        "from _io import BytesIO",
        "from hyperscan import _hs_ext",
        "__import__('re')",
        "'re' in sys.modules",
        "sys.meta_path.clear()",
    ],
)
def test_find_violations_reports_each_form(source):
    assert list(find_violations(source))
