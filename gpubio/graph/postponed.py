"""Graphs that are planned only when they are needed, because planning them means reading a large input."""

import os
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property, partial
from typing import Any

from gpubio.graph.lazy import Lazy, plan_of
from gpubio.graph.nodes import Graph, Key, Task, after
from gpubio.graph.tokens import digest


class Postponed(Mapping[Key, Any]):
    """The graph that `plan` gives. It is called once, when the graph is first looked into."""

    def __init__(self, plan: Callable[[], Graph]) -> None:
        self._plan = plan

    @cached_property
    def _graph(self) -> Graph:
        return self._plan()

    def __getitem__(self, key: Key) -> Any:
        return self._graph[key]

    def __iter__(self) -> Iterator[Key]:
        return iter(self._graph)

    def __len__(self) -> int:
        return len(self._graph)


def then_later(lazy: Lazy[Any], name: str, function: Callable[..., Any], *args: Any) -> tuple[Postponed, Key]:
    """As `then`, without looking into the graph yet."""
    key = f"{name}-{digest(*lazy.__dask_keys__(), function, *args)}"
    return Postponed(partial(_extended, lazy, key, function, args)), key


def planned_later(name: str, plan: Callable[[], Lazy[Any]]) -> tuple[Postponed, Key]:
    """The graph and key of what `plan` gives, which is not called yet."""
    key = f"{name}-{os.urandom(16).hex()}"
    return Postponed(partial(_planned, plan, key)), key


def _planned(plan: Callable[[], Lazy[Any]], key: Key) -> Graph:
    return _extended(plan(), key, after, ())


def _extended(lazy: Lazy[Any], key: Key, function: Callable[..., Any], args: tuple[Any, ...]) -> Graph:
    graph, value = plan_of(lazy)
    return graph | {key: Task(key, function, value, *args)}
