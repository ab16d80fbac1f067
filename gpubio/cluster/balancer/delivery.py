"""Brings results from slow workers to a job's leaders.

A board has the least memory, answers late and is the likeliest to drop out. So its results leave it at once, no fast
worker queues a task behind one that has yet to arrive, and one that is all that a job waits for is computed again.
"""

from dataclasses import dataclass

from distributed import Scheduler
from distributed.scheduler import TaskState

from gpubio.cluster.balancer.roster import Roster
from gpubio.cluster.balancer.supply import STIMULUS, drop_copy
from gpubio.cluster.policy import Ticket, Worker

_PROMPT = 0.3  # seconds within which a worker must usually deliver for its results to be counted on at once
_PATIENCE = 0.5  # seconds for which an idle leader waits for any result


@dataclass
class _Parcel:
    ticket: Ticket
    sender: Worker
    sent: float
    doubtful: bool
    receiver: Worker | None = None


class Delivery:
    def __init__(self, scheduler: Scheduler, roster: Roster) -> None:
        self._scheduler, self._roster = scheduler, roster
        self._parcels: dict[TaskState, _Parcel] = {}

    def add(self, task: TaskState, ticket: Ticket, sender: Worker, now: float) -> None:
        if not sender.gpu and sender not in ticket.pool.job.leaders:
            doubtful = sender.delivery is None or sender.delivery > _PROMPT
            self._parcels[task] = parcel = _Parcel(ticket, sender, now, doubtful)
            self._request(task, parcel)

    def holds_up(self, task: TaskState) -> bool:
        """Whether an input of `task` is still on a worker that may take long to hand it over."""
        parcels = self._parcels
        return bool(parcels) and any(each in parcels and parcels[each].doubtful for each in task.dependencies)

    def check(self, now: float) -> list[TaskState]:
        """Returns the results that are no longer under way."""
        settled = []
        for task, parcel in self._parcels.items():
            holders = {self._roster.workers.get(state.address): state for state in task.who_has or ()}
            if any(leader in holders for leader in parcel.ticket.pool.job.leaders):
                if parcel.sender in holders and len(holders) > 1:
                    parcel.sender.note_delivery(now - parcel.sent)
                    drop_copy(self._scheduler, task, holders[parcel.sender])
            elif holders and self._is_overdue(parcel, now):
                self._give_up(task, parcel, now)
            elif holders and self._request(task, parcel):
                continue
            settled.append(task)
        for task in settled:
            del self._parcels[task]
        return settled

    def _request(self, task: TaskState, parcel: _Parcel) -> bool:
        """See that a leader is fetching the result. False if there is none."""
        addresses = self._roster.addresses
        leaders = [leader for leader in parcel.ticket.pool.job.leaders if leader in addresses]
        if leaders and parcel.receiver not in leaders and task.who_has:
            parcel.receiver = min(leaders, key=lambda leader: self._scheduler.workers[addresses[leader]].nbytes)
            self._scheduler.request_acquire_replicas(addresses[parcel.receiver], [task.key], stimulus_id=STIMULUS)
        return bool(leaders)

    @staticmethod
    def _is_overdue(parcel: _Parcel, now: float) -> bool:
        ticket, leader = parcel.ticket, parcel.receiver
        if leader is None or not leader.has_idle_thread() or (speed := leader.speed(ticket.pool)) is None:
            return False
        return now - parcel.sent > (_PATIENCE + ticket.cost / speed.rate) * 3**ticket.restarts

    def _give_up(self, task: TaskState, parcel: _Parcel, now: float) -> None:
        parcel.ticket.restarts += 1
        parcel.sender.note_delivery(2 * (now - parcel.sent))
        fetchers = {waiter.processing_on.address for waiter in task.waiters or () if waiter.processing_on}
        if parcel.receiver in self._roster.addresses:
            fetchers.add(self._roster.addresses[parcel.receiver])
        self._scheduler.transitions({task.key: "released"}, STIMULUS)
        # A worker does not compute what it is still fetching. This makes it hang up; it can call again later.
        if sender := self._roster.addresses.get(parcel.sender):
            for address in fetchers - {sender}:
                self._scheduler.worker_send(address, {"op": "remove-worker", "worker": sender, "stimulus_id": STIMULUS})
