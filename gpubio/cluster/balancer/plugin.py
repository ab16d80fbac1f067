"""The scheduler plugin.

Dask's hooks only note which tasks changed, because a hook must not start a transition. A callback then compares each
of those tasks with the policy's view of it, so nothing depends on the order of the transitions in between.
"""

import asyncio
import pickle
from collections.abc import Sequence
from functools import partial
from typing import Any

from dask.typing import Key
from distributed import Scheduler, SchedulerPlugin
from distributed.metrics import monotonic
from distributed.scheduler import TaskState
from tornado.ioloop import PeriodicCallback

from gpubio.cluster import identity, settings
from gpubio.cluster.balancer import admission, report
from gpubio.cluster.balancer.delivery import Delivery
from gpubio.cluster.balancer.graphs import (
    NOBODY,
    PENDING,
    Entry,
    Role,
    Run,
    assign_roles,
    is_placed_by_user,
)
from gpubio.cluster.balancer.journal import Journal, stage_name
from gpubio.cluster.balancer.roster import Roster
from gpubio.cluster.balancer.supply import STIMULUS, Supply
from gpubio.cluster.policy import Policy, TaskType, Ticket
from gpubio.cluster.relay import Exchange
from gpubio.errors import GpubioError
from gpubio.graph.handover import find_work, is_gpubio_task
from gpubio.graph.work import Work

_TICK = 0.1  # seconds
_TASK_OVERHEAD = 0.001  # seconds that a worker spends around any task
_DESCRIPTION_WAIT = 30.0  # seconds for which a job's check waits for a worker to say what it is
_DRIVEN = (Role.HEAVY, Role.FOLLOWER)
_UUID = 37  # characters at the end of a client's id


class Balancer(SchedulerPlugin):
    name = "gpubio-balancer"

    def __init__(self, scheduler: Scheduler) -> None:
        self.scheduler, self.policy = scheduler, Policy()
        self.roster = Roster(scheduler, self.policy, self._wake)
        self.runs: dict[Run, None] = {}
        self.journal = Journal(self.policy)
        self._units: dict[str, str] = {}  # of each kind's cost
        self._leaving: set[str] = set()  # workers that have said so
        self._entries: dict[TaskState, Entry] = {}
        self._supply = Supply(scheduler, self.roster, self._entries)
        self._delivery = Delivery(scheduler, self.roster)
        self._changed: dict[TaskState, Entry] = {}
        self._results: list[tuple[TaskState, Entry, dict[str, Any]]] = []
        self._due_followers: set[TaskState] = set()  # that have not started
        self._awake = False
        self._patience = settings.seconds("wait-for-workers")
        self._silence_limit = self._least_silence_limit = settings.seconds("worker-timeout")

        Exchange(scheduler)
        scheduler.handlers.update(
            gpubio_status=self.status, gpubio_begin=self.journal.begin_command, gpubio_end=self.journal.end_command
        )
        for address in scheduler.workers:
            self.roster.add(address)
        scheduler.periodic_callbacks[self.name] = PeriodicCallback(self._tick, _TICK * 1000)
        scheduler.periodic_callbacks[self.name].start()

    def status(self, client: str | None = None) -> dict[str, Any]:
        """The workers and jobs, or only the running jobs of one `client`, as plain data."""
        if client is not None:
            return {"jobs": self.journal.running(client)}
        return report.cluster(self.scheduler, self.roster, self.journal, self._units)

    # Dask's hooks

    def add_worker(self, scheduler: Scheduler, worker: str) -> None:
        self.roster.add(worker)

    def remove_worker(self, scheduler: Scheduler, worker: str, **_: Any) -> None:
        for ticket in self.roster.remove(worker):
            self._supply.hold(self._task(ticket))
        self._wake()

    def remove_client(self, scheduler: Scheduler, client: str) -> None:
        self.journal.remove_client(client)

    def log_event(self, topic: str, msg: Any) -> None:
        action = msg.get("action") if isinstance(msg, dict) else None
        if action == "worker-status-change":
            self.scheduler.loop.add_callback(self._tick)
        elif action == "closing-worker" and topic in self.roster.workers:
            self._leaving.add(topic)
        elif action == "remove-worker" and (worker := self.roster.workers.get(topic)):
            tasks = (self.scheduler.tasks.get(key) for key in msg["processing-tasks"] | msg["lost-computed-tasks"])
            entries = (self._entries[task] for task in tasks if task in self._entries)
            redone = [(entry.run, entry.ticket.pool.task_type.kind) for entry in entries if entry.ticket]
            on_purpose, device = msg["expected"] or topic in self._leaving, self.roster.descriptions[topic]["device"]
            self.journal.note_loss(worker.name, device, on_purpose, redone)
            self._leaving.discard(topic)

    def update_graph(self, scheduler: Scheduler, *, client: str, tasks: Sequence[Key], **_: Any) -> None:
        touched = [scheduler.tasks[key] for key in tasks]
        new = {task for task in touched if self._is_new(task)}
        works = {task: work for task in new if (work := find_work(task.run_spec))}
        if works or any(is_gpubio_task(task.run_spec) for task in new):
            self._adopt(works, new, client)
        for task in touched if self._entries else ():
            # A source cannot wait to be asked for if a client, or a task that is not ours, wants it.
            if self._supply.is_source(task) and (task.who_wants or not all(map(self._is_ours, task.dependents))):
                entry = self._changed[task] = self._entries[task]
                entry.role, task.worker_restrictions = Role.FOLLOWER, entry.run.leaders
                self._wake()

    def transition(self, key: Key, start: str, finish: str, *args: Any, **details: Any) -> None:
        if not self._entries or (entry := self._entries.get(task := self.scheduler.tasks[key])) is None:
            return
        if start == finish:  # a start that found no worker, which the next tick tries again
            return
        if finish == "forgotten":
            del self._entries[task]
        elif finish == "memory" and start == "processing":
            self._results.append((task, entry, details))
        elif finish == "erred":
            entry.run.error = entry.run.error or (task.exception_blame or task).exception_text or "a task failed"
        if entry.role is Role.SOURCE:
            if finish in ("memory", "erred") or start == "memory":
                self._supply.hold(task)
        else:
            self._changed[task] = entry
            if "memory" in (start, finish):
                self._note_dependents(task)
        self._wake()

    # Taking a graph over

    def _is_new(self, task: TaskState) -> bool:
        return task.state == "released" and bool(task.run_spec) and not (self._is_ours(task) or is_placed_by_user(task))

    def _is_ours(self, task: TaskState) -> bool:
        return (entry := self._entries.get(task)) is not None and entry.role is not Role.OUTSIDE

    def _adopt(self, works: dict[TaskState, Work], new: set[TaskState], client: str) -> None:
        run = Run(client)
        self._units.update((work.kind, work.unit) for work in works.values())
        if works:
            run.refusal = self._check_versions(client, next(iter(works.values())))
        else:  # an empty pool tells the policy which workers may lead
            command = self.journal.commands.get(client)
            run.job.pool(TaskType("", workers=command.workers if command else ()))
        roles = assign_roles(works, new)
        for task, role in roles.items():
            entry = self._entries[task] = Entry(role, run)
            self._supply.hold(task)
            if role is Role.HEAVY:
                work, order = works[task], task.priority[-1] if task.priority else 0
                device = "cuda" if work.cuda_only and work.placement.device == "gpu" else work.placement.device
                pool = run.job.pool(TaskType(work.kind, work.gpu, device, work.placement.workers))
                entry.ticket = pool.ticket(task, work.cost, work.memory, int(order))
                entry.ticket.fetch_time = partial(self.roster.fetch_time, task)
            else:
                self._supply.hurry(task)
                if role is Role.FOLLOWER:
                    task.worker_restrictions = run.leaders
        for task in roles:
            for dependency in task.dependencies:
                if dependency not in self._entries:
                    self._entries[dependency] = Entry(Role.OUTSIDE, run)

    def _check_versions(self, client: str, work: Work) -> GpubioError | None:
        theirs = {"gpubio": work.version}
        if (state := self.scheduler.clients.get(client)) and (packages := state.versions.get("packages")):
            theirs |= {"Python": ".".join(packages["python"].split(".")[:2]), "Dask": packages["dask"]}
        reason = identity.mismatch(theirs, identity.versions())
        return GpubioError(f"this machine {reason}. Install the same on both.") if reason else None

    # Following the tasks

    def _note_dependents(self, task: TaskState) -> None:
        """They may have become due, or ceased to be, without any transition of their own."""
        stack, seen = [task], set()
        while stack:
            for waiter in stack.pop().waiters or ():
                if waiter not in seen and (entry := self._entries.get(waiter)):
                    seen.add(waiter)
                    if entry.role is Role.SOURCE:
                        stack.append(waiter)
                    else:
                        self._changed[waiter] = entry

    def _wake(self) -> None:
        if not self._awake:
            self._awake = True
            asyncio.get_running_loop().call_soon(self._settle)

    def _settle(self) -> None:
        self._awake = False
        if self.scheduler.status.name == "running":
            self._step(monotonic())

    def _step(self, now: float) -> None:
        results, self._results = self._results, []
        for task, entry, details in results:
            self._learn(task, entry, details, now)
        changed, self._changed = self._changed, {}
        for task, entry in changed.items():
            if entry.role in _DRIVEN:
                self._count(entry, task.state in PENDING)
        for run in list(self.runs):
            self._manage(run, now)
        for task, entry in changed.items():
            if entry.role in _DRIVEN:
                self._reconcile(task, entry, now)
        for run in [run for run in self.runs if not run.pending]:
            self._end(run)
        for ticket, worker in self.policy.decide(now):
            if ticket.worker is worker and (task := self._task(ticket)) in self._entries:
                entry = self._entries[task]
                entry.busy = entry.transfer = 0.0
                self._supply.send(task, self.roster.addresses[worker])

    def _count(self, entry: Entry, pending: bool) -> None:
        run = entry.run
        run.pending += pending - entry.pending
        entry.pending = pending
        if pending and run not in self.runs:  # new, or a result of a finished job was lost
            self.runs[run] = None
            kinds = ", ".join(sorted({stage_name(task_type.kind) for task_type in run.job.pools}))
            self.journal.begin_run(run, run.client.partition("-")[2][:-_UUID] or kinds)
            self.policy.add_job(run.job)

    def _manage(self, run: Run, now: float) -> None:
        """Check a new job's choice of workers, and tell Dask who its leaders are."""
        if not run.accepted and not run.refusal:
            refusal: GpubioError | None = admission.check_choice(run.job, self.policy.workers)
            if self.scheduler.workers:
                refusal = refusal or admission.find_obstacle(run.job, self.policy.workers)
            if refusal is None:
                run.accepted = True
                self._revisit(run)
            elif all(now - asked > _DESCRIPTION_WAIT for asked in self.roster.asked.values()):
                self._refuse(run, refusal)
        if run.published is not run.job.leaders:
            run.published = run.job.leaders
            run.leaders.intersection_update({NOBODY})
            run.leaders.update(self.roster.addresses[worker] for worker in run.job.leaders)

    def _refuse(self, run: Run, error: GpubioError) -> None:
        notes = (f"Note that {why}." for why in self.roster.unfit.values())
        run.refusal = type(error)(" ".join([str(error), *notes]))
        self._revisit(run)

    def _revisit(self, run: Run) -> None:
        self._changed.update((task, entry) for task, entry in self._entries.items() if entry.run is run)
        self._wake()

    def _fail(self, task: TaskState, error: Exception) -> None:
        task.exception, task.exception_text = pickle.dumps(error), str(error)  # type: ignore[assignment]
        if task.state == "no-worker":
            self.scheduler.transitions(self.scheduler.transition(task.key, "erred", STIMULUS, cause=task.key), STIMULUS)
        else:
            task.exception_blame = task
            self.scheduler.transitions({task.key: "erred"}, STIMULUS)

    def _reconcile(self, task: TaskState, entry: Entry, now: float) -> None:
        checked = entry.run.accepted or entry.run.refusal is not None
        due = checked and task.state in PENDING and self._supply.is_due(task)
        if due and entry.run.refusal and task.state != "processing":
            self._fail(task, entry.run.refusal)
            due = False
        if (ticket := entry.ticket) is None:
            if due and task.state != "processing":
                self._due_followers.add(task)
                self._supply.advance(task, None)
            else:
                self._due_followers.discard(task)
        elif not due or (ticket.worker is None and self._delivery.holds_up(task)):
            self.policy.withdraw(ticket, now)
            self._supply.hold(task)
        elif ticket.worker is None:
            self.policy.offer(ticket)

    def _learn(self, task: TaskState, entry: Entry, details: dict[str, Any], now: float) -> None:
        address = details["worker"]
        if (worker := self.roster.workers.get(address)) is None:
            return
        busy, transfer = _TASK_OVERHEAD, 0.0
        for step in details["startstops"]:
            seconds = max(step["stop"] - step["start"], 0.0)
            if step["action"] != "transfer":
                busy += seconds
                continue
            transfer += seconds
            size = sum(dependency.nbytes for dependency in task.dependencies)
            if len(task.dependencies) == 1:
                self.roster.note_transfer((address, step["source"]), size, seconds)
        if entry.ticket:
            if address not in entry.run.leaders:  # its result has to travel too
                transfer += self.roster.transfer_time(address, details["nbytes"])
            self.policy.finished(entry.ticket, worker, busy + entry.busy, transfer + entry.transfer, now)
            if task in self._entries:
                self._delivery.add(task, entry.ticket, worker, now)
        elif entry.role is Role.SOURCE and len(task.dependents) == 1:
            if consumer := self._entries.get(next(iter(task.dependents))):
                consumer.busy += busy + entry.busy
                consumer.transfer += transfer + entry.transfer
            entry.busy = entry.transfer = 0.0

    def _end(self, run: Run) -> None:
        del self.runs[run]
        self.policy.remove_job(run.job)
        self.journal.end_run(run)
        run.stalled_since = None
        if not self.runs:
            self._silence_limit = self._least_silence_limit

    @staticmethod
    def _task(ticket: Ticket) -> TaskState:
        assert isinstance(ticket.key, TaskState)
        return ticket.key

    # Noticing what does not happen

    def _tick(self) -> None:
        self.roster.check()
        if not self._entries:
            return
        now = monotonic()
        self.policy.review(now)
        self._wake()
        for run in self.runs:
            self._watch_for_stall(run, now)
            self._manage(run, now)
        for worker, address in self.roster.addresses.items():
            for task in map(self._task, worker.queue) if worker.available else ():
                if task.state in ("waiting", "no-worker") and task in self._entries:
                    self._supply.advance(task, address)
        for task in [task for task in self._due_followers if task not in self._changed]:
            self._supply.advance(task, None)
        for task in self._delivery.check(now):
            self._note_dependents(task)
        self._supply.trim()
        self._deal_with_silence()

    def _watch_for_stall(self, run: Run, now: float) -> None:
        if not run.accepted or (obstacle := admission.find_obstacle(run.job, self.policy.workers)) is None:
            run.stalled_since = None
        elif run.stalled_since is None:
            run.stalled_since = now
        elif now - run.stalled_since > self._patience and not run.refusal:
            self._refuse(run, GpubioError(f"{obstacle} It waited {self._patience:g} s for one to join."))

    def _deal_with_silence(self) -> None:
        absent = [address for address, worker in self.roster.workers.items() if not worker.available]
        for address in absent if len(absent) < len(self.roster.workers) else ():
            if (state := self.scheduler.workers[address]).metrics.get(identity.WARMING):
                continue
            self._supply.relieve(state)
            # A task that never lets go of Python's lock silences its worker too. Such a worker is spared unless others
            # wait for it, and each drop makes the next less hasty, so that no job can go round in circles.
            if self.roster.silence(state) > self._silence_limit and (
                self._supply.is_blocking(state) or not state.processing
            ):
                self._silence_limit *= 1.5
                self.scheduler._ongoing_background_tasks.call_soon(self.roster.drop, state)
