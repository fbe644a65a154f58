import plistlib
from xml.etree import ElementTree

import pytest

from tests.support import posix_only, read_file, read_tree, write_file
from vaultline.lifecycle import schedulers
from vaultline.lifecycle.schedulers import cron, launchd, systemd, task_scheduler

COMMAND = ["/opt/my env/python", "sweep", "--state-dir", '/home/한글 é/it\'s "100%" $HOME <&>']


def test_launchd_plist_defines_hourly_job():
    assert plistlib.loads(launchd.render_plist(COMMAND)) == {
        "Label": "local.vaultline.sweeper",
        "ProgramArguments": COMMAND,
        "StartCalendarInterval": {"Minute": 17},
        "RunAtLoad": True,
        "ProcessType": "Background",
    }


def test_task_xml_defines_hourly_job():
    data = task_scheduler.render_task_xml(COMMAND)
    assert data.startswith(b"\xff\xfe")
    leaf_values = {
        node.tag.partition("}")[2]: node.text for node in ElementTree.fromstring(data).iter() if not len(node)
    }
    assert leaf_values == {
        "Description": "Deletes expired files from Vaultline's outboxes.",
        "Interval": "PT1H",
        "StartBoundary": "2020-01-01T00:17:00",
        "LogonType": "InteractiveToken",
        "RunLevel": "LeastPrivilege",
        "MultipleInstancesPolicy": "IgnoreNew",
        "DisallowStartIfOnBatteries": "false",
        "StopIfGoingOnBatteries": "false",
        "StartWhenAvailable": "true",
        "ExecutionTimeLimit": "PT30M",
        "Command": '"/opt/my env/python"',
        "Arguments": 'sweep --state-dir "/home/한글 é/it\'s \\"100%\\" $HOME <&>"',
    }


def test_systemd_units_escape_command_and_run_hourly():
    service, timer = systemd.render_units(COMMAND).values()
    assert '"--state-dir" "/home/한글 é/it\'s \\"100%%\\" $$HOME <&>"\n' in service
    assert "OnCalendar=hourly\nPersistent=true" in timer


@posix_only
@pytest.mark.parametrize("scheduler", [cron, launchd, systemd])
def test_install_is_idempotent_and_preserves_other_jobs(project, monkeypatch, scheduler):
    monkeypatch.setattr(schedulers, "find_available", lambda: scheduler)
    project.machine.mock_executable("systemctl", "")
    write_file(project.machine.home / "crontab", "0 3 * * * backup\n")

    def read_job_files():
        home_files = read_tree(project.machine.home).items()
        return {path: data for path, data in home_files if path == "crontab" or "sweeper" in path}

    before = read_job_files()
    assert project.run_json("install-sweeper")["scheduler"] == scheduler.NAME
    after_install = read_job_files()
    project.run("setup", "--yes", "--host", "codex")
    assert read_job_files() == after_install != before
    assert "backup" in read_file(project.machine.home / "crontab")
    project.run("uninstall-sweeper")
    project.run("uninstall-sweeper")
    assert read_job_files() == before


def test_setup_warns_when_no_scheduler_is_available(repo, monkeypatch):
    monkeypatch.setattr(schedulers, "SCHEDULERS", ())
    assert "no scheduler" in repo.run("setup", "--yes").err


@posix_only
def test_install_fails_on_unreadable_crontab(project, monkeypatch):
    monkeypatch.setattr(schedulers, "find_available", lambda: cron)
    project.machine.mock_executable("crontab", "echo denied >&2; exit 1")
    assert "left alone" in project.run("install-sweeper", code=3).err
