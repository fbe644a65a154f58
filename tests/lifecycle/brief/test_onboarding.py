"""The onboarding offer in the brief and the banner of an empty vault."""

import pytest

from tests.samples import PROJECT
from vaultline.hooks.hosts import install_common
from vaultline.lifecycle.brief.render import ONBOARDING_SKILL


def start_session(project, host="codex"):
    output = project.run_hook("SessionStart", host)
    return output["hookSpecificOutput"]["additionalContext"], output["systemMessage"]


@pytest.mark.parametrize("host", ["codex", "claude"])
def test_empty_vault_offers_onboarding_in_brief_and_banner(repo, host):
    repo.run_setup().propose_note("Packages", "Use pnpm.")
    context, banner = start_session(repo, host)
    assert ONBOARDING_SKILL in install_common.render_skills()
    assert ONBOARDING_SKILL in context
    assert ONBOARDING_SKILL in banner
    assert "empty brief" not in banner
    assert "1 candidate" in banner
    assert ONBOARDING_SKILL not in repo.get_context("SubagentStart", host=host, agent_id="child")


def test_first_note_disables_onboarding(repo):
    repo.run_setup().remember_note("Packages", "Use pnpm.")
    context, banner = start_session(repo)
    assert ONBOARDING_SKILL not in context + banner
    assert banner.startswith("Vaultline is on, with 1 note to recall")


def test_first_profile_disables_onboarding(repo):
    repo.run_setup().append_line(PROJECT, "A shop for pottery.")
    assert ONBOARDING_SKILL not in "".join(start_session(repo))


def test_imported_rule_file_does_not_disable_onboarding(project):
    project.commit({".cursorrules": "Use tabs.\n", "notes/glaze.md": "Dip twice.\n"})
    project.run("import", "markdown", ".cursorrules", "--yes")
    assert ONBOARDING_SKILL in project.get_context()
    project.run("import", "markdown", "notes", "--yes")
    assert ONBOARDING_SKILL not in project.get_context()
