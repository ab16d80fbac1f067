"""Gets inputs to the tasks that are about to run, and no sooner.

A task with a restriction bypasses Dask's own queue, so without this every chunk of a store would be read at once.
"""

import itertools

from distributed import Scheduler
from distributed.metrics import monotonic
from distributed.scheduler import TaskState, WorkerState

from gpubio.cluster.balancer.graphs import NOBODY, Entry, Role, Run
from gpubio.cluster.balancer.roster import Roster

STIMULUS = "gpubio-balancer"
_SLOW_READ = 0.5  # seconds after which a read that is holding up a job's start is tried elsewhere
_CROWDED = 0.3  # the share of a worker's memory above which it gives up inputs that it is not using


def drop_copy(scheduler: Scheduler, task: TaskState, state: WorkerState) -> None:
    """Free a worker of a result that another one has too, unless it is using it."""
    if not any(waiter.processing_on is state for waiter in task.waiters or ()):
        scheduler.request_remove_replicas(state.address, [task.key], stimulus_id=STIMULUS)


class Supply:
    def __init__(self, scheduler: Scheduler, roster: Roster, entries: dict[TaskState, Entry]) -> None:
        self._scheduler, self._roster, self._entries = scheduler, roster, entries
        self._order = itertools.count()

    def is_source(self, task: TaskState) -> bool:
        return (entry := self._entries.get(task)) is not None and entry.role is Role.SOURCE

    def is_due(self, task: TaskState) -> bool:
        """Whether only sources keep a pending task from running."""
        stack, seen = [task], set()
        while stack:
            for missing in stack.pop().waiting_on or ():
                if not self.is_source(missing):
                    return False
                if missing.waiting_on and missing not in seen:
                    seen.add(missing)
                    stack.append(missing)
        return True

    def hold(self, task: TaskState) -> None:
        task.worker_restrictions = {NOBODY}

    def hurry(self, task: TaskState) -> None:
        """Let a light task pass the heavy ones in a worker's queue."""
        assert task.priority
        task.priority = (task.priority[0], 0, task.priority[-1])

    def send(self, task: TaskState, address: str) -> None:
        """Run a heavy task on this worker, after those that were sent to it before."""
        if task.state == "processing":
            self._take_back(task)
        assert task.priority
        task.priority = (task.priority[0], self._scheduler.generation + 0.5, next(self._order))
        task.worker_restrictions = {address}
        self.advance(task, address)

    def advance(self, task: TaskState, address: str | None) -> None:
        """Start a due task, or else its sources. `address` is its worker, if that is settled."""
        if task.state == "no-worker":
            self._scheduler.transitions({task.key: "processing"}, STIMULUS)
            return
        run = self._entries[task].run
        stack, seen = [(task, address)], set()
        while stack:
            parent, near = stack.pop()
            for source in list(parent.waiting_on or ()):
                if source not in seen and self.is_source(source):
                    seen.add(source)
                    # What only this task needs is read where it will run. So is the rest, if that is a fast worker.
                    place = near if len(source.dependents) == 1 or near in run.leaders else None
                    self._start(source, {place} if place else run.leaders, run, near)
                    stack.append((source, place))

    def _start(self, source: TaskState, places: set[str], run: Run, asker: str | None) -> None:
        entry = self._entries[source]
        if state := source.processing_on:
            if not (better := self._better_places(source, state.address, places, run, asker)):
                return
            places, entry.moves = better, entry.moves + 1
        entry.sent, source.worker_restrictions = monotonic(), places
        if source.state in ("processing", "no-worker"):
            self._scheduler.transitions({source.key: "released" if state else "processing"}, STIMULUS)

    def _better_places(
        self, source: TaskState, address: str, places: set[str], run: Run, asker: str | None
    ) -> set[str] | None:
        """Where a source that is running at `address` should be started afresh, if anywhere."""
        entry, holder = self._entries[source], self._roster.workers.get(address)
        if len(source.dependents) == 1 or holder is None or not holder.available:
            return None if address in places else places
        if not holder.speeds and asker not in (None, address):
            # Nobody may be measured until this is read, so the guess at who is fast must not be trusted for long.
            return {str(asker)} if monotonic() - entry.sent > _SLOW_READ * 2**entry.moves else None
        settled = address in places or address in run.leaders or entry.run is not run or entry.moves > 1
        return None if settled else places

    def _take_back(self, task: TaskState) -> None:
        """Cancel a task. What was read for it alone is read again, which does not depend on its old worker."""
        holder = task.processing_on
        self._scheduler.log_event("gpubio", {"action": "move", "key": task.key, "from": holder and holder.name})
        self.hold(task)
        self._scheduler.transitions({task.key: "released"}, STIMULUS)
        for source in task.dependencies:
            if self.is_source(source) and source.who_has == {holder} and self._is_idle(source):
                self._scheduler.transitions({source.key: "released"}, STIMULUS)

    def _is_idle(self, source: TaskState) -> bool:
        """Whether all that wait for a source are heavy tasks that have not started."""
        for waiter in source.waiters or ():
            entry = self._entries.get(waiter)
            if entry is None or entry.role is not Role.HEAVY or waiter.state == "processing":
                return False
        return True

    def trim(self) -> None:
        """Free crowded workers of inputs that can be fetched or read again when they are next needed."""
        for state in self._scheduler.workers.values():
            limit = _CROWDED * state.memory_limit
            for task in list(state.has_what) if limit and state.nbytes > limit else ():
                if state.nbytes <= limit:
                    break
                if task not in self._entries or task not in state.has_what:
                    continue
                if len(task.who_has or ()) > 1:
                    drop_copy(self._scheduler, task, state)
                elif self.is_source(task) and self._is_idle(task) and not self._is_awaited(task):
                    self._scheduler.transitions({task.key: "released"}, STIMULUS)

    def _is_awaited(self, source: TaskState) -> bool:
        tickets = (self._entries[waiter].ticket for waiter in source.waiters or ())
        return any(ticket and ticket.worker for ticket in tickets)

    def relieve(self, state: WorkerState) -> None:
        """Give the followers of a worker that is not answering to their jobs' leaders."""
        for task in list(state.processing):
            entry = self._entries.get(task)
            if not (entry and entry.role is Role.FOLLOWER and entry.run.leaders - {NOBODY, state.address}):
                continue
            # It may be the follower itself that keeps the worker from answering.
            if task.processing_on is state and self._roster.silence(state) > 2 * 2**entry.moves:
                entry.moves += 1
                self._scheduler.transitions({task.key: "released"}, STIMULUS)

    def is_blocking(self, state: WorkerState) -> bool:
        """Whether another worker is waiting for our data from this one."""
        return any(
            waiter.processing_on and waiter.processing_on not in (task.who_has or ())
            for task in state.has_what
            if task in self._entries
            for waiter in task.waiters or ()
        )
