"""Hands a plan to Dask. This is the only module of the folder that imports it at once."""

import itertools
import os
from collections.abc import Iterator, Mapping
from typing import Any

from dask import task_spec
from dask._expr import _HLGExprSequence
from dask.callbacks import Callback

from gpubio.graph.nodes import DataNode, Graph, Key, Task, TaskRef
from gpubio.graph.remote import ClientValue
from gpubio.graph.tasks import run_work
from gpubio.graph.work import Work, joined
from gpubio.runtime import devices, progress


def to_dask(graph: Mapping[Key, Any], rename: Mapping[Key, Key] | None = None) -> Graph:
    """`graph` in Dask's own nodes, as its collections need it."""
    _watcher.register()
    progress.show_in_notebook()
    _HLGExprSequence._tune_down = _group_unless_that_reorders  # type: ignore[method-assign]
    rename = rename or {}
    converted = {(new := rename.get(key, key)): _converted(new, node, rename) for key, node in graph.items()}
    if len(rename) < len(graph):  # Dask's own nodes know ours by their old keys
        converted |= {old: task_spec.Alias(old, new) for old, new in rename.items()}
    return converted


def new_keys(graph: Mapping[Key, Any]) -> dict[Key, Key]:
    """For each of our own nodes, a key of the same name that no graph has had before."""
    run, own = os.urandom(16).hex(), [key for key, node in graph.items() if isinstance(node, Task | TaskRef | DataNode)]
    return {key: (f"{key[0]}-{run}", *key[1:]) if isinstance(key, tuple) else f"{key}-{run}" for key in own}


def _converted(owner: Key, whole: Any, rename: Mapping[Key, Key]) -> Any:
    numbers = itertools.count()

    def convert(node: Any, key: Any = None) -> Any:
        if isinstance(node, Task):
            named = {name: convert(value) for name, value in node.kwargs.items()}
            return task_spec.Task(key, node.func, *map(convert, node.args), **named)
        if isinstance(node, TaskRef):
            target = rename.get(node.key, node.key)
            return task_spec.TaskRef(target) if key is None else task_spec.Alias(key, target)
        if isinstance(node, DataNode):
            return task_spec.Task(key, ClientValue.get, ClientValue(node.value, (owner, next(numbers))))
        return node

    return convert(whole, owner)


_group = _HLGExprSequence._tune_down


def _group_unless_that_reorders(sequence: Any) -> Any:
    """``dask.compute`` groups collections by their optimiser, and then returns the results in the groups' order."""
    optimisers = (getattr(each, "low_level_optimizer", None) for each in sequence.operands)
    runs = [optimiser for optimiser, _ in itertools.groupby(optimisers)]
    return _group(sequence) if len(runs) == len(set(runs)) else None


def _calls(spec: Any) -> Iterator[task_spec.Task]:
    """One of Dask's tasks, and those that are nested or fused in it."""
    stack = [spec]
    while stack:
        if isinstance(task := stack.pop(), task_spec.Task):
            yield task
            stack.extend(task.args[0].values() if task.has_subgraph() else task.args)


def find_work(spec: Any) -> Work | None:
    """What a task says that it needs, if it is heavy."""
    found = [task.args[0] for task in _calls(spec) if task.func is run_work]
    return joined(found) if found else None


def is_gpubio_task(spec: Any) -> bool:
    return any(str(getattr(task.func, "__module__", "")).startswith("gpubio.") for task in _calls(spec))


class _Watcher(Callback):
    """Tells the progress bars and this machine's devices how far the graphs on Dask's local schedulers have come."""

    def __init__(self) -> None:
        self._for_gpus: dict[int, dict[Key, Work]] = {}  # the tasks that have not started

    def _start_state(self, graph: Mapping[Key, Any], state: dict[str, Any]) -> None:
        if works := {key: work for key in state["dependencies"] if (work := find_work(graph.get(key)))}:
            progress.begin(id(state), works)
        if works := {key: work for key, work in works.items() if work.gpu and work.placement.device != "cpu"}:
            self._for_gpus[id(state)] = works
            devices.this_machine().expect(works.values(), +1, graphs=+1)

    def _pretask(self, key: Key, _: Any, state: dict[str, Any]) -> None:
        if work := self._for_gpus.get(id(state), {}).pop(key, None):
            devices.this_machine().expect([work], -1)

    def _posttask(self, key: Key, _result: Any, _graph: Any, state: dict[str, Any], _thread: Any) -> None:
        progress.advance(id(state), key)

    def _finish(self, _: Any, state: dict[str, Any], failed: bool) -> None:
        progress.end(id(state))
        if (works := self._for_gpus.pop(id(state), None)) is not None:
            devices.this_machine().expect(works.values(), -1, graphs=-1)


_watcher = _Watcher()
