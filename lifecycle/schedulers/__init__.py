"""Install the hourly sweeper with the first scheduler available on this machine."""

from typing import Protocol, TypedDict

from vaultline.core import paths
from vaultline.core.errors import VaultlineError
from vaultline.lifecycle.schedulers import cron, launchd, systemd, task_scheduler


class Scheduler(Protocol):
    """The interface of each scheduler module."""

    NAME: str

    def is_available(self) -> bool: ...

    def is_installed(self) -> bool: ...

    def install_job(self, command: list[str]) -> None:
        """Schedule `command` to run hourly, replacing any job installed earlier."""

    def uninstall_job(self) -> None: ...


class SweeperStatus(TypedDict):
    scheduler: str | None
    installed: bool


SCHEDULERS: tuple[Scheduler, ...] = (launchd, task_scheduler, systemd, cron)  # in order of preference
NO_SCHEDULER_MESSAGE = (
    "this computer has no scheduler, so the outbox is swept only when a chat starts or by `vaultline sweep`"
)


def find_available() -> Scheduler | None:
    return next((scheduler for scheduler in SCHEDULERS if scheduler.is_available()), None)


def list_installed() -> list[Scheduler]:
    return [scheduler for scheduler in SCHEDULERS if scheduler.is_installed()]


def find_installed() -> Scheduler | None:
    return next(iter(list_installed()), None)


def install_sweeper(state_dir: str) -> SweeperStatus:
    """Install the job. It gets `state_dir` as an argument, because it runs without the user's shell profile."""
    command = paths.build_cli_command("sweep", "--all", "--state-dir", state_dir, windowless=True)
    if any(character < " " for argument in command for character in argument):
        raise VaultlineError("a scheduler cannot be given a path with a line break or control character")
    scheduler = find_installed() or find_available()
    if scheduler is None:
        raise VaultlineError(NO_SCHEDULER_MESSAGE)
    scheduler.install_job(command)
    return SweeperStatus(scheduler=scheduler.NAME, installed=True)


def uninstall_sweeper() -> SweeperStatus:
    scheduler_name = None
    for scheduler in list_installed():
        scheduler.uninstall_job()
        scheduler_name = scheduler_name or scheduler.NAME
    return SweeperStatus(scheduler=scheduler_name, installed=False)
