import base64
import gzip

import pytest


def test_check_lists_every_nonblocking_unscanned_file(repo):
    names = [f"part{number}.7z" for number in range(12)]
    repo.stage_files({name: b"7z\xbc\xaf\x27\x1c\0\4" + name.encode() for name in names})
    repo.run("allow", "--existing", "--reason", "Fixtures")
    repo.git("add", "-A")
    output = repo.run("check", "--staged").out
    assert [name for name in names if name not in output] == []


CONTAINERS = {
    "backup.bundle": b"# v2 git bundle\n",
    "page.html.br": b"\x8b\x03\x80",
    "broken.pdf": b"%PDF-1.7\n",
    "sample.txt": base64.b64encode(gzip.compress(bytes(range(256)), mtime=0))[:-40],
}


@pytest.mark.parametrize("path", CONTAINERS)
def test_prepublish_fails_for_unscanned_container_until_waived(repo, path):
    repo.stage_files({path: CONTAINERS[path]})
    repo.run("check", "--staged")
    repo.commit()
    repo.run("check", "--history")  # fills the cache
    (gap,) = repo.run_json("prepublish", code=3)["unscanned"]
    repo.run("allow", gap["fingerprint"], "--reason", "A fixture")
    repo.commit()
    repo.run("prepublish")
    repo.commit({path: CONTAINERS[path] + b"AAAA"})
    repo.run("prepublish", code=3)
