"""The nodes that plans are written in.

They mirror ``dask.task_spec``, and become its nodes when Dask is asked to compute. Importing Dask takes longer than a
small job, which can so be planned and run without it. A graph may hold Dask's own nodes beside these.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

Key = str | int | float | tuple["Key", ...]
Graph = dict[Key, Any]


class TaskRef:
    """As an argument: the result of the node with this key."""

    __slots__ = ("key",)

    def __init__(self, key: Key) -> None:
        self.key = key


class DataNode:
    """A value of the client's. A large one is sent to the worker that needs it, and never travels with the graph."""

    __slots__ = ("key", "value")

    def __init__(self, key: Any, value: Any) -> None:
        self.key, self.value = key, value

    def ref(self) -> TaskRef:
        return TaskRef(self.key)


class Task:
    """A call. Arguments that are nodes are replaced by their results. As an argument itself, it has the key None."""

    __slots__ = ("args", "func", "key", "kwargs")

    def __init__(self, key: Any, func: Callable[..., Any], /, *args: Any, **kwargs: Any) -> None:
        self.key, self.func, self.args, self.kwargs = key, func, args, kwargs

    def ref(self) -> TaskRef:
        return TaskRef(self.key)


class List(Task):
    """As an argument: a list of the results of these nodes."""

    __slots__ = ()

    def __init__(self, *items: Any) -> None:
        super().__init__(None, _as_list, *items)


def _as_list(*items: Any) -> list[Any]:
    return list(items)


def after(value: Any, *_finished: object) -> Any:
    """As a task, it gives `value`, but only when others have finished."""
    return value


def graph_of(nodes: Iterable[Task | DataNode]) -> Graph:
    return {node.key: node for node in nodes}


def parts_of(node: Any) -> Iterator[Any]:
    """A node, and all the arguments within it."""
    stack = [node]
    while stack:
        yield (part := stack.pop())
        if isinstance(part, Task):
            stack.extend(reversed((*part.args, *part.kwargs.values())))


def needed_for(graph: Mapping[Key, Any], key: Key) -> dict[Key, list[Key]]:
    """The keys that `key` needs, and itself, each after those that it depends on and with a list of them."""
    ordered: dict[Key, list[Key]] = {}
    stack = [key]
    while stack:
        if (top := stack.pop()) not in ordered:
            inputs = [part.key for part in parts_of(graph[top]) if isinstance(part, TaskRef)]
            if missing := [each for each in inputs if each not in ordered]:
                stack += [top, *reversed(missing)]
            else:
                ordered[top] = inputs
    return ordered


def evaluate(node: Any, results: Mapping[Key, Any]) -> Any:
    """The result of a node, from the `results` of those that it depends on."""
    if isinstance(node, Task):
        named = {name: evaluate(value, results) for name, value in node.kwargs.items()}
        return node.func(*(evaluate(each, results) for each in node.args), **named)
    if isinstance(node, TaskRef):
        return results[node.key]
    return node.value if isinstance(node, DataNode) else node
