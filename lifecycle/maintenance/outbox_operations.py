"""The outbox operations that need the vault or the scheduler."""

from vaultline.lifecycle import checkouts, schedulers
from vaultline.lifecycle.memory import originals
from vaultline.lifecycle.outbox import sweeper
from vaultline.lifecycle.outbox.activation import Outbox
from vaultline.lifecycle.workspace import ProjectContext, Workspace


class InspectionWithExpiry(originals.Inspection):
    expires_at: str | None


def inspect_file(project_context: ProjectContext, file: str) -> InspectionWithExpiry:
    """Return the metadata and privacy scan of `file`, and the time at which a sweep will delete it."""
    inspection = originals.inspect_file(Workspace(project_context), file)
    expires_at = sweeper.get_expiry_time(Outbox(project_context), file) if project_context.project else None
    return {**inspection, "expires_at": expires_at}


def install_sweeper(project_context: ProjectContext) -> schedulers.SweeperStatus:
    """Install the hourly job, and register this project's checkout and outbox with it."""
    if project_context.repo and project_context.project:
        Outbox(project_context).activate_directory()
        checkouts.register_checkout(project_context.state_dir, project_context.repo)
    return schedulers.install_sweeper(project_context.state_dir)
