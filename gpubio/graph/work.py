"""The tasks that workloads build their graphs from.

Graph optimisation drops annotations, so what a scheduler must know of a task travels as its first argument.
"""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, get_args

from dask.task_spec import Task
from dask.typing import Key

import gpubio
from gpubio.errors import GpubioError, UsageError
from gpubio.runtime import progress, timeline
from gpubio.runtime.devices import run_on_device

DeviceChoice = Literal["auto", "cpu", "gpu"]

progress.show_in_notebook()  # a plain ``compute()`` has no other hook, and no graph of ours exists before this import


@dataclass(frozen=True, init=False)
class Placement:
    """Where the user lets a job run. No workers named means any."""

    device: DeviceChoice
    workers: tuple[str, ...]

    def __init__(self, device: DeviceChoice = "auto", workers: Iterable[str] | None = None) -> None:
        if device not in get_args(DeviceChoice):
            raise UsageError(f"device must be one of {', '.join(get_args(DeviceChoice))}, not {device!r}.")
        names = workers.split(",") if isinstance(workers, str) else workers or ()
        self.__dict__.update(device=device, workers=tuple(filter(None, (str(name).strip() for name in names))))


class _Envoy:
    """Sets up the cluster that it is sent to, which is why a plain ``compute()`` needs no preparation.

    A client pickles a graph just before it submits it, and the scheduler unpickles it just before it runs it.
    """

    def __getstate__(self) -> dict[str, Any]:
        if "distributed" in sys.modules:
            from gpubio.cluster.relay import serve_files

            serve_files()
        return self.__dict__ | timeline.for_cluster()

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        if "distributed" in sys.modules:
            from gpubio.cluster.balancer import install_here

            install_here()


@dataclass(frozen=True)
class Work(_Envoy):
    """What one heavy task needs."""

    kind: str  # tasks of one kind run at about one speed, in cost per second, on a given worker
    cost: float  # in a unit of the kind's choosing, such as matrix cells
    placement: Placement = field(default_factory=Placement)
    memory: int = 0  # bytes at its peak, inputs included
    gpu: bool = False  # whether the function can use a GPU
    version: str = field(default_factory=lambda: gpubio.__version__, init=False, repr=False)  # of the submitter


@dataclass(frozen=True)
class Location(_Envoy):
    """A file or store, with a mark that tells it from another of the same path on another machine."""

    path: str
    mark: tuple[int, ...] | None  # None if it did not exist yet


def work_task(key: Key, work: Work, function: Callable[..., Any], *args: Any) -> Task:
    """A heavy task, which calls ``function(device, *args)``. The worker picks `device`; None is its CPU.

    The task may run twice, so anything that it writes must come out the same each time.
    """
    return Task(key, run_work, work, function, *args)


def run_work(work: Work, function: Callable[..., Any], *args: Any) -> Any:
    if work.placement.workers and not _on_worker():
        raise UsageError("workers are named, but the job is not running on a cluster. Call gpubio.connect() first.")
    return run_on_device(work, timeline.recorded(work, function), *args)


def find_work(spec: Any) -> Work | None:
    """What a task says that it needs, even if Dask has fused it with others."""
    found = list(_works(spec))
    if len(found) < 2:
        return found[0] if found else None
    first = found[0]
    cost = sum(work.cost for work in found if work.kind == first.kind)
    kind = "+".join(dict.fromkeys(work.kind for work in found))
    memory, gpu = max(work.memory for work in found), any(work.gpu for work in found)
    return replace(first, kind=kind, cost=cost, memory=memory, gpu=gpu)


def _works(spec: Any) -> Iterator[Work]:
    stack = [spec]
    while stack:
        if isinstance(task := stack.pop(), Task):
            if task.func is run_work:
                yield task.args[0]
            stack.extend(task.args[0].values() if task.has_subgraph() else task.args)


def file_task(key: Key, path: str, function: Callable[..., Any], *args: Any) -> Task:
    """A light task, which calls ``function(path, *args)`` on the file or store at the absolute `path`.

    A worker that does not see the very same one has the client make the call. The task may run twice.
    """
    return Task(key, run_with_file, Location(path, _mark(path)), function, *args)


def run_with_file(location: Location, function: Callable[..., Any], *args: Any) -> Any:
    if _on_worker() and (location.mark is None or location.mark != _mark(location.path)):
        from gpubio.cluster.relay import ask_client

        return ask_client(location.path, _run_where_planned, location, function, *args)
    return _run_where_planned(location, function, *args)


def _run_where_planned(location: Location, function: Callable[..., Any], *args: Any) -> Any:
    _require_unchanged(location)
    result = function(location.path, *args)
    _require_unchanged(location)
    return result


def _require_unchanged(location: Location) -> None:
    """Tasks that read an input before and after it was replaced would mix the two."""
    path = Path(location.path)
    if location.mark is None or (path.is_dir() and not (path / "zarr.json").exists()):  # tasks write to such a folder
        return
    if (mark := _mark(location.path)) != location.mark:
        raise GpubioError(f"{location.path}: it was {'changed' if mark else 'removed'} after the job was planned.")


def _mark(path: str) -> tuple[int, ...] | None:
    # A store's folder changes whenever a chunk is added, but its root metadata does not.
    for anchor in (Path(path, "zarr.json"), Path(path)):
        with suppress(OSError):
            status = anchor.stat()
            return status.st_ino, status.st_size, status.st_mtime_ns
    return None


def _on_worker() -> bool:
    if distributed := sys.modules.get("distributed"):
        with suppress(ValueError, AttributeError):  # not on a worker, or another thread is still importing it
            return distributed.get_worker() is not None
    return False
