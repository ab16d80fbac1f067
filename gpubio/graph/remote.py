"""What a task needs of its client when it runs on a cluster: files that only the client sees, and its values.

A call goes from the worker through the scheduler to the client, and back. Without a cluster, nothing here imports
``distributed``.
"""

import pickle
import sys
import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from gpubio.errors import GpubioError
from gpubio.graph.nodes import after
from gpubio.runtime import clients

TOPIC = "gpubio-files"
_BALANCER = "gpubio.cluster.balancer:install"  # it is the scheduler that imports this
_TRAVELS_WITH_GRAPH = 1 << 14  # bytes
_GRACE = 30.0  # seconds between pickling a graph and submitting it, at most

_replies: set[Any] = set()  # the event loop keeps no reference of its own
_offered: dict[Any, "ClientValue"] = {}


def prepare_clients() -> None:
    """Make the submitting client answer calls, and give its scheduler the balancer."""
    for client in clients.submitting():
        if client not in clients.prepared and client.scheduler is not None:
            clients.prepared.add(client)
            _install_before_sending(client)
            client.subscribe_topic(TOPIC, partial(_on_request, weakref.ref(client)))
            client.loop.add_callback(_forget_when_idle, client)


def _install_before_sending(client: Any) -> None:
    """Hold the client's messages back meanwhile. To wait here could deadlock: it pickles graphs under a lock."""
    import asyncio

    send, held = client._send_to_scheduler_safe, []

    def hold(message: Any) -> None:
        held.append(message) if "_send_to_scheduler_safe" in vars(client) else send(message)

    async def install() -> None:
        with suppress(Exception):  # the job will meet the same trouble, and report it
            await asyncio.wait_for(client._run_on_scheduler(install_balancer, client.id, clients.user()), _GRACE)
        del client._send_to_scheduler_safe
        for message in held:
            send(message)

    client._send_to_scheduler_safe = hold
    client.loop.add_callback(install)


def install_balancer(client: str, user: str, dask_scheduler: Any) -> None:
    import pkgutil

    pkgutil.resolve_name(_BALANCER)(dask_scheduler, client, user)


def ask_client(obstacle: str, function: Callable[..., Any], *args: Any) -> Any:
    """On a worker: call `function` on the client that waits for this task. `obstacle` says why the worker cannot."""
    import cloudpickle
    from distributed.utils import sync

    if not (worker := clients.current_worker()):
        raise GpubioError(f"{obstacle}, and this process is no worker of its cluster.")
    call = cloudpickle.dumps((function, args))
    reply = sync(worker.loop, worker.scheduler.gpubio_relay, key=worker.get_current_task(), call=call)
    if "refusal" in reply:
        raise GpubioError(
            f"{obstacle}, and {reply['refusal']}. Keep the client running, or use a file system that the workers share."
        )
    succeeded, outcome = pickle.loads(reply["outcome"])
    if not succeeded:
        raise outcome
    return outcome


def _in_background(coroutine: Any) -> None:
    import asyncio

    _replies.add(task := asyncio.ensure_future(coroutine))
    task.add_done_callback(_replies.discard)


def _on_request(reference: "weakref.ref[Any]", event: tuple[float, dict[str, Any]]) -> None:
    import asyncio

    async def answer(client: Any, number: int, call: bytes) -> None:
        outcome = await asyncio.to_thread(_carry_out, call)
        with suppress(OSError, RuntimeError, AttributeError):  # the client closed meanwhile
            await client.scheduler.gpubio_relayed(number=number, outcome=outcome)

    if client := reference():
        _in_background(answer(client, **event[1]))


def _carry_out(call: bytes) -> bytes:
    import cloudpickle

    try:
        function, args = pickle.loads(call)
        return bytes(cloudpickle.dumps((True, function(*args))))
    except Exception as error:
        try:
            return bytes(cloudpickle.dumps((False, error)))
        except Exception:
            return pickle.dumps((False, RuntimeError(repr(error))))


class ClientValue:
    """A value that stays with the client while only its `name` travels. One that is small travels too, if it `may`."""

    def __init__(self, value: Any, name: Any, may_travel: bool = True) -> None:
        self._held, self._name, self._may_travel, self._sent = (value,), name, may_travel, 0.0

    def get(self) -> Any:
        return self.call(after)

    def call(self, function: Callable[..., Any], *args: Any) -> Any:
        """``function(value, *args)``, in the process that has the value."""
        if self._held:
            return function(self._held[0], *args)
        return ask_client("this job's data is in its client's memory", _call_offered, self._name, function, *args)

    def __dask_tokenize__(self) -> Any:
        return self._name

    def __getstate__(self) -> dict[str, Any]:
        if self._held and not self._travels():
            prepare_clients()
            _offered[self._name], self._sent = self, time.monotonic()
            return self.__dict__ | {"_held": ()}
        return self.__dict__

    def _travels(self) -> bool:
        if not (self._may_travel and clients.submitting()):
            return self._may_travel
        buffers: list[pickle.PickleBuffer] = []
        size = len(sys.modules["cloudpickle"].dumps(self._held, protocol=5, buffer_callback=buffers.append))
        return size + sum(buffer.raw().nbytes for buffer in buffers) <= _TRAVELS_WITH_GRAPH


def _call_offered(name: Any, function: Callable[..., Any], *args: Any) -> Any:
    if name not in _offered:
        raise GpubioError("this job's data was in the memory of a client that no longer has it. Run the job again.")
    return _offered[name].call(function, *args)


def _forget_when_idle(client: Any) -> None:
    """A lost result may be computed again, so values stay on offer for as long as any client holds a future."""
    from tornado.ioloop import PeriodicCallback

    def forget() -> None:
        if not any(each.futures for each in clients.running()):
            for name, value in list(_offered.items()):
                if time.monotonic() - value._sent > _GRACE:
                    _offered.pop(name, None)

    client._periodic_callbacks[TOPIC] = callback = PeriodicCallback(forget, 2000)
    callback.start()
