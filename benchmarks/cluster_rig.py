"""Clusters of real processes on loopback, and work whose speed is simulated, for benchmarks and tests."""

import os
import random
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import psutil

from gpubio.cluster.connection import session

ROOT = Path(__file__).parent.parent
GPUBIO = (sys.executable, "-m", "gpubio")


def simulate(cost: float) -> tuple[float, str]:
    """Take as long as this worker's simulated speed says. Returns the cost and the worker's name."""
    from distributed import get_worker

    time.sleep(cost / float(os.environ.get("SIMULATED_SPEED", 1)))
    return cost, str(get_worker().name)


def uneven_costs(count: int, total: float, seed: int = 0) -> list[float]:
    """Log-normal costs: of 200, the largest is about 80 times the smallest."""
    rng = random.Random(seed)
    costs = [rng.lognormvariate(0, 0.8) for _ in range(count)]
    scale = total / sum(costs)
    return [cost * scale for cost in costs]


class Rig:
    """Starts processes, and kills them and their children when its block ends."""

    def __init__(self, environment: Mapping[str, str] | None = None, stderr: IO[str] | None = None) -> None:
        self._stderr = stderr
        path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
        self.environment = {**os.environ, "PYTHONPATH": path, **(environment or {})}
        self.processes: list[subprocess.Popen[str]] = []
        self.workers: dict[str, subprocess.Popen[str]] = {}
        self.address = ""

    def __enter__(self) -> "Rig":
        return self

    def __exit__(self, *_: object) -> None:
        for process in reversed(self.processes):
            with suppress(psutil.NoSuchProcess):
                for child in psutil.Process(process.pid).children(recursive=True) if process.poll() is None else ():
                    child.kill()
            process.kill()
            process.wait()
            for stream in filter(None, (process.stdout, process.stderr)):
                stream.close()

    def start(
        self, command: Sequence[Any], environment: Mapping[str, Any] | None = None, **options: Any
    ) -> "subprocess.Popen[str]":
        variables = {**self.environment, **{name: str(value) for name, value in (environment or {}).items()}}
        options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": self._stderr, **options}
        self.processes.append(subprocess.Popen(list(map(str, command)), env=variables, text=True, **options))
        return self.processes[-1]

    def start_scheduler(self, *arguments: Any, prefix: Sequence[str] = (), **options: Any) -> "subprocess.Popen[str]":
        arguments = arguments or ("--no-dashboard",)
        self.scheduler = self.start([*prefix, *GPUBIO, "scheduler", "--port", 0, *arguments], **options)
        assert self.scheduler.stdout
        self.address = self.scheduler.stdout.readline().strip()
        assert self.address, "the scheduler did not start"
        return self.scheduler

    def start_worker(
        self, name: str, speed: float = 1, *arguments: Any, program: Sequence[Any] = GPUBIO, **options: Any
    ) -> "subprocess.Popen[str]":
        arguments = arguments or ("--no-warm", "--device", "cpu")
        environment = {"SIMULATED_SPEED": speed, **options.pop("environment", {})}
        command = [*program, "worker", self.address, "--name", name, "--threads", 1, *arguments]
        self.workers[name] = self.start(command, environment, **options)
        return self.workers[name]

    def status(self) -> dict[str, Any]:
        with session(self.address) as connected:
            return connected.settled_status()

    def wait_for_workers(self, *names: str, seconds: float = 600) -> None:
        deadline = time.monotonic() + seconds
        with session(self.address) as connected:
            while missing := set(names or self.workers) - {
                worker["name"] for worker in connected.settled_status()["workers"] if worker["state"] != "warming up"
            }:
                assert time.monotonic() < deadline, f"{missing} did not join"
                assert all(self.workers[name].poll() is None for name in missing & set(self.workers)), "a worker ended"
                time.sleep(0.1)
