"""The cluster's state as plain data, for the dashboard, ``gpubio cluster status`` and progress bars."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from distributed import Scheduler
from distributed.metrics import monotonic

from gpubio.cluster import identity
from gpubio.cluster.balancer.graphs import Run
from gpubio.cluster.balancer.roster import Roster
from gpubio.cluster.policy import Policy


def job(run: Run, policy: Policy) -> dict[str, Any]:
    pools = list(run.job.pools.values())
    # Each kind has its own unit of cost, so kinds are weighed by the time that they need.
    speeds = [policy.total_speed(pool) for pool in pools]
    weights = [pool.total_cost / speed if all(speeds) else pool.size for pool, speed in zip(pools, speeds, strict=True)]
    shares: defaultdict[str, float] = defaultdict(float)
    for pool, weight in zip(pools, weights, strict=True):
        for name, cost in pool.cost_by_worker.items():
            shares[name] += weight / sum(weights) * max(cost, 0.0) / pool.total_cost
    done, tasks = sum(pool.done for pool in pools), sum(pool.size for pool in pools)
    if run.ended is None:
        state = "waiting for workers" if run.stalled_since is not None else "running"
    else:
        state = "failed" if run.failed else "done" if done == tasks else "cancelled"
    return {
        "number": run.number,
        "label": run.label,
        "state": state,
        "device": pools[0].sort.device,
        "workers": list(pools[0].sort.workers),
        "tasks": tasks,
        "tasks_done": done,
        "progress": 1.0 if done == tasks else sum(shares.values()),
        "shares": dict(shares),
        "seconds": (run.ended or monotonic()) - run.started,
        "seconds_left": policy.time_left(run.job) if state == "running" else None,
    }


def cluster(scheduler: Scheduler, roster: Roster, policy: Policy, runs: Sequence[Run]) -> dict[str, Any]:
    jobs = [job(run, policy) for run in sorted(runs, key=lambda run: run.number, reverse=True)]
    current = [job for job in jobs if job["state"] == "running"] or [job for job in jobs if job["progress"]][:1]
    done = sum(job["progress"] for job in current)
    workers = []
    for address, state in scheduler.workers.items():
        worker, description = roster.workers.get(address), roster.descriptions.get(address, {})
        if worker is None:
            condition = roster.unfit.get(address, "starting")
        elif worker.available:
            condition = "busy" if state.processing else "idle"
        elif state.metrics.get(identity.WARMING):
            condition = "warming up"
        else:
            condition = "silent" if state in scheduler.running else "paused"
        speeds = worker.speeds if worker else {}
        workers.append(
            {
                "name": str(state.name),
                "machine": description.get("machine", ""),
                "state": condition,
                "device": description.get("device", ""),
                "architecture": description.get("architecture", ""),
                "gpu": description.get("gpu", False),
                "threads": state.nthreads,
                "memory": state.memory_limit,
                "speeds": {
                    f"{kind} (GPU)" if on_gpu else kind: speed.rate * state.nthreads
                    for (kind, on_gpu), speed in speeds.items()
                },
                "share": sum(job["shares"].get(str(state.name), 0.0) for job in current) / done if done else 0.0,
            }
        )
    workers.sort(key=lambda worker: worker["name"])
    dashboard = getattr(scheduler, "dashboard_url", None)
    return {"address": scheduler.address, "dashboard": dashboard, "workers": workers, "jobs": jobs}
