"""``gpubio scheduler``, ``gpubio worker`` and ``gpubio cluster``."""

import json
import os
import signal
import sys
import threading
import time
from functools import partial
from pathlib import Path
from typing import Any

import click

from gpubio.cli.tables import table_text
from gpubio.errors import UsageError

# What a worker calls before it takes tasks, so that no task waits for an import or the compiler.
WARM_UPS = tuple(f"gpubio.{workload}.warm:warm" for workload in ("search", "phylo", "coabundance", "msa"))

_PORT = click.IntRange(0, 65535)
_config = click.argument("config", type=click.Path(dir_okay=False, path_type=Path))
_tls = click.option("--tls", metavar="FOLDER", help="Certificates from `gpubio cluster init`.  [default: $GPUBIO_TLS]")
_insecure = click.option(
    "--insecure", is_flag=True, help="Listen beyond loopback without TLS. Anyone on the network can then run code here."
)


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="Address to listen on.")
@click.option("--port", type=_PORT, default=8786, show_default=True, help="0 takes any free port.")
@click.option("--dashboard-port", type=_PORT, default=8787, show_default=True, help="Always on loopback.")
@click.option("--no-dashboard", is_flag=True, help="Open no HTTP port.")
@_tls
@_insecure
def scheduler(host: str, port: int, dashboard_port: int, no_dashboard: bool, tls: str | None, insecure: bool) -> None:
    """Run a cluster's scheduler, and print its address."""
    from gpubio.cluster.security import FOLDER_VARIABLE, Credentials, check_exposure

    folder = tls or (None if insecure else os.environ.get(FOLDER_VARIABLE))
    check_exposure(host, bool(folder), insecure)
    credentials = Credentials.load(folder, "scheduler") if folder else None

    from gpubio.cluster.deploy.scheduler import run_scheduler
    from gpubio.cluster.deploy.serving import serve

    dashboard = None if no_dashboard else dashboard_port
    serve(
        partial(
            run_scheduler, host=host, port=port, dashboard_port=dashboard, credentials=credentials, insecure=insecure
        )
    )


@click.command()
@click.argument("address")
@click.option("--name", help="Its name for --workers. Its GPUs are NAME-gpu0 and so on.  [default: the host's]")
@click.option("--threads", "--nthreads", type=click.IntRange(min=1), help="CPU threads.  [default: all cores]")
@click.option("--memory", "--memory-limit", metavar="SIZE", help="Memory to use, such as 2GB.  [default: all]")
@click.option("--device", metavar="[auto|cpu|gpu|opencl[:N]]", default="auto", show_default=True)
@click.option("--host", help="Address to listen on, for other workers.  [default: the one that faces the scheduler]")
@_tls
@_insecure
@click.option(
    "--wait",
    "--death-timeout",
    type=click.FloatRange(min=0),
    default=30,
    metavar="SECONDS",
    show_default=True,
    help="How long to keep trying a scheduler that does not answer.",
)
@click.option("--no-warm", is_flag=True, help="Leave compiling the kernels to the first task.")
@click.option("--supervised", is_flag=True, hidden=True)
def worker(
    address: str, name: str | None, memory: str | None, tls: str | None, no_warm: bool, supervised: bool, **options: Any
) -> None:
    """Lend this machine's CPU and GPUs to the scheduler at ADDRESS."""
    from gpubio.cluster.connection import locate
    from gpubio.cluster.deploy.config import parse_memory
    from gpubio.cluster.deploy.serving import serve
    from gpubio.cluster.deploy.worker import WorkerOptions, run_workers
    from gpubio.cluster.security import Credentials
    from gpubio.graph.work import device_choice

    options["device"] = device_choice(options["device"])
    if name is not None and ("," in name or name != name.strip() or not name):
        raise UsageError(f"--name {name!r} could not be given to --workers: it must have no commas or outer spaces.")
    try:
        limit = parse_memory(memory) if memory else None
    except ValueError:
        raise UsageError(f"--memory must be an amount such as 2GB, not {memory!r}.") from None
    if supervised and (given := json.loads(sys.stdin.readline() or "null")):
        scheduler, security = locate(address, Credentials(**given), "worker")
    else:
        scheduler, security = locate(address, tls, "worker")
    if tls and not scheduler.encrypted:
        raise UsageError(f"--tls was given, but {address} is not a tls:// address.")
    if supervised:
        threading.Thread(target=_stop_with_supervisor, daemon=True).start()

    chosen = WorkerOptions(scheduler, security, name=name, memory=limit, warm=() if no_warm else WARM_UPS, **options)
    ready = partial(print, "ready", flush=True) if supervised else lambda: None
    serve(partial(run_workers, options=chosen, ready=ready))


def _stop_with_supervisor() -> None:
    while os.read(0, 4096):
        pass
    os.kill(os.getpid(), signal.SIGTERM)


@click.group()
def cluster() -> None:
    """Run a whole cluster from a configuration file, such as those in cluster-configs/."""


@cluster.command()
@_config
@click.option("--renew", is_flag=True, help="Replace the certificates, which shuts out all holders of the old ones.")
def init(config: Path, renew: bool) -> None:
    """Check CONFIG, or write a first one, and make its certificates."""
    from gpubio.cluster.deploy.control import initialise

    initialise(config, renew)


@cluster.command()
@_config
@click.option("--foreground", is_flag=True, help="Stay attached; Ctrl-C takes the cluster down.")
def up(config: Path, foreground: bool) -> int:
    """Start the scheduler and all workers, and print the address."""
    if not foreground:
        from gpubio.cluster.deploy.control import start_in_background

        if address := start_in_background(config):
            click.echo(address)
        return 0 if address else 1

    from gpubio.cluster.deploy.config import read_config
    from gpubio.cluster.deploy.serving import serve
    from gpubio.cluster.deploy.supervisor import supervise
    from gpubio.cluster.state import State

    serve(partial(supervise, config=read_config(config), state=State(config), ready=click.echo))
    return 0


@cluster.command()
@click.argument("config")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def status(config: str, as_json: bool) -> None:
    """Show the workers and jobs. CONFIG may also be a scheduler's address."""
    from gpubio.cluster.connection import session

    with session(config) as connected:
        found = connected.settled_status()
    click.echo(json.dumps(found, indent=2) if as_json else _as_text(found))


@cluster.command()
@_config
def down(config: Path) -> None:
    """Stop the scheduler and all workers."""
    from gpubio.cluster.deploy.control import stop

    stop(config)


def _as_text(found: dict[str, Any]) -> str:
    workers = [["worker", "device", "threads", "memory", "state", "share", "speed"]]
    for each in found["workers"]:
        speeds = ", ".join(f"{kind} {rate}" for kind, rate in each["rates"].items())
        memory = f"{each['memory'] / 2**30:.1f} GiB"
        workers.append(
            [each["name"], each["device"], each["threads"], memory, each["state"], f"{each['share']:.1%}", speeds]
        )
    for each in found["lost"]:
        when, redone = _clock(each["time"]), sum(stage["tasks"] for stage in each["redone"])
        workers.append([each["name"], each["device"], "", "", f"{each['state']} {when}; {redone} tasks redone", "", ""])
    jobs = [["job", "name", "input", "user", "started", "state", "progress", "taken", "left"]]
    shown = [each for place, each in enumerate(found["jobs"]) if place < 20 or each["state"] == "running"]
    for each in shown:
        left = "" if each["seconds_left"] is None else f"{each['seconds_left']:.0f} s"
        progress = "" if each["state"] == "failed" else f"{each['progress']:.0%}"
        who = [each["number"], each["label"], each["input"][:60], each["user"], _clock(each["started"])]
        jobs.append([*who, each["state"], progress, f"{each['seconds']:.0f} s", left])
    errors = [[f"job {each['number']}:", each["error"].partition("\n")[0]] for each in shown if each["error"]]
    heading = [[name, found[key]] for name, key in (("scheduler", "address"), ("dashboard", "dashboard")) if found[key]]
    parts = [table_text(heading), table_text(workers) if workers[1:] else "No worker has joined."]
    return "\n\n".join(filter(None, [*parts, table_text(jobs if shown else []), table_text(errors)]))


def _clock(seconds: float) -> str:
    return time.strftime("%b %d %H:%M:%S", time.localtime(seconds))
