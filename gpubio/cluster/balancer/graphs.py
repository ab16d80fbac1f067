"""Finds gpubio's tasks in a submitted graph, and the part that each one plays."""

import enum
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from distributed.scheduler import TaskState

from gpubio.cluster.policy import Job, Ticket, Worker

# Dask keeps a task that is restricted to this worker, which cannot exist, in its no-worker state.
NOBODY = "held by the gpubio balancer"
PENDING = frozenset({"waiting", "queued", "no-worker", "processing"})


class Role(enum.Enum):
    HEAVY = enum.auto()  # the policy places it
    SOURCE = enum.auto()  # a light task before any heavy one, held until a task that needs it is about to run
    FOLLOWER = enum.auto()  # any other light task: it runs on one of the job's leaders as soon as it can
    OUTSIDE = enum.auto()  # an input that Dask places, which is only watched


@dataclass(eq=False)
class Run:
    """One submitted graph, with what only Dask's side knows of it."""

    client: str
    job: Job = field(default_factory=Job)
    leaders: set[str] = field(default_factory=lambda: {NOBODY})  # the one restriction that its followers share
    published: list[Worker] | None = None  # the policy's list that `leaders` was made from
    pending: int = 0  # heavy tasks and followers that are still to run
    final: dict[str, Any] | None = None  # how far it had come when it ended
    error: str = ""  # of the first task that failed
    redone: int = 0  # tasks that were lost with a worker
    accepted: bool = False  # whether its choice of workers has been checked
    refusal: Exception | None = None
    stalled_since: float | None = None


@dataclass(eq=False, slots=True)
class Entry:
    """The balancer's notes on one task."""

    role: Role
    run: Run
    ticket: Ticket | None = None
    pending: bool = False
    busy: float = 0.0  # seconds that a heavy task's own sources have taken on its worker
    transfer: float = 0.0
    sent: float = 0.0  # when a source was last sent to a worker
    moves: int = 0


def is_placed_by_user(task: TaskState) -> bool:
    return bool(task.worker_restrictions or task.host_restrictions or task.resource_restrictions or task.actor)


def assign_roles(heavy: Iterable[TaskState], new: set[TaskState]) -> dict[TaskState, Role]:
    """Roles for those of the `new` tasks that lead to or from the `heavy` ones. The others are left to Dask.

    A graph without any, which only reads or writes, is all followers.
    """
    if not (roles := dict.fromkeys(heavy, Role.HEAVY)):
        return dict.fromkeys(new, Role.FOLLOWER)

    def spread(role: Role, neighbours: Callable[[TaskState], Iterable[TaskState]]) -> None:
        stack = list(roles)
        while stack:
            for task in neighbours(stack.pop()):
                if task not in roles and task in new:
                    roles[task] = role
                    stack.append(task)

    spread(Role.FOLLOWER, lambda task: task.dependents)
    spread(Role.SOURCE, lambda task: task.dependencies)
    return roles
