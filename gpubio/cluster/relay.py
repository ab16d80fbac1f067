"""The scheduler's part in a worker's call to its client. See `gpubio.graph.remote`."""

import asyncio
import itertools
from typing import Any

from distributed import Scheduler
from distributed.metrics import time
from distributed.scheduler import TaskState

from gpubio.cluster import settings
from gpubio.graph.remote import TOPIC


class Exchange:
    """It passes bytes on without opening them."""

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
                scheduler.client_send(client, {"op": "event", "topic": TOPIC, "event": event})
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
        serving = self._scheduler._broker._topics[TOPIC].subscribers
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
