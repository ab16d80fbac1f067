"""Runs a graph for the command line: on this machine's threads, or on a cluster."""

import getpass
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import dask
import dask.system
import dask.threaded

from gpubio.errors import UsageError
from gpubio.graph.work import Placement
from gpubio.runtime import devices
from gpubio.runtime.progress import TerminalProgress, terminal_bar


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
        if self.placement.workers and not self.scheduler:
            raise UsageError("--workers names workers of a cluster, so it needs --scheduler.")
        visible = not self.quiet and os.isatty(2)
        with ExitStack() as stack:
            stack.enter_context(dask.config.set(num_workers=self.threads or dask.system.CPU_COUNT))
            if self.scheduler:
                stack.enter_context(self._on_cluster(self.scheduler, label, visible))
            else:
                devices.announce(self.placement.device)
                # Not by its name, for which Dask would import distributed to look for a client.
                stack.enter_context(dask.config.set(scheduler=dask.threaded.get))
                if visible:
                    stack.enter_context(TerminalProgress(label))
            yield

    @contextmanager
    def _on_cluster(self, scheduler: str, label: str, visible: bool) -> Iterator[None]:
        from gpubio.cluster.connection import session

        def get(graph: Any, keys: Any, **_: Any) -> Any:
            with terminal_bar(label, visible) as bar:
                return cluster.get(graph, keys, lambda job: bar.update(job["progress"] - bar.n))

        with session(scheduler, _signed(label)) as cluster:
            threads = cluster.check(self.placement)
            with dask.config.set({"scheduler": get, "gpubio.cluster-threads": threads}):
                yield


def parallelism() -> int:
    """How many tasks would run at once if a graph were computed now. Plans cut their work at least this fine."""
    return cluster_threads() or int(dask.config.get("num_workers", None) or dask.system.CPU_COUNT)


def cluster_threads() -> int:
    """The threads of the cluster that a graph would run on now, or 0 if it would run here."""
    if threads := dask.config.get("gpubio.cluster-threads", None):
        return int(threads)
    if "distributed" in sys.modules and dask.config.get("scheduler", None) in ("dask.distributed", "distributed"):
        with suppress(ValueError):  # it has been closed
            client = sys.modules["distributed"].get_client()
            if client.status == "running" and not client.asynchronous and (threads := sum(client.nthreads().values())):
                return int(threads)
    return 0


def _signed(label: str) -> str:
    with suppress(KeyError, OSError):  # a user without a name
        return f"{label} ({getpass.getuser()})"
    return label
