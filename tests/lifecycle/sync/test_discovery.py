import unicodedata

import pytest

from vaultline.lifecycle.sync import discovery

MOUNT = "Library/CloudStorage/GoogleDrive-user@example.com"


@pytest.fixture
def home(tmp_path, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    return tmp_path.resolve()


@pytest.mark.parametrize(
    ("parent", "expected", "siblings"),
    [
        (MOUNT, "My Drive", ["Shared drives", "Other computers"]),
        (MOUNT, "Oma Drive", ["Jaetut Drivet"]),
        (MOUNT, unicodedata.normalize("NFD", "내 드라이브"), ["공유 드라이브", "다른 컴퓨터"]),
        (MOUNT, "Unlisted translation", [".shortcut-targets-by-id"]),
        ("", "Meine Ablage (user@example.com)", ["Documents"]),
        ("Google Drive", "Mon Drive", ["Drive partagés"]),
        ("", "Google Drive", ["Google Drive/Taxes"]),
    ],
)
def test_find_sync_directories_returns_only_my_drive(home, parent, expected, siblings):
    for name in (expected, *siblings):
        (home / parent / name).mkdir(parents=True)
    assert [path for path in discovery.find_sync_directories() if path.startswith(str(home))] == [
        str(home / parent / expected)
    ]


def test_root_in_a_shared_drive_is_synced(home):
    for name in ("My Drive", "Shared drives"):
        (home / MOUNT / name).mkdir(parents=True)
    assert discovery.is_synced(str(home / MOUNT / "Shared drives/Team"))
    assert not discovery.is_synced(str(home / "Vaultline"))
