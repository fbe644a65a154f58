"""`meaning on` and `off`, the `setup` step, and recovery from missing or corrupt files."""

import json
import re
import shutil
import sys
from pathlib import Path

import pytest

from tests import embedding_support
from tests.support import PROGRAM, read_file, read_tree, write_file
from vaultline.lifecycle.embeddings import download, model, settings, vector_store

MODEL_SPEC = model.get_spec()
REPOSITORY = "hub/models--Xenova--all-MiniLM-L6-v2"
SNAPSHOT = f"{REPOSITORY}/snapshots/{MODEL_SPEC.revision}"
NOTE = "# Never touch the production database\n\nQueries against production need the owner's word.\n"


@pytest.fixture
def hub_requests(monkeypatch, model_directory):
    """Stub the Hugging Face download, and return the list of requested paths."""
    requested_paths = []

    def serve_file(file, staging_directory):
        requested_paths.append(file.path)
        return shutil.copy(file.resolve_path(model_directory), staging_directory)

    monkeypatch.setattr(download, "_download_file", serve_file)
    return requested_paths


def is_enabled(project):
    return settings.is_enabled(str(project.machine.state))


def overwrite_middle(path):
    with open(path, "r+b") as file:
        file.seek(Path(path).stat().st_size // 2)
        file.write(b"damage" * 2000)


def test_meaning_on_downloads_once_and_embeds_all_projects(project, hub_requests, background_commands):
    other = project.machine.create_repo("blog").run_setup()
    assert project.run_json("meaning", "on")["downloaded"]
    assert is_enabled(project)
    assert {("index", "--embed", str(repository.root)) for repository in (project, other)} <= set(background_commands)
    assert not other.run_json("meaning", "on")["downloaded"]
    assert hub_requests == [file.path for file in MODEL_SPEC.files]


def test_hub_client_downloads_model_without_extra_files(machine, model_directory):
    directory = Path(settings.get_model_directory(str(machine.state)))
    shutil.copytree(model_directory, directory)
    (directory / MODEL_SPEC.tokenizer.path).unlink()
    result = machine.create_directory().run_process(
        PROGRAM, "meaning", "on", "--json", env=embedding_support.get_network_env(), code=None
    )
    if "could not be fetched" in result.text:
        pytest.skip("Hugging Face cannot be reached")
    assert json.loads(result.out)["downloaded"]
    assert not result.err
    assert read_tree(directory).keys() == read_tree(model_directory).keys()
    assert not (machine.home / ".cache/huggingface").exists()


def test_hub_timeout_is_clamped_to_socket_limit(machine, model_directory):
    code = "from vaultline.lifecycle.embeddings import download\nwith download.guard_library_imports():\n"
    code += "    from huggingface_hub import constants\nprint(constants.HF_HUB_ETAG_TIMEOUT)"
    result = machine.create_directory().run_process(
        sys.executable, "-c", code, env={"HF_HUB_ETAG_TIMEOUT": "9999999999"}
    )
    assert int(result.out) * 1000 < 2**31


def test_meaning_on_discards_download_with_wrong_digest(project, model_directory, monkeypatch):
    monkeypatch.setattr(
        download,
        "_download_file",
        lambda file, staging_directory: write_file(Path(staging_directory, "file"), "A login page"),
    )
    assert "pinned digest" in project.run("meaning", "on", code=3).err
    assert not is_enabled(project)
    assert not read_tree(settings.get_model_directory(str(project.machine.state)))


@pytest.mark.parametrize(
    ("model_subpath", "from_subpath"),
    [("", ""), (SNAPSHOT, SNAPSHOT), (SNAPSHOT, REPOSITORY), (SNAPSHOT, "hub"), (SNAPSHOT, "")],
)
def test_meaning_on_from_accepts_directory_or_hub_cache(
    machine, model_directory, hub_requests, model_subpath, from_subpath
):
    source = machine.directory / "models [copy]"
    shutil.copytree(model_directory, source / model_subpath)
    working_directory = machine.create_directory()
    assert not working_directory.run_json("meaning", "on", "--from", source / from_subpath)["downloaded"]
    shutil.rmtree(source)
    model.verify_files(settings.get_model_directory(str(machine.state)))
    assert is_enabled(working_directory)
    assert not hub_requests


def test_meaning_on_from_reports_invalid_directory(repo, model_directory, hub_requests):
    source = repo.machine.directory / "model"
    assert "not a folder" in repo.run("meaning", "on", "--from", source, code=2).err
    write_file(source / "tokenizer.json", read_file(model_directory / "tokenizer.json"))
    assert "holds no onnx/model_quantized.onnx" in repo.run("meaning", "on", "--from", source, code=3).err
    write_file(source / "model_quantized.onnx", "A pointer of Git LFS")
    assert "pinned digest" in repo.run("meaning", "on", "--from", source, code=3).err
    assert not is_enabled(repo)
    assert not hub_requests


def test_model_survives_forget_uninstall_and_cache_removal(project, semantic_search):
    project.write_note("live.md", NOTE)
    project.run("forget", "30-memory/live.md", "--yes")
    project.run("uninstall", "--yes")
    shutil.rmtree(project.machine.cache, ignore_errors=True)
    assert project.run_setup().setup_result["meaning"] == "on"
    assert project.run_doctor()["meaning"]["status"] == "ok"


def test_setup_downloads_only_with_meaning_option(repo, hub_requests):
    assert repo.run_setup().setup_result["meaning"] == "off"
    assert any("vaultline meaning on" in step for step in repo.setup_result["next_steps"])
    repo.run("setup", "--meaning", "--dry-run")
    assert not hub_requests
    assert repo.run_setup("--meaning").setup_result["meaning"] == "on"


def test_setup_succeeds_when_download_fails(repo, model_directory):
    options = ("--yes", "--no-sweeper", "--host", "none", "--meaning", "--json")
    result = json.loads(repo.run_process(PROGRAM, "setup", *options, env={"HF_HUB_OFFLINE": "1"}).out)
    assert result["meaning"] == "off"
    assert any("--from DIR" in warning for warning in result["warnings"])


def test_missing_extra_falls_back_to_lexical_search(project, semantic_search, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    project.write_note("live.md", NOTE)
    assert project.recall_ids("production database") == ["30-memory/live.md"]
    assert "[meaning]" in project.run("meaning", "on", code=3).err
    row = project.run_doctor()["meaning"]
    assert row["status"] == "warn"
    assert "not installed: onnxruntime" in row["detail"]
    assert not project.run_json("meaning", "off")["on"]


@pytest.mark.parametrize("corrupt", [overwrite_middle, Path.unlink])
@pytest.mark.parametrize(
    "get_path",
    [MODEL_SPEC.network.resolve_path, MODEL_SPEC.tokenizer.resolve_path],
    ids=range(2),
)
def test_corrupt_model_keeps_lexical_search_and_meaning_on_repairs_it(
    project, semantic_search, hub_requests, get_path, corrupt
):
    project.write_note("live.md", NOTE)
    corrupt(Path(get_path(semantic_search)))
    assert project.recall_ids("production database") == ["30-memory/live.md"]
    row = project.run_doctor()["meaning"]
    assert row["status"] == "warn"
    assert "vaultline meaning on" in row["fix"]
    project.run("meaning", "on")
    assert project.run_doctor()["meaning"]["status"] == "ok"
    assert len(hub_requests) <= 1


def test_doctor_reports_bad_vectors_and_index_repairs_them(project, semantic_search):
    project.write_note("live.md", NOTE)
    assert "1 note not embedded" in project.run_doctor()["vectors"]["detail"]
    project.run("index")
    write_file(next(project.machine.cache.rglob(vector_store.FILE_NAME)), "damage" * 1000)
    assert "damaged" in project.run_doctor()["vectors"]["detail"]
    assert project.recall_ids("production database") == ["30-memory/live.md"]
    project.run("index")
    assert project.run_doctor()["vectors"]["status"] == "ok"


def test_setup_adds_host_permission_rule_for_meaning_command(repo):
    repo.run_setup("--host", "codex", "--host", "claude")
    assert "Bash(vaultline meaning:*)" in read_file(repo.root / ".claude/settings.json")
    assert '"meaning"' in read_file(next((repo.root / ".codex/rules").iterdir()))


def test_meaning_off_removes_vectors_and_keeps_model(project, semantic_search):
    project.write_note("live.md", NOTE)
    project.run("index")
    assert project.recall_ids("can you run this SQL on live servers?") == ["30-memory/live.md"]
    assert list(project.machine.cache.rglob(vector_store.FILE_NAME))
    project.run("meaning", "off")
    assert not is_enabled(project)
    assert not list(project.machine.cache.rglob(vector_store.FILE_NAME))
    assert project.recall_ids("production database") == ["30-memory/live.md"]
    model.verify_files(str(semantic_search))


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
@pytest.mark.parametrize("command", [("index",), ("recall", "can you run this SQL on live?")], ids=" ".join)
def test_encoder_opens_no_connection_and_writes_no_telemetry_file(project, semantic_search, command):
    machine, log = project.machine, project.machine.directory / "trace"
    if project.run_process("strace", "-o", log, "true", code=None).code:
        pytest.skip("strace may not trace here")
    project.write_note("live.md", NOTE)
    if command != ("index",):
        project.run("index")
    before = set(read_tree(machine.directory))
    telemetry_env = {"ORT_DISABLE_TELEMETRY": "0", "HF_HUB_DISABLE_TELEMETRY": "0"}
    project.run_process("strace", "-f", "-e", "trace=%network,%file", "-o", log, PROGRAM, *command, env=telemetry_env)
    calls = read_file(log)
    assert "model_quantized.onnx" in calls
    assert "onnxruntime_pybind11_state" in calls
    assert not re.findall(r"AF_INET|\bconnect\(", calls)
    allowed_roots = (machine.cache, machine.state, project.root / ".git")
    opened = re.findall(r'(?m)(?:mkdir\w*\(.*?"(/[^"]+)"|"(/[^"]+)", \S*O_CREAT)', calls)
    created_paths = {Path(directory or file) for directory, file in opened if "__pycache__" not in directory + file}
    created_paths |= {machine.directory / name for name in read_tree(machine.directory).keys() - before}
    assert [
        path for path in created_paths - {Path("/dev/null")} if not any(map(path.is_relative_to, allowed_roots))
    ] == []
