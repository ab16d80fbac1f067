"""Starts a machine's workers: one for its CPU, in this process, and a process for each GPU."""

import asyncio
import logging
import os
import socket
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from typing import Any

import dask.system
import distributed
import distributed.system
from distributed import Nanny, Security, WorkerPlugin
from distributed.core import rpc
from distributed.utils import get_ip

from gpubio.cluster import identity
from gpubio.cluster.addresses import Address, Unreachable, bracketed, knock
from gpubio.cluster.connection import scheduler_versions
from gpubio.cluster.deploy.serving import briefly, cannot_listen, first_of, in_background
from gpubio.cluster.security import check_exposure, is_loopback, resolve
from gpubio.errors import GpubioError
from gpubio.graph.work import DeviceChoice
from gpubio.runtime import devices
from gpubio_kernels.gpu.adapters import Adapter
from gpubio_kernels.gpu.cuda import driver

log = logging.getLogger(__name__)

GPU_THREADS = 3  # one computes while the others prepare a chunk and unpack a result
# Dask would ask NVML about the first entry of CUDA_VISIBLE_DEVICES, and fail on some that CUDA takes, such as -1.
_WITHOUT_NVML = {"distributed.diagnostics.nvml": False}
_DISMISSALS = ("scheduler-close", "scheduler-close-worker", "scheduler-remove-worker", "worker-close")


@dataclass(frozen=True)
class WorkerOptions:
    scheduler: Address
    security: Security | None = None
    insecure: bool = False
    name: str | None = None
    host: str | None = None
    threads: int | None = None
    memory: int | None = None
    device: DeviceChoice = "auto"
    wait: float = 60.0  # seconds for which to keep trying a scheduler that does not answer
    warm: Sequence[str] = field(default_factory=tuple)  # "module:function" names


class Worker(distributed.Worker):
    """Has no HTTP port, which Dask would open to everyone, and remembers why it closed."""

    closed_because: str | None = None

    def start_http_server(self, *args: Any, **options: Any) -> None:
        pass

    async def close(  # type: ignore[override]
        self, timeout: float = 30, executor_wait: bool = True, nanny: bool = True, reason: str = "worker-close"
    ) -> str | None:
        self.closed_because = self.closed_because or reason
        return await super().close(timeout, False, nanny, reason)  # a running kernel cannot be interrupted


class _PrepareGpu(WorkerPlugin):
    """Runs in a GPU's process before it joins."""

    def __init__(self, label: str, warm: Sequence[str]) -> None:
        self._label, self._warm, self._cores = label, warm, os.sched_getaffinity(0)

    def setup(self, worker: distributed.Worker) -> None:
        # dask-cuda has just moved this process to the cores nearest its card, whichever the user allowed.
        os.sched_setaffinity(0, os.sched_getaffinity(0) & self._cores or self._cores)
        devices.dedicate(self._label)
        if self._warm:
            devices.this_machine().warm()
        _warm_up(self._warm)


def _warm_up(names: Sequence[str]) -> None:
    for name in names:
        module, _, function = name.partition(":")
        try:
            getattr(import_module(module), function)()
        except Exception as error:  # the workloads that can run here should not be lost with it
            log.warning("%s could not be prepared: %r", module, error)


def _describe(machine: str, _: distributed.Worker) -> dict[str, Any]:
    return identity.describe(machine)


async def run_workers(stop: asyncio.Event, options: WorkerOptions, ready: Callable[[], None]) -> None:
    """Serve until stopped or dismissed, and call `ready` once all have joined. One that is dropped joins again."""
    scheduler = options.scheduler
    host = resolve(options.host) if options.host else _own_address(scheduler)
    check_exposure(host, scheduler.encrypted, options.insecure)
    dask.config.set(_WITHOUT_NVML)
    machine = _Machine(options, host, _find_cards(options.device), ready)
    await first_of(stop.wait(), machine.run())


def _find_cards(choice: DeviceChoice) -> list[Adapter]:
    if choice == "cpu":
        return []
    machine = devices.this_machine(choice)
    if choice != "auto":
        machine.require(choice)
    for problem in machine.problems if machine.usable() or driver.installed() else ():
        log.info("%s", problem)
    return machine.usable()


def _shown_alone(card: Adapter) -> str:
    """The CUDA_VISIBLE_DEVICES for one card. NVML knows neither CUDA's order nor shortened UUIDs."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", "")
    return visible.split(",")[card.number].strip() if "MIG-" in visible else card.uuid


def _own_address(scheduler: Address) -> str:
    return "127.0.0.1" if is_loopback(scheduler.host) else str(get_ip(resolve(scheduler.host), scheduler.port))


class _Machine:
    def __init__(self, options: WorkerOptions, host: str, cards: list[Adapter], ready: Callable[[], None]) -> None:
        self._options, self._host, self._cards, self._ready = options, host, cards, ready
        self._joined: set[str] = set()
        self._name = options.name or socket.gethostname()
        self._with_cpu = options.device in ("auto", "cpu")
        self._warming = self._with_cpu and bool(options.warm)

    async def run(self) -> None:
        await self._reach_scheduler(self._options.wait)
        devices.dedicate("cpu")
        await self._choose_name()
        loops = [self._keep(self._cpu_worker), self._warm()] if self._with_cpu else []
        loops += [self._keep(partial(self._gpu_worker, card)) for card in range(len(self._cards))]
        tasks = [asyncio.ensure_future(loop) for loop in loops]
        try:
            await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)

    async def _warm(self) -> None:
        """This may take minutes, so the worker joins meanwhile, and the balancer waits for it."""
        await in_background(_warm_up, self._options.warm)
        self._warming = False
        self._report()

    def _report(self) -> None:
        if not self._warming and len(self._joined) == len(self._names()):
            self._ready()

    async def _reach_scheduler(self, patience: float) -> None:
        options, deadline, told = self._options, time.monotonic() + patience, False
        while True:
            try:
                await in_background(knock, options.scheduler, options.security, "worker")
                break
            except Unreachable as error:
                if time.monotonic() > deadline:
                    raise
                if not told:
                    told = True
                    log.info("%s Trying again for %g s.", error, patience)
                await asyncio.sleep(0.25)
        async with self._rpc() as scheduler:
            if reason := identity.mismatch(identity.versions(), await scheduler_versions(scheduler)):
                raise GpubioError(f"this machine {reason}. Install the same on both.")

    def _rpc(self) -> rpc:
        arguments = (self._options.security or Security()).get_connection_args("worker")
        return rpc(str(self._options.scheduler), connection_args=arguments)

    async def _choose_name(self) -> None:
        async with self._rpc() as scheduler:
            workers = (await scheduler.identity(n_workers=-1))["workers"].values()
        taken = {str(worker["name"]) for worker in workers}
        if taken.isdisjoint(self._names()):
            return
        if self._options.name:
            raise GpubioError(f"the cluster already has a worker named {self._name}. Choose another --name.")
        self._name += f"-{os.getpid()}"

    def _names(self) -> list[str]:
        return [self._name] * self._with_cpu + [f"{self._name}-gpu{card}" for card in range(len(self._cards))]

    def _common(self) -> dict[str, Any]:
        options, memory = self._options, self._options.memory or distributed.system.MEMORY_LIMIT
        memory = max(memory - sum(card.memory for card in self._cards if card.shares_memory), memory // 4)
        return {
            "host": bracketed(self._host),
            "protocol": "tls" if options.scheduler.encrypted else "tcp",
            "security": options.security,
            "memory_limit": memory // len(self._names()),
            "startup_information": {"gpubio": partial(_describe, self._name)},
            "dashboard": False,
        }

    def _cpu_worker(self) -> Worker:
        threads = self._options.threads or max(dask.system.CPU_COUNT - len(self._cards), 1)  # a core feeds each card
        metrics = {identity.WARMING: lambda _: self._warming}
        return Worker(
            str(self._options.scheduler), name=self._name, nthreads=threads, metrics=metrics, **self._common()
        )

    def _gpu_worker(self, index: int) -> Nanny:
        address, card = str(self._options.scheduler), self._cards[index]
        options = {
            **self._common(),
            "name": f"{self._name}-gpu{index}",
            "nthreads": GPU_THREADS,
            "worker_class": Worker,
        }
        if card.api == "cuda":
            label, visible = "cuda:0", _shown_alone(card)
            nanny = _dask_cuda_nanny(address, visible, options)
            nanny = nanny or Nanny(address, env={"CUDA_VISIBLE_DEVICES": visible}, **options)
        else:
            label, nanny = card.label, Nanny(address, **options)
        prepare = _PrepareGpu(label, self._options.warm)
        nanny.worker_kwargs["plugins"] = [*nanny.worker_kwargs.get("plugins", ()), prepare]

        def close_gracefully(reason: str) -> None:
            nanny.closed_because = reason  # type: ignore[attr-defined]
            nanny.close_gracefully(reason)

        nanny.handlers["close_gracefully"] = close_gracefully
        return nanny

    async def _keep(self, make: Callable[[], Any]) -> None:
        while True:
            server = make()
            try:
                try:
                    await server
                except (OSError, RuntimeError) as error:
                    if "name taken" not in str(error.__cause__):
                        raise cannot_listen(self._host, 0, error) from None
                    await asyncio.sleep(1)  # the scheduler has yet to notice that its last self is gone
                    continue
                log.info("%s joined %s", server.name, self._options.scheduler)
                self._joined.add(server.name)
                self._report()
                await server.finished()
            finally:
                await briefly(server.close())
            if getattr(server, "closed_because", None) in _DISMISSALS:
                log.info("%s was closed by the scheduler", server.name)
                return
            try:
                await self._reach_scheduler(min(self._options.wait, 3))
            except Unreachable as error:
                if isinstance(error.__cause__, ConnectionRefusedError):
                    raise GpubioError(f"{self._options.scheduler}: the scheduler was lost.") from None
                await self._reach_scheduler(self._options.wait)


def _dask_cuda_nanny(address: str, card: str, options: dict[str, Any]) -> Nanny | None:
    """dask-cuda's worker for one card, unless it cannot run here: it needs NVML, which Jetsons lack."""
    if driver.JETSON.exists():
        return None
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    os.environ["CUDA_VISIBLE_DEVICES"] = card
    try:
        nanny: Nanny = import_module("dask_cuda").CUDAWorker(address, **options).nannies[0]
        return nanny
    except Exception as error:
        log.info("dask-cuda is not usable (%s), so %s is a plain worker", error, options["name"])
        return None
    finally:
        if visible is None:
            del os.environ["CUDA_VISIBLE_DEVICES"]
        else:
            os.environ["CUDA_VISIBLE_DEVICES"] = visible
