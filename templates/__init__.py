"""Templates of the files that Vaultline writes into vaults, projects and schedulers."""

import errno
import os
import re

from vaultline.core import files

TEMPLATE_DIRECTORY = os.path.dirname(__file__)


def render_template(name: str, /, **values: object) -> str:
    """Replace each `@{key}` in the template `name` with `values[key]`. Substitution is not recursive."""
    template = files.read_text(os.path.join(TEMPLATE_DIRECTORY, name))
    if template is None:
        raise FileNotFoundError(errno.ENOENT, "A template is missing from this installation", name)
    template = template.replace("\r\n", "\n")
    if not values:
        return template
    return re.sub(r"@\{(\w+)\}", lambda match: str(values[match[1]]), template)


def list_templates(directory: str) -> list[str]:
    return sorted(os.listdir(os.path.join(TEMPLATE_DIRECTORY, directory)))
