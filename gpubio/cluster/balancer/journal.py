"""What the person watching is told: a row for each command, or for each graph from Python, and the lost workers."""

import itertools
import time
from collections import Counter, defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from gpubio.cluster.balancer.graphs import Run
from gpubio.cluster.policy import Policy

_JOBS_KEPT, _LOSSES_KEPT, _LONGEST_TEXT = 300, 50, 2000


def stage_name(kind: str) -> str:
    """What follows a ``#`` only tells tasks of different speeds apart."""
    return kind.partition("#")[0]


@dataclass(eq=False)
class JobRecord:
    number: int
    label: str
    user: str
    input: str = ""
    is_command: bool = False  # it then lasts until its client says how it ended, and may have many graphs
    device: str = "auto"
    workers: tuple[str, ...] = ()
    started: float = field(default_factory=time.time)
    ended: float | None = None
    outcome: str = ""  # a command's: done, failed or cancelled
    error: str = ""
    runs: list[Run] = field(default_factory=list)
    final: dict[str, Any] | None = None  # its row, once nothing can change it


class Journal:
    def __init__(self, policy: Policy) -> None:
        self._policy, self._numbers = policy, itertools.count(1)
        self._records: dict[JobRecord, None] = {}
        self._of_run: dict[Run, JobRecord] = {}
        self.commands: dict[str, JobRecord] = {}  # those that are open, by client
        self.users: dict[str, str] = {}  # by client
        self.losses: deque[dict[str, Any]] = deque(maxlen=_LOSSES_KEPT)

    def begin_command(self, client: str, label: str, user: str, input: str, device: str, workers: list[str]) -> None:
        label, user, input = (str(text)[:_LONGEST_TEXT] for text in (label, user, input))
        record = JobRecord(next(self._numbers), label, user, input, True, device, tuple(workers))
        self.commands[client] = self._add(record)

    def end_command(self, client: str, outcome: str, error: str = "") -> None:
        if record := self.commands.pop(client, None):
            record.ended, record.outcome, record.error = time.time(), outcome, str(error)[:_LONGEST_TEXT]

    def remove_client(self, client: str) -> None:
        self.users.pop(client, None)
        self.end_command(client, "cancelled", "its client was killed, or lost its connection")

    def begin_run(self, run: Run, label: str) -> None:
        """A graph is new, or a result of a finished one was lost."""
        if (record := self._of_run.get(run)) is None:
            record = self.commands.get(run.client)
            if record is None:
                first = next(iter(run.job.pools))
                record = JobRecord(0, label, self.users.get(run.client, ""), device=first.device, workers=first.workers)
                if not any(pool.size for pool in run.job.pools.values()):  # it only reads or writes
                    return
                record.number = next(self._numbers)
            self._of_run[run] = self._add(record)
            record.runs.append(run)
        record.final, run.final = None, None
        if not record.is_command:
            record.ended = None

    def end_run(self, run: Run) -> None:
        run.final = self._progress(run)  # tasks that could not be stopped may yet come in, and count no more
        if (record := self._of_run.get(run)) and not record.is_command:
            record.ended = time.time()

    def note_loss(self, worker: str, device: str, on_purpose: bool, redone: Iterable[tuple[Run, str]]) -> None:
        """`redone` has the kind of each task that it was running, or whose result it alone had."""
        counts: Counter[tuple[int, str]] = Counter()
        for run, kind in redone:
            run.redone += 1
            if record := self._of_run.get(run):
                counts[record.number, stage_name(kind)] += 1
        tasks = [{"job": job, "stage": stage, "tasks": count} for (job, stage), count in sorted(counts.items())]
        state = "left" if on_purpose else "lost"
        self.losses.appendleft({"name": worker, "device": device, "state": state, "time": time.time(), "redone": tasks})

    def rows(self) -> list[dict[str, Any]]:
        """The newest first."""
        return [record.final or self._row(record) for record in reversed(self._records)]

    def running(self, client: str) -> list[dict[str, Any]]:
        records = (record for record in self._records if record.ended is None and record.runs)
        return [self._row(record) for record in records if record.runs[-1].client == client]

    def _add(self, record: JobRecord) -> JobRecord:
        self._records[record] = None
        ended = (each for each in list(self._records) if each.ended is not None)
        for old in itertools.islice(ended, max(len(self._records) - _JOBS_KEPT, 0)):
            del self._records[old]
            for run in old.runs:
                del self._of_run[run]
        return record

    def _progress(self, run: Run) -> dict[str, Any]:
        pools = [pool for pool in run.job.pools.values() if pool.size]
        # Each kind has its own unit of cost, so kinds are weighed by the time that they need.
        speeds = [self._policy.total_speed(pool) for pool in pools]
        weights = [p.total_cost / speed if all(speeds) else p.size for p, speed in zip(pools, speeds, strict=True)]
        shares: defaultdict[str, float] = defaultdict(float)
        for pool, weight in zip(pools, weights, strict=True):
            for name, cost in pool.cost_by_worker.items():
                shares[name] += weight / sum(weights) * max(cost, 0.0) / pool.total_cost
        stages = [(stage_name(pool.task_type.kind), pool.done, pool.size) for pool in pools]
        return {"shares": shares, "stages": stages, "weight": sum(weights)}

    def _row(self, record: JobRecord) -> dict[str, Any]:
        parts = [run.final or self._progress(run) for run in record.runs]
        stages: dict[str, dict[str, Any]] = {}
        shares: defaultdict[str, float] = defaultdict(float)
        weight = sum(part["weight"] for part in parts)
        for part in parts:
            for name, done, size in part["stages"]:
                stage = stages.setdefault(name, {"name": name, "tasks": 0, "tasks_done": 0})
                stage.update(tasks=stage["tasks"] + size, tasks_done=stage["tasks_done"] + done)
            for name, share in part["shares"].items():
                shares[name] += share * part["weight"] / weight
        tasks, done = (sum(stage[name] for stage in stages.values()) for name in ("tasks", "tasks_done"))
        active, error = [run for run in record.runs if run.final is None], record.error
        if record.ended is None:
            state = "waiting for workers" if any(run.stalled_since is not None for run in active) else "running"
        elif record.is_command:
            state = record.outcome
        else:
            error = record.runs[0].error[:_LONGEST_TEXT]
            state = "failed" if error else "done" if done == tasks else "cancelled"
        left = [self._policy.time_left(run.job) for run in active] if state == "running" else []
        row = {
            "number": record.number,
            "label": record.label,
            "input": record.input,
            "user": record.user,
            "state": state,
            "error": error,
            "device": record.device,
            "workers": list(record.workers),
            "tasks": tasks,
            "tasks_done": done,
            "tasks_redone": sum(run.redone for run in record.runs),
            "stages": list(stages.values()),
            "progress": 1.0 if state == "done" or 0 < done == tasks else sum(shares.values()),
            "shares": dict(shares),
            "started": record.started,
            "seconds": (record.ended or time.time()) - record.started,
            "seconds_left": sum(filter(None, left)) if any(left) else None,
        }
        if record.ended is not None and not active:
            record.final = row
        return row
