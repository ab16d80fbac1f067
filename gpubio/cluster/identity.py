"""What a process tells the cluster about itself."""

import platform
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import dask

import gpubio
from gpubio.runtime import devices

WARMING = "gpubio_warming"  # in a worker's heartbeat: whether it is still preparing its kernels
_GPU_PROMISE = 50  # how many CPU threads a card is guessed to be worth, until it is measured


def versions() -> dict[str, str]:
    """What must be the same on every machine: code that is pickled under one version can crash another."""
    python = f"{sys.version_info.major}.{sys.version_info.minor}"
    return {"Python": python, "Dask": dask.__version__, "gpubio": gpubio.__version__}


def mismatch(theirs: Mapping[str, str], schedulers: Mapping[str, str]) -> str | None:
    """The end of a sentence about the first difference, if there is one."""
    for name, version in theirs.items():
        if version != schedulers.get(name, version):
            return f"has {name} {version}, but the scheduler has {name} {schedulers[name]}"
    return None


def describe(machine: str = "") -> dict[str, Any]:
    """This process as a worker. `machine` is the name that it shares with the workers that were started with it."""
    gpu = next(iter(devices.this_machine().usable()), None)
    return {
        "versions": versions(),
        "machine": machine,
        "architecture": platform.machine(),
        "device": gpu.title if gpu else _cpu_name(),
        "gpu": bool(gpu),
        "choices": gpu.choices if gpu else [],
        "gpu_memory": gpu.memory // 2 if gpu else 0,  # for running tasks; resident data has the rest
        "promise": _pace() * (_GPU_PROMISE if gpu and gpu.is_gpu else 1),
    }


def _cpu_name() -> str:
    with suppress(OSError):  # boards have a name of their own, and none for the processor
        return Path("/proc/device-tree/model").read_text(errors="replace").strip("\0\n ")
    with suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text(errors="replace").splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return f"{platform.machine()} CPU"


def _pace() -> float:
    """Rounds of a small loop per second: crude, but enough to tell a server from a board."""
    start, rounds = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - start) < 0.03:
        rounds += 1
        sum(range(1000))
    return max(rounds, 1) / elapsed
