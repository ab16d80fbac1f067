"""Says why a job cannot run on the workers that there are."""

from collections.abc import Collection, Iterable

from dask.utils import format_bytes

from gpubio.cluster.policy import Job, Worker
from gpubio.errors import GpubioError, UsageError


def check_names(wanted: Iterable[str], known: Collection[str]) -> UsageError | None:
    if not (unknown := [name for name in wanted if name not in known]):
        return None
    real = f"Its workers are: {', '.join(sorted(known))}." if known else "It has no workers."
    return UsageError(f"the cluster has no worker named {', '.join(unknown)}. {real}")


def check_choice(job: Job, workers: Collection[Worker]) -> UsageError | None:
    known = {name for worker in workers for name in (worker.name, worker.machine) if name}
    return check_names(dict.fromkeys(name for task_type in job.pools for name in task_type.workers), known)


def find_obstacle(job: Job, workers: Collection[Worker]) -> GpubioError | None:
    for task_type, pool in job.pools.items():
        if pool.done == pool.size and any(other.workers for other in job.pools.values()):
            continue
        named = [worker.name for worker in workers if task_type.allows(worker.name, worker.machine)]
        if not named:
            who = (
                f"the workers that it was given ({', '.join(task_type.workers)}) have left" if task_type.workers else ""
            )
            return GpubioError(f"the job cannot run: {who or 'the cluster has no workers'}.")
        if not pool.workers:
            return GpubioError(
                f"the job must run on a GPU, but none of its workers has one: {', '.join(sorted(named))}."
            )
        if pool.peak_memory > (largest := max(worker.capacity(pool) for worker in pool.workers)):
            return GpubioError(
                f"a task of this job ({task_type.kind}) needs {format_bytes(pool.peak_memory)} of memory, but no "
                f"worker that may run it has more than {format_bytes(int(largest))} to give. Add a larger one."
            )
    return None
