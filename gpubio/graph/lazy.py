"""A Dask collection for results whose shape is not known before they are computed."""

from collections.abc import Callable, Mapping
from typing import Any, Generic, TypeVar

import dask.threaded
from dask.base import DaskMethodsMixin, tokenize
from dask.task_spec import Task, TaskRef
from dask.typing import Key
from dask.utils import key_split

from gpubio.display import card

T = TypeVar("T")
U = TypeVar("U")


class Lazy(DaskMethodsMixin, Generic[T]):
    """One value, as a task graph. Nothing runs before ``compute()``."""

    __dask_scheduler__ = staticmethod(dask.threaded.get)
    __dask_optimize__ = None  # plans are already cut to size, and fusing would hide their costs

    def __init__(self, graph: Mapping[Key, Any], key: Key) -> None:
        self._graph, self._key = graph, key

    def __repr__(self) -> str:
        return f"<Lazy, not computed: {key_split(self._key)}>"

    def _repr_html_(self) -> str:
        title = f"{key_split(self._key).replace('-', ' ').capitalize()}, not computed"
        return card(title, {"tasks": len(self._graph), "to run it": ".compute()"})

    def __dask_graph__(self) -> Mapping[Key, Any]:
        return self._graph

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
        return twin

    def _then(self, name: str, function: Callable[..., U], *args: Any) -> tuple[dict[Key, Any], Key]:
        """The graph and key of ``function(value, *args)``."""
        key = f"{name}-{tokenize(self._key, function, args)}"
        return {**self._graph, key: Task(key, function, TaskRef(self._key), *args)}, key


def _only(results: list[T]) -> T:
    return results[0]
