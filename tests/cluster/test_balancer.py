"""A plain ``compute()`` on a cluster that gpubio did not start."""

import asyncio
import threading
import time
from collections import Counter

import dask
import dask.array as da
import distributed
import numpy as np
import pytest

import gpubio
from gpubio.cluster import identity
from gpubio.cluster.balancer import Balancer
from gpubio.errors import GpubioError, UsageError
from gpubio.graph.handover import to_dask
from gpubio.graph.lazy import Lazy
from gpubio.graph.map_chunks import map_chunks
from gpubio.graph.nodes import Task, TaskRef
from gpubio.graph.tasks import file_task, work_task
from gpubio.graph.work import Placement, Work
from gpubio.runtime.threads import parallelism
from tests.cluster import jobs
from tests.cluster.jobs import here, until

SEEN = []  # workers share this process, and reach it through the functions below
GATE = threading.Event()


@pytest.fixture(autouse=True)
def fresh_globals():
    SEEN.clear()
    GATE.clear()
    yield
    GATE.set()


def at_own_pace(seconds_if_slow):
    time.sleep(0.01 if here() == "fast" else seconds_if_slow)
    return here()


def at_gate(value):
    SEEN.append(value)
    assert GATE.wait(60)
    return value


def balancer(client):
    return client.cluster.scheduler.plugins[Balancer.name]


def status(client):
    return client.sync(client.scheduler.gpubio_status)


def test_a_cluster_within_this_process_needs_no_sockets(monkeypatch, tmp_path):
    monkeypatch.setattr("distributed.utils._get_ip", lambda *_, **__: "127.0.0.1")  # it would probe an outside address
    table = np.random.default_rng(0).poisson(3, (900, 30))
    expected = gpubio.correlate(table, threshold=0.6).compute()
    with distributed.Client(processes=False, n_workers=1, threads_per_worker=2, dashboard_address="127.0.0.1:0"):
        assert gpubio.correlate(table, threshold=0.6).compute().equals(expected)
        assert gpubio.write_correlations(table, tmp_path / "pairs.tsv", threshold=0.6) == len(expected) > 0


def test_work_is_shared_by_speed_without_any_preparation(stock_cluster):
    lazy = map_chunks(at_own_pace, [3] * 150)  # planned before there is a client
    client = stock_cluster(slow={}, fast={})

    assert Counter(lazy.compute())["fast"] > 130

    fast, slow = status(client)["workers"]
    assert max(fast["speeds"].values()) > 3 * max(slow["speeds"].values())
    assert fast["share"] + slow["share"] == pytest.approx(1)
    assert [(job["state"], job["tasks_done"]) for job in status(client)["jobs"]] == [("done", 150)]
    until(lambda: not balancer(client)._entries)
    assert not balancer(client).policy.jobs and not any(worker.queue for worker in balancer(client).policy.workers)


def test_other_graphs_are_left_alone(stock_cluster):
    client = stock_cluster(a={}, b={})
    assert da.ones(100, chunks=10).sum().compute() == 100
    assert Balancer.name not in client.cluster.scheduler.plugins

    theirs = dask.delayed(at_gate)("theirs", dask_key_name="theirs")
    futures = client.compute([map_chunks(at_gate, ["ours"], workers=["a"]), theirs])
    until(lambda: SEEN)

    assert not client.cluster.scheduler.tasks["theirs"].worker_restrictions
    GATE.set()
    assert client.gather(futures) == [["ours"], "theirs"]
    assert da.ones(100, chunks=10).sum().compute() == 100
    assert len(status(client)["jobs"]) == 1


def test_two_clients_each_get_their_own_workers(stock_cluster, tmp_path):
    client, store = stock_cluster(a={}, b={}, c={}), jobs.make_store(tmp_path / "store", 6)
    with distributed.Client(client.cluster, set_as_default=False) as other:
        first = client.compute(jobs.grid(store, 6, 3, 0.02, Placement(workers=("a",))))
        second = other.compute(jobs.grid(store, 6, 3, 0.02, Placement(workers=("b", "c"))))
        assert jobs.workers_of(first.result()) == {"a"}
        assert jobs.workers_of(second.result()) == {"b", "c"}
        assert jobs.texts(first.result()) == jobs.texts(second.result()) == jobs.expected(6, 3)


def test_a_worker_that_was_not_chosen_runs_nothing_at_all(stock_cluster, tmp_path):
    client, store = stock_cluster(a={}, b={"nthreads": 4}), jobs.make_store(tmp_path / "store", 6)
    jobs.grid(store, 6, 3, 0.001, Placement(workers=("a",))).compute()
    assert client.cluster.workers["b"].state.executed_count == 0


def test_an_unknown_name_lists_the_real_ones(stock_cluster, tmp_path):
    stock_cluster(a={}, b={})
    store = jobs.make_store(tmp_path / "store", 2)
    for lazy in (map_chunks(here, [1], workers=["a", "z"]), jobs.grid(store, 2, 2, 0, Placement(workers=("z",)))):
        with pytest.raises(UsageError, match=r"no worker named z\. Its workers are: a, b\."):
            lazy.compute()


def describing(**changes):
    return {"startup_information": {"gpubio": lambda _: {**identity.describe(), **changes}}}


def report_device(device, *_):
    return here()


def on_device(device):
    work, keys = Work("kind", 1, Placement(device), gpu=True), [(f"on-{device}", number) for number in range(6)]
    graph = {key: work_task(key, work, report_device) for key in keys}
    return Lazy({**graph, device: Task(device, jobs.gather, *map(TaskRef, keys))}, device)


def test_the_device_narrows_the_workers(stock_cluster, monkeypatch):
    monkeypatch.setattr("gpubio.graph.tasks.run_on_device", lambda work, function, *args: function(None, *args))
    client = stock_cluster(box=describing(machine="box"), card=describing(machine="box", gpu=True, choices=["gpu"]))
    assert set(on_device("gpu").compute()) == {"card"}
    assert set(on_device("cpu").compute()) == {"box"}

    client.retire_workers(names=["card"])
    with pytest.raises(GpubioError, match="must run on a GPU, but none of its workers has one: box"):
        on_device("gpu").compute()


def test_a_worker_of_another_version_gets_nothing_and_is_named(stock_cluster):
    client = stock_cluster(good={}, old=describing(versions={"Python": "3.9"}))
    assert set(map_chunks(here, range(10)).compute()) == {"good"}
    assert "worker old has Python 3.9, but the scheduler has Python 3." in status(client)["workers"][1]["state"]
    with pytest.raises(UsageError, match=r"Note that worker old has Python 3\.9"):
        map_chunks(here, [1], workers=["old"]).compute()


def test_a_client_of_another_version_is_refused(stock_cluster, monkeypatch):
    stock_cluster(a={})
    with monkeypatch.context() as patch:
        patch.setattr("gpubio.__version__", "0.0.1")
        lazy = map_chunks(here, [1])
    with pytest.raises(GpubioError, match=r"this machine has gpubio 0\.0\.1, but the scheduler has gpubio"):
        lazy.compute()


def test_tasks_go_only_where_they_fit(stock_cluster):
    stock_cluster(board={"memory_limit": "200MB"}, server={"memory_limit": "1GB"})
    places = map_chunks(here, range(20), memory=[3e8, 1e6] * 10).compute()
    assert set(places[::2]) == {"server"}
    with pytest.raises(GpubioError, match=r"needs 0\.91 TiB of memory, but no worker .* more than 572\.20 MiB"):
        map_chunks(here, [1], memory=1e12).compute()


def noted_read(path, number):
    SEEN.append(("read", number))
    return number


def gated_work(device, value):
    return at_gate(value)


def test_chunks_are_read_only_when_their_turn_comes(stock_cluster, tmp_path):
    client, graph = stock_cluster(a={}), {}
    for n in range(50):
        graph["read", n] = file_task(("read", n), str(tmp_path), noted_read, n)
        graph["work", n] = work_task(("work", n), Work("kind", 1), gated_work, TaskRef(("read", n)))
        graph["label", n] = Task(("label", n), max, TaskRef(("work", n)), TaskRef(("read", n)))
    graph["all"] = Task("all", jobs.gather, *(TaskRef(("label", n)) for n in range(50)))
    future = client.compute(Lazy(graph, "all"))
    until(lambda: len(SEEN) >= 2)
    time.sleep(0.3)

    states = Counter(task.state for key, task in client.cluster.scheduler.tasks.items() if key[0] == "read")
    assert states == {"memory": 1, "no-worker": 49}
    GATE.set()
    assert future.result() == list(range(50))


def add(device, *values):
    return sum(values)


@pytest.mark.parametrize("seed", range(6))
def test_graphs_of_any_shape_give_the_local_result(stock_cluster, seed):
    client, rng = stock_cluster(a={}, b={"nthreads": 2}), np.random.default_rng(seed)
    graph = {"outside": client.submit(lambda: time.sleep(0.2) or 1, key="outside")}
    values = {"outside": 1}
    for number in range(60):
        key = f"task{number % 7}-{number}"
        inputs = [str(name) for name in rng.choice(list(values), rng.integers(0, 4))]
        arguments = [number, *map(TaskRef, inputs)]
        heavy = work_task(key, Work(f"kind{number % 2}", rng.uniform(1, 9)), add, *arguments)
        graph[key] = heavy if rng.random() < 0.3 else Task(key, add, None, *arguments)
        values[key] = number + sum(values[name] for name in inputs)
    outside = graph.pop("outside")
    first, second = ([str(key) for key in rng.choice(list(graph), 12)] for _ in range(2))

    futures = [client.get(to_dask(graph), keys, sync=False) for keys in (first, second)]  # two jobs that share tasks

    assert client.gather(futures) == [[values[key] for key in keys] for keys in (first, second)]
    assert outside.result() == 1


def block_of(path, number):
    return np.full(3, number)


def square(device, block):
    SEEN.append(here())
    return block**2


def test_tasks_that_dask_has_fused_are_still_balanced(stock_cluster, tmp_path):
    client, graph = stock_cluster(a={}, b={}), {}
    for n in range(8):
        graph["block", n] = file_task(("block", n), str(tmp_path), block_of, n)
        work = Work("square", 1, Placement(workers=("b",)))
        graph["square", n] = work_task(("square", n), work, square, TaskRef(("block", n)))
    array = da.Array(to_dask(graph), "square", ((3,) * 8,), int)

    np.testing.assert_array_equal((array + 1).compute(), np.repeat(np.arange(8), 3) ** 2 + 1)
    assert SEEN == ["b"] * 8
    assert status(client)["jobs"][0]["tasks_done"] == 8


def test_a_task_that_its_user_placed_stays_there(stock_cluster):
    client = stock_cluster(a={}, b={})
    assert set(client.compute(map_chunks(here, range(8)), workers=["b"]).result()) == {"b"}


def test_an_error_reaches_the_client_and_frees_the_workers(stock_cluster):
    client = stock_cluster(a={}, b={})
    with pytest.raises(ZeroDivisionError):
        map_chunks(lambda number: 1 / number, range(-20, 20)).compute()
    assert map_chunks(abs, [-1, -2]).compute() == [1, 2]
    assert [job["state"] for job in status(client)["jobs"]] == ["done", "failed"]


def test_a_cancelled_job_stops(stock_cluster):
    client = stock_cluster(a={})
    future = client.compute(map_chunks(at_gate, range(50)))
    until(lambda: SEEN)
    future.cancel()
    until(lambda: status(client)["jobs"][0]["state"] == "cancelled")
    GATE.set()
    assert map_chunks(abs, [-1]).compute() == [1]
    assert len(SEEN) == 1


def test_a_persisted_result_that_is_lost_is_computed_again(stock_cluster):
    client = stock_cluster(a={}, b={})
    kept = map_chunks(abs, range(-5, 0)).persist()
    distributed.wait(kept)
    (holder,) = client.who_has(distributed.futures_of(kept))[kept.__dask_keys__()[0]]
    client.sync(client.cluster.scheduler.remove_worker, holder, stimulus_id="test")
    assert kept.compute() == [5, 4, 3, 2, 1]


def test_a_job_waits_for_a_first_worker_but_not_for_ever(stock_cluster):
    graph = {"heavy": work_task("heavy", Work("kind", 1), add), "light": Task("light", add, None)}
    graph["both"] = Task("both", add, None, TaskRef("heavy"), TaskRef("light"))
    with dask.config.set({"gpubio.wait-for-workers": "0.3s"}):
        stock_cluster()
        with pytest.raises(GpubioError, match=r"the cluster has no workers\. It waited 0\.3 s"):
            dask.compute(Lazy(graph, "both"), Lazy(graph, "light"))


def test_a_result_that_a_slow_worker_does_not_hand_over_is_computed_again(stock_cluster):
    client, asked = stock_cluster(slow={}, fast={}), []

    async def never(comm, keys, **_):
        asked.extend(keys)
        await asyncio.Event().wait()

    client.cluster.workers["slow"].handlers["get_data"] = never

    assert client.compute(map_chunks(at_own_pace, [0.2] * 150)).result(timeout=60) == ["fast"] * 150
    assert asked and len(status(client)["workers"]) == 2


def test_a_finished_job_leaves_none_of_its_tasks_in_memory(stock_cluster):
    client = stock_cluster(a={})
    map_chunks(len, ["chunk"] * 5).compute()
    until(lambda: status(client)["jobs"][0]["state"] == "done" and not client.cluster.scheduler.tasks)
    (run,) = balancer(client).journal._of_run
    assert not run.job.assigned and not any(pool._heaps for pool in run.job.pools.values())


def big_chunk(path, number):
    return np.zeros(10_000_000, np.uint8)


def held_bytes(device, chunk):
    time.sleep(0.03)
    return distributed.get_worker().state.nbytes


def test_a_crowded_worker_gives_up_inputs_that_it_will_need_much_later(stock_cluster, tmp_path):
    stock_cluster(a={"memory_limit": "100MB"})
    graph, keys = {}, []
    for n in range(30):
        graph["read", n] = file_task(("read", n), str(tmp_path), big_chunk, n)
        for cost in (1, 1.5):  # all of one size run before any of the other
            keys.append(key := ("work", n, cost))
            graph[key] = work_task(key, Work("kind", cost), held_bytes, TaskRef(("read", n)))
    graph["peak"] = Task("peak", max, *map(TaskRef, keys))
    assert Lazy(graph, "peak").compute() < 200e6  # all chunks together take 300 MB


def test_plans_are_cut_for_the_whole_cluster(stock_cluster):
    alone = parallelism()
    client = stock_cluster(a={"nthreads": 30}, b={"nthreads": 7})
    assert parallelism() == 37
    client.close()
    assert parallelism() == alone


def test_an_asynchronous_client_works_too(stock_cluster):
    address = stock_cluster(a={}, b={}).scheduler.address

    async def compute():
        async with distributed.Client(address, asynchronous=True, set_as_default=False) as client:
            return await client.compute(map_chunks(here, range(4), workers="b"))

    assert asyncio.run(compute()) == ["b"] * 4
