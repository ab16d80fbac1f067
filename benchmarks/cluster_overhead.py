"""What balancing costs the scheduler. A real scheduler runs against stand-in workers, which answer on a timer.

The figure is the processor time of the whole scheduler with the balancer, less that of stock Dask on the same graph.
"""

import asyncio
import logging
import time
from collections import deque
from typing import Any

import dask
from dask._expr import LLGExpr
from distributed.metrics import time as wall_time
from distributed.protocol import serialize, to_serialize
from distributed.protocol.serialize import Serialized
from distributed.versions import get_versions

from benchmarks.cluster_rig import uneven_costs
from gpubio.cluster import identity
from gpubio.cluster.balancer import install
from gpubio.cluster.deploy.scheduler import Scheduler
from gpubio.graph.handover import to_dask
from gpubio.graph.nodes import Task, TaskRef
from gpubio.graph.tasks import work_task
from gpubio.graph.work import Work

FAN_IN = 16
SPEEDS = [100] + [10] * 4 + [1] * 5  # repeated over the workers
TASKS_A_SECOND = 700  # about what a scheduler with sockets can keep up


class StandIn:
    """Takes the place of a one-thread worker and of the connection to it."""

    def __init__(self, scheduler: Scheduler, number: int, speed: float, costs: list[float]) -> None:
        self.scheduler, self.address, self.speed, self.costs = scheduler, f"tcp://127.0.0.1:{number + 1}", speed, costs
        self.queue: deque[dict[str, Any]] = deque()
        self.running = False

    async def join(self, description: dict[str, Any], versions: dict[str, Any]) -> None:
        metrics = {
            "bandwidth": {"total": 1e8, "workers": {}, "types": {}},
            "memory": 0,
            "managed_bytes": 0,
            "spilled_bytes": {"memory": 0, "disk": 0},
            "digests_total_since_heartbeat": {},
        }
        await self.scheduler.add_worker(
            self,  # type: ignore[arg-type]
            **dict.fromkeys(("address", "name", "server_id", "stimulus_id"), self.address),
            **{"status": "running", "nthreads": 1, "now": wall_time(), "resources": {}, "memory_limit": 0},
            **{"metrics": metrics, "services": {}, "local_directory": "", "versions": versions, "nanny": ""},
            extra={"gpubio": description},
        )
        self.scheduler.stream_comms[self.address] = self  # type: ignore[assignment]

    async def write(self, message: Any) -> None:
        pass

    def send(self, *messages: dict[str, Any]) -> None:
        later = asyncio.get_running_loop().call_soon
        for message in messages:
            if message["op"] == "compute-task":
                self.queue.append(message)
            elif message["op"] == "free-keys":
                self.queue = deque(task for task in self.queue if task["key"] not in message["keys"])
            elif message["op"] == "acquire-replicas":
                later(self.scheduler.add_keys, self.address, list(message["who_has"]), "stand-in")
        later(self.start)

    def start(self) -> None:
        if self.queue and not self.running:
            self.running, task = True, self.queue.popleft()
            seconds = self.costs[task["key"][1]] / self.speed if task["key"][0] == "work" else 0.0
            asyncio.get_running_loop().call_later(seconds, self.finish, task, seconds)

    def finish(self, task: dict[str, Any], seconds: float) -> None:
        self.running, now = False, wall_time()
        self.scheduler.handle_task_finished(
            **{"key": task["key"], "run_id": task["run_id"], "worker": self.address, "stimulus_id": "stand-in"},
            **{"nbytes": 28, "type": b"", "typename": "int", "metadata": {}},
            startstops=[{"action": "compute", "start": now - seconds, "stop": now}],
        )
        self.start()


def graph_of(costs: list[float], balanced: bool) -> tuple[dict[Any, Task], Any]:
    keys: list[Any] = [("work", number) for number in range(len(costs))]
    graph = {
        key: work_task(key, Work("work", cost), print) if balanced else Task(key, print, cost)
        for key, cost in zip(keys, costs, strict=True)
    }
    while len(keys) > 1:
        merged = [("merge", len(keys), start) for start in range(0, len(keys), FAN_IN)]
        graph.update((key, Task(key, print, *map(TaskRef, keys[key[2] : key[2] + FAN_IN]))) for key in merged)
        keys = merged
    return to_dask(graph), keys[0]


async def processor_seconds(tasks: int, workers: int, balanced: bool) -> tuple[float, float]:
    """The scheduler's processor time for one job, and the job's time over the ideal."""
    speeds = [SPEEDS[number % len(SPEEDS)] for number in range(workers)]
    costs = uneven_costs(tasks, sum(speeds) * tasks / TASKS_A_SECOND)
    if not balanced:  # or it would wait for its slowest worker, with nothing to measure
        speeds = [sum(speeds) / workers] * workers
    graph, last = graph_of(costs, balanced)
    expression = Serialized(*serialize(to_serialize(LLGExpr(graph))))
    settings = {
        "distributed.scheduler.work-stealing": False,
        "distributed.scheduler.active-memory-manager.start": False,
    }
    with dask.config.set(settings):
        scheduler = await Scheduler(host="127.0.0.1", port=0, dashboard=False)

    async def no_stream(*_: Any) -> None:
        pass

    scheduler.handle_worker = no_stream  # type: ignore[assignment]
    description, versions = identity.describe(), get_versions()
    for number, speed in enumerate(speeds):
        await StandIn(scheduler, number, speed, costs).join(description, versions)

    if balanced:  # as a client would
        install(scheduler, "client", "")
    start = time.process_time()
    await scheduler.update_graph("client", expression, {last}, {"collections": []}, None, None)
    began = time.perf_counter()
    while scheduler.tasks[last].state != "memory":
        for state in scheduler.workers.values():
            state.last_seen = wall_time()
        await asyncio.sleep(0.1)
    spent = time.process_time() - start, (time.perf_counter() - began) * TASKS_A_SECOND / tasks
    scheduler.stream_comms.clear()
    await scheduler.close()
    return spent


async def report(tasks: int, workers: int) -> None:
    logging.getLogger("distributed").setLevel(logging.ERROR)
    print(f"\n{tasks:,} tasks on {workers} stand-in workers: the scheduler's processor time, in ms a task.")
    (stock, _), (ours, ratio) = [await processor_seconds(tasks, workers, balanced) for balanced in (False, True)]
    stock, ours = (1000 * seconds / tasks for seconds in (stock, ours))
    print(f"stock Dask {stock:.3f}; with the balancer {ours:.3f}; balancing {ours - stock:.3f}; over ideal {ratio:.3f}")
