"""A record of which worker, thread and device ran each heavy task, and when.

A task in this process finds the open timelines in its context. One that is sent to a cluster carries their names, and
its worker answers with an event, which Dask delivers ahead of the task's result.
"""

import os
import threading
import time
import weakref
from collections.abc import Callable
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from gpubio.display import card
from gpubio.runtime import clients

if TYPE_CHECKING:
    import pandas as pd

    from gpubio.graph.work import Work

_TOPIC = "gpubio-timeline"
_COLUMNS = {"worker": str, "device": str, "thread": int, "kind": str, "cost": float, "start": float, "end": float}

_open: ContextVar[tuple[str, ...]] = ContextVar("open timelines", default=())
_by_name: "weakref.WeakValueDictionary[str, Timeline]" = weakref.WeakValueDictionary()
_listening: "weakref.WeakSet[Any]" = weakref.WeakSet()


class Timeline:
    """Records the heavy tasks that are computed within its ``with`` block, on this machine or on a cluster.

    Reading, merging and writing are not recorded. A task that a cluster ran twice is there twice.

    Examples
    --------
    >>> with gpubio.Timeline() as timeline:
    ...     lengths = gpubio.map_chunks(len, ["GATTACA", "GGC"], cost=len).compute()
    >>> sorted(timeline.tasks.cost)
    [3.0, 7.0]
    """

    def __init__(self) -> None:
        self._name, self._origin = os.urandom(16).hex(), time.monotonic()
        # Each row, by its worker's clock, and when it arrived by ours. Every client of a cluster hears of it.
        self._rows: dict[tuple[Any, ...], float] = {}
        _by_name[self._name] = self

    def __enter__(self) -> "Timeline":
        _open.set((*_open.get(), self._name))
        return self

    def __exit__(self, *_: object) -> None:
        _open.set(tuple(name for name in _open.get() if name != self._name))

    def __len__(self) -> int:
        return len(self._rows)

    def __repr__(self) -> str:
        return f"<Timeline: {len(self):,} tasks>"

    def _repr_html_(self) -> str:
        return card("Timeline", {"tasks": len(self)}, self.shares if self._rows else None)

    @property
    def tasks(self) -> "pd.DataFrame":
        """A row for each task: ``worker``, ``device``, ``thread``, ``kind``, ``cost``, ``start`` and ``end``.

        The device is ``"CPU"`` or a GPU's name. Each kind has its own unit of cost. Times are seconds since the
        timeline was made.
        """
        import pandas as pd

        rows = [(*row, arrival) for row, arrival in self._rows.copy().items()]
        frame = pd.DataFrame(rows, columns=[*_COLUMNS, "arrival"]).astype(_COLUMNS | {"arrival": float})
        # Clocks differ between machines. A worker's is set by the report that reached us soonest.
        offset = (frame.pop("arrival") - frame.end).groupby(frame.worker).transform("min") - self._origin
        frame = frame.assign(start=frame.start + offset, end=frame.end + offset)
        frame = frame.sort_values("start", ignore_index=True)
        return frame.assign(thread=frame.groupby("worker").thread.rank(method="dense").astype(int) - 1)

    @property
    def shares(self) -> "pd.DataFrame":
        """A row for each ``worker`` and ``device``: its ``tasks``, their ``seconds``, and its ``share`` of the work.

        Shares are of cost, and sum to 1. Kinds of task are weighed by the time that they took.
        """
        tasks = self.tasks
        seconds = tasks.end - tasks.start
        cost = tasks.cost.where(tasks.cost.groupby(tasks.kind).transform("sum") > 0, 1)
        work = cost / cost.groupby(tasks.kind).transform("sum") * seconds.groupby(tasks.kind).transform("sum")
        parts = tasks[["worker", "device"]].assign(tasks=1, seconds=seconds, share=work / work.sum())
        return parts.groupby(["worker", "device"], as_index=False).sum()


def for_cluster() -> dict[str, Any]:
    """What a task that is being sent away must carry to be recorded."""
    if not (names := _open.get()):
        return {}
    for client in clients.running():
        if client not in _listening:
            _listening.add(client)
            client.subscribe_topic(_TOPIC, _on_event)
    return {"_timelines": names}


def recorded(work: "Work", function: Callable[..., Any]) -> Callable[..., Any]:
    """`function`, which takes a device first, made to report to the timelines that its task belongs to."""
    if not (names := getattr(work, "_timelines", None) or _open.get()):
        return function

    def timed(device: Any, *args: Any) -> Any:
        start = time.monotonic()
        result = function(device, *args)
        place = ("CPU" if device is None else device.specification.name, threading.get_native_id())
        _report(names, (*place, work.kind, float(work.cost), start, time.monotonic()))
        return result

    return timed


def _report(names: tuple[str, ...], row: tuple[Any, ...]) -> None:
    if worker := clients.current_worker():
        worker.log_event(_TOPIC, {"names": names, "row": (str(worker.name), *row)})
        return
    _keep(names, (os.uname().nodename, *row))


def _on_event(event: tuple[float, dict[str, Any]]) -> None:
    _keep(event[1]["names"], event[1]["row"])


def _keep(names: tuple[str, ...], row: tuple[Any, ...]) -> None:
    for name in names:
        if (timeline := _by_name.get(name)) is not None:
            timeline._rows.setdefault(tuple(row), time.monotonic())
