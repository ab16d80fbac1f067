"""The cluster's state as plain data, for the dashboard, ``gpubio cluster status`` and progress bars."""

from typing import Any

from distributed import Scheduler

from gpubio.cluster import identity
from gpubio.cluster.balancer.journal import Journal, stage_name
from gpubio.cluster.balancer.roster import Roster


def _rate(speed: float, unit: str) -> str:
    if unit == "cells":  # of dynamic-programming matrices
        return f"{speed / 1e9:,.{1 if speed >= 1e9 else 3}f} GCUPS"
    scale, word = next((each for each in ((1e9, " billion"), (1e6, " million")) if speed >= each[0]), (1, ""))
    return f"{speed / scale:,.{0 if speed >= 100 * scale else 1}f}{word} {unit or 'units'} a second"


def cluster(scheduler: Scheduler, roster: Roster, journal: Journal, units: dict[str, str]) -> dict[str, Any]:
    jobs = journal.rows()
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
        speeds, rates = {}, {}
        for (kind, on_gpu), speed in sorted(worker.speeds.items(), key=lambda each: each[1].updated) if worker else ():
            where = " (GPU)" * on_gpu
            speeds[kind + where] = speed.rate * state.nthreads
            rates[stage_name(kind) + where] = _rate(speed.rate * state.nthreads, units.get(kind, ""))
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
                "speeds": speeds,
                "rates": dict(sorted(rates.items())),
                "share": sum(job["shares"].get(str(state.name), 0.0) for job in current) / done if done else 0.0,
            }
        )
    workers.sort(key=lambda worker: worker["name"])
    dashboard = getattr(scheduler, "dashboard_url", None)
    lost = list(journal.losses)
    return {"address": scheduler.address, "dashboard": dashboard, "workers": workers, "lost": lost, "jobs": jobs}
