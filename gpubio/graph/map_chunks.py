"""Users' own functions under the balancer."""

import math
import uuid
from collections.abc import Callable, Iterable, Sequence
from numbers import Real
from typing import Any, TypeVar

from dask.base import is_dask_collection, tokenize
from dask.delayed import Delayed, delayed
from dask.utils import funcname

from gpubio.errors import UsageError
from gpubio.graph.lazy import Lazy
from gpubio.graph.nodes import DataNode, Key, Task, TaskRef
from gpubio.graph.tasks import work_task
from gpubio.graph.work import DeviceChoice, Placement, Work

T = TypeVar("T")
Measure = float | Sequence[float] | Callable[[Any], float]


def map_chunks(
    function: Callable[[Any], T],
    chunks: Iterable[Any],
    *,
    cost: Measure = 1,
    memory: Measure = 0,
    gpu_function: Callable[[Any], T] | None = None,
    device: DeviceChoice = "auto",
    workers: Sequence[str] | None = None,
) -> Lazy[list[T]]:
    """Call `function` on each chunk, with the chunks shared among unequal workers by their measured speeds.

    Parameters
    ----------
    function
        Takes one chunk. It may be called twice on a chunk, so whatever it writes must come out the same each time.
    chunks
        Values that can be pickled. One that is a Dask collection, such as a ``dask.delayed`` call that loads it, is
        computed only when its turn comes. Aim for 0.2 s or more a chunk, and several chunks a thread.
    cost
        How much work a chunk is, in any unit: one number for all, a number for each, or a function of the chunk.
    memory
        The bytes that a chunk needs at its peak, given in the same ways. No worker gets more than it can hold.
    gpu_function
        Is called instead of `function` where the chunk is given to a GPU, which is then CuPy's current device.
    device
        ``"cpu"`` or ``"gpu"`` allows only that.
    workers
        Names of the cluster's workers that may be used; by default all.

    Returns
    -------
    A lazy list of the results, in the order of `chunks`.

    Examples
    --------
    >>> import gpubio
    >>> gpubio.map_chunks(lambda dna: dna.count("G"), ["GATTACA", "GGC"], cost=len).compute()
    [1, 2]
    """
    placement = Placement(device, workers)
    if placement.device.startswith("opencl"):
        raise UsageError("a gpu_function is CUDA code, so map_chunks cannot use an OpenCL device.")
    if placement.device == "gpu" and gpu_function is None:
        raise UsageError('device="gpu" needs a gpu_function.')
    chunks = list(chunks)
    costs, memories = _measure("cost", cost, chunks), _measure("memory", memory, chunks)
    name, token = funcname(function).strip("<>"), uuid.uuid4().hex
    kind = f"{name}#{tokenize(function)[:4]}"  # speeds are remembered by kind, and two functions may share a name
    graph: dict[Key, Any] = {}
    keys = [(f"{name}-{token}", number) for number in range(len(chunks))]
    for key, chunk, its_cost, its_memory in zip(keys, chunks, costs, memories, strict=True):
        if is_dask_collection(chunk):
            chunk = chunk if isinstance(chunk, Delayed) else delayed(chunk)
            graph.update(chunk.__dask_graph__())
        argument = TaskRef(chunk.key) if isinstance(chunk, Delayed) else DataNode(None, chunk)
        work = Work(kind, its_cost, placement, int(its_memory), gpu=gpu_function is not None, cuda_only=True)
        graph[key] = work_task(key, work, _call, function, gpu_function, argument)
    final = f"collect-{token}"
    graph[final] = Task(final, _collect, *map(TaskRef, keys))
    return Lazy(graph, final)


def _measure(name: str, measure: Measure, chunks: list[Any]) -> list[float]:
    if callable(measure):
        if any(map(is_dask_collection, chunks)):
            raise UsageError(
                f"{name} cannot be a function of chunks that are not computed yet. Give a number for each."
            )
        values = [measure(chunk) for chunk in chunks]
    else:
        values = list(measure) if isinstance(measure, Iterable) else [measure] * len(chunks)
    if len(values) != len(chunks):
        raise UsageError(f"{name} has {len(values):,} values, but there are {len(chunks):,} chunks.")
    for number, value in enumerate(values):
        if not isinstance(value, Real) or not 0 <= value < math.inf:
            raise UsageError(f"the {name} of chunk {number:,} is {value!r}, but must be a finite number of 0 or more.")
    return [float(value) for value in values]


def _call(device: Any, function: Callable[[Any], T], gpu_function: Callable[[Any], T], chunk: Any) -> T:
    return function(chunk) if device is None else gpu_function(chunk)


def _collect(*results: T) -> list[T]:
    return list(results)
