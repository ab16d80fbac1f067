"""Time limits, which Dask's configuration can change: ``gpubio.NAME`` in its files, or ``DASK_GPUBIO__NAME``."""

import dask
from dask.utils import parse_timedelta

_DEFAULTS = {
    "wait-for-workers": "60s",  # a job without a worker that can run it fails after this
    "worker-timeout": "10s",  # a silent worker that holds a job up is dropped after this
    "scheduler-timeout": "60s",  # a command gives up on a silent scheduler after this
    "client-timeout": "60s",  # a job that needs files from a silent client fails after this
}


def seconds(name: str) -> float:
    return float(parse_timedelta(dask.config.get(f"gpubio.{name}", _DEFAULTS[name])))
