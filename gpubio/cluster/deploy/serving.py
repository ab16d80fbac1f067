"""What the scheduler's and the workers' processes have in common."""

import asyncio
import logging
import os
import signal
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import suppress

from gpubio.errors import GpubioError


def serve(main: Callable[[asyncio.Event], Awaitable[None]]) -> None:
    """Run `main`, whose event is set by Ctrl-C, a polite kill or a closed terminal."""

    async def with_signals() -> None:
        stop = asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # respect nohup
                asyncio.get_running_loop().add_signal_handler(number, stop.set)
        await main(stop)

    dask_log, chosen = logging.getLogger("distributed"), os.environ.get("GPUBIO_DASK_LOG")
    dask_log.setLevel(chosen.upper() if chosen else logging.ERROR)
    for handler in () if chosen else dask_log.handlers:
        handler.addFilter(_is_news)
    logging.getLogger("bokeh").setLevel(logging.ERROR)
    asyncio.run(with_signals())


def _is_news(record: logging.LogRecord) -> bool:
    """A peer that goes away is routine, and needs no traceback."""
    return not (record.exc_info and isinstance(record.exc_info[1], OSError))


async def in_background(function: Callable[..., object], *args: object) -> None:
    """Like ``asyncio.to_thread``, but the process can exit without waiting for it."""
    outcome: Future[object] = Future()

    def run() -> None:
        outcome.set_running_or_notify_cancel()
        try:
            outcome.set_result(function(*args))
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    await asyncio.wrap_future(outcome)


async def first_of(*awaitables: Awaitable[object]) -> None:
    """Wait until one is done, and cancel the others."""
    tasks = [asyncio.ensure_future(awaitable) for awaitable in awaitables]
    try:
        for task in (await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED))[0]:
            task.result()
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)  # so that they can clean up


async def briefly(closing: Awaitable[object], seconds: float = 3) -> None:
    """Give a server some time to close. A peer that has frozen could make it wait for ever."""
    await asyncio.wait([task := asyncio.ensure_future(closing)], timeout=seconds)
    with suppress(asyncio.InvalidStateError, asyncio.CancelledError):
        task.exception()


def cannot_listen(host: str, port: int, error: BaseException) -> GpubioError:
    cause = error if isinstance(error, OSError) else error.__cause__
    if not isinstance(cause, OSError):
        raise error
    return GpubioError(f"cannot listen on {host}{f':{port}' if port else ''}: {cause.strerror or cause}.")
