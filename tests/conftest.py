import os
import shutil
import sys
import time

import hypothesis
import psutil
import pytest

from tests import embedding_support
from tests.project_template import ProjectTemplate, create_project, kill_background_jobs
from tests.support import ROOT, Machine
from vaultline.core import clock, process
from vaultline.lifecycle.store import listing

CLOCK_REALTIME_COARSE = 5  # the Linux clock that sets mtimes; `time` has no constant for it

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(hypothesis.HealthCheck),
    phases=[hypothesis.Phase.generate],  # shrinking an example that runs real commands takes many minutes
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session")
def warm_cache(tmp_path_factory):
    """A cache of the compiled policies and matchers and the MCP startup check, which take seconds to build."""
    machine = Machine(tmp_path_factory.mktemp("warm").resolve())
    project = machine.create_repo()
    project.run("check", "--text", "-", stdin="AccountKey=")
    project.run_setup()
    shutil.rmtree(machine.cache / "vaults")
    return machine.cache


@pytest.fixture
def machine_factory(tmp_path, warm_cache):
    earlier_pids, machines = set(psutil.pids()), []

    def create_machine(name):
        machines.append(Machine(tmp_path.resolve() / name, warm_cache))
        return machines[-1]

    yield create_machine
    for machine in machines:  # pytest deletes `tmp_path`, and may reuse its name for the next test
        kill_background_jobs(machine, earlier_pids)


@pytest.fixture(scope="session")
def project_template(tmp_path_factory, warm_cache):
    """None on Windows, which can neither copy the vault's junction nor move a directory that has an open file."""
    if os.name == "nt":
        return None
    return ProjectTemplate(tmp_path_factory.mktemp("project").resolve() / "laptop", warm_cache)


@pytest.fixture
def machine(request, tmp_path, machine_factory):
    if "project" in request.fixturenames and (template := request.getfixturevalue("project_template")):
        with template.open_machine(tmp_path / "laptop") as machine:
            yield machine
    else:
        yield machine_factory("laptop")


@pytest.fixture
def repo(machine):
    """A repository without Vaultline."""
    return machine.create_repo()


@pytest.fixture
def project(machine, project_template):
    """A repository that is set up, with its integration config committed."""
    if project_template and not machine.state.exists():  # setup must see any state that an earlier fixture stored
        return project_template.copy_project(machine)
    return create_project(machine)


@pytest.fixture(scope="session")
def model_directory():
    """The real embedding model. All tests share it, so none may modify it."""
    return embedding_support.prepare_model(ROOT / ".pytest_cache" / "meaning")


@pytest.fixture
def semantic_search(machine, model_directory):
    """Enable semantic search on `machine`, and return its model directory."""
    return embedding_support.enable_semantic_search(machine, model_directory)


@pytest.fixture
def set_clock_days(monkeypatch):
    """A function that offsets the clock of in-process commands by `days` from the real time."""
    return lambda days: monkeypatch.setattr(clock, "now", lambda: time.time() + days * clock.DAY_SECONDS)


@pytest.fixture(params=["hyperscan", "re"])
def matcher_backend(request, monkeypatch):
    if request.param == "re":
        monkeypatch.setattr("vaultline.guards.matching.engine.hyperscan", None)
    else:
        pytest.importorskip("hyperscan")
    return request.param


@pytest.fixture(autouse=True)
def short_mtime_tick(monkeypatch):
    """On Linux, wait two kernel ticks after each in-process write. The default is long enough for any platform."""
    if sys.platform == "linux":
        monkeypatch.setattr(listing, "_TICK_NS", round(2e9 * time.clock_getres(CLOCK_REALTIME_COARSE)))


@pytest.fixture(autouse=True)
def background_commands(monkeypatch):
    """The arguments of each `spawn_background` call in this process. No job is started."""
    commands = []
    monkeypatch.setattr(process, "spawn_background", lambda *arguments: commands.append(arguments))
    return commands


@pytest.fixture(autouse=True)
def isolated_home(tmp_path, monkeypatch):
    """Fail a test that writes to a home directory other than a `Machine`'s."""
    sentinel_home = tmp_path / "real-home"
    for name in [name for name in os.environ if name.startswith(("XDG_", "GIT_", "CODEX_", "CLAUDE_"))]:
        monkeypatch.delenv(name)
    for name in ("HOME", "USERPROFILE", "WIN_PD_OVERRIDE_LOCAL_APPDATA"):
        monkeypatch.setenv(name, str(sentinel_home))
    yield
    assert not sentinel_home.exists()
