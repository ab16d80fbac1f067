"""A Dask collection for results whose shape is not known before they are computed."""

import os
import sys
from collections import Counter
from collections.abc import Callable, Generator, Mapping
from contextvars import ContextVar
from typing import Any, Generic, Self, TypeVar

from gpubio.display import card
from gpubio.graph.nodes import Graph, Key, Task, TaskRef, after, evaluate, needed_for, parts_of
from gpubio.graph.tasks import work_task
from gpubio.graph.tokens import digest
from gpubio.graph.work import Work
from gpubio.runtime import threads

T = TypeVar("T")
U = TypeVar("U")
# Whether a key may have other inputs here than in an earlier run. A worker that still remembers that run would wait
# for the old inputs for ever, so such graphs get keys of their own.
rewritten = ContextVar("rewritten", default=False)


class Lazy(Generic[T]):
    """One value, as a task graph. Nothing runs before ``compute()`` or ``persist()``."""

    __dask_optimize__ = None  # plans are already cut to size, and fusing would hide their costs

    def __init__(self, graph: Mapping[Key, Any], key: Key) -> None:
        self._graph, self._key = graph, key

    def __repr__(self) -> str:
        return f"<Lazy, not computed: {self._name()}>"

    def _repr_html_(self) -> str:
        title = f"{self._name().replace('-', ' ').capitalize()}, not computed"
        return card(title, {"tasks": len(self._graph), "to run it": ".compute()"})

    def _name(self) -> str:
        from dask.utils import key_split

        return str(key_split(self._key))

    def compute(self, **options: Any) -> T:
        """The value. The `options` are those of ``dask.compute``."""
        if not options and "dask" not in sys.modules and _is_serial(self._graph):
            return compute_in_turn(self._graph, self._key)
        import dask

        job: Lazy[T] = self
        if rewritten.get():
            from gpubio.graph.handover import new_keys, to_dask

            job = self._with_graph(to_dask(self._graph, keys := new_keys(self._graph)), rename=keys)
        with threads.configured():
            return dask.compute(job, traverse=False, **options)[0]

    def persist(self, **options: Any) -> Self:
        """The same, computed and kept in memory: on a cluster, in that of its workers."""
        import dask

        with threads.configured():
            return dask.persist(self, traverse=False, **options)[0]

    def visualize(
        self, filename: str = "mydask", format: str | None = None, optimize_graph: bool = False, **options: Any
    ) -> Any:
        """Draw the graph, as ``dask.visualize`` does."""
        import dask

        return dask.visualize(self, filename=filename, format=format, optimize_graph=optimize_graph, **options)

    def __await__(self) -> Generator[Any, None, Self]:
        from dask.base import DaskMethodsMixin

        return DaskMethodsMixin.__await__(self)  # type: ignore[arg-type]

    @property
    def __dask_scheduler__(self) -> Callable[..., Any]:
        import dask.threaded

        return dask.threaded.get

    def __dask_graph__(self) -> Mapping[Key, Any]:
        from gpubio.graph.handover import to_dask

        # Dask asks several times, and its answers must be the same.
        if "_handed_over" not in self.__dict__:
            self._handed_over = to_dask(self._graph)
        return self._handed_over

    def __dask_keys__(self) -> list[Key]:
        return [self._key]

    def __dask_tokenize__(self) -> Key:
        return self._key

    def __dask_postcompute__(self) -> tuple[Callable[..., T], tuple[()]]:
        return _only, ()

    def __dask_postpersist__(self) -> tuple[Callable[..., "Lazy[T]"], tuple[()]]:
        return self._with_graph, ()

    def _with_graph(self, graph: Mapping[Key, Any], *, rename: Mapping[Key, Key] | None = None) -> "Lazy[T]":
        twin = object.__new__(type(self))
        twin.__dict__.update(self.__dict__, _graph=graph, _key=(rename or {}).get(self._key, self._key))
        twin.__dict__.pop("_handed_over", None)
        return twin


def as_lazy(source: Any) -> Lazy[Any] | None:
    """None unless `source` is a Dask collection. Another library's key need not tell one content from another."""
    if isinstance(source, Lazy):
        return source
    if not hasattr(source, "__dask_graph__"):
        return None
    from dask.delayed import Delayed, delayed

    whole, key = source if isinstance(source, Delayed) else delayed(source), f"given-{os.urandom(16).hex()}"
    return Lazy({**whole.__dask_graph__(), key: Task(key, after, TaskRef(whole.key))}, key)


def plan_of(lazy: Lazy[Any]) -> tuple[Graph, TaskRef]:
    """A copy of the graph, for another plan to build on, and the value within it."""
    return dict(lazy._graph), TaskRef(lazy._key)


def then(lazy: Lazy[Any], name: str, function: Callable[..., Any], *args: Any) -> tuple[Graph, Key]:
    """The graph and key of ``function(value, *args)``. The key tells `args` apart as `digest` does."""
    graph, value = plan_of(lazy)
    key = f"{name}-{digest(value.key, function, *args)}"
    graph[key] = Task(key, function, value, *args)
    return graph, key


def then_work(lazy: Lazy[Any], name: str, work: Work, function: Callable[..., Any], *args: Any) -> Lazy[Any]:
    """As `then`, for a heavy task, which calls ``function(device, value, *args)``."""
    graph, value = plan_of(lazy)
    key = f"{name}-{digest(value.key, work.placement, function, *args)}"
    return Lazy(graph | {key: work_task(key, work, function, value, *args)}, key)


def _only(results: list[T]) -> T:
    return results[0]


def _is_serial(graph: Mapping[Key, Any]) -> bool:
    """Whether no stage has two heavy tasks, so that a scheduler would find little to run side by side."""
    kinds = [part.kind for node in graph.values() for part in parts_of(node) if isinstance(part, Work)]
    return len(graph) <= 64 and len(kinds) == len(set(kinds))


def compute_in_turn(graph: Mapping[Key, Any], key: Key) -> Any:
    """The value of `key`, computed in this thread, without a scheduler."""
    steps = needed_for(graph, key)
    users, results = Counter(each for inputs in steps.values() for each in inputs), Graph()
    for step, inputs in steps.items():
        results[step] = evaluate(graph[step], results)
        for each in inputs:
            users[each] -= 1
            if not users[each]:
                del results[each]
    return results[key]
