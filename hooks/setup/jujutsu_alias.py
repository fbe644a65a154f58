"""Install, diagnose and remove the guarded push alias of a checkout that is colocated with Jujutsu."""

from vaultline.core.errors import VaultlineError, describe_error
from vaultline.core.repository import Repo
from vaultline.hooks.git import jujutsu
from vaultline.lifecycle.diagnostics import OK, WARN, Diagnosis

_PUSH_WARNING = "Jujutsu runs no git hooks, so your own `jj git push` is not checked"
_CHECK_NAME = "jujutsu"


def install_alias(repo: Repo) -> list[str]:
    """Return the warnings for `setup` to show."""
    if not jujutsu.is_colocated(repo):
        return []
    try:
        name = jujutsu.install_alias(repo)
    except VaultlineError as error:
        return [f"{_PUSH_WARNING}, and no checked alias was added: {describe_error(error)}. Push with `git push`."]
    return [f"{_PUSH_WARNING}. Push with the alias `jj {name}`, which takes the same options and checks first."]


def diagnose_alias(repo: Repo, setup_hint: str) -> list[Diagnosis]:
    if not jujutsu.is_colocated(repo):
        return []
    try:
        name = jujutsu.find_installed_alias(repo)
    except VaultlineError as error:
        return [Diagnosis(_CHECK_NAME, WARN, f"{_PUSH_WARNING}; {describe_error(error)}", "push with `git push`")]
    if not name:
        return [Diagnosis(_CHECK_NAME, WARN, f"{_PUSH_WARNING}, and the checked alias is missing", setup_hint)]
    return [Diagnosis(_CHECK_NAME, OK, f"the alias `jj {name}` runs the guard; your own `jj git push` does not")]


def remove_alias(repo: Repo) -> list[str]:
    """Return the warnings for `uninstall` to show."""
    if jujutsu.is_colocated(repo):
        try:
            jujutsu.remove_alias(repo)
        except VaultlineError as error:
            return [f"Any jj alias that `setup` added remains: {describe_error(error)}. See `jj config edit --repo`."]
    return []
