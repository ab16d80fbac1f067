"""Graphs shaped like the workloads', with functions that workers in other processes can import."""

import time
import uuid
from pathlib import Path

import psutil
from distributed import get_worker

from benchmarks.cluster_rig import simulate
from gpubio.graph.lazy import Lazy
from gpubio.graph.nodes import DataNode, Task, TaskRef
from gpubio.graph.tasks import file_task, work_task
from gpubio.graph.work import Placement, Work


def until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return found


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def here(*_):
    return get_worker().name


def make_store(folder, chunks, label="chunk"):
    folder.mkdir(parents=True)
    (folder / "zarr.json").write_text("{}")
    for number in range(chunks):
        (folder / str(number)).write_text(f"{label} {number}")
    return str(folder)


def read(path, number):
    return Path(path, str(number)).read_text()


def write(path, number, value):
    return Path(path, str(number)).write_text(str(value))


def combine(device, cost, chunk, query):
    return f"{chunk} {query}", simulate(cost)[1]


def concatenate(*parts):
    return [item for part in parts for item in part]


def gather(*parts):
    return list(parts)


def grid(store, chunks, queries, cost, placement=Placement()):  # noqa: B008
    """Each chunk of the store against each embedded query, merged in two levels. Gives (text, worker) pairs."""
    token, graph, rows = uuid.uuid4().hex, {}, []

    def add(node):
        graph[node.key] = node
        return TaskRef(node.key)

    embedded = [add(DataNode((f"query-{token}", query), f"query {query}")) for query in range(queries)]
    for number in range(chunks):
        chunk = add(file_task((f"read-{token}", number), store, read, number))
        work = Work("combine", cost, placement)
        cells = [
            add(work_task((f"combine-{token}", number, query), work, combine, cost, chunk, reference))
            for query, reference in enumerate(embedded)
        ]
        rows.append(add(Task((f"row-{token}", number), gather, *cells)))
    return Lazy(graph, add(Task(f"all-{token}", concatenate, *rows)).key)


def expected(chunks, queries):
    return [f"chunk {number} query {query}" for number in range(chunks) for query in range(queries)]


def texts(results):
    return [text for text, _ in results]


def workers_of(results):
    return {worker for _, worker in results}
