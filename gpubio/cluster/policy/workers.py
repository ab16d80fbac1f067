"""What the policy knows of a worker: its speeds, its queue, and when its threads will be free."""

import heapq
from dataclasses import dataclass, field

from gpubio.cluster.policy.jobs import Pool, TaskType, Ticket

LATENCY = 0.01  # seconds from a decision to the task's start, without its inputs
_LEAD = 0.15  # seconds of work to keep in front of a thread
_FORGETTING = 0.8  # the weight left to all earlier tasks when one more is measured


@dataclass(slots=True)
class Speed:
    """One thread's pace at one kind of task, from sums in which recent and long tasks count most."""

    cost: float = 0.0
    busy: float = 0.0
    transfer: float = 0.0
    samples: int = 0
    updated: float = 0.0
    rate: float = 0.0  # cost per second. Transfers overlap with computing, so the slower of the two sets it.

    def record(self, cost: float, busy: float, transfer: float, now: float) -> None:
        keep = _FORGETTING if self.samples > 1 else 0.0  # a first task also pays for imports and cold caches
        self.cost = keep * self.cost + cost
        self.busy = keep * self.busy + busy
        self.transfer = keep * self.transfer + transfer
        self.rate = self.cost / max(self.busy, self.transfer, 1e-6)
        self.samples += 1
        self.updated = now

    def cap(self, rate: float, now: float) -> None:
        """Learn from a task that was given up: all that is known is that the worker is slower than `rate`."""
        if not self.samples or rate < self.rate:
            self.samples = 0
            self.record(rate, 1.0, 0.0, now)


@dataclass(eq=False)
class Worker:
    """One worker process. Its threads are taken to be alike."""

    name: str
    threads: int = 1
    memory: float = float("inf")  # bytes for all of its tasks together
    gpu: bool = False
    gpu_memory: float = float("inf")
    choices: tuple[str, ...] = ("gpu", "cuda")  # the values of `TaskType.device` that its GPU answers to
    machine: str = ""  # workers that were started together under one name share it
    promise: float = 1.0  # a guess at its speed, which orders workers until they are measured
    available: bool = True  # false while it is paused or silent
    sluggish: bool = False  # whether it answers late even when idle

    speeds: dict[tuple[str, bool], Speed] = field(default_factory=dict)  # by kind, and whether on the GPU
    lag: float = 0.0  # seconds that its tasks take beyond their own time, to start and to be reported
    delivery: float | None = None  # seconds for a result to get from it to the job's leaders
    queue: dict[Ticket, None] = field(default_factory=dict)  # in the order in which it will run them
    reserved: int = 0  # bytes
    lost_threads: list[float] = field(default_factory=list)  # until when each task that was given up holds a thread
    free_at: list[float] = field(default_factory=list)  # a heap, with a time for each thread
    busy_until: float = 0.0  # the mean of those times

    def lane(self, task_type: TaskType) -> tuple[str, bool]:
        return task_type.kind, self.gpu and task_type.gpu and task_type.device != "cpu"

    def speed(self, pool: Pool) -> Speed | None:
        return self.speeds.get(self.lane(pool.task_type))

    def learn(self, pool: Pool) -> Speed:
        return self.speeds.setdefault(self.lane(pool.task_type), Speed())

    def capacity(self, pool: Pool) -> float:
        """The memory of the largest task of `pool` that it can run."""
        return min(self.memory, self.gpu_memory) if self.lane(pool.task_type)[1] else self.memory

    def has_room(self, ticket: Ticket) -> bool:
        return ticket.memory <= self.memory - self.reserved and ticket.memory <= self.capacity(ticket.pool)

    def has_idle_thread(self) -> bool:
        return len(self.queue) + len(self.lost_threads) < self.threads

    def is_hungry(self, now: float) -> bool:
        """Whether a thread could run out of work before another task would reach it."""
        return self.free_at[0] < now + _LEAD + min(2 * self.lag, 1.0)

    def would_finish(self, ticket: Ticket, speed: Speed, now: float) -> float:
        """When `ticket` would end if it were added to the queue now."""
        transfer = ticket.cost * speed.transfer / speed.cost
        arrival = now + LATENCY + (max(transfer, ticket.fetch_time(self)) if ticket.fetch_time else transfer)
        return max(self.free_at[0], arrival) + ticket.cost / speed.rate + self.lag + (self.delivery or 0.0)

    def note_lag(self, seconds: float) -> None:
        self.lag += (1 - _FORGETTING) * (max(seconds, 0.0) - self.lag)

    def note_delivery(self, seconds: float) -> None:
        self.delivery = seconds if self.delivery is None else (self.delivery + seconds) / 2

    def add(self, ticket: Ticket, now: float) -> None:
        ticket.worker, ticket.assigned = self, now
        ticket.started = now + LATENCY if self.has_idle_thread() else None
        self.queue[ticket] = None
        self.reserved += ticket.memory
        self._book(ticket, now)
        self.busy_until = sum(self.free_at) / self.threads

    def remove(self, ticket: Ticket, now: float) -> None:
        del self.queue[ticket]
        self.reserved -= ticket.memory
        ticket.worker = ticket.started = None
        self.replan(now)

    def replan(self, now: float) -> None:
        """Work out afresh when each queued task will end."""
        if self.lost_threads:
            self.lost_threads = sorted(until for until in self.lost_threads if until > now)[-self.threads :]
        idle = self.threads - len(self.lost_threads)
        self.free_at = [now] * idle + self.lost_threads
        for place, ticket in enumerate(self.queue):
            if place < idle and ticket.started is None:
                ticket.started = now
            self._book(ticket, now)
        self.busy_until = sum(self.free_at) / self.threads

    def _book(self, ticket: Ticket, now: float) -> None:
        speed = self.speed(ticket.pool)
        start = max(self.free_at[0], now) if ticket.started is None else ticket.started
        if speed is None:
            ticket.finish = max(start, now) + max(now - start, 1.0)
        else:
            arrival = ticket.assigned + ticket.cost * speed.transfer / speed.cost
            ticket.finish = max(start, arrival) + ticket.cost / speed.rate
            if ticket.finish + self.lag < now:
                # On a healthy, well-measured worker a late task is probably just harder than its cost says.
                doubt = 0.3 if self.available and speed.samples > 2 else 3.0
                ticket.finish = now + doubt * (now - ticket.finish - self.lag)
        heapq.heapreplace(self.free_at, max(ticket.finish, now))
