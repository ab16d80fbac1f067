"""Runs a graph for the command line: on this machine's threads, or on a cluster."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import dask
import dask.system
from dask.callbacks import Callback
from dask.typing import Key

from gpubio.cluster.work import Placement, run_work


@dataclass(frozen=True)
class Execution:
    """The options that every workload's command shares."""

    threads: int | None = None
    scheduler: str | None = None
    placement: Placement = field(default_factory=Placement)
    quiet: bool = False

    @contextmanager
    def active(self, label: str) -> Iterator[None]:
        """Within the block, ``.compute()`` runs as these options say, with a progress bar named `label`."""
        with dask.config.set(scheduler="threads", num_workers=self.threads or dask.system.CPU_COUNT):
            if self.quiet or not os.isatty(2):
                yield
            else:
                with _Progress(label):
                    yield


def parallelism() -> int:
    """How many tasks would run at once if a graph were computed now. Plans cut their work at least this fine."""
    return int(dask.config.get("num_workers", None) or dask.system.CPU_COUNT)


class _Progress(Callback):
    """A bar that advances by each heavy task's cost."""

    def __init__(self, label: str) -> None:
        self._label = label

    def _start(self, graph: dict[Key, Any]) -> None:
        from tqdm import tqdm

        self._costs = {key: task.args[0].cost for key, task in graph.items() if getattr(task, "func", 0) is run_work}
        shape = "{desc} {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"
        total = sum(self._costs.values())
        self._bar = tqdm(desc=self._label, total=total, bar_format=shape, leave=False, disable=not total)

    def _posttask(self, key: Key, *_: Any) -> None:
        self._bar.update(self._costs.get(key, 0))

    def _finish(self, *_: Any) -> None:
        self._bar.close()
