"""``gpubio cluster init``, ``up`` in the background, and ``down``."""

import logging
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

from gpubio.cluster.deploy.config import STARTER, read_config
from gpubio.cluster.security import make_certificates
from gpubio.cluster.state import State
from gpubio.errors import GpubioError
from gpubio.io.files.output import open_output, reporting_write_errors

log = logging.getLogger(__name__)
_GRACE = 30  # seconds for a cluster to end itself


def initialise(path: Path, renew: bool) -> None:
    if not path.exists():
        with open_output(path) as stream:
            stream.write(STARTER.encode())
        log.info("wrote %s, a cluster of this machine alone", path)
    read_config(path)
    state = State(path)
    state.create()
    if (state.certificates / "ca.pem").exists() and not renew:
        log.info("%s is valid, and keeps its certificates in %s", path, state.certificates)
        return
    if state.running():
        raise GpubioError(f"{path}: the cluster is up, so its certificates are not replaced. Take it down first.")
    with reporting_write_errors(state.certificates):
        make_certificates(state.certificates, path.stem)
    log.info("%s is valid, and has new certificates in %s", path, state.certificates)


def start_in_background(path: Path) -> str | None:
    """Start the cluster and pass on its messages until it is ready. Returns its address, or None if it failed."""
    read_config(path)
    state = State(path)
    if running := state.running():
        log.info("%s is already up", path)
        return running.address
    state.create()
    command = [sys.executable, "-P", "-m", "gpubio", "cluster", "up", "--foreground", "--", str(path)]
    with (state.logs / "cluster.log").open("w") as output, (state.logs / "cluster.log").open() as messages:
        quiet = subprocess.DEVNULL
        process = subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=output, start_new_session=True)
        try:
            while True:
                ended, running = process.poll() is not None, state.running()
                sys.stderr.write(messages.read())
                sys.stderr.flush()
                if running and running.ready:
                    process.returncode = 0  # it is meant to outlive this process
                    return running.address
                if ended:
                    return None
                time.sleep(0.1)
        except BaseException:  # Ctrl-C
            with suppress(psutil.NoSuchProcess):
                _end(psutil.Process(process.pid))
            raise


def stop(path: Path) -> None:
    if not path.exists():
        raise GpubioError(f"{path}: there is no such file.")
    state = State(path)
    if (running := state.running()) is None:
        log.info("%s is not up", path)
        return
    if running.host != socket.gethostname():
        raise GpubioError(
            f"{path}: the cluster was started on {running.host}, so take it down there. "
            f"If that machine is gone, delete {state.folder / 'running.json'}."
        )
    try:
        if process := running.process():
            _end(process)
    except psutil.AccessDenied:
        raise GpubioError(f"{path}: another user started the cluster, and only they can take it down.") from None
    state.record(None)
    log.info("%s is down", path)


def _end(process: psutil.Process) -> None:
    with suppress(psutil.NoSuchProcess):
        family = [process, *process.children(recursive=True)]
        process.terminate()
        deadline = time.monotonic() + _GRACE
        while process.status() != psutil.STATUS_ZOMBIE:
            if time.monotonic() > deadline:
                for member in family:
                    with suppress(psutil.NoSuchProcess):
                        member.kill()
            time.sleep(0.05)
