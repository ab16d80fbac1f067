"""Which workers a machine starts. The GPUs are stand-ins: a driver that only answers questions, and no kernels."""

import os
import subprocess
import sys
import time
import uuid
from pathlib import Path

import psutil

import gpubio
from gpubio.cluster import identity
from gpubio.cluster.deploy.worker import Worker
from tests.cluster.jobs import is_alive, until

# Stands in for dask-cuda with the interface that gpubio uses. It fails on the third card, as without NVML.
DASK_CUDA = """
import os
from distributed import Nanny

class CUDAWorker:
    def __init__(self, scheduler, **options):
        if (card := os.environ["CUDA_VISIBLE_DEVICES"]).startswith("GPU-2"):
            raise RuntimeError("no NVML")
        env = {"CUDA_VISIBLE_DEVICES": card, "STARTED_BY": "dask-cuda"}
        self.nannies = [Nanny(scheduler, env=env, plugins=set(), **options)]
"""


def setting(dask_worker):
    assert isinstance(dask_worker, Worker)
    return dask_worker.name, os.environ["CUDA_VISIBLE_DEVICES"], os.environ.get("STARTED_BY")


def test_each_card_gets_a_worker_of_its_own(rig, tmp_path, peer):
    source = Path(__file__).parents[1] / "gpu/fake_driver.c"
    macros = ["-DCAPABILITIES=90,53,87", "-DVERSION=13000", "-DSTATUS=0", "-DINTEGRATED=0"]  # the second is too old
    subprocess.run([peer("gcc"), "-shared", "-fPIC", *macros, source, "-o", tmp_path / "libcuda.so.1"], check=True)
    (tmp_path / "cuda").mkdir()
    (tmp_path / "cuda/pathfinder.py").touch()
    (tmp_path / "dask_cuda.py").write_text(DASK_CUDA)
    path = f"{tmp_path}{os.pathsep}{rig.environment['PYTHONPATH']}"
    environment = {"LD_LIBRARY_PATH": tmp_path, "PYTHONPATH": path, "CUDA_VISIBLE_DEVICES": "GPU-0,GPU-1,GPU-2"}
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
    first, third = (f"GPU-{uuid.UUID(digit * 32)}" for digit in "02")  # in full, as NVML needs them
    assert settings == [("box", "GPU-0,GPU-1,GPU-2", None), ("box-gpu0", first, "dask-cuda"), ("box-gpu1", third, None)]

    family = psutil.Process(machine.pid).children(recursive=True)
    listening = [c.laddr.ip for p in family for c in p.net_connections("inet") if c.status == psutil.CONN_LISTEN]
    assert listening == ["127.0.0.1"] * 2
    rig.scheduler.terminate()
    assert machine.wait(60) == 0
    until(lambda: not any(map(is_alive, family)))


def test_a_worker_refuses_to_start_wrongly(rig, cli, monkeypatch):
    monkeypatch.setattr("gpubio.runtime.devices._imposed", None)  # put back afterwards
    monkeypatch.setattr("gpubio.runtime.devices._machines", {})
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


WARM_UPS = """
from gpubio.cli import cluster, main
cluster.WARM_UPS = ("no_such_module:warm", "slow:warm")
main()
"""


def test_a_worker_gets_no_task_until_it_is_warm_and_a_failed_warm_up_does_not_stop_it(rig, tmp_path):
    (tmp_path / "slow.py").write_text(
        "from pathlib import Path\nfrom tests.cluster.jobs import until\ndef warm(): until(Path('go').exists)"
    )
    rig.start_scheduler()
    program = [sys.executable, "-c", WARM_UPS]
    worker = rig.start_worker("cold", 1, "--device", "cpu", program=program, cwd=tmp_path, stderr=subprocess.PIPE)
    with gpubio.connect(rig.address) as client:
        client.wait_for_workers(1, timeout=90)
        future = client.compute(gpubio.map_chunks(abs, [-1], workers="cold"))
        until(lambda: rig.status()["jobs"])
        time.sleep(0.3)
        assert rig.status()["workers"][0]["state"] == "warming up" and not future.done()
        (tmp_path / "go").touch()
        assert future.result(timeout=90) == [1]
    worker.terminate()
    assert "warning: no_such_module could not be prepared" in worker.communicate(timeout=60)[1]
