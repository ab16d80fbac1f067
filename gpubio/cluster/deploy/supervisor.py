"""Keeps a configured cluster up: the scheduler in this process, and each worker as a child, here or over SSH.

A child reads its certificate from standard input and exits when that closes. So no key is kept on a remote machine
or shown in a command line, and no worker outlives this process, however it ends.
"""

import asyncio
import json
import logging
import os
import shlex
import signal
import socket
import sys
import time
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, suppress
from dataclasses import asdict, replace
from pathlib import Path

import dask
import psutil

from gpubio.cluster.deploy.config import ClusterConfig, WorkerConfig, scheduler_host
from gpubio.cluster.deploy.scheduler import running_scheduler
from gpubio.cluster.deploy.serving import first_of
from gpubio.cluster.deploy.slurm import submitted_jobs
from gpubio.cluster.security import Credentials, Role, is_loopback
from gpubio.cluster.state import Running, State, birth
from gpubio.errors import GpubioError

log = logging.getLogger(__name__)

_SSH_OPTIONS = ["-T", "-o", "BatchMode=yes", "-o", "ConnectTimeout=15", "-o", "ServerAliveInterval=15"]
_ROLES: tuple[Role, ...] = ("scheduler", "worker")
_START_LIMIT = 300.0  # seconds to wait for a worker, which on a board includes compiling the kernels
_FIRST_PAUSE, _LONGEST_PAUSE = 1.0, 60.0  # seconds before a worker that has ended is started again


def uses_tls(config: ClusterConfig) -> bool:
    hosts = [scheduler_host(config), *(worker.host for worker in config.workers if worker.host and not worker.ssh)]
    return config.security == "tls" or (config.security == "auto" and not all(map(is_loopback, hosts)))


def worker_command(worker: WorkerConfig, address: str, insecure: bool) -> list[str]:
    arguments = ["-P", "-m", "gpubio", "worker", address, "--supervised", "--name", worker.name]
    for option in ("threads", "memory", "device", "host"):
        if (value := getattr(worker, option)) is not None:
            arguments += [f"--{option}", str(value)]
    arguments += ["--insecure"] * insecure + ["--no-warm"] * (not worker.warm)
    python = worker.python or sys.executable
    if not worker.ssh:
        return [str(Path(python).expanduser()), *arguments]
    quoted = f"~/{shlex.quote(python[2:])}" if python.startswith("~/") else shlex.quote(python)
    return ["ssh", *worker.ssh_options, *_SSH_OPTIONS, "--", worker.ssh, f"exec {quoted} {shlex.join(arguments)}"]


class _Child:
    """One configured worker, started again whenever it ends."""

    def __init__(self, name: str, command: list[str], credentials: Credentials | None, logs: Path) -> None:
        self.name, self._command, self._log = name, command, logs / f"{name}.log"
        self._greeting = json.dumps(credentials and asdict(credentials)).encode() + b"\n"
        self.joined = False
        self.tried = asyncio.Event()  # set when its first start has come to something

    async def keep(self) -> None:
        self._log.write_bytes(b"")
        pause = _FIRST_PAUSE
        while True:
            started = time.monotonic()
            try:
                cause = await self._run()
            except OSError as error:
                cause = f"{self._command[0]}: {error.strerror}"
            pause = _FIRST_PAUSE if time.monotonic() - started > _LONGEST_PAUSE else min(2 * pause, _LONGEST_PAUSE)
            what = "ended" if self.joined else "did not start"
            log.warning("worker %s %s: %s (its log is %s). It will be tried again.", self.name, what, cause, self._log)
            self.joined = False
            self.tried.set()
            await asyncio.sleep(pause)

    async def _run(self) -> str:
        pipe = asyncio.subprocess.PIPE
        with self._log.open("ab") as stream:
            # In a session of its own, so that Ctrl-C reaches only this process, which then ends things in order.
            process = await asyncio.create_subprocess_exec(
                *self._command, stdin=pipe, stdout=pipe, stderr=stream, start_new_session=True
            )
        assert process.stdin and process.stdout
        try:
            process.stdin.write(self._greeting)
            recent = b""  # the word may arrive in pieces
            while block := await process.stdout.read(1 << 16):
                if b"ready\n" in (recent := recent[-5:] + block) and not self.joined:
                    log.info("worker %s joined", self.name)
                    self.joined = True
                    self.tried.set()
                with self._log.open("ab") as stream:
                    stream.write(block)
            status = await process.wait()
        finally:
            process.stdin.close()
            with suppress(TimeoutError):
                await asyncio.wait_for(process.wait(), 8)
            if process.returncode is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                await process.wait()
        lines = self._log.read_text(errors="replace").strip().splitlines()
        said = lines[-1].removeprefix("gpubio: error: ").strip(" .") if lines and status > 0 else ""
        return said or (f"killed by signal {-status}" if status < 0 else f"exit status {status}")


async def supervise(stop: asyncio.Event, config: ClusterConfig, state: State, ready: Callable[[str], None]) -> None:
    """Run the cluster until `stop`. `ready` gets its address once each worker has joined or failed."""
    encrypted, insecure = uses_tls(config), config.security == "insecure"
    own, theirs = (Credentials.load(state.certificates, role) if encrypted else None for role in _ROLES)
    async with AsyncExitStack() as stack:
        stack.enter_context(state.claim())
        if (patience := config.scheduler.wait_for_workers) is not None:
            stack.enter_context(dask.config.set({"gpubio.wait-for-workers": patience}))
        scheduler = await stack.enter_async_context(
            running_scheduler(scheduler_host(config), config.scheduler.port, config.scheduler.dashboard, own, insecure)
        )
        address = scheduler.address
        running = Running(address, scheduler.dashboard_url, socket.gethostname(), os.getpid(), birth(psutil.Process()))
        state.record(running)
        for group in config.slurm:
            await stack.enter_async_context(submitted_jobs(group, address, state, encrypted, insecure))
        children = [_Child(w.name, worker_command(w, address, insecure), theirs, state.logs) for w in config.workers]

        async def announce() -> None:
            with suppress(TimeoutError):
                await asyncio.wait_for(asyncio.gather(*(child.tried.wait() for child in children)), _START_LIMIT)
            for child in children:
                if not child.tried.is_set():
                    log.warning("worker %s has not joined yet", child.name)
            if not config.slurm and all(child.tried.is_set() and not child.joined for child in children):
                raise GpubioError(f"{state.configuration}: no worker started, so the cluster is not up.")
            if scheduler.dashboard_url:
                log.info("dashboard at %s", scheduler.dashboard_url)
            ready(address)
            state.record(replace(running, ready=True))
            await scheduler.finished()

        keepers: list[Awaitable[None]] = [child.keep() for child in children]
        await first_of(stop.wait(), announce(), *keepers)
