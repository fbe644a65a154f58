import subprocess
import sys

import pytest

from vaultline.core import process_identity


@pytest.mark.parametrize("has_procfs", sorted({False, process_identity.HAS_PROCFS}))
def test_is_alive_detects_reused_id_and_exit(monkeypatch, has_procfs):
    monkeypatch.setattr(process_identity, "HAS_PROCFS", has_procfs)
    with subprocess.Popen([sys.executable, "-c", "import sys; sys.stdin.read()"], stdin=subprocess.PIPE) as child:
        identity = process_identity.read_process(child.pid).identity
        assert process_identity.is_alive(identity)
        assert not process_identity.is_alive(f"{child.pid}:1")
    assert not process_identity.is_alive(identity)
