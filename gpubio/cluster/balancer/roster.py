"""Keeps the policy's workers in step with the scheduler's: who they are, and whether they are answering."""

import asyncio
import logging
import math
import pickle
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from distributed import Scheduler
from distributed.metrics import monotonic, time
from distributed.protocol import Serialize, Serialized, deserialize
from distributed.scheduler import TaskState, WorkerState, heartbeat_interval

from gpubio.cluster import identity
from gpubio.cluster.policy import Policy, Ticket, Worker

log = logging.getLogger(__name__)

_USABLE_MEMORY = 0.6  # Dask starts to spill results to disk at this share of a worker's limit
_PROMPT_LOOP = 0.05  # seconds between the ticks of a worker's event loop, above which it counts as sluggish
_DEFAULT_LINK = 100e6  # bytes per second
_TELLING_TRANSFER = 250_000  # bytes, below which a transfer's time is mostly latency


class Roster:
    def __init__(self, scheduler: Scheduler, policy: Policy, changed: Callable[[], None]) -> None:
        self._scheduler, self._policy, self._changed = scheduler, policy, changed
        self.workers: dict[str, Worker] = {}  # by address
        self.addresses: dict[Worker, str] = {}
        self.descriptions: dict[str, dict[str, Any]] = {}
        self.unfit: dict[str, str] = {}  # why a worker gets none of our tasks
        self.asked: dict[str, float] = {}  # when each worker that has yet to describe itself was asked
        self._links: dict[str, float] = {}
        self._listening_since = self._last_check = time()

    def add(self, address: str) -> None:
        state = self._scheduler.workers[address]
        if description := state.extra.get("gpubio"):
            self._enrol(state, description)
        else:
            self.asked[address] = monotonic()
            self._scheduler._ongoing_background_tasks.call_soon(self._ask, state)

    def remove(self, address: str) -> list[Ticket]:
        """Forget a worker. Returns the heavy tasks that it had."""
        for table in (self.descriptions, self.unfit, self.asked, self._links):
            table.pop(address, None)
        if (worker := self.workers.pop(address, None)) is None:
            return []
        del self.addresses[worker]
        return self._policy.remove_worker(worker, monotonic())

    async def _ask(self, state: WorkerState) -> None:
        """A worker that gpubio did not start has not said what it is."""
        try:
            reply = await self._scheduler.rpc(state.address).run(function=pickle.dumps(identity.describe))
            description = reply["result"]
            if isinstance(description, Serialized):
                description = deserialize(description.header, description.frames)
            elif isinstance(description, Serialize):  # from a worker in this process
                description = description.data
        except Exception as error:
            description, failure = None, error
        if self._scheduler.workers.get(state.address) is state:
            del self.asked[state.address]
            if description is None:
                self._reject(state, f"cannot run gpubio ({failure!r})")
            else:
                self._enrol(state, description)
            self._changed()

    def _enrol(self, state: WorkerState, description: dict[str, Any]) -> None:
        if reason := identity.mismatch(description["versions"], identity.versions()):
            self._reject(state, reason)
            return
        worker = Worker(
            name=str(state.name),
            threads=state.nthreads,
            memory=state.memory_limit * _USABLE_MEMORY or math.inf,
            gpu=description["gpu"],
            choices=tuple(description.get("choices", ("gpu", "cuda"))),
            gpu_memory=description["gpu_memory"] or math.inf,
            machine=description["machine"],
            promise=description["promise"],
            available=self._is_willing(state),
        )
        self.workers[state.address], self.addresses[worker] = worker, state.address
        self.descriptions[state.address] = description
        self._policy.add_worker(worker, monotonic())

    def _reject(self, state: WorkerState, reason: str) -> None:
        self.unfit[state.address] = f"worker {state.name} {reason}"
        log.warning("%s, so it gets none of gpubio's tasks.", self.unfit[state.address])

    def check(self) -> None:
        """Note who is paused, silent or sluggish."""
        now = time()
        if now - self._last_check > 1:  # it is the scheduler that was not listening
            self._listening_since = now
        self._last_check = now
        limit = 3 * heartbeat_interval(len(self._scheduler.workers))
        for address, worker in self.workers.items():
            if state := self._scheduler.workers.get(address):
                worker.available = self._is_willing(state) and self.silence(state) < limit
                sluggishness = max(state.metrics.get("event_loop_interval", 0) / _PROMPT_LOOP, 1)
                worker.promise = self.descriptions[address]["promise"] / sluggishness
                if not state.processing:  # a task that holds Python's lock would look the same
                    worker.sluggish = sluggishness > 1

    def _is_willing(self, state: WorkerState) -> bool:
        return state in self._scheduler.running and not state.metrics.get(identity.WARMING)

    def silence(self, state: WorkerState) -> float:
        return time() - max(state.last_seen, self._listening_since)

    def note_transfer(self, addresses: tuple[str, str], size: int, seconds: float) -> None:
        """Learn the speed of a link. It is put down to both ends: the faster one's later transfers correct it."""
        if size > _TELLING_TRANSFER and seconds > 0:
            for address in addresses:
                if address in self.workers:
                    self._links[address] = math.sqrt(self._links.get(address, size / seconds) * size / seconds)

    def transfer_time(self, address: str, size: int) -> float:
        return size / self._links.get(address, _DEFAULT_LINK)

    def fetch_time(self, task: TaskState, worker: Worker) -> float:
        """Seconds for `worker` to get those of a task's finished inputs that it lacks."""
        state = self._scheduler.workers.get(self.addresses.get(worker, ""))
        size = sum(each.nbytes for each in task.dependencies if each.who_has and state not in each.who_has)
        return self.transfer_time(state.address, size) if state and size > 0 else 0.0

    async def drop(self, state: WorkerState) -> None:
        """Remove a silent worker, so that Dask recomputes what it holds. If it has a nanny, that starts a new one."""
        log.warning("worker %s has been silent for %.0f s, so it is dropped.", state.name, self.silence(state))
        await self._scheduler.remove_worker(state.address, stimulus_id=f"gpubio-silent-{time()}", close=False)
        if state.nanny:
            with suppress(OSError, TimeoutError):
                await asyncio.wait_for(self._scheduler.rpc(state.nanny).restart(timeout=5), 60)
