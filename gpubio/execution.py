"""Runs a graph for the command line: on this machine's threads, or on a cluster."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any

from gpubio.errors import UsageError
from gpubio.graph.work import Placement
from gpubio.runtime import devices, progress, threads


@dataclass(frozen=True)
class Execution:
    """The options that every workload's command shares."""

    threads: int | None = None
    scheduler: str | None = None
    placement: Placement = field(default_factory=Placement)
    quiet: bool = False
    input: str = ""  # what the command was given, for the dashboard

    @contextmanager
    def active(self, label: str) -> Iterator[None]:
        """Within the block, ``.compute()`` runs as these options say, with a progress bar named `label`."""
        if self.placement.workers and not self.scheduler:
            raise UsageError("--workers names workers of a cluster, so it needs --scheduler.")
        visible = not self.quiet and os.isatty(2)
        with ExitStack() as stack:
            stack.enter_context(threads.using(self.threads))
            if self.scheduler:
                stack.enter_context(self._on_cluster(self.scheduler, label, visible))
            else:
                devices.announce(self.placement.device)
                if visible:
                    stack.enter_context(progress.on_terminal(label))
            yield

    @contextmanager
    def _on_cluster(self, scheduler: str, label: str, visible: bool) -> Iterator[None]:
        import dask

        from gpubio.cluster.connection import session

        def get(graph: Any, keys: Any, **_: Any) -> Any:
            with progress.terminal_bar(label, visible) as bar:
                return cluster.get(graph, keys, lambda job: bar.update(job["progress"] - bar.n))

        with (
            session(scheduler) as cluster,
            cluster.command(label, self.input, self.placement),
            dask.config.set({"scheduler": get, "gpubio.cluster-threads": cluster.check(self.placement)}),
        ):
            yield
