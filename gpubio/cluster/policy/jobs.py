"""Jobs, and their heavy tasks sorted by size."""

import heapq
import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from gpubio.cluster.policy.workers import Worker


class TaskType(NamedTuple):
    """What tasks must have in common to be allowed on the same workers, at the same speeds."""

    kind: str
    gpu: bool = False  # whether they can use a GPU
    device: str = "auto"
    workers: tuple[str, ...] = ()  # names of workers or machines; none means any

    def allows(self, name: str, machine: str) -> bool:
        return not self.workers or name in self.workers or machine in self.workers


@dataclass(eq=False, slots=True)
class Ticket:
    """One heavy task. It is parked in its pool, or assigned to a worker, or neither while its inputs are missing."""

    key: Hashable
    pool: "Pool"
    cost: float
    memory: int
    order: int  # among tasks of about one size, the graph's own order keeps the fewest inputs in memory
    parked: bool = False
    worker: "Worker | None" = None
    assigned: float = 0.0
    started: float | None = None  # when a thread is believed to have taken it up
    finish: float = 0.0  # when it is expected to end
    restarts: int = 0
    done_by: str | None = None
    fetch_time: Callable[["Worker"], float] | None = None  # seconds for its inputs to get from where they are

    def __lt__(self, other: "Ticket") -> bool:
        return self.order < other.order


class Pool:
    """One job's tasks of one type."""

    def __init__(self, job: "Job", task_type: TaskType) -> None:
        self.job, self.task_type = job, task_type
        self.workers: dict[Worker, None] = {}  # those that may run these tasks
        self.parked = 0
        self.size = self.done = 0
        self.total_cost = self.assigned_cost = self.done_cost = 0.0
        self.cost_by_worker: defaultdict[str, float] = defaultdict(float)
        self.peak_memory = 0
        self._heaps: dict[tuple[int, int], list[Ticket]] = {}  # by size class, largest first

    def ticket(self, key: Hashable, cost: float, memory: int, order: int) -> Ticket:
        cost = cost if 0 < cost < math.inf else 1e-9
        self.size += 1
        self.total_cost += cost
        self.peak_memory = max(self.peak_memory, memory)
        return Ticket(key, self, cost, memory, order)

    def credit(self, ticket: Ticket, worker: str | None) -> None:
        """Count the task as done by `worker`, or, with None, as not done after all."""
        for name, sign in ((ticket.done_by, -1), (worker, 1)):
            if name is not None:
                self.done += sign
                self.done_cost += sign * ticket.cost
                self.cost_by_worker[name] += sign * ticket.cost
        ticket.done_by = worker

    def park(self, ticket: Ticket) -> None:
        size = (math.floor(2 * math.log2(ticket.cost)), int(ticket.memory).bit_length())
        if size not in self._heaps:
            self._heaps = dict(sorted({**self._heaps, size: []}.items(), reverse=True))
        heapq.heappush(self._heaps[size], ticket)
        ticket.parked = True
        self.parked += 1

    def unpark(self, ticket: Ticket) -> None:
        ticket.parked = False  # it leaves its heap when it reaches the top
        self.parked -= 1

    def clear(self) -> None:
        """Let go of the tasks, none of which is parked, so that only the totals are kept."""
        self._heaps.clear()

    def candidates(self) -> Iterator[Ticket]:
        """The next parked task of each size class, largest first."""
        for heap in self._heaps.values():
            while heap and not heap[0].parked:
                heapq.heappop(heap)
            if heap:
                yield heap[0]


@dataclass(eq=False)
class Job:
    """The heavy tasks of one submitted graph."""

    pools: dict[TaskType, Pool] = field(default_factory=dict)
    assigned: dict[Ticket, None] = field(default_factory=dict)
    served: dict["Worker", float] = field(default_factory=dict)  # seconds granted since the newest job arrived
    leaders: list["Worker"] = field(default_factory=list)  # those that should do its light tasks

    def pool(self, task_type: TaskType) -> Pool:
        if task_type not in self.pools:
            self.pools[task_type] = Pool(self, task_type)
        return self.pools[task_type]

    @property
    def parked(self) -> int:
        return sum(pool.parked for pool in self.pools.values())
