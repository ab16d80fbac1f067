"""Schedules: a real one, and the lines for cron and systemd."""

import re
import shlex
import signal
import subprocess
from datetime import UTC, datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest

from gpubio.flow import cron
from tests.flows.samples import history, results, start, wait_for, words_flow


def test_a_schedule_outlives_a_failed_run_and_stops_when_told(cli):
    words_flow(schedule="*/2 * * * * *")
    Path("texts").rename("later")
    with start("schedule", "f.yaml") as server:
        try:
            lines = iter(server.stderr)
            assert any("failed, with exit status 1" in line for line in lines)
            Path("later").rename("texts")
            assert any("is done" in line for line in lines)
            Path("texts/c.txt").write_text("HOLD")
            wait_for(Path("held").exists, server)
        finally:
            server.terminate()
        assert server.wait() == 128 + signal.SIGTERM
    statuses = [run["status"] for run in history(cli)]
    assert (statuses[0], statuses[-1]) == ("failed", "interrupted") and "done" in statuses
    assert results() == {"words.tsv": b"text\twords\na\t3\nb\t2\n"}


def test_the_crontab_line_runs_in_crons_bare_environment(cli, monkeypatch, tmp_path):
    Path(odd := "it's 100% $HOME").mkdir()
    monkeypatch.chdir(odd)
    words_flow(schedule="@daily")
    *fields, command = cli("schedule", "f.yaml", "--crontab").out.split(None, 5)
    assert fields == ["0", "0", "*", "*", "*"] and not re.search(r"(?<!\\)%", command)  # which would end the line
    environment = {"PATH": "/usr/bin:/bin", "HOME": str(tmp_path)}
    done = subprocess.run(["sh", "-c", command.replace(r"\%", "%")], cwd="/", env=environment, capture_output=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"") and results()


def test_systemd_accepts_the_units(cli, peer, monkeypatch):
    Path(odd := 'my "100%" $lab').mkdir()
    monkeypatch.chdir(odd)
    words_flow(schedule="30 2 1 * mon")
    printed = cli("schedule", "f.yaml", "--systemd").out
    assert cli("schedule", "f.yaml", "--systemd", "--outdir", "../units").status == 0
    service, timer = sorted(Path("../units").iterdir())
    assert service.read_text() in printed and timer.read_text() in printed
    path = shlex.split(service.read_text().partition("ExecStart=")[2])[-1]
    assert path == str(Path("f.yaml").absolute()).replace("%", "%%").replace("$", "$$")
    checked = subprocess.run([peer("systemd-analyze"), "verify", service, timer], capture_output=True, text=True)
    assert checked.returncode == 0 and "gpubio" not in checked.stderr, checked.stderr


@pytest.mark.parametrize(
    "text", ["30 2 * * *", "*/20 9-17 * * 1-5", "0 0 13 * 5", "0 6 */2 jul sun", "0 0 29 2 *", "5 4 * * 6-7", "@weekly"]
)
def test_systemd_fires_when_cron_would(peer, text):
    expression, expected = cron.checked(text), [datetime(2030, 1, 1, 0, 0, 1, tzinfo=UTC)]
    for _ in range(12):
        expected.append(cron.following(expression, expected[-1]))
    command = [peer("systemd-analyze"), "calendar", "--iterations=12", "--base-time=2030-01-01 00:00:01 UTC"]
    said = subprocess.check_output([*command, *cron.calendars(expression)], env={"TZ": "UTC"}, text=True)
    times = sorted(set(re.findall(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d(?= UTC)", said)))
    assert times[:12] == [f"{time:%Y-%m-%d %H:%M:%S}" for time in expected[1:]]


def test_a_nightly_run_happens_once_when_the_clocks_change():
    zone = ZoneInfo("Europe/Paris")
    assert f"{cron.following('30 2 * * *', datetime(2030, 3, 31, 1, tzinfo=zone)):%d %H:%M}" == "31 03:00"
    for fold, minute in ((0, 30), (1, 10)):
        assert cron.following("30 2 * * *", datetime(2030, 10, 27, 2, minute, tzinfo=zone, fold=fold)).day == 28


def test_what_cannot_be_scheduled_is_refused(cli):
    words_flow()
    assert "it has no schedule" in cli("schedule", "f.yaml").err
    Path("f.yaml").write_text("flow: words.py\ntexts: texts\nschedule: 0 0 0 * * *")
    assert cli("schedule", "f.yaml", "--crontab").status == cli("schedule", "f.yaml", "--outdir", "x").status == 2
