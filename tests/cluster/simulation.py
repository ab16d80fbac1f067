"""Runs the policy against imagined workers on a virtual clock."""

import heapq
import itertools
import random
from dataclasses import dataclass, field

from gpubio.cluster.policy import Job, Policy, TaskType, Worker

TICK, ROUND_TRIP = 0.1, 0.008


@dataclass(eq=False)
class Machine:
    """The truth about a worker, which the policy has to find out."""

    worker: Worker
    speeds: dict  # cost per second of one thread, by kind
    transfer: float = 0.0  # seconds of its link per cost
    link_free: float = 0.0
    waiting: list = field(default_factory=list)
    running: int = 0
    frozen: bool = False
    done: list = field(default_factory=list)
    peak_memory: int = 0


class Simulation:
    def __init__(self, noise=0.0, seed=0):
        self.policy, self.now, self.machines = Policy(), 0.0, {}
        self.left, self.ended, self.moves = {}, {}, 0
        self._noise, self._random = noise, random.Random(seed)
        self._events, self._count, self._runs = [], itertools.count(), {}

    def at(self, time, action, *args, **options):
        heapq.heappush(self._events, (time, next(self._count), lambda: action(*args, **options)))

    def add(self, name, speeds, transfer=0.0, **traits):
        machine = Machine(Worker(name, **traits), speeds if isinstance(speeds, dict) else {"work": speeds}, transfer)
        self.machines[machine.worker] = machine
        self.policy.add_worker(machine.worker, self.now)
        return machine

    def kill(self, machine):
        machine.frozen = True
        self.policy.remove_worker(machine.worker, self.now)

    def freeze(self, machine):
        machine.frozen = True
        self.at(self.now + 2, setattr, machine.worker, "available", False)

    def submit(self, costs, job=None, kind="work", memory=lambda cost: 0, **task_type):
        job = job or Job()
        pool = job.pool(TaskType(kind, **task_type))
        self.policy.add_job(job)
        for order, cost in enumerate(costs):
            self.policy.offer(pool.ticket((kind, order), cost, memory(cost), order))
        self.left[job] = self.left.get(job, 0) + len(costs)
        return job

    def run(self, limit=1e5):
        """Until every job is done. Returns the seconds that this took."""
        start = next_tick = self.now
        while any(self.left.values()):
            assert self.now - start < limit, "the job hangs"
            if self._events and self._events[0][0] <= next_tick:
                self.now, _, action = heapq.heappop(self._events)
                action()
            else:
                self.now, next_tick = next_tick, next_tick + TICK
                self.policy.review(self.now)
            for ticket, worker in self.policy.decide(self.now):
                self._send(ticket, self.machines[worker])
        return self.now - start

    def _send(self, ticket, machine):
        self.moves += ticket in self._runs
        run = self._runs[ticket] = object()
        machine.peak_memory = max(machine.peak_memory, sum(queued.memory for queued in machine.worker.queue))
        machine.link_free = max(machine.link_free, self.now + ROUND_TRIP) + machine.transfer * ticket.cost
        self.at(machine.link_free, self._arrive, ticket, run, machine)

    def _arrive(self, ticket, run, machine):
        machine.waiting.append((ticket, run))
        self._start(machine)

    def _start(self, machine):
        while machine.waiting and machine.running < machine.worker.threads:
            ticket, run = machine.waiting.pop(0)
            if self._runs[ticket] is run:
                seconds = ticket.cost / machine.speeds[ticket.pool.task_type.kind]
                seconds *= self._random.lognormvariate(-(self._noise**2) / 2, self._noise)
                machine.running += 1
                self.at(self.now + seconds, self._end, ticket, run, machine, seconds)

    def _end(self, ticket, run, machine, seconds):
        if machine.frozen:
            return
        machine.running -= 1
        if self._runs[ticket] is run:  # as in Dask, the result of a task that was moved is thrown away
            self.policy.finished(ticket, machine.worker, seconds, machine.transfer * ticket.cost, self.now)
            machine.done.append(ticket)
            self.left[ticket.pool.job] -= 1
            self.ended[ticket.pool.job] = self.now
        self._start(machine)
