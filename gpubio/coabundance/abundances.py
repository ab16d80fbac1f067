"""A table as plans see it: where its cells and names are, and how to make tasks that read them."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpubio import limits
from gpubio.coabundance.cells import Chunk, InDaskArray, InFile, InMemory, InResult, Rows, Scaling
from gpubio.errors import InputError
from gpubio.graph.lazy import Lazy
from gpubio.graph.nodes import DataNode, Graph, Key, List, Task, TaskRef, evaluate
from gpubio.graph.tasks import file_task
from gpubio.graph.tokens import digest

Names = list[Any]  # strings, or the integers that an object was labelled with
_SUMMED_CELLS = 1 << 24  # in a task


def check_shape(source: str, genes: int | None, samples: int) -> None:
    hint = " If the samples are in its rows, use --samples-in-rows."
    if genes == 0:
        raise InputError(f"{source}: the table has no genes.")
    if samples < 3:
        cause = f"each row has {samples} sample column{'s' * (samples != 1)}, but a correlation needs at least 3."
        raise InputError(f"{source}: {cause}{hint}")
    limits.SAMPLES.check(samples, f"{source}: a table of {samples:,} samples", hint.strip())


def _no_lengths() -> None:
    return None


@dataclass(frozen=True, eq=False)
class Abundances:
    shape: tuple[int, int]
    source: Mapping[str, str]
    identity: str  # equal for tables with equal values
    cells: InFile | InMemory | InDaskArray | InResult
    names: Callable[[str], Names]  # of "gene" or "sample"
    own_lengths: Callable[[], NDArray[np.float64] | None] = _no_lengths
    kilobases: NDArray[np.float64] | None = None
    scaling: Scaling | TaskRef = field(default_factory=Scaling)
    steps: Mapping[str, Any] = field(default_factory=dict)  # the normalisation, for provenance
    graph: Graph = field(default_factory=dict)  # what its tasks depend on, if it is not computed yet
    inputs: Sequence[str] = ()  # what it was read from, which no output may replace
    is_foreign: bool = False  # it comes from another library's graph, whose names do not follow its values

    def __post_init__(self) -> None:
        check_shape(self.name, *self.shape)

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def name(self) -> str:
        return self.source["name"]

    @property
    def path(self) -> str | None:
        return self.cells.path if isinstance(self.cells, InFile) else None

    @property
    def is_lazy(self) -> bool:
        return bool(self.graph)

    def lasting_identity(self) -> str:
        """For what outlasts a run: equal to an earlier run's only if the values are known to be."""
        return digest(self.identity, os.urandom(16)) if self.is_foreign else self.identity

    @property
    def cause_of_unused(self) -> str:
        return "constant or too rare" if "min_prevalence" in self.steps else "constant"

    def task(self, key: Key | None, rows: Rows, function: Callable[..., Any], *args: Any) -> Task:
        """A task that calls ``function(chunk, *args)``. Its graph must include this table's."""
        index = slice(rows.start, rows.stop, rows.step) if isinstance(rows, range) else rows
        lengths = None if self.kilobases is None else DataNode(None, self.kilobases[index])
        chunk = Task(None, Chunk, self.name, rows, self.shape[1], None, lengths, self.scaling)
        return self.cells.task(key, rows, chunk, function, *args)

    def call(self, rows: Rows, function: Callable[..., Any], *args: Any) -> Any:
        """What `task` would give, now."""
        task = self.task(f"rows-{digest(self.identity, rows, function, *args)}", rows, function, *args)
        return Lazy[Any]({**self.graph, task.key: task}, task.key).compute() if self.is_lazy else evaluate(task, {})

    def genes_task(self, key: Key | None) -> Task:
        """A task that gives the genes' names."""
        if isinstance(self.cells, InResult):
            return Task(key, _index, TaskRef(self.cells.key))
        if self.path:
            return file_task(key, self.path, _gene_names, DataNode(None, self.names))
        return Task(key, _gene_names, None, DataNode(None, self.names))

    def scaled(self, change: Callable[..., Scaling], *args: Any) -> "Abundances":
        """With ``change(scaling, *args)`` in place of its scaling."""
        if isinstance(self.scaling, Scaling):
            return replace(self, scaling=change(self.scaling, *args))
        task = Task(f"scaling-{digest(self.scaling.key, change, *args)}", change, self.scaling, *args)
        return replace(self, scaling=task.ref(), graph={**self.graph, task.key: task})

    def scaled_by_sums(self, change: Callable[..., Scaling], token: str) -> "Abundances":
        """With ``change(scaling, sums, genes)``, from each sample's sum. Unless the table is lazy, it is read now."""
        step, name = max(1, _SUMMED_CELLS // self.shape[1]), f"sums-{digest(token, change, self.path)}"
        spans = [range(at, min(at + step, len(self))) for at in range(0, len(self), step)]
        parts = [self.task((name, span.start), span, _sums) for span in spans]
        sums = Task(None, sum, List(*(part.ref() for part in parts)))
        last = Task(f"scaling-{digest(name)}", change, self.scaling, sums, len(self))
        graph = self.graph | {task.key: task for task in (*parts, last)}
        if self.is_lazy:
            return replace(self, scaling=last.ref(), graph=graph)
        return replace(self, scaling=Lazy[Scaling](graph, last.key).compute())

    def spread_rows(self, count: int) -> NDArray[np.int64]:
        """About `count` rows from all over the table, in few enough chunks to be read quickly."""
        if len(self) <= count:
            return np.arange(len(self))
        runs, step = 128, self.cells.reader.step if isinstance(self.cells, InFile) else len(self)
        span = min(step, len(self) // runs)
        starts = np.arange(runs) * len(self) // runs
        return np.unique(starts[:, None] + np.arange(count // runs) * span // (count // runs))


def in_memory(values: NDArray[Any], genes: Names, samples: Names, source: Mapping[str, str]) -> Abundances:
    names = {"gene": list(genes), "sample": list(samples)}
    identity = digest(source.get("sha256") or names, values)
    return Abundances((len(genes), len(samples)), source, identity, InMemory(values), names.__getitem__)


def _index(frame: Any) -> Names:
    return list(frame.index)


def _gene_names(_path: str | None, names: Callable[[str], Names]) -> Names:
    return names("gene")


def _sums(chunk: Chunk) -> NDArray[np.float64]:
    return np.asarray(sum(piece.sum(axis=0) for piece in chunk.pieces()))
