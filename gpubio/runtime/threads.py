"""How many tasks run at once: on this machine's threads, or on a cluster's."""

import functools
import logging
import math
import os
import resource
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

log = logging.getLogger(__name__)
_ADDRESS_SPACE = 200 << 20  # bytes for a thread: its stack, its allocator's arena, and a task's arrays
_DESCRIPTORS, _SPARE_DESCRIPTORS = 4, 24  # for a thread, and for the process

_choices: dict[object, int] = {}  # of the open `using` blocks, which on different threads may end in any order


@functools.cache
def cores() -> int:
    """Those that this process may use."""
    count = len(os.sched_getaffinity(0))
    with suppress(OSError, ValueError):  # there is no quota
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        count = min(count, math.ceil(int(quota) / int(period)))
    return count


def within_limits(wanted: int) -> int:
    """As many of the `wanted` threads as this process's limits leave room for."""
    space, files = (resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_NOFILE))
    room = {
        "address space (ulimit -v)": (space, space // _ADDRESS_SPACE - 4),  # the libraries take the rest
        "open files (ulimit -n)": (files, (files - _SPARE_DESCRIPTORS) // _DESCRIPTORS),
    }
    for name, (limit, most) in room.items():
        if limit != resource.RLIM_INFINITY and max(most, 1) < wanted:
            log.info(f"using {max(most, 1)} of {wanted} threads, because of the limit on {name}")
            wanted = max(most, 1)
    return wanted


@contextmanager
def using(count: int | None) -> Iterator[None]:
    """Within the block, graphs on this machine get `count` threads, or one a core, even if a client is open."""
    _choices[block := object()] = within_limits(count or cores())
    try:
        with configured() if "dask" in sys.modules else nullcontext():
            yield
    finally:
        del _choices[block]


def _chosen() -> int | None:
    return [None, *_choices.values()][-1]


@contextmanager
def configured() -> Iterator[None]:
    """Tell Dask what was chosen, which `using` cannot do if Dask is first imported within its block."""
    import dask
    from dask.threaded import get

    settings: dict[str, Any] = {}
    if (chosen := _chosen()) and not dask.config.get("gpubio.cluster-threads", None):
        settings = {"num_workers": chosen, "scheduler": get}
    elif "distributed" not in sys.modules and not dask.config.get("scheduler", None):
        settings = {"scheduler": get}  # or Dask would import distributed, to look for a client
    # The configuration is shared by all threads, so it is left alone where it is already right.
    with dask.config.set({name: value for name, value in settings.items() if dask.config.get(name, None) != value}):
        yield


def _setting(name: str) -> Any:
    return sys.modules["dask"].config.get(name, None) if "dask" in sys.modules else None


def parallelism() -> int:
    """How many tasks would run at once if a graph were computed now. Plans cut their work at least this fine."""
    return cluster_threads() or _chosen() or int(_setting("num_workers") or cores())


def cluster_threads() -> int:
    """The threads of the cluster that a graph would run on now, or 0 if it would run here."""
    if count := _setting("gpubio.cluster-threads"):
        return int(count)
    if "distributed" in sys.modules and _setting("scheduler") in ("dask.distributed", "distributed"):
        with suppress(ValueError):  # it has been closed
            client = sys.modules["distributed"].get_client()
            if client.status == "running" and not client.asynchronous and (count := sum(client.nthreads().values())):
                return int(count)
    return 0
