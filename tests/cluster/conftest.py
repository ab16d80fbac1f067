import logging
from contextlib import ExitStack

import dask
import distributed
import pytest

from benchmarks.cluster_rig import Rig


@pytest.fixture(autouse=True)
def local_default():
    """Dask can leave a closed client as the default scheduler, if another was open at the time."""
    with dask.config.set(scheduler=None):
        yield


@pytest.fixture
def rig(tmp_path):
    """Real processes. The scheduler checks its own state after each transition, and must log no fault of ours."""
    settings = {"DASK_DISTRIBUTED__SCHEDULER__VALIDATE": "True", "DASK_GPUBIO__WORKER_TIMEOUT": "3s"}
    settings["GPUBIO_DASK_LOG"] = "INFO"  # the level at which Dask reports a fault in a plugin
    with (tmp_path / "processes.log").open("w+") as log, Rig(settings, stderr=log) as rig:
        yield rig
        log.seek(0)
        print(text := log.read())
        assert "cluster/balancer" not in text and "cluster/policy" not in text and "AssertionError" not in text


@pytest.fixture
def stock_cluster(caplog):
    """Starts, in this process, a cluster that knows nothing of gpubio. Takes each worker's options by its name."""
    with ExitStack() as stack:

        def start(**workers):
            # These workers share the tests' process, whose memory says nothing about them.
            off = ("profile.enabled", "memory.target", "memory.spill", "memory.pause", "memory.terminate")
            stack.enter_context(dask.config.set({f"distributed.worker.{name}": False for name in off}))
            loopback = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0", "dashboard": False}
            specs = {
                name: {"cls": distributed.Worker, "options": {"nthreads": 1, "memory_limit": 0, **loopback, **options}}
                for name, options in workers.items()
            }
            scheduler = {"cls": distributed.Scheduler, "options": {"validate": True, **loopback}}
            cluster = stack.enter_context(distributed.SpecCluster(specs, scheduler, silence_logs=logging.INFO))
            return stack.enter_context(distributed.Client(cluster))

        dask_log = logging.getLogger("distributed")
        dask_log.addHandler(caplog.handler)
        stack.callback(dask_log.removeHandler, caplog.handler)
        yield start
    logged = "\n".join(logging.Formatter().format(record) for record in caplog.get_records("call"))
    assert "cluster/balancer" not in logged and "cluster/policy" not in logged and "AssertionError" not in logged
