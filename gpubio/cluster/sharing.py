"""How the threads of one process share tasks between their own cores and its GPUs.

A thread that has a task either feeds a GPU with it, runs it itself, or waits for a GPU. It runs the task itself only
if every GPU is fed and the task will end before the GPUs have finished all the others. This module holds that policy
and what it learns; it has no clock, lock or device.
"""

import math
from collections import defaultdict, deque
from dataclasses import dataclass, field
from statistics import median
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from gpubio.cluster.work import Work

START_SECONDS = 1.5  # a job with less left than this is over before CuPy is imported and a context made
_QUEUE_DEPTH = 2  # threads that should be waiting on a GPU, on average, to keep it busy
_MEMORY_SHARE = 0.5  # of a GPU, for running tasks; resident data has the rest


class _Recent:
    """The median of the last few values, so that a task that had to compile is soon forgotten."""

    def __init__(self) -> None:
        self.values: deque[float] = deque(maxlen=5)

    def typical(self, default: float = math.nan) -> float:
        return median(self.values) if self.values else default


@dataclass(eq=False)
class Processor:
    """The CPU or one GPU: what it is running, and how fast it has been."""

    running: list["Work"] = field(default_factory=list)
    finished_kinds: set[str] = field(default_factory=set)
    _pace: defaultdict[str, _Recent] = field(default_factory=lambda: defaultdict(_Recent))

    def seconds(self, work: "Work") -> float:
        """How long a thread would spend on `work` here. NaN, which fails every comparison, until it is known."""
        return work.cost * self._pace[work.kind].typical()

    def learn(self, work: "Work", seconds: float, cold: bool = False) -> None:
        """A task is `cold` if it began before any of its kind had finished. If short, it was mostly loading code."""
        self.finished_kinds.add(work.kind)
        if work.cost > 0 and seconds > (2 * START_SECONDS if cold else 0):
            self._pace[work.kind].values.append(seconds / work.cost)

    def speed(self, kind: str, threads: int) -> float:
        """Cost per second; 0 until it is known."""
        return threads / self._pace[kind].typical(math.inf)


@dataclass(eq=False)
class Gpu(Processor):
    memory: int = 0
    state: Literal["closed", "opening", "open", "failed"] = "closed"
    _on_host: float = 1.0  # how many of its threads are, on average, not waiting for it

    def learn_waiting(self, share: float) -> None:
        """Note that a task in `running` spent this share of its time waiting for the device."""
        self._on_host += 0.2 * (len(self.running) * (1 - share) - self._on_host)

    def feeders(self) -> int:
        """How many threads it takes to keep this GPU busy: more, the more of a task is spent on the host."""
        if self.state != "open":
            return 1
        return _QUEUE_DEPTH + round(self._on_host)

    def has_room(self, work: "Work") -> bool:
        if not self.running:
            return self.state != "failed"
        memory = work.memory + sum(other.memory for other in self.running)
        return len(self.running) < self.feeders() and memory <= _MEMORY_SHARE * self.memory


@dataclass
class Sharing:
    gpus: list[Gpu]
    cpu: Processor = field(default_factory=Processor)
    unstarted: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))  # cost by kind
    waiting: list["Work"] = field(default_factory=list)
    graphs: int = 0  # how many are being computed; with none in sight, what is left is unknown

    def choose(self, work: "Work", gpu_only: bool, patient: bool = True) -> Processor | None:
        """Where to run `work`, which is in `waiting`, now; None to wait.

        A `patient` task also waits for a first measurement of a GPU that is already running its kind.
        """
        gpus = [gpu for gpu in self.gpus if gpu.state != "failed"]
        free = sorted((gpu for gpu in gpus if gpu.has_room(work)), key=lambda gpu: len(gpu.running))
        if not gpus:
            return self.cpu
        if gpu_only:
            return free[0] if free else None

        on_cpu, left = self.cpu.seconds(work), self._seconds_left(work.kind)
        for gpu in free:
            if gpu.state == "closed":
                if on_cpu >= 0 and max(left, on_cpu) > START_SECONDS:
                    return gpu
            # A GPU that seems slower than the thread that feeds it gets a task only while it cannot finish last.
            elif not gpu.seconds(work) > on_cpu or (not gpu.running and gpu.seconds(work) < left / 2):
                return gpu

        ready = [gpu for gpu in gpus if gpu.state == "open"]
        known = [seconds for gpu in ready if (seconds := gpu.seconds(work)) >= 0]
        if not known:
            return None if ready and patient else self.cpu
        if math.isnan(on_cpu):  # assume the worst, but let one task find out
            trying = any(other.kind == work.kind for other in self.cpu.running)
            on_cpu = (100 if trying else 20) * min(known)
        return self.cpu if on_cpu <= max(left, min(known)) else None

    def _seconds_left(self, kind: str) -> float:
        """Until the tasks of this kind that are not on the CPU have all been done."""
        ready = [gpu for gpu in self.gpus if gpu.state == "open"]
        threads = len(self.waiting) + sum(len(each.running) for each in (self.cpu, *self.gpus))
        speed = sum(gpu.speed(kind, min(gpu.feeders(), threads)) for gpu in ready)
        speed += self.cpu.speed(kind, len(self.cpu.running) + 1)
        if not self.graphs or not speed:
            return math.inf
        return (self.unstarted[kind] + sum(work.cost for work in self.waiting if work.kind == kind)) / speed
