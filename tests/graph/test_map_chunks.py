"""Users' own functions, and the task types, without a cluster."""

import pickle
import subprocess
import sys

import dask
import dask.array as da
import numpy as np
import pytest

import gpubio
from gpubio.errors import GpubioError, UsageError
from gpubio.graph.handover import find_work
from gpubio.graph.nodes import evaluate
from gpubio.graph.tasks import file_task
from gpubio.graph.work import Placement, Work
from tests.cluster import jobs


def test_chunks_are_passed_as_they_are_and_nothing_runs_early():
    calls, odd = [], [("tuple", 1), (len, "looks like a task"), {"a": [1]}, None]
    lazy = gpubio.map_chunks(lambda chunk: calls.append(chunk) or chunk, iter(odd))
    assert not calls
    assert lazy.compute() == odd
    assert gpubio.map_chunks(len, []).compute() == []


def test_chunks_may_be_lazy():
    lazy = [dask.delayed(np.arange)(4), da.ones(5, chunks=2), np.zeros(2)]
    assert gpubio.map_chunks(np.sum, lazy, cost=np.array([4, 5, 2])).compute() == [6, 5, 0]


def test_costs_and_memory_reach_the_tasks():
    graph = gpubio.map_chunks(str.upper, ["a", "bcd"], cost=len, memory=[10, 20], device="cpu").__dask_graph__()
    works = [work for task in graph.values() if (work := find_work(task))]
    assert [(work.cost, work.memory, work.placement.device) for work in works] == [(1, 10, "cpu"), (3, 20, "cpu")]


def test_the_gpu_function_runs_where_there_is_a_gpu(monkeypatch):
    lazy = gpubio.map_chunks(str.lower, ["Ab"], gpu_function=str.upper)
    for device, result in ((None, "ab"), (object(), "AB")):
        monkeypatch.setattr("gpubio.graph.tasks.run_on_device", lambda _, call, *args, on=device: call(on, *args))
        assert lazy.compute() == [result]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cost": [1]}, "cost has 1 values, but there are 2 chunks"),
        ({"cost": [1, -1]}, "the cost of chunk 1 is -1"),
        ({"memory": float("nan")}, "the memory of chunk 0 is nan"),
        ({"cost": str}, "the cost of chunk 0 is 'a'"),
        ({"device": "tpu"}, "device must be one of auto, cpu, gpu"),
        ({"device": "gpu"}, "needs a gpu_function"),
    ],
)
def test_bad_options_are_refused_at_once(options, message):
    with pytest.raises(UsageError, match=message):
        gpubio.map_chunks(len, ["a", "b"], **options)


def test_naming_workers_needs_a_cluster():
    with pytest.raises(UsageError, match="not running on a cluster"):
        gpubio.map_chunks(len, ["a"], workers=["board"]).compute()


def test_names_may_be_given_in_any_form():
    assert Placement(workers="a, b,") == Placement(workers=["a", "b"]) == Placement(workers=("a", "b"))
    assert pickle.loads(pickle.dumps(work := Work("kind", 1, Placement(workers="a")))) == work


def test_a_store_that_has_gone_is_an_error(tmp_path):
    task = file_task("read", jobs.make_store(tmp_path / "store", 1), jobs.read, 0)
    assert evaluate(task, {}) == "chunk 0"
    (tmp_path / "store").rename(tmp_path / "moved")
    with pytest.raises(GpubioError, match="store: it was removed after the job was planned"):
        evaluate(task, {})


def test_a_local_run_does_not_import_distributed():
    script = """if True:
        import sys, gpubio
        from gpubio.execution import Execution
        from gpubio.runtime.threads import parallelism
        with Execution(threads=3).active("label"):
            print(gpubio.map_chunks(abs, [-1]).compute(), parallelism(), "distributed" in sys.modules)
    """
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[1] 3 False\n"
