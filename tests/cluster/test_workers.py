"""Which workers a machine starts. The GPUs are stand-ins: a driver that only answers questions, and no kernels."""

import os
import subprocess
from pathlib import Path

import psutil

import gpubio
from gpubio.cluster import identity
from gpubio.cluster.worker import Worker, _warm_up
from tests.cluster.jobs import is_alive, until

# Stands in for dask-cuda with the interface that gpubio uses. It fails on card 7, as the real one does without NVML.
DASK_CUDA = """
import os
from distributed import Nanny

class CUDAWorker:
    def __init__(self, scheduler, **options):
        if (card := os.environ["CUDA_VISIBLE_DEVICES"]) == "7":
            raise RuntimeError("no NVML")
        env = {"CUDA_VISIBLE_DEVICES": card, "STARTED_BY": "dask-cuda"}
        self.nannies = [Nanny(scheduler, env=env, plugins=set(), **options)]
"""


def setting(dask_worker):
    assert isinstance(dask_worker, Worker)
    return dask_worker.name, os.environ["CUDA_VISIBLE_DEVICES"], os.environ.get("STARTED_BY")


def test_each_card_gets_a_worker_of_its_own(rig, tmp_path, peer):
    source = Path(__file__).parents[1] / "cuda/fake_driver.c"
    macros = ["-DCAPABILITIES=90,53,87", "-DVERSION=13000", "-DSTATUS=0"]  # the second is too old
    subprocess.run([peer("gcc"), "-shared", "-fPIC", *macros, source, "-o", tmp_path / "libcuda.so.1"], check=True)
    (tmp_path / "cupy.py").touch()
    (tmp_path / "dask_cuda.py").write_text(DASK_CUDA)
    path = f"{tmp_path}{os.pathsep}{rig.environment['PYTHONPATH']}"
    environment = {"LD_LIBRARY_PATH": tmp_path, "PYTHONPATH": path, "CUDA_VISIBLE_DEVICES": "5,6,7"}
    rig.start_scheduler()
    machine = rig.start_worker("box", 1, "--no-warm", "--memory", "3GB", environment=environment)
    rig.wait_for_workers("box", "box-gpu0", "box-gpu1")

    workers = rig.status()["workers"]
    assert [(worker["gpu"], worker["machine"], worker["memory"]) for worker in workers] == [
        (gpu, "box", 1e9) for gpu in (False, True, True)
    ]
    assert workers[1]["device"] == "Card 0"
    with gpubio.connect(rig.address) as client:
        settings = sorted(map(tuple, client.run(setting).values()))
    assert settings == [("box", "5,6,7", None), ("box-gpu0", "5", "dask-cuda"), ("box-gpu1", "7", None)]

    family = psutil.Process(machine.pid).children(recursive=True)
    listening = [c.laddr.ip for p in family for c in p.net_connections("inet") if c.status == psutil.CONN_LISTEN]
    assert listening == ["127.0.0.1"] * 2
    rig.scheduler.terminate()
    assert machine.wait(60) == 0
    until(lambda: not any(map(is_alive, family)))


def test_a_worker_refuses_to_start_wrongly(rig, cli, monkeypatch):
    monkeypatch.setattr("gpubio.cluster.devices._machine", None)  # put back afterwards
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    rig.start_scheduler()
    rig.start_worker("taken")
    rig.wait_for_workers()
    assert "no GPU is usable" in cli("worker", rig.address, "--device", "gpu").err
    assert "already has a worker named taken" in cli("worker", rig.address, "--name", "taken", "--no-warm").err
    assert "no commas" in cli("worker", rig.address, "--name", "a,b").err
    assert "--memory must be an amount" in cli("worker", rig.address, "--memory", "2").err

    ours = identity.versions()
    for name in ours:
        monkeypatch.setattr(identity, "versions", lambda name=name: {**ours, name: "0.0"})
        for command in (["worker"], ["cluster", "status"]):
            status, _, said = cli(*command, rig.address)
            assert status == 1 and f"this machine has {name} 0.0, but the scheduler has {name} {ours[name]}" in said


def test_warm_ups_are_called_and_one_that_fails_does_not_stop_the_rest(tmp_path, monkeypatch, caplog):
    (tmp_path / "warmed.py").write_text("calls = []\ndef warm(): calls.append(1)")
    monkeypatch.syspath_prepend(tmp_path)
    _warm_up(["no_such_module:warm", "warmed:warm"])
    assert __import__("warmed").calls == [1]
    assert "no_such_module could not be prepared" in caplog.text
