"""An abundance table: a row for each gene, and a column for each sample."""

import functools
import math
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, get_args

import numpy as np
from dask.task_spec import DataNode, Task
from dask.typing import Key
from numpy.typing import NDArray

from gpubio import display, limits
from gpubio.coabundance.cells import NpyCells, Scaling, Slab, Transform
from gpubio.errors import InputError, UsageError
from gpubio.graph.tokens import digest
from gpubio.graph.work import file_task
from gpubio.io.tables.store import StoredCells

if TYPE_CHECKING:
    import pandas as pd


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


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """Abundances of genes in samples, from `read_table`. Those of a large table stay on disk."""

    shape: tuple[int, int]
    _source: Mapping[str, str]
    _identity: str  # equal for tables with equal values
    _cells: NpyCells | StoredCells | NDArray[Any]
    _path: str | None
    _names: Callable[[str], list[str]]  # of "gene" or "sample"
    _own_lengths: Callable[[], NDArray[np.float64] | None] = _no_lengths
    _kilobases: NDArray[np.float64] | None = None
    _scaling: Scaling = field(default_factory=Scaling)
    _steps: Mapping[str, Any] = field(default_factory=dict)  # the normalisation, for provenance
    _rows: NDArray[np.int64] | None = None  # of the cells, if only some are used; names then do not apply

    def __post_init__(self) -> None:
        check_shape(self._source["name"], *self.shape)

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        return f"<Table: {self.shape[0]:,} genes in {self.shape[1]:,} samples, from {self._source['name']}>"

    def _repr_html_(self) -> str:
        steps = {name.replace("_", " "): value for name, value in self._steps.items()}
        facts = {"source": self._source["name"], "genes": self.shape[0], "samples": self.shape[1]}
        return display.card("Abundance table", facts | {"held": "on disk" if self._path else "in memory"} | steps)

    @functools.cached_property
    def genes(self) -> list[str]:
        return self._names("gene")

    @functools.cached_property
    def samples(self) -> list[str]:
        return self._names("sample")

    def to_pandas(self) -> "pd.DataFrame":
        """The whole table, normalised if that was asked for. A gene that is left out is all zeros."""
        import pandas as pd

        return pd.DataFrame(self._values(), pd.Index(self.genes, name="gene"), pd.Index(self.samples, name="sample"))

    def normalise(
        self,
        *,
        min_prevalence: float = 0,
        gene_lengths: Any = None,
        depth: bool = False,
        transform: Transform | None = None,
        pseudocount: float = 1.0,
    ) -> "Table":
        """A view of the table with these steps applied. `depth` and ``"clr"`` each read it once now.

        Parameters
        ----------
        min_prevalence
            Leave out genes seen in fewer samples than this, or, below 1, in a smaller share of them.
            Such genes still count towards `depth` and ``"clr"``.
        gene_lengths
            Divide by length in kilobases. The bases of each gene by name or in order, a file of genes and their
            lengths, or True for the table's own.
        depth
            Then scale each sample to a sum of one million.
        transform, pseudocount
            Then take ``log(1 + x / pseudocount)``. ``"clr"`` also subtracts each sample's mean of that.
        """
        if self._steps:
            raise UsageError("this table is already normalised. Give all the steps in one call.")
        if transform not in (None, *get_args(Transform)):
            raise UsageError(f"transform must be log or clr, not {transform!r}.")
        if not (0 < pseudocount < math.inf and 0 <= min_prevalence <= self.shape[1]):
            raise UsageError(f"the pseudocount must be above 0, and the prevalence from 0 to {self.shape[1]:,}.")
        least = math.ceil(min_prevalence * self.shape[1] - 1e-9 if min_prevalence < 1 else min_prevalence)
        kilobases = None if gene_lengths is None or gene_lengths is False else self._lengths(gene_lengths) / 1000
        table = replace(self, _kilobases=kilobases)
        if depth:
            sums = table._scaled(factors=np.ones(self.shape[1]))._sums()
            table = table._scaled(factors=1e6 / np.where(sums > 0, sums, 1))
        if transform:
            table = table._scaled(pseudocount=pseudocount)
        if transform == "clr":
            table = table._scaled(centres=table._sums() / len(self))
        steps: dict[str, Any] = {
            "min_prevalence": least,
            "gene_lengths": kilobases is not None,
            "depth": depth,
            "transform": transform,
        }
        steps = {name: value for name, value in (steps | {"pseudocount": transform and pseudocount}).items() if value}
        identity = digest(self._identity, steps, kilobases)
        return replace(table._scaled(min_prevalence=least), _steps=steps, _identity=identity)

    @property
    def _files(self) -> list[str]:
        """What it was read from, which no output may replace."""
        return [self._source["name"], *filter(None, [self._path])]

    @property
    def _cause_of_unused(self) -> str:
        return "constant or too rare" if self._scaling.min_prevalence else "constant"

    def _values(self) -> NDArray[np.float64]:
        return np.concatenate(list(self._slab(range(len(self))).pieces(self._path)))

    def _scaled(self, **changes: Any) -> "Table":
        return replace(self, _scaling=replace(self._scaling, **changes))

    def _sums(self) -> NDArray[np.float64]:
        return np.asarray(sum(piece.sum(axis=0) for piece in self._slab(range(len(self))).pieces(self._path)))

    def _lengths(self, given: Any) -> NDArray[np.float64]:
        if isinstance(given, str | os.PathLike):
            from gpubio.coabundance.reading import read_gene_lengths

            given = read_gene_lengths(given)
        if given is True and (given := self._own_lengths()) is None:
            raise InputError(f"{self._source['name']} has no column of lengths. Give them in a file.")
        if hasattr(given, "items"):
            known = {str(gene): length for gene, length in given.items()}
            given = [known.get(gene, np.nan) for gene in self.genes]
        lengths = np.asarray(given, np.float64)
        if lengths.shape != self.shape[:1]:
            raise InputError(f"there are {lengths.size:,} lengths, but {len(self):,} genes.")
        for row in np.flatnonzero(~((lengths > 0) & np.isfinite(lengths)))[:1]:
            raise InputError(f'{self._source["name"]}: gene "{self.genes[row]}" has no length above 0.')
        return lengths

    def _subset(self, rows: NDArray[np.int64]) -> "Table":
        return replace(self, shape=(len(rows), self.shape[1]), _rows=rows, _identity=digest(self._identity, rows))

    def _rooted(self) -> "Table":
        return replace(self._scaled(roots=True), _identity=digest(self._identity, "roots"))

    def _slab(self, rows: range | NDArray[np.int64]) -> Slab:
        if self._rows is not None:
            rows = self._rows[rows.start : rows.stop] if isinstance(rows, range) else self._rows[rows]
        index: Any = slice(rows.start, rows.stop) if isinstance(rows, range) else rows
        cells = self._cells[index] if isinstance(self._cells, np.ndarray) else self._cells
        lengths = None if self._kilobases is None else self._kilobases[index]
        return Slab(self._source["name"], cells, rows, lengths, self._scaling)

    def _task(self, key: Key, rows: range | NDArray[np.int64], function: Callable[..., Any], *args: Any) -> Task:
        """A task that calls ``function(path, slab, *args)``."""
        slab = DataNode(None, self._slab(rows))
        return (
            file_task(key, self._path, function, slab, *args) if self._path else Task(key, function, None, slab, *args)
        )

    def _spread_rows(self, count: int) -> NDArray[np.int64]:
        """About `count` rows from all over the table, in few enough chunks to be read quickly."""
        if len(self) <= count:
            return np.arange(len(self))
        runs, step = 128, getattr(self._cells, "step", len(self))
        span = min(step, len(self) // runs)
        starts = np.arange(runs) * len(self) // runs
        return np.unique(starts[:, None] + np.arange(count // runs) * span // (count // runs))


def in_memory(values: NDArray[Any], genes: Sequence[str], samples: Sequence[str], source: Mapping[str, str]) -> Table:
    names = {"gene": list(genes), "sample": list(samples)}
    identity = digest(source.get("sha256"), values)
    return Table((len(genes), len(samples)), source, identity, values, None, names.__getitem__)
