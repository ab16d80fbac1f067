"""How the threads of one process share tasks between their own cores and its GPUs.

A thread that has a task either feeds a GPU with it, runs it itself, or waits for a GPU. It runs the task itself only
if every GPU has been kept busy with that kind of task, and this one will end before they have finished all the others.
This module holds that policy and what it learns; it has no clock, lock or device.
"""

import math
from collections import defaultdict, deque
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from gpubio.graph.work import Work

START_SECONDS = 1.5  # a job with less left than this is over before a device is open and its kernels are loaded
_QUEUE_DEPTH = 2  # threads that should be waiting on a GPU, on average, to keep it busy
_IDLE_FEEDERS = 8  # threads that may feed a GPU when they have nothing else to do
_MEMORY_SHARE = 0.5  # of a GPU, for running tasks; resident data has the rest
_SAMPLES = 5  # a speed is the median of this many tasks
_SLOW, _SLOWEST = 20, 100  # guesses at how many times longer than a GPU an unmeasured CPU takes
_DOUBT = 3  # how many times longer than a plan says


@dataclass
class _History:
    """What one processor has shown with one kind of task."""

    finished: bool = False
    paces: deque[float] = field(
        default_factory=lambda: deque(maxlen=_SAMPLES)
    )  # seconds for a unit of cost, on one thread
    cold_pace: float = 0.0  # on the CPU, that of a task which also had to load code
    on_host: float = 1.0  # how many of a GPU's threads are, on average, not waiting for it
    busy_seconds: float = 0.0  # since a GPU last had no such task to run

    def pace(self, unknown: float) -> float:
        from statistics import median  # slow to import, and a job without a GPU never needs it

        return median(self.paces) if self.paces else self.cold_pace or unknown


@dataclass(eq=False)
class Processor:
    """The CPU, and the base of a GPU: what it is running, and how fast it has been."""

    running: list["Work"] = field(default_factory=list)
    history: defaultdict[str, _History] = field(default_factory=lambda: defaultdict(_History))

    def seconds(self, work: "Work") -> float:
        """How long a thread would spend on `work` here. NaN, which fails every comparison, until it is known."""
        return work.cost * self.history[work.kind].pace(math.nan)

    def speed(self, kind: str, threads: int) -> float:
        """Cost per second; 0 until it is known."""
        return threads / self.history[kind].pace(math.inf)

    def count(self, kind: str) -> int:
        return sum(work.kind == kind for work in self.running)


@dataclass(eq=False)
class Gpu(Processor):
    memory: int = 0
    is_cuda: bool = True
    state: Literal["closed", "opening", "open", "failed"] = "closed"

    def can_run(self, work: "Work") -> bool:
        return self.state != "failed" and (self.is_cuda or not work.cuda_only)

    def feeders(self, kind: str) -> int:
        """How many threads it takes to keep this GPU busy: more, the more of a task is spent on the host."""
        return _QUEUE_DEPTH + round(self.history[kind].on_host)

    def worth_feeding(self, work: "Work", on_cpu: float, left: float) -> bool:
        """One that seems slower than the thread that feeds it gets a task at a time, while there is doubt and time."""
        seconds = self.seconds(work)
        doubt = len(self.history[work.kind].paces) < _SAMPLES or seconds < 2 * on_cpu
        return not seconds > on_cpu or (doubt and not self.count(work.kind) and seconds < left / 2)

    def has_room(self, work: "Work", least_feeders: int = 0) -> bool:
        if self.state != "open" or not self.running:
            return not self.running
        memory = work.memory + sum(other.memory for other in self.running)
        feeders = max(self.feeders(work.kind), least_feeders)
        return self.count(work.kind) < feeders and memory <= _MEMORY_SHARE * self.memory


@dataclass
class Sharing:
    gpus: list[Gpu]
    cpu: Processor = field(default_factory=Processor)
    unstarted: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))  # cost by kind
    waiting: list["Work"] = field(default_factory=list)
    graphs: int = 0  # how many are being computed; with none in sight, what is left is unknown

    def choose(self, work: "Work", gpu_only: bool, patient: bool = True) -> Processor | None:
        """Where to run `work`, which is in `waiting`, now; None to wait.

        A `patient` task also waits for an open GPU to show its speed, or to get through a burst. One that was made
        for a GPU waits for it to open, too.
        """
        gpus = [gpu for gpu in self.gpus if gpu.can_run(work)]
        free = [gpu for gpu in gpus if gpu.has_room(work, _IDLE_FEEDERS if gpu_only else 0)]
        free.sort(key=lambda gpu: len(gpu.running))
        if not gpus:
            return self.cpu
        if gpu_only:
            return free[0] if free else None

        on_cpu, left = self.cpu.seconds(work), self._seconds_left(work.kind)
        if work.cpu_seconds and math.isnan(on_cpu):
            on_cpu = _DOUBT * work.cpu_seconds
        ready = [gpu for gpu in gpus if gpu.state == "open"]
        known = [seconds for gpu in ready if (seconds := gpu.seconds(work)) >= 0]
        if known and math.isnan(on_cpu) and not self.cpu.count(work.kind) and _SLOW * min(known) <= left:
            return self.cpu  # to learn its speed
        for gpu in free:
            if gpu.state == "closed":
                if work.cpu_seconds or (self.cpu.history[work.kind].paces and max(left, on_cpu) > START_SECONDS):
                    return gpu
            elif gpu.worth_feeding(work, on_cpu, left):
                return gpu

        if not known:
            return None if (ready or work.cpu_seconds) and patient else self.cpu
        if on_cpu <= 2 * min(known):  # waiting for a turn would take about as long
            return self.cpu
        if math.isnan(on_cpu):
            on_cpu = _SLOWEST * min(known)
        # A queue that is younger than this task would take is only a burst, and waiting for it is quicker.
        # But of tasks that were made for a GPU, all are in sight.
        saturated = all(gpu.history[work.kind].busy_seconds >= on_cpu for gpu in ready)
        return self.cpu if on_cpu <= left and (saturated or work.cpu_seconds or not patient) else None

    def learn(self, processor: Processor, work: "Work", seconds: float, waited: float, cold: bool) -> None:
        """Note a task that has ended but is still in `running`, and how much of its time it waited for a GPU.

        It is `cold` if it began before any of its kind had ended there, and so had to load or compile code.
        """
        history, threads = processor.history[work.kind], processor.count(work.kind)
        history.finished = True
        if work.cost <= 0 or seconds <= 0 or (cold and isinstance(processor, Gpu)):
            return
        if cold and seconds < 2 * START_SECONDS:
            history.cold_pace = seconds / work.cost
            return
        history.paces.append(seconds / work.cost)
        history.on_host += 0.2 * (threads * (1 - waited / seconds) - history.on_host)
        more = threads > 1 or any(other.kind == work.kind for other in self.waiting)
        history.busy_seconds = history.busy_seconds + seconds / threads if more else 0

    def _seconds_left(self, kind: str) -> float:
        """Until the tasks of this kind that are not on the CPU have all been done."""
        ready = [gpu for gpu in self.gpus if gpu.state == "open"]
        threads = len(self.waiting) + sum(len(each.running) for each in (self.cpu, *self.gpus))
        speed = sum(gpu.speed(kind, min(gpu.feeders(kind), threads)) for gpu in ready)
        speed += self.cpu.speed(kind, len(self.cpu.running) + 1)
        if not self.graphs or not speed:
            return math.inf
        return (self.unstarted[kind] + sum(work.cost for work in self.waiting if work.kind == kind)) / speed
