"""Workers that do not share the client's file system.

``/proc/self/cwd`` is another folder in each process, so here one absolute path is a different store on each "machine".
"""

import os
import pickle
import warnings
from pathlib import Path

import dask
import distributed
import numpy as np
import pytest

import gpubio
from gpubio.errors import GpubioError, InputError
from gpubio.graph.handover import to_dask
from gpubio.graph.lazy import Lazy
from gpubio.graph.nodes import Task, TaskRef
from gpubio.graph.tasks import file_task, work_task
from gpubio.graph.work import Placement, Work
from gpubio.graph.writing import ordered_output
from tests.cluster import jobs

STORE = "/proc/self/cwd/store"


def reader(path):
    return os.getpid()


def damaged(path):
    raise InputError(f"{path}: damaged")


def identity(device, value):
    return value


def through_work(*tasks, on):
    graph = {task.key: task for task in tasks}
    work = Work("kind", 1, Placement(workers=(on,)))
    return Lazy({**graph, "work": work_task("work", work, identity, TaskRef(tasks[-1].key))}, "work")


@pytest.mark.skipif(not Path("/proc/self/cwd").exists(), reason="needs Linux")
def test_the_client_reads_and_writes_for_workers_that_do_not_see_its_store(rig, tmp_path, monkeypatch):
    jobs.make_store(tmp_path / "client/store", 4)
    jobs.make_store(tmp_path / "stale/store", 4, label="stale")
    (tmp_path / "blind").mkdir()
    monkeypatch.chdir(tmp_path / "client")
    rig.start_scheduler()
    for name, folder in (("sharing", "client"), ("stale", "stale"), ("blind", "blind")):
        rig.start_worker(name, cwd=tmp_path / folder)
    rig.wait_for_workers()

    with gpubio.connect(rig.address) as client:
        for name in rig.workers:
            results = jobs.grid(STORE, 4, 2, 0.001, Placement(workers=(name,))).compute()
            assert jobs.texts(results) == jobs.expected(4, 2) and jobs.workers_of(results) == {name}

            pid = through_work(file_task(f"pid-{name}", STORE, reader), on=name).compute()
            assert pid == (rig.workers[name].pid if name == "sharing" else os.getpid())
            jobs.until(lambda: not client.who_has())

        work = work_task("value", Work("kind", 1, Placement(workers=("stale",))), identity, "written")
        Lazy({"value": work, "write": file_task("write", STORE, jobs.write, 9, TaskRef("value"))}, "write").compute()
        assert (tmp_path / "client/store/9").read_text() == "written"
        assert not (tmp_path / "stale/store/9").exists()

        with pytest.raises(InputError, match="store: damaged"):
            through_work(file_task("damaged", STORE, damaged), on="blind").compute()

        # Once the client that could read it has left, the job fails and says why.
        with gpubio.connect(rig.address) as leaving:
            graph = {"gate": Task("gate", jobs.until, (tmp_path / "left").exists)}
            graph["late"] = file_task("late", STORE, jobs.write, 8, TaskRef("gate"))
            leaving.publish_dataset(job=leaving.get(to_dask(graph), "late", sync=False, workers=["blind"]))
        client.unsubscribe_topic("gpubio-files")
        future = client.get_dataset("job")
        (tmp_path / "left").touch()
        with pytest.raises(GpubioError, match="worker blind cannot see it, and the client that could has left"):
            future.result()


def test_large_values_stay_out_of_the_graph_and_output_reaches_the_client(rig, tmp_path, capfdbinary):
    rig.start_scheduler()
    rig.start_worker("only")
    rig.wait_for_workers()
    values = np.arange(1 << 20)
    with distributed.Client(rig.address) as client:
        lazy = gpubio.map_chunks(np.sum, [values, values[:3]])
        assert len(pickle.dumps(lazy.__dask_graph__())) > values.nbytes  # a user's own pickle is whole
        with client._refcount_lock:  # as when it submits
            assert len(pickle.dumps(lazy.__dask_graph__())) < 20_000
        with (
            warnings.catch_warnings(action="error"),
            dask.config.set({"distributed.admin.large-graph-warning-threshold": "50kB"}),
        ):
            future = client.compute(lazy)
        del lazy
        assert future.result() == [values.sum(), 3]
        assert client.sync(client.scheduler.gpubio_status)["jobs"][0]["tasks"] == 2

        capfdbinary.readouterr()
        for path in ("-", tmp_path / "out"):
            with ordered_output(path) as output:
                graph = {}
                Lazy(graph, output.append(graph, [Task(None, bytes, [65 + n]) for n in range(9)]).key).compute()
        assert capfdbinary.readouterr().out == (tmp_path / "out").read_bytes() == b"ABCDEFGHI"
