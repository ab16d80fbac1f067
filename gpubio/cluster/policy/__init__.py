"""Decides which worker runs which heavy task. It has no clock, no threads and no Dask, so it can be simulated."""

from gpubio.cluster.policy.decisions import Policy
from gpubio.cluster.policy.jobs import Job, Pool, TaskType, Ticket
from gpubio.cluster.policy.workers import Worker

__all__ = ["Job", "Policy", "Pool", "TaskType", "Ticket", "Worker"]
