"""Progress bars: one for a terminal, which commands ask for, and one for notebooks, which shows itself."""

import contextvars
import functools
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

from gpubio.runtime import clients

if TYPE_CHECKING:
    from gpubio.graph.nodes import Key
    from gpubio.graph.work import Work

_TICK = 0.25  # seconds between looks at the work
_DELAY = 1.0  # seconds of work before a notebook shows a bar
_LULL = 1.0  # seconds without a graph that end a job; some jobs are several graphs


class Tally:
    """How far a graph on this machine's threads has come.

    Each kind of task has its own unit of cost, so kinds count by their number of tasks, and tasks within one by cost.
    """

    def __init__(self, works: Mapping["Key", "Work"]) -> None:
        totals: dict[str, tuple[int, float]] = {}
        for work in works.values():
            tasks, cost = totals.get(work.kind, (0, 0.0))
            totals[work.kind] = (tasks + 1, cost + work.cost)
        self._parts = {}
        for key, work in works.items():
            tasks, cost = totals[work.kind]
            self._parts[key] = (tasks * work.cost / cost if cost else 1) / len(works)
        self.label, self.tasks, self.done = ", ".join(sorted(totals)), len(works), 0.0

    def finish(self, key: "Key") -> None:
        self.done = min(self.done + self._parts.pop(key, 0.0), 1.0)


_running: dict[int, Tally] = {}
_listeners: list[Callable[[Tally | None], None]] = []  # told when a graph begins or advances, and None when it ends


def begin(graph: int, works: Mapping["Key", "Work"]) -> None:
    _running[graph] = Tally(works)
    _tell(_running[graph])


def advance(graph: int, key: "Key") -> None:
    if tally := _running.get(graph):
        tally.finish(key)
        _tell(tally)


def end(graph: int) -> None:
    if _running.pop(graph, None):
        _tell(None)


def _tell(tally: Tally | None) -> None:
    for listener in _listeners:
        listener(tally)


def terminal_bar(label: str, visible: bool = True) -> Any:
    """A bar on standard error that runs from 0 to 1."""
    from tqdm import tqdm

    shape = "{desc} {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"
    return tqdm(desc=label, total=1.0, bar_format=shape, leave=False, disable=not visible)


@contextmanager
def on_terminal(label: str) -> Iterator[None]:
    """Within the block, each graph on this machine's threads has a bar."""
    bars: list[Any] = []

    def changed(tally: Tally | None) -> None:
        if not bars:
            bars.append(terminal_bar(label))
        if tally:
            bars[0].update(tally.done - bars[0].n)
        else:
            bars.pop().close()

    _listeners.append(changed)
    try:
        yield
    finally:
        _listeners.remove(changed)


class NotebookProgress:
    """One bar for a cell, kept up by a thread that lives as long as the cell runs. It is plain HTML, not a widget."""

    def __init__(self) -> None:
        self._over, self._drawing = threading.Event(), threading.Lock()
        self._handle: Any = None
        self._last_seen = 0.0

    def changed(self, tally: Tally | None) -> None:
        self._last_seen = time.monotonic()

    def begin_cell(self, *_: object) -> None:
        self.end_cell()
        self._over = threading.Event()
        # In a copy of this context, the kernel knows which cell the thread's output belongs to.
        arguments = (self._watch, self._over)
        threading.Thread(target=contextvars.copy_context().run, args=arguments, name="progress", daemon=True).start()

    def end_cell(self, *_: object) -> None:
        with self._drawing:
            self._over.set()
            self._erase()
            self._handle = None

    def _watch(self, over: threading.Event) -> None:
        import dask

        began = None
        while not over.wait(_TICK):
            jobs = self._jobs() if dask.config.get("gpubio.progress", True) else []
            now = time.monotonic()
            with self._drawing:
                if over.is_set():
                    return
                if jobs:
                    self._last_seen, began = now, began or now - _TICK
                    if now - began >= _DELAY:
                        self._draw("".join(_html(label, done, now - began) for label, done in jobs))
                elif began and now - self._last_seen > _LULL:
                    began = None
                    self._erase()

    def _jobs(self) -> list[tuple[str, float]]:
        jobs = [(tally.label, tally.done) for tally in list(_running.values())]
        with suppress(Exception):  # no cluster, or trouble with it, which the computation itself will report
            # Only clients that have sent our tasks: another's scheduler would log each question as an error.
            for client in list(clients.prepared):
                if not client.asynchronous and any(each.status == "pending" for each in list(client.futures.values())):
                    status = client.sync(client.scheduler.gpubio_status, client=client.id, callback_timeout=5)
                    jobs += [(_describe(job), job["progress"]) for job in status["jobs"]]
        return jobs

    def _draw(self, html: str) -> None:
        from IPython.display import DisplayHandle

        if self._handle is None:
            self._handle = DisplayHandle()
            self._handle.display({"text/html": html}, raw=True)
        else:
            self._handle.update({"text/html": html}, raw=True)

    def _erase(self) -> None:
        if self._handle is not None:
            self._draw("")


def _describe(job: Mapping[str, Any]) -> str:
    return f"{job['label']} on the cluster" + ("" if job["state"] == "running" else f", {job['state']}")


def _html(label: str, done: float, seconds: float) -> str:
    from html import escape

    bar = f'<progress max="1" value="{done:.3f}" style="width:16em;vertical-align:middle"></progress>'
    return f"<div>{bar} {done:.0%} &middot; {int(seconds) // 60}:{int(seconds) % 60:02} &middot; {escape(label)}</div>"


@functools.cache
def show_in_notebook() -> None:
    """If this process is a notebook's kernel, give its long computations a bar from now on."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if shell is not None and hasattr(shell, "kernel"):
        progress = NotebookProgress()
        _listeners.append(progress.changed)
        shell.events.register("pre_run_cell", progress.begin_cell)
        shell.events.register("post_run_cell", progress.end_cell)
        progress.begin_cell()
