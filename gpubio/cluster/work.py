"""The tasks that workloads build their graphs from.

Graph optimisation drops annotations, so what a scheduler must know of a task travels as its first argument.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, get_args

from dask.task_spec import Task
from dask.typing import Key

from gpubio.cluster.devices import run_on_device
from gpubio.errors import UsageError

DeviceChoice = Literal["auto", "cpu", "gpu"]


@dataclass(frozen=True)
class Placement:
    """Where the user lets a job run. No workers named means any."""

    device: DeviceChoice = "auto"
    workers: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.device not in get_args(DeviceChoice):
            raise UsageError(f"device must be one of {', '.join(get_args(DeviceChoice))}, not {self.device!r}.")


@dataclass(frozen=True)
class Work:
    """What one heavy task needs."""

    kind: str  # tasks of one kind run at about one speed, in cost per second, on a given worker
    cost: float  # in a unit of the kind's choosing, such as matrix cells
    placement: Placement = Placement()
    memory: int = 0  # bytes at its peak, inputs included
    gpu: bool = False  # whether the function can use a GPU


def work_task(key: Key, work: Work, function: Callable[..., Any], *args: Any) -> Task:
    """A heavy task, which calls ``function(device, *args)``. The worker picks `device`; None is its CPU.

    The task may run twice, so anything that it writes must come out the same each time.
    """
    return Task(key, run_work, work, function, *args)


def run_work(work: Work, function: Callable[..., Any], *args: Any) -> Any:
    return run_on_device(work, function, *args)


def file_task(key: Key, path: str, function: Callable[..., Any], *args: Any) -> Task:
    """A light task, which calls ``function(path, *args)`` and so must run where the absolute `path` is visible."""
    return Task(key, run_with_file, path, function, *args)


def run_with_file(path: str, function: Callable[..., Any], *args: Any) -> Any:
    return function(path, *args)
