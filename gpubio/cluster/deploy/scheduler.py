"""Starts a scheduler with the balancer, and with no port but those that were asked for."""

import asyncio
import logging
import socket
import warnings
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import dask
import distributed

from gpubio.cluster.addresses import bracketed
from gpubio.cluster.balancer import install
from gpubio.cluster.dashboard import routes as dashboard
from gpubio.cluster.deploy.serving import briefly, cannot_listen, first_of
from gpubio.cluster.security import Credentials, check_exposure, resolve

log = logging.getLogger(__name__)


class Scheduler(distributed.Scheduler):
    dashboard_url: str | None = None

    def start_http_server(self, routes: Any, dashboard_address: str | None, *args: Any, **options: Any) -> None:
        if dashboard_address:  # Dask would open a port even without a dashboard
            super().start_http_server(routes, dashboard_address, *args, **options)

    async def listen(self, *args: Any, **options: Any) -> None:
        # On a wildcard address, Dask would find its own by routing towards a public server.
        await super().listen(*args, **options, default_host=socket.gethostname())


@asynccontextmanager
async def running_scheduler(
    host: str, port: int, dashboard_port: int | None, credentials: Credentials | None, insecure: bool
) -> AsyncIterator[Scheduler]:
    check_exposure(host, credentials is not None, insecure)
    dask.config.set({"distributed.diagnostics.nvml": False})  # it crashes on some values of CUDA_VISIBLE_DEVICES
    settings = {
        # It would keep the one copy of an input on a board, if the board had the most memory free.
        "distributed.scheduler.active-memory-manager.start": False,
        **dashboard.SETTINGS,
    }
    with dask.config.set(settings), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Port .* is already in use")
        scheduler = Scheduler(
            host=bracketed(resolve(host)),
            port=port,
            protocol="tls" if credentials else "tcp",
            security=credentials.for_dask("scheduler") if credentials else None,
            dashboard=dashboard_port is not None,
            dashboard_address=None if dashboard_port is None else f"127.0.0.1:{dashboard_port}",
        )
    try:
        balancer = install(scheduler)
        if dashboard_port is not None:
            scheduler.dashboard_url = dashboard.add_page(scheduler, balancer)
        try:
            await scheduler
        except (OSError, RuntimeError) as error:
            raise cannot_listen(host, port, error) from None
        if insecure:
            log.warning("anyone who can reach %s can run code on this cluster.", scheduler.address)
        yield scheduler
    finally:
        await briefly(scheduler.close())


async def run_scheduler(stop: asyncio.Event, **options: Any) -> None:
    async with running_scheduler(**options) as scheduler:
        if scheduler.dashboard_url:
            log.info("dashboard at %s", scheduler.dashboard_url)
        print(scheduler.address, flush=True)
        await first_of(stop.wait(), scheduler.finished())
