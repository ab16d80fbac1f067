"""Lets a worker use a file that it cannot see: the call goes through the scheduler to the client, and back."""

import asyncio
import itertools
import pickle
import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import cloudpickle
from distributed import Client, Scheduler, get_worker
from distributed.metrics import time
from distributed.scheduler import TaskState
from distributed.utils import sync

from gpubio.cluster import settings
from gpubio.errors import GpubioError

_TOPIC = "gpubio-files"
_serving: "weakref.WeakSet[Client]" = weakref.WeakSet()
_replies: set["asyncio.Task[None]"] = set()  # the event loop keeps no reference of its own


def ask_client(path: str, function: Callable[..., Any], *args: Any) -> Any:
    """In a task: call `function` on the client that is waiting for this task."""
    worker = get_worker()
    call = cloudpickle.dumps((function, args))
    reply = sync(worker.loop, worker.scheduler.gpubio_relay, key=worker.get_current_task(), call=call)
    if "refusal" in reply:
        raise GpubioError(
            f"{path}: worker {worker.name} cannot see it, and {reply['refusal']}. "
            "Keep the client running, or use a file system that the workers share."
        )
    succeeded, outcome = pickle.loads(reply["outcome"])
    if not succeeded:
        raise outcome
    return outcome


def serve_files() -> None:
    """Make the clients of this process answer such calls."""
    for client in list(Client._instances):
        if client not in _serving and client.status in ("running", "connecting"):
            _serving.add(client)
            client.subscribe_topic(_TOPIC, partial(_on_request, weakref.ref(client)))


def _on_request(reference: "weakref.ref[Client]", event: tuple[float, dict[str, Any]]) -> None:
    async def answer(client: Client, number: int, call: bytes) -> None:
        outcome = await asyncio.to_thread(_carry_out, call)
        with suppress(OSError, RuntimeError, AttributeError):  # the client closed meanwhile
            await client.scheduler.gpubio_relayed(number=number, outcome=outcome)

    if client := reference():
        _replies.add(task := asyncio.ensure_future(answer(client, **event[1])))
        task.add_done_callback(_replies.discard)


def _carry_out(call: bytes) -> bytes:
    try:
        function, args = pickle.loads(call)
        return bytes(cloudpickle.dumps((True, function(*args))))
    except Exception as error:
        try:
            return bytes(cloudpickle.dumps((False, error)))
        except Exception:
            return pickle.dumps((False, RuntimeError(repr(error))))


class Exchange:
    """The scheduler's part. It passes bytes on without opening them."""

    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._numbers = itertools.count()
        self._open: dict[int, asyncio.Future[bytes]] = {}
        self._timeout = settings.seconds("client-timeout")
        scheduler.handlers.update(gpubio_relay=self._relay, gpubio_relayed=self._relayed)

    async def _relay(self, key: Any, call: bytes) -> dict[str, Any]:
        scheduler, number = self._scheduler, next(self._numbers)
        outcome = self._open[number] = asyncio.get_running_loop().create_future()
        try:
            while client := self._client_of(scheduler.tasks.get(key)):
                event = (time(), {"number": number, "call": call})
                scheduler.client_send(client, {"op": "event", "topic": _TOPIC, "event": event})
                while state := scheduler.clients.get(client):
                    if (await asyncio.wait([outcome], timeout=0.2))[0]:
                        return {"outcome": outcome.result()}
                    if time() - max(state.last_seen, event[0]) > self._timeout:
                        return {"refusal": f"the client, which can, has been silent for {self._timeout:g} s"}
            return {"refusal": "the client that could has left"}
        finally:
            del self._open[number]

    def _relayed(self, number: int, outcome: bytes) -> None:
        if (future := self._open.get(number)) and not future.done():
            future.set_result(outcome)

    def _client_of(self, task: TaskState | None) -> str | None:
        """A client that serves files and is waiting for something that needs `task`."""
        serving = self._scheduler._broker._topics[_TOPIC].subscribers
        stack, seen = [iter([task] if task else [])], set()
        while stack:
            if (task := next(stack[-1], None)) is None:
                stack.pop()
            elif task not in seen:
                seen.add(task)
                for state in task.who_wants or ():
                    if state.client_key in serving:
                        return state.client_key
                stack.append(iter(task.waiters or ()))
        return None
