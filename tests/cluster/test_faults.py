"""Real processes that are killed, frozen, cut off or late. No result may change, and nothing may hang."""

import select
import signal
import socket
import subprocess
import sys
import threading

import psutil
import pytest

import gpubio
from gpubio.cluster.addresses import Address
from gpubio.cluster.connection import session
from gpubio.graph.work import Placement
from tests.cluster import jobs
from tests.cluster.jobs import until

CLIENT = """
import sys
import gpubio
from benchmarks.cluster_rig import simulate
from gpubio.execution import Execution
try:
    with Execution(scheduler=sys.argv[1]).active("long"):
        gpubio.map_chunks(simulate, [600] * 3).compute()
except gpubio.GpubioError as error:
    sys.exit(str(error))
"""


class Cable:
    """Carries connections to an address until it is cut, and from then on nothing, without closing any."""

    def __init__(self, address):
        self._target, self._listener = Address.parse(address), socket.create_server(("127.0.0.1", 0))
        self.address = f"tcp://127.0.0.1:{self._listener.getsockname()[1]}"
        self.cut, self._ends = threading.Event(), {}
        self._thread = threading.Thread(target=self._carry, daemon=True)
        self._thread.start()

    def _carry(self):
        while not self.cut.is_set():
            for end in select.select([self._listener, *self._ends], [], [], 0.05)[0]:
                if end is self._listener:
                    near, far = end.accept()[0], socket.create_connection((self._target.host, self._target.port))
                    self._ends.update({near: far, far: near})
                elif end in self._ends:
                    try:
                        self._ends[end].sendall(data := end.recv(1 << 16))
                    except OSError:
                        data = b""
                    if not data:
                        self._ends.pop(other := self._ends.pop(end)).close()
                        other.close()

    def close(self):
        self.cut.set()
        self._thread.join()
        for end in (self._listener, *self._ends):
            end.close()


def shares(client):
    running = [job for job in client.sync(client.scheduler.gpubio_status)["jobs"] if job["state"] == "running"]
    return running[0]["shares"] if running else {}


@pytest.fixture
def store(tmp_path):
    return jobs.make_store(tmp_path / "store", 20)


def test_a_worker_that_is_killed_frozen_or_cut_off_changes_nothing(rig, store):
    rig.start_scheduler()
    rig.start_worker("steady")
    for name in ("killed", "frozen"):
        rig.start_worker(name, 2)  # faster, so that they are also trusted with merges and shared inputs
    address, cable = rig.address, Cable(rig.address)
    rig.address = cable.address
    rig.start_worker("cut", 2)
    rig.address = address
    rig.wait_for_workers()
    faults = {
        "killed": rig.workers["killed"].kill,
        "frozen": lambda: rig.workers["frozen"].send_signal(signal.SIGSTOP),
        "cut": cable.cut.set,
    }

    with gpubio.connect(rig.address) as client:
        for name, fault in faults.items():
            future = client.compute(jobs.grid(store, 20, 4, 0.06, Placement(workers=("steady", name))))
            until(lambda name=name: shares(client).get(name, 0) > 0.1)
            fault()
            assert jobs.texts(future.result(timeout=90)) == jobs.expected(20, 4)

        # A worker that was dropped for its silence comes back by itself.
        until(lambda: "frozen" not in {worker["name"] for worker in client.scheduler_info(-1)["workers"].values()})
        rig.workers["frozen"].send_signal(signal.SIGCONT)
        rig.wait_for_workers("frozen", seconds=90)
        assert gpubio.map_chunks(jobs.here, [1], workers="frozen").compute() == ["frozen"]
    cable.close()


def test_a_worker_that_joins_mid_run_takes_over_and_a_job_without_workers_fails(rig, store):
    rig.environment["DASK_GPUBIO__WAIT_FOR_WORKERS"] = "0.5s"
    rig.start_scheduler()
    rig.start_worker("board", 0.01)
    rig.wait_for_workers()
    with gpubio.connect(rig.address) as client:
        future = client.compute(jobs.grid(store, 20, 4, 0.02))  # 160 s for the board alone
        until(lambda: any(client.processing().values()))
        rig.start_worker("server")
        assert jobs.texts(future.result(timeout=90)) == jobs.expected(20, 4)

        future = client.compute(gpubio.map_chunks(jobs.simulate, [600], workers="server"))
        until(lambda: any(client.processing(["server"]).values()))
        rig.workers["server"].send_signal(signal.SIGINT)
        assert rig.workers["server"].wait(60) == 0  # without waiting for its task
        with pytest.raises(gpubio.GpubioError, match=r"the workers that it was given \(server\) have left"):
            future.result(timeout=90)


def start_long_job(rig, **environment):
    client = rig.start([sys.executable, "-c", CLIENT, rig.address], environment, stderr=subprocess.PIPE)
    with session(rig.address) as connected:
        until(lambda: any(job["state"] == "running" for job in connected.settled_status()["jobs"]))
    return client


def test_ctrl_c_cancels_a_job_and_a_lost_scheduler_is_a_clear_error(rig):
    rig.start_scheduler()
    worker = rig.start_worker("only", stderr=subprocess.PIPE)
    rig.wait_for_workers()

    client = start_long_job(rig)
    assert rig.status()["jobs"][0]["label"] == "long"
    assert not psutil.Process(client.pid).children()
    client.send_signal(signal.SIGINT)
    client.wait(60)
    until(lambda: rig.status()["jobs"][0]["state"] == "cancelled")

    client = start_long_job(rig, DASK_GPUBIO__SCHEDULER_TIMEOUT="4s")
    rig.scheduler.send_signal(signal.SIGSTOP)
    advice = "Restart it, and run the job again.\n"
    lost = f"{rig.address}: the scheduler was lost"
    assert client.communicate(timeout=60)[1] == f"{lost}: it has not answered for 4 s. {advice}"
    rig.scheduler.send_signal(signal.SIGCONT)
    until(lambda: rig.status()["jobs"][0]["state"] == "cancelled")

    client = start_long_job(rig)
    rig.scheduler.kill()
    assert client.communicate(timeout=60)[1] == f"{lost}: the connection broke. {advice}"
    assert worker.communicate(timeout=60)[1].endswith(f"gpubio: error: {lost}.\n")
    assert (client.returncode, worker.returncode) == (1, 1)
