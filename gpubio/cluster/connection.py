"""The client's side of a cluster."""

import asyncio
import logging
import os
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from dask.utils import key_split
from distributed import Client, KilledWorker, Security
from distributed.client import futures_of
from distributed.versions import VersionMismatchWarning

from gpubio.cluster import identity, settings
from gpubio.cluster.addresses import Address, knock
from gpubio.cluster.balancer import admission
from gpubio.cluster.security import FOLDER_VARIABLE, Credentials, Role
from gpubio.cluster.state import State
from gpubio.errors import GpubioError
from gpubio.graph.remote import install_balancer
from gpubio.graph.work import Placement
from gpubio.io.files.source import PathLike
from gpubio.runtime import clients

log = logging.getLogger(__name__)
_POLL, _CONNECT, _FAREWELL = 0.25, 15, 2  # seconds


def connect(scheduler: PathLike, *, tls: PathLike | None = None) -> Client:
    """Connect to a cluster, on which ``.compute()`` then runs.

    Parameters
    ----------
    scheduler
        Its address, or the configuration file that ``gpubio cluster up`` started it from.
    tls
        The folder of its certificates, for a ``tls://`` address. By default ``$GPUBIO_TLS``, or Dask's own settings.

    Returns
    -------
    A ``distributed.Client``. Close it, or use it in a ``with`` block, to go back to this machine's threads.

    Raises
    ------
    GpubioError
        If the scheduler does not answer, refuses the certificate, or has another Python, Dask or gpubio.
    """
    return _connect(os.fspath(scheduler), tls, name=None, default=True)


def _connect(scheduler: str, tls: PathLike | None, name: str | None, default: bool) -> Client:
    if is_configuration(scheduler):
        state = State(Path(scheduler))
        scheduler, tls = state.require_running().address, tls or state.certificates
    address, security = locate(scheduler, tls, "client")
    knock(address, security, "client")
    try:
        with warnings.catch_warnings(action="ignore", category=VersionMismatchWarning):
            client = Client(str(address), security=security, name=name, set_as_default=default, timeout=_CONNECT)
    except Exception as error:
        raise GpubioError(f"{address}: cannot join the scheduler: {error or 'it does not answer'}.") from error
    try:
        if reason := identity.mismatch(identity.versions(), client.sync(scheduler_versions, client.scheduler)):
            raise GpubioError(f"this machine {reason}. Install the same on both.")
        client.run_on_scheduler(install_balancer, client.id, clients.user())
    except BaseException:
        client.close()
        raise
    return client


def is_configuration(text: str) -> bool:
    return text.endswith((".yaml", ".yml")) or Path(text).is_file()


def locate(text: str, tls: Credentials | PathLike | None, role: Role) -> tuple[Address, Security | None]:
    """An address, and the certificate that it needs."""
    folder = tls or os.environ.get(FOLDER_VARIABLE)
    address = Address.parse(text, encrypted=bool(folder))
    if not address.encrypted:
        return address, None
    if folder:
        return address, (folder if isinstance(folder, Credentials) else Credentials.load(folder, role)).for_dask(role)
    if Security().get_tls_config_for_role(role)["cert"]:
        return address, Security()
    raise GpubioError(f"{address}: this needs a certificate. Set {FOLDER_VARIABLE} to the folder of the cluster's.")


async def scheduler_versions(scheduler: Any) -> dict[str, str]:
    """Asked for as plain data, which is safe between any two versions."""
    packages = (await scheduler.versions(packages=["gpubio"]))["packages"]
    python = ".".join(packages["python"].split(".")[:2])
    return {"Python": python, "Dask": packages["dask"], "gpubio": packages["gpubio"] or "not installed"}


class Session:
    """A command's connection: it never waits for ever, and says what went wrong in the user's terms."""

    def __init__(self, client: Client) -> None:
        self.client = client
        self._address = client.scheduler.address
        self._loop: asyncio.AbstractEventLoop = client.loop.asyncio_loop  # type: ignore[union-attr]
        self._loop.set_exception_handler(lambda *_: None)  # about the tasks that an abandoned job leaves in Dask
        client._timeout = 0.1  # or the command could not exit until Dask had tired of reconnecting
        self._timeout = settings.seconds("scheduler-timeout")
        self._scheduler, self._stream = client.scheduler, client.scheduler_comm

    def settled_status(self) -> dict[str, Any]:
        """The cluster's state. A scheduler that gpubio did not start may have only just begun to ask its workers."""
        deadline = time.monotonic() + 10
        while True:
            status: dict[str, Any] = self._call(self._watched(self._scheduler.gpubio_status()))
            if time.monotonic() > deadline or all(worker["state"] != "starting" for worker in status["workers"]):
                return status
            time.sleep(0.1)

    def check(self, placement: Placement) -> int:
        """Refuse unknown names before any input is read. Returns the threads that the job may use."""
        workers = self.settled_status()["workers"]
        names = {name for worker in workers for name in (worker["name"], worker["machine"]) if name}
        if error := admission.check_names(placement.workers, names):
            raise error
        chosen = [w for w in workers if not placement.workers or {w["name"], w["machine"]} & set(placement.workers)]
        if not chosen:
            log.warning("the cluster has no workers yet; waiting for one")
        elif all(worker["state"] == "warming up" for worker in chosen):
            log.info("waiting for the workers to prepare their kernels")
        return max(sum(worker["threads"] for worker in chosen), 1)

    @contextmanager
    def command(self, label: str, input: str, placement: Placement) -> Iterator[None]:
        """The graphs that are computed within the block are one job on the dashboard, which ends as the block does."""
        facts = {"label": label, "user": clients.user(), "input": input, **vars(placement)}
        self._call(self._watched(self._scheduler.gpubio_begin(client=self.client.id, **_sendable(facts))))
        ending = {"outcome": "done"}
        try:
            yield
        except Exception as error:
            reason = str(error) if isinstance(error, GpubioError) else f"{type(error).__name__}: {error}"
            ending = {"outcome": "failed", "error": reason}
            raise
        except BaseException:
            ending = {"outcome": "cancelled"}
            raise
        finally:
            with suppress(Exception):  # the scheduler may be what failed
                if self._is_connected():
                    farewell = self._scheduler.gpubio_end(client=self.client.id, **_sendable(ending))
                    self._call(asyncio.wait_for(farewell, _FAREWELL))

    def get(self, graph: Any, keys: Any, report: Callable[[dict[str, Any]], None]) -> Any:
        """Compute `keys`, and pass the job's state to `report` meanwhile."""
        if not self._is_connected():
            raise self._lost("the connection broke")
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            futures = self.client.get(graph, keys, sync=False)
        try:
            return self._call(self._gather(futures, report))
        finally:
            for future in futures_of(futures):
                future.release()

    def close(self) -> bool:
        """Returns whether the scheduler was still there."""
        there = self._is_connected()
        with suppress(Exception):
            self.client.close(timeout=1)
        return there

    async def _gather(self, futures: Any, report: Callable[[dict[str, Any]], None]) -> Any:
        gathering = asyncio.ensure_future(self.client.gather(futures, asynchronous=True))
        try:
            while not (await asyncio.wait([gathering], timeout=_POLL))[0]:
                for job in (await self._watched(self._scheduler.gpubio_status(client=self.client.id)))["jobs"]:
                    report(job)
            try:
                return gathering.result()
            except KilledWorker as error:
                raise GpubioError(
                    f"{error.allowed_failures + 1} workers were lost while they had the task {key_split(error.task)}, "
                    f"last {error.last_worker.name}. They may have run out of memory: see their logs."
                ) from None
            except (OSError, CancelledError, asyncio.CancelledError):
                await asyncio.sleep(0.1)
                if not self._is_connected():
                    raise self._lost("the connection broke") from None
                raise
        finally:
            gathering.cancel()

    async def _watched(self, request: Any) -> Any:
        answer, waited = asyncio.ensure_future(request), 0.0
        try:
            # Counting short waits, and not the clock, forgives time for which this process was stopped.
            while not (await asyncio.wait([answer], timeout=_POLL))[0]:
                if not self._is_connected():
                    raise self._lost("the connection broke")
                if (waited := waited + _POLL) > self._timeout:
                    raise self._lost(f"it has not answered for {self._timeout:g} s")
            return answer.result()
        except OSError:
            raise self._lost("the connection broke") from None
        finally:
            answer.cancel()

    def _is_connected(self) -> bool:
        return self.client.scheduler_comm is self._stream and not self._stream.closed()

    def _lost(self, cause: str) -> GpubioError:
        return GpubioError(f"{self._address}: the scheduler was lost: {cause}. Restart it, and run the job again.")

    def _call(self, coroutine: Any) -> Any:
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()


def _sendable(facts: dict[str, Any]) -> dict[str, Any]:
    """A file's name need not be Unicode, but a message must."""
    return {key: x.encode(errors="replace").decode() if isinstance(x, str) else x for key, x in facts.items()}


@contextmanager
def session(scheduler: str, label: str | None = None) -> Iterator[Session]:
    """Connect for one command. `label` names its jobs on the dashboard."""
    levels = {logger: logger.level for logger in map(logging.getLogger, ("distributed", "distributed.client"))}
    for logger in levels:
        logger.setLevel(logging.CRITICAL + 1)  # all that it would say arrives as an exception too
    connected = None
    try:
        connected = Session(_connect(scheduler, None, label, default=False))
        yield connected
    finally:
        if connected is None or connected.close():  # else Dask has more to say of the loss
            for logger, level in levels.items():
                logger.setLevel(level)
