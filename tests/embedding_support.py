"""The real embedding model for tests, downloaded once into pytest's cache."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import filelock
import pytest

from vaultline.core import files
from vaultline.lifecycle.embeddings import download, settings

_REAL_ENVIRONMENT = dict(os.environ)  # includes proxy and certificate settings; copied before any test replaces them
_DOWNLOAD_SCRIPT = """
import sys
from vaultline.lifecycle.embeddings import download
try:
    download.download_model(sys.argv[1])
except download.DownloadError as error:
    print(error.cause)
"""


def get_network_env():
    """Return the environment variables that a `Machine` needs to reach Hugging Face."""
    prefixes = ("HF_HUB_", "HF_ENDPOINT", "SSL_CERT_", "REQUESTS_CA_", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY")
    return {name: value for name, value in _REAL_ENVIRONMENT.items() if name.upper().startswith(prefixes)}


def prepare_model(cache_directory):
    """Return the model directory, as `meaning on` creates it. Skip the test if the model is unavailable."""
    try:
        download.require_libraries()
    except download.MissingExtraError as error:
        pytest.skip(error.cause)
    directory = cache_directory / "model"
    cache_directory.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(cache_directory / "lock"):
        environment = _REAL_ENVIRONMENT | {"HF_HOME": str(cache_directory / "client")}
        command = [sys.executable, "-c", _DOWNLOAD_SCRIPT, directory]
        failure = subprocess.run(command, env=environment, stdout=subprocess.PIPE, encoding="utf-8", check=True).stdout
        if failure:
            pytest.skip(failure.strip())
    return directory


def enable_semantic_search(machine, model_directory):
    """Give `machine` its own copy of the model, which a test may corrupt."""
    directory = settings.get_model_directory(str(machine.state))
    files.make_private_directory(str(machine.state))
    shutil.copytree(model_directory, directory, dirs_exist_ok=True)
    files.touch_file(settings.get_flag_path(str(machine.state)))
    return Path(directory)
