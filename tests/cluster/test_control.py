"""``gpubio cluster init|up|status|down``, with real processes."""

import asyncio
import json
import signal
import subprocess
import time
from pathlib import Path

import psutil
import pytest

import gpubio
from benchmarks.cluster_rig import GPUBIO
from gpubio.cluster.connection import session
from gpubio.cluster.deploy.supervisor import _Child
from gpubio.cluster.state import State
from tests.cluster.jobs import here, is_alive, until

SHIPPED = Path(__file__).parents[2] / "cluster-configs"
ANY_PORT = "scheduler: {port: 0, dashboard: false}\n"


def family_of(config):
    supervisor = State(config).running().process()
    return [supervisor, *supervisor.children(recursive=True)]


def test_init_writes_a_first_file_and_keeps_certificates_unless_told(cli, tmp_path):
    config, authority = tmp_path / "new.yaml", tmp_path / "new.state/tls/ca.pem"
    assert cli("cluster", "init", config).status == 0
    first = authority.read_text()
    assert "name: local" in config.read_text() and (tmp_path / "new.state/.gitignore").read_text() == "*\n"
    assert cli("cluster", "init", config).status == 0 and authority.read_text() == first
    assert cli("cluster", "init", "--renew", config).status == 0 and authority.read_text() != first


def test_a_shipped_cluster_comes_up_restarts_a_worker_and_goes_down(cli, rig, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", rig.environment["PYTHONPATH"])
    config = tmp_path / "workstation.yaml"
    broken = "  - {name: broken, python: /no/such/python}\n"
    config.write_text(ANY_PORT + (SHIPPED / "workstation.yaml").read_text() + "    warm: false\n" + broken)
    assert "`gpubio cluster init CONFIG` makes" in cli("cluster", "up", "--foreground", config).err
    assert "this cluster is not up" in cli("cluster", "status", config).err
    cli("cluster", "init", config)
    try:
        status, address, said = cli("cluster", "up", config)
        assert status == 0 and address.startswith("tls://127.0.0.1:")
        assert "worker workstation joined" in said
        assert "worker broken did not start: /no/such/python: No such file or directory" in said
        assert cli("cluster", "up", config).out == address
        assert "already up" in cli("cluster", "up", "--foreground", config).err
        assert "Take it down first" in cli("cluster", "init", "--renew", config).err

        (first := family_of(config))[1].kill()
        with gpubio.connect(config):
            assert gpubio.map_chunks(here, [1], device="cpu").compute() == ["workstation"]
        table = cli("cluster", "status", config).out
        assert "\nworkstation " in table and " done " in table
        assert json.loads(cli("cluster", "status", "--json", config).out)["workers"][0]["share"] == 1
        processes = first + family_of(config)
    finally:
        assert cli("cluster", "down", config).status == 0
    assert not any(map(is_alive, processes))
    assert "is not up" in cli("cluster", "down", config).err


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_no_process_is_left_however_the_cluster_ends(rig, tmp_path, ending):
    config = tmp_path / "laptop.yaml"
    config.write_text(ANY_PORT + (SHIPPED / "laptop.yaml").read_text() + "    warm: false\n")
    up = rig.start([*GPUBIO, "cluster", "up", "--foreground", config], stderr=subprocess.PIPE)
    with session(up.stdout.readline().strip()) as connected:
        running = connected.client.compute(gpubio.map_chunks(time.sleep, [600]))
        until(lambda: any(connected.client.processing().values()))
        workers = psutil.Process(up.pid).children(recursive=True)
        up.send_signal(ending)
        said = up.communicate(timeout=60)[1]
        until(lambda: not any(map(is_alive, workers)) and running.done())
    assert workers and "Traceback" not in said and State(config).running() is None
    assert up.returncode == (0 if ending == signal.SIGINT else -ending)


def test_a_cluster_without_a_working_worker_does_not_come_up(cli, tmp_path):
    config = tmp_path / "lab.yaml"
    config.write_text(ANY_PORT + "workers: [{name: broken, python: /bin/false}]")
    status, address, said = cli("cluster", "up", "--foreground", config)
    assert (status, address) == (1, "") and "no worker started, so the cluster is not up" in said
    assert State(config).running() is None


def test_a_worker_that_says_ready_in_pieces_has_joined(tmp_path):
    child = _Child(
        "box", ["sh", "-c", "read greeting; printf rea; sleep 0.2; printf dy; sleep 0.2; echo"], None, tmp_path
    )

    asyncio.run(child._run())

    assert child.joined
