"""The rules.

- A worker whose speed at a kind of task is unknown is tried with the cheapest ones.
- The fastest workers take the largest tasks, and always have the next one waiting.
- Any other worker takes only what it will finish well before the job would end without it.
- A worker that adds little to the cluster's speed, or seems likely to, stays out of a job's last seconds.
- Among kinds, a worker prefers those at which it is the largest part of the cluster's speed.
- Among jobs, it serves the one that it has served least.
- A worker that a job has nothing left for takes over a task that it would finish clearly sooner.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from gpubio.cluster.policy.jobs import Job, Pool, Ticket
from gpubio.cluster.policy.workers import LATENCY, Speed, Worker

_PEER = 0.75  # a thread with this share of the best speed counts as one of the fastest
_LEADER = 1 / 3  # and with this share, it is still good for light tasks
_SUITABLE = 0.5  # a kind suits a worker if its part in it is at least this share of its largest part in any
_SAFE, _LAST_CHANCE = 0.5, 0.9  # shares of the time left that a slower worker may spend on a large, and a small task
_MAX_QUEUE = 16  # tasks a thread
_RETRY_AFTER = 30.0  # seconds after which a worker that is too slow to be given anything is tried again
_SILENT_RUN = 5.0  # seconds for which a silent worker keeps a task whose length nobody knows
_CLEARLY_FASTER = 4.0
_MINOR = 0.06  # a worker with less than this share of the fastest one's speed adds little
_ENDGAME = 4.0  # seconds in which the delays of such a worker would cost a job more than its work gains
_MOVE_GAIN = 0.03  # seconds that a move must save
_SURVEY_INTERVAL = 0.02  # seconds for which a list of late tasks is reused

Move = tuple[Ticket, Worker]


@dataclass
class _Outlook:
    """The cluster as one pool sees it at one moment."""

    measured: list[tuple[Worker, Speed]]
    total: float  # cost per second
    best: float  # of one thread
    backlog: float  # cost that these workers could have done in the time that their queues will take
    soonest: dict[Ticket, float] = field(default_factory=dict)


class _Wait(Exception):
    """The worker should leave its queue to run dry, so that it can start a job's longest task at once."""


class Policy:
    """The caller reports events, then asks `decide` for moves. Times are seconds on any one clock."""

    def __init__(self) -> None:
        self.workers: dict[Worker, None] = {}
        self.jobs: dict[Job, None] = {}
        self._to_visit: dict[Worker, None] = {}
        self._outlooks: dict[Pool, _Outlook] = {}
        self._late: dict[Job, tuple[float, list[Ticket]]] = {}
        self._new_work = False

    def add_worker(self, worker: Worker, now: float) -> None:
        worker.replan(now)
        self.workers[worker] = self._to_visit[worker] = None
        self._admit_all()

    def remove_worker(self, worker: Worker, now: float) -> list[Ticket]:
        """Forget a worker. Returns its tasks, which are parked again."""
        orphans = list(worker.queue)
        for ticket in orphans:
            self.withdraw(ticket, now)
            self.offer(ticket)
        del self.workers[worker]
        self._to_visit.pop(worker, None)
        self._admit_all()
        return orphans

    def add_job(self, job: Job) -> None:
        """Start serving a job, whose pools must all exist by now."""
        self.jobs[job] = None
        for other in self.jobs:
            other.served.clear()
        for pool in job.pools.values():
            self._admit(pool)
        self.choose_leaders(job)
        self._new_work = True

    def remove_job(self, job: Job) -> None:
        self.jobs.pop(job, None)
        self._late.pop(job, None)
        for pool in job.pools.values():
            pool.clear()

    def offer(self, ticket: Ticket) -> None:
        """The task could run now."""
        ticket.pool.credit(ticket, None)
        if not ticket.parked and ticket.worker is None:
            self._new_work |= not ticket.pool.parked
            ticket.pool.park(ticket)

    def withdraw(self, ticket: Ticket, now: float) -> None:
        """The task has ended, is not wanted, or has lost an input."""
        if ticket.parked:
            ticket.pool.unpark(ticket)
        elif worker := ticket.worker:
            del ticket.pool.job.assigned[ticket]
            ticket.pool.assigned_cost -= ticket.cost
            worker.remove(ticket, now)
            self._to_visit[worker] = None

    def finished(self, ticket: Ticket, worker: Worker, busy: float, transfer: float, now: float) -> None:
        """The task held a thread of `worker` for `busy` seconds, and its link for `transfer` seconds."""
        speed = worker.learn(ticket.pool)
        speed.record(ticket.cost, busy, transfer, now)
        if ticket.worker is worker and ticket.started is not None:
            worker.note_lag(now - ticket.started - max(busy, transfer))
        ticket.pool.credit(ticket, worker.name)
        self.withdraw(ticket, now)
        if speed.samples == 1:
            self.choose_leaders(ticket.pool.job)

    def review(self, now: float) -> None:
        """Look at every worker again in the next `decide`. To be called several times a second."""
        for worker in self.workers:
            worker.replan(now)
        for job in self.jobs:
            self.choose_leaders(job)
        self._to_visit = dict(self.workers)

    def decide(self, now: float) -> list[Move]:
        """Tasks and the workers that should now run them. A task that another worker had is to be taken from it."""
        if self._new_work:
            self._to_visit.update((worker, None) for worker in self.workers if worker.is_hungry(now))
        waiting = [worker for worker in self._to_visit if worker.available]
        self._to_visit, self._new_work = {}, False
        self._outlooks.clear()
        if len(waiting) > 1:
            waiting = self._fastest_first(waiting)
        moves: list[Move] = []
        while waiting:  # in turns, so that no worker queues a task that another could start at once
            hungry, waiting = waiting, []
            for worker in hungry:
                if ticket := self._next_for(worker, now):
                    self._assign(ticket, worker, now)
                    moves.append((ticket, worker))
                    waiting.append(worker)
        return moves

    def total_speed(self, pool: Pool) -> float:
        """Cost per second of all the measured workers that may run the pool's tasks."""
        return self._survey(pool, 0.0).total

    def time_left(self, job: Job) -> float | None:
        """Seconds that the job's heavy tasks still need, or None while there is no speed to go by."""
        seconds = 0.0
        for pool in job.pools.values():
            if pool.done < pool.size:
                if not (total := self.total_speed(pool)):
                    return None
                seconds += (pool.total_cost - pool.done_cost) / total
        mine = {worker for pool in job.pools.values() for worker in pool.workers}
        rivals = [other for other in self.jobs if other is not job and other.parked and mine & other.served.keys()]
        return seconds * (1 + len(rivals))

    def choose_leaders(self, job: Job) -> None:
        """Name the workers for the job's merges and shared reads: fast ones, but no GPU that has a CPU beside it."""
        allowed = {worker: None for pool in job.pools.values() for worker in pool.workers if worker.available}
        outlook = max((self._survey(pool, 0.0) for pool in job.pools.values()), key=lambda each: len(each.measured))
        fast = [worker for worker, speed in outlook.measured if speed.rate >= _LEADER * outlook.best]
        if not fast and allowed:
            fast = self._fastest_first(allowed)
            alike = [w for w in fast[1:] if not w.sluggish and w.promise >= _LEADER * fast[0].promise]
            # A job without heavy tasks will never measure them, and one worker should not be left with all of it.
            fast = fast[:1] + (alike if not any(pool.size for pool in job.pools.values()) else [])
        names = {name for pool in job.pools.values() for name in pool.task_type.workers}
        beside = {w.machine: w for w in self.workers if not w.gpu and w.available and (not names or w.machine in names)}
        beside.pop("", None)
        job.leaders = list({beside.get(worker.machine, worker) if worker.gpu else worker: None for worker in fast})
        for leader in job.leaders:
            leader.delivery = None

    def _admit_all(self) -> None:
        for job in self.jobs:
            for pool in job.pools.values():
                self._admit(pool)
            self.choose_leaders(job)

    def _admit(self, pool: Pool) -> None:
        task_type = pool.task_type
        named = [worker for worker in self.workers if task_type.allows(worker.name, worker.machine)]
        if task_type.gpu and task_type.device not in ("auto", "cpu"):
            named = [worker for worker in named if worker.gpu and task_type.device in worker.choices]
        # A GPU's threads are kept for the GPU wherever its machine has a CPU worker too.
        with_cpu = {worker.machine for worker in named if worker.machine and not worker.gpu}
        pool.workers = {w: None for w in named if not w.gpu or w.lane(task_type)[1] or w.machine not in with_cpu}

    def _fastest_first(self, workers: Iterable[Worker]) -> list[Worker]:
        """A worker that is not measured yet is taken to keep its promise as well as any other has."""
        pools = [pool for job in self.jobs for pool in job.pools.values()]
        rates = {w: max((s.rate for pool in pools if (s := w.speed(pool))), default=0.0) for w in self.workers}
        kept = max((rate / worker.promise for worker, rate in rates.items()), default=0.0) or 1.0
        return sorted(workers, key=lambda worker: rates[worker] or 0.99 * kept * worker.promise, reverse=True)

    def _survey(self, pool: Pool, now: float) -> _Outlook:
        measured = []
        total = best = backlog = 0.0
        on_cpu, on_gpu = (
            (pool.task_type.kind, False),
            (pool.task_type.kind, pool.task_type.gpu and pool.task_type.device != "cpu"),
        )
        for worker in pool.workers:
            if worker.available and (speed := worker.speeds.get(on_gpu if worker.gpu else on_cpu)):
                measured.append((worker, speed))
                rate = speed.rate * worker.threads
                total += rate
                if speed.rate > best:
                    best = speed.rate
                if worker.busy_until > now:
                    backlog += rate * (worker.busy_until - now)
        return _Outlook(measured, total, best, backlog)

    def _outlook(self, pool: Pool, now: float) -> _Outlook:
        if pool not in self._outlooks:
            self._outlooks[pool] = self._survey(pool, now)
        return self._outlooks[pool]

    def _horizon(self, job: Job, now: float) -> float:
        """Seconds until the job would be done, were its tasks spread perfectly."""
        unassigned = queued = 0.0
        for pool in job.pools.values():
            if pool.done < pool.size and (outlook := self._outlook(pool, now)).total:
                unassigned += (pool.total_cost - pool.done_cost - pool.assigned_cost) / outlook.total
                queued = max(queued, outlook.backlog / outlook.total)
        return unassigned + queued

    def _next_for(self, worker: Worker, now: float) -> Ticket | None:
        queued = len(worker.queue) + len(worker.lost_threads) - worker.threads
        hungry = worker.is_hungry(now)
        if queued >= (_MAX_QUEUE * worker.threads if hungry else math.ceil(worker.threads / 4)):
            return None
        for job in sorted(self.jobs, key=lambda job: job.served.get(worker, 0.0)):
            try:
                for pool in self._pools_for(worker, job, now):
                    if ticket := self._pick(worker, pool, now):
                        return ticket
            except _Wait:
                return None
            if hungry and (ticket := self._rescue(worker, job, now)):
                return ticket
        return None

    def _pools_for(self, worker: Worker, job: Job, now: float) -> list[Pool]:
        def share(pool: Pool) -> float:
            if speed := worker.speed(pool):
                return speed.rate / self._outlook(pool, now).total
            # One trial is enough, and none is urgent where a CPU would only be measured against a GPU.
            outclassed = pool.task_type.gpu and not worker.gpu and not all(other.task_type.gpu for other in pools)
            return 0.0 if outclassed or any(ticket.pool is pool for ticket in worker.queue) else math.inf

        pools = [pool for pool in job.pools.values() if pool.parked and worker in pool.workers]
        if len(pools) < 2:
            return pools
        shares = {pool: share(pool) for pool in pools}
        suitable = _SUITABLE * max(shares.values())
        # Where it makes little difference to speed, the graph's order frees one stage's results before making more.
        return sorted(pools, key=lambda pool: (-min(shares[pool], suitable), min(pool.candidates()).order))

    def _pick(self, worker: Worker, pool: Pool, now: float) -> Ticket | None:
        tickets = [ticket for ticket in pool.candidates() if worker.has_room(ticket)]
        if not tickets or self._stays_out(worker, pool, now):
            return None
        if (speed := worker.speed(pool)) is None:
            return tickets[-1] if worker.has_idle_thread() or self._is_between_tasks(worker, pool) else None

        outlook, horizon = self._outlook(pool, now), self._horizon(pool.job, now)
        if speed.rate >= _PEER * outlook.best:
            largest = tickets[0]
            finish = worker.would_finish(largest, speed, now)
            if finish - now <= horizon or self._is_soonest(finish, largest, outlook, now):
                return largest
            near = not largest.fetch_time or largest.fetch_time(worker) < largest.cost / speed.rate
            if near and worker.has_idle_thread() and speed.rate == outlook.best:
                return largest
            if largest.cost / speed.rate > horizon / 2 and not worker.has_idle_thread():
                raise _Wait
        for ticket in tickets:
            if worker.would_finish(ticket, speed, now) - now <= _SAFE * horizon:
                return ticket
        smallest = tickets[-1]
        finish = worker.would_finish(smallest, speed, now)
        if finish - now <= _LAST_CHANCE * horizon or self._is_soonest(finish, smallest, outlook, now):
            return smallest
        if not worker.has_idle_thread():
            return None
        limit = max(other.capacity(pool) for other, its in outlook.measured if its.rate == outlook.best)
        for ticket in tickets:  # those that are too large for the fastest
            if ticket.memory > limit and self._is_soonest(
                worker.would_finish(ticket, speed, now), ticket, outlook, now
            ):
                return ticket
        # A bad measurement must not shut a worker out for good. If it is slow indeed, the task will be taken back.
        stale = now - speed.updated > _RETRY_AFTER
        if stale and not worker.queue and not worker.lost_threads and horizon > 4 * smallest.cost / outlook.best:
            del worker.speeds[worker.lane(pool.task_type)]
            self._outlooks.clear()
            return smallest
        return None

    def _stays_out(self, worker: Worker, pool: Pool, now: float) -> bool:
        outlook, speed = self._outlook(pool, now), worker.speed(pool)
        if (speed and speed.rate >= _LEADER * outlook.best) or self._horizon(pool.job, now) > _ENDGAME:
            return False
        able = {other for other in pool.workers if other.available and other.capacity(pool) >= pool.peak_memory}
        if speed:
            fastest = max((its.rate * other.threads for other, its in outlook.measured if other in able), default=0.0)
            return speed.rate * worker.threads < _MINOR * fastest
        if not outlook.total and any(now - ticket.assigned > _ENDGAME for ticket in pool.job.assigned):
            return False  # nobody is measured yet, but the job has shown that it is not short
        for other in able:  # it may have shown its speed at other kinds
            ratios = [its.rate / other.speeds[lane].rate for lane, its in worker.speeds.items() if lane in other.speeds]
            if ratios and max(ratios) * worker.threads < _MINOR * other.threads:
                return True
        prompt = [other.promise * other.threads for other in able if not (other.sluggish or other.gpu)]
        return bool(prompt) and (worker.sluggish or worker.promise * worker.threads < _MINOR * max(prompt))

    @staticmethod
    def _is_between_tasks(worker: Worker, pool: Pool) -> bool:
        """Whether a worker that other work keeps busy should queue a first task of this pool."""
        return all(worker.speed(ticket.pool) for ticket in worker.queue) and not worker.lost_threads

    @staticmethod
    def _is_soonest(finish: float, ticket: Ticket, outlook: _Outlook, now: float) -> bool:
        if ticket not in outlook.soonest:
            able = ((w, speed) for w, speed in outlook.measured if ticket.memory <= w.capacity(ticket.pool))
            outlook.soonest[ticket] = min(worker.would_finish(ticket, speed, now) for worker, speed in able)
        return finish - now <= 1.02 * (outlook.soonest[ticket] - now)

    def _rescue(self, worker: Worker, job: Job, now: float) -> Ticket | None:
        """A task of another worker that this one would finish clearly sooner."""
        for ticket in self._latest(job, now):
            holder = ticket.worker
            if holder is None or holder is worker or worker not in ticket.pool.workers or not worker.has_room(ticket):
                continue
            if (speed := worker.speed(ticket.pool)) is None:
                idle = worker.has_idle_thread() and not self._stays_out(worker, ticket.pool, now)
                if idle and self._is_worth_a_try(worker, holder, ticket, now):
                    return ticket
                continue
            mine, theirs = worker.would_finish(ticket, speed, now) - now, ticket.finish - now
            if ticket.started is not None:
                seconds = ticket.cost / speed.rate
                if (its := holder.speed(ticket.pool)) is None:  # taken to be as fast as this one, until it is late
                    theirs = 3 * (now - ticket.started - seconds)
                elif _PEER * its.rate > speed.rate and now - ticket.started < 4 * seconds + _SILENT_RUN:
                    continue  # what delays a faster worker, such as a hard chunk, would delay this one more
                mine += (1.25 * 3**ticket.restarts - 1) * seconds  # a restart loses work, so it must be worth more
            elif holder.speed(ticket.pool) is None:
                theirs = math.inf if worker.has_idle_thread() else 0.0
            if mine + _MOVE_GAIN < theirs:
                return ticket
        return None

    @staticmethod
    def _is_worth_a_try(worker: Worker, holder: Worker, ticket: Ticket, now: float) -> bool:
        """Whether an idle worker should take over a task of a kind at which it has not been measured."""
        if ticket.started is None:
            return True
        if not holder.available:
            return now - ticket.started > _SILENT_RUN * 4**ticket.restarts
        if ticket.restarts or (worker.gpu != holder.gpu and not worker.lane(ticket.pool.task_type)[1]):
            return False
        both = [speed.rate / holder.speeds[lane].rate for lane, speed in worker.speeds.items() if lane in holder.speeds]
        return min(both, default=worker.promise / holder.promise) > _CLEARLY_FASTER

    def _latest(self, job: Job, now: float) -> Iterator[Ticket]:
        surveyed, tickets = self._late.get(job, (-math.inf, []))
        if now - surveyed > _SURVEY_INTERVAL:
            tickets = sorted(job.assigned, key=lambda ticket: ticket.finish, reverse=True)
            self._late[job] = now, tickets
        for place, ticket in enumerate(tickets):
            if place >= 64 or (ticket.worker and ticket.finish < now + _MOVE_GAIN):
                return
            yield ticket

    def _assign(self, ticket: Ticket, worker: Worker, now: float) -> None:
        if (holder := ticket.worker) and ticket.started is not None:
            elapsed = max(now - ticket.started, LATENCY)
            speed = holder.speed(ticket.pool)
            if speed is None or elapsed > ticket.cost / speed.rate:
                holder.learn(ticket.pool).cap(ticket.cost / (2 * elapsed), now)
            holder.lost_threads.append(max(ticket.finish, now + elapsed))  # a running task cannot be stopped
            ticket.restarts += 1
            self._outlooks.clear()
        self.withdraw(ticket, now)
        worker.add(ticket, now)
        job = ticket.pool.job
        job.assigned[ticket] = None
        ticket.pool.assigned_cost += ticket.cost
        speed = worker.speed(ticket.pool)
        seconds = ticket.cost / speed.rate if speed else LATENCY
        job.served[worker] = job.served.get(worker, 0.0) + seconds
        if outlook := self._outlooks.get(ticket.pool):
            outlook.soonest.clear()
            outlook.backlog += ticket.cost if speed else 0.0
