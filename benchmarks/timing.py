"""Times whole processes, so that a figure includes start-up, reading and writing."""

import os
import platform
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

GPUBIO = [sys.executable, "-m", "gpubio"]
# A process inherits its parent's peak memory, so a small one starts the command.
_LAUNCHER = """
import os, sys, time
start = time.perf_counter()
quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet), 0)
print(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
sys.exit(os.waitstatus_to_exitcode(status))
"""


class Run(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float  # peak resident memory


def run(command: Sequence[object], *, repeats: int = 1, **environment: str) -> Run:
    """Run a command, discarding its standard output, and return the fastest of `repeats` runs."""
    runs = []
    for _ in range(repeats):
        launch = [sys.executable, "-S", "-c", _LAUNCHER, *map(str, command)]
        done = subprocess.run(launch, stdout=subprocess.PIPE, env=os.environ | environment, check=False)
        if done.returncode:
            raise subprocess.CalledProcessError(done.returncode, launch[4:])
        runs.append(Run(*map(float, done.stdout.split())))
    return min(runs)


def machine() -> str:
    """The processor, the kernels' vector width, and how many cores this process may use."""
    from llvmlite.binding import get_host_cpu_name

    from gpubio_kernels.vector import VECTOR_BYTES

    lines = Path("/proc/cpuinfo").read_text().splitlines()
    name = next((line.split(": ")[1] for line in lines if line.startswith("model name")), platform.machine())
    return f"{name} ({get_host_cpu_name()}), {8 * VECTOR_BYTES}-bit vectors, {len(os.sched_getaffinity(0))} cores"
