"""The tasks that workloads build their graphs from: heavy ones, and those that touch a path."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gpubio.errors import GpubioError, UsageError
from gpubio.graph.nodes import Key, Task
from gpubio.graph.remote import ask_client
from gpubio.graph.work import Submitted, Work
from gpubio.runtime import timeline
from gpubio.runtime.clients import current_worker
from gpubio.runtime.devices import run_on_device


@dataclass(frozen=True)
class Location(Submitted):
    """A file or store, with a mark that tells it from another of the same path on another machine."""

    path: str
    mark: tuple[int, ...] | None  # None if it did not exist yet


def work_task(key: Key | None, work: Work, function: Callable[..., Any], *args: Any) -> Task:
    """A heavy task, which calls ``function(device, *args)``. The worker picks `device`; None is its CPU.

    The task may run twice, so anything that it writes must come out the same each time.
    """
    return Task(key, run_work, work, function, *args)


def run_work(work: Work, function: Callable[..., Any], *args: Any) -> Any:
    if work.placement.workers and not current_worker():
        raise UsageError("workers are named, but the job is not running on a cluster. Call gpubio.connect() first.")
    return run_on_device(work, timeline.recorded(work, function), *args)


def file_task(key: Key | None, path: str, function: Callable[..., Any], *args: Any) -> Task:
    """A light task, which calls ``function(path, *args)`` on the file or store at the absolute `path`.

    A worker that does not see the very same one has the client make the call. The task may run twice.
    """
    return Task(key, run_with_file, Location(path, _mark(path)), function, *args)


def run_with_file(location: Location, function: Callable[..., Any], *args: Any) -> Any:
    if current_worker() and (location.mark is None or location.mark != _mark(location.path)):
        obstacle = f"{location.path}: worker {current_worker().name} cannot see it"
        return ask_client(obstacle, _run_where_planned, location, function, *args)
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
