"""A project that is set up once for each pytest worker, and copied for each test."""

import contextlib
import copy
import os
import shutil
from unittest import mock

import psutil

from tests.support import Machine, Project
from vaultline.core import repository
from vaultline.lifecycle.outbox.activation import Outbox
from vaultline.lifecycle.store import listing
from vaultline.lifecycle.workspace import ProjectContext


def create_project(machine):
    project = machine.create_repo().run_setup()
    project.commit(message="Add Vaultline")
    return project


def kill_background_jobs(machine, ignored_pids):
    """Kill the detached processes that inherited the environment of `machine`, and any that they start meanwhile."""
    is_running = True
    while is_running:
        is_running = False
        for pid in set(psutil.pids()) - ignored_pids:
            with contextlib.suppress(psutil.Error):
                process = psutil.Process(pid)
                if process.environ().get("TEMP") == str(machine.directory):
                    is_running = True
                    process.kill()


class ProjectTemplate:
    """Setup stores absolute paths, so the template is created in `directory`, and every copy is used there."""

    def __init__(self, directory, warm_cache):
        self.directory, self._warm_cache = directory, warm_cache
        self._saved_directory = directory.with_name("template")
        with self.open_machine(self._saved_directory) as machine:
            self._project = create_project(machine)

    @contextlib.contextmanager
    def open_machine(self, archive_directory):
        """Yield a new `Machine` in `directory`. On exit, move its files to `archive_directory` for inspection."""
        earlier_pids = set(psutil.pids())
        machine = Machine(self.directory, self._warm_cache)
        try:
            yield machine
        finally:
            kill_background_jobs(machine, earlier_pids)  # they would write into the next test's files
            self.directory.rename(archive_directory)

    def copy_project(self, machine):
        shutil.copytree(
            self._saved_directory, self.directory, symlinks=True, copy_function=shutil.copy, dirs_exist_ok=True
        )
        project = Project(machine, self._project.root, self._project.vault)
        project.setup_result = copy.deepcopy(self._project.setup_result)
        with mock.patch.dict(os.environ, machine.env, clear=True):  # the outbox's sentinel is bound to its inode
            Outbox(ProjectContext(repository.find_repo(str(project.root)))).activate_directory()
        # Git's index, the caches and the host memory watch are keyed by file times, which differ in a copy.
        project.git("update-index", "-q", "--refresh")
        listing.wait_for_mtime_tick()
        project.run("index", "--collect")
        return project
