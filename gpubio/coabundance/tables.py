"""An abundance table: a row for each gene, and a column for each sample."""

import functools
import math
import os
from collections.abc import Hashable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any, get_args

import numpy as np
from numpy.typing import NDArray

from gpubio import display
from gpubio.coabundance.abundances import Abundances, Names
from gpubio.coabundance.cells import Chunk, Rows, Scaling, Transform
from gpubio.errors import InputError, UsageError
from gpubio.graph.tokens import digest
from gpubio.io.tables.lengths import read_gene_lengths

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr


class Table:
    """Abundances of genes in samples, from `read_table`. Those of a large table stay on disk."""

    def __init__(self, abundances: Abundances) -> None:
        self._abundances = abundances

    @property
    def shape(self) -> tuple[int, int]:
        return self._abundances.shape

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        return f"<Table: {self.shape[0]:,} genes in {self.shape[1]:,} samples, from {self._abundances.name}>"

    def _repr_html_(self) -> str:
        table = self._abundances
        held = "not computed" if table.is_lazy else "on disk" if table.path else "in memory"
        facts = {"source": table.name, "genes": self.shape[0], "samples": self.shape[1], "held": held}
        return display.card("Abundance table", facts | {name.replace("_", " "): x for name, x in table.steps.items()})

    @functools.cached_property
    def genes(self) -> Names:
        return self._abundances.names("gene")

    @functools.cached_property
    def samples(self) -> Names:
        return self._abundances.names("sample")

    def __iter__(self) -> Iterator[Hashable]:
        """The genes' names."""
        return iter(self.genes)

    def __contains__(self, gene: object) -> bool:
        return gene in self.genes

    def __getitem__(self, gene: Hashable) -> "pd.Series[float]":
        """One gene's abundance in each sample."""
        if gene not in self:
            raise KeyError(f"{self._abundances.name} has no gene {gene!r}.")
        return self._frame(np.array([self.genes.index(gene)])).iloc[0]

    def head(self, n: int = 5) -> "pd.DataFrame":
        """The first `n` genes."""
        return self._frame(range(len(self))[:n] or range(1)).head(len(range(len(self))[:n]))

    def to_pandas(self) -> "pd.DataFrame":
        """The whole table, normalised if that was asked for. A gene that is left out is all zeros."""
        return self._frame(range(len(self)))

    def to_xarray(self) -> "xr.DataArray":
        """The same, over ``(gene, sample)``."""
        import xarray as xr

        return xr.DataArray(self.to_pandas(), name="abundance")

    def _frame(self, rows: Rows) -> "pd.DataFrame":
        import pandas as pd

        genes = pd.Index([self.genes[row] for row in rows], name="gene")
        return pd.DataFrame(self._abundances.call(rows, Chunk.values), genes, pd.Index(self.samples, name="sample"))

    def normalise(
        self,
        *,
        min_prevalence: float = 0,
        gene_lengths: Any = None,
        depth: bool = False,
        transform: Transform | None = None,
        pseudocount: float = 1.0,
    ) -> "Table":
        """A view of the table with these steps applied. `depth` and ``"clr"`` each read it once now, unless it is lazy.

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
        table = self._abundances
        if table.steps:
            raise UsageError("this table is already normalised. Give all the steps in one call.")
        if transform not in (None, *get_args(Transform)):
            raise UsageError(f"transform must be log or clr, not {transform!r}.")
        if not (0 < pseudocount < math.inf and 0 <= min_prevalence <= self.shape[1]):
            raise UsageError(f"the pseudocount must be above 0, and the prevalence from 0 to {self.shape[1]:,}.")
        least = math.ceil(min_prevalence * self.shape[1] - 1e-9 if min_prevalence < 1 else min_prevalence)
        if gene_lengths is not None and gene_lengths is not False:
            kilobases = self._lengths(gene_lengths) / 1000
            inputs = [*table.inputs, os.fspath(gene_lengths)] if _is_path(gene_lengths) else table.inputs
            table = _after(replace(table, kilobases=kilobases, inputs=inputs), kilobases, gene_lengths=True)
        if depth:
            table = table.scaled(_with, {"factors": np.ones(self.shape[1])})
            table = _after(table.scaled_by_sums(_to_a_million, table.identity), depth=True)
        if transform:
            table = transformed(table, transform, pseudocount)
        if least:
            table = _after(table.scaled(_with, {"min_prevalence": least}), min_prevalence=least)
        return Table(table)

    def _lengths(self, given: Any) -> NDArray[np.float64]:
        name = self._abundances.name
        if _is_path(given):
            given = read_gene_lengths(given)
        if given is True and (given := self._abundances.own_lengths()) is None:
            raise InputError(f"{name} has no column of lengths. Give them in a file.")
        if hasattr(given, "items"):
            known = {str(gene): length for gene, length in given.items()}
            given = [known.get(str(gene), np.nan) for gene in self.genes]
        lengths = np.asarray(given, np.float64)
        if lengths.shape != self.shape[:1]:
            raise InputError(f"there are {lengths.size:,} lengths, but {len(self):,} genes.")
        for row in np.flatnonzero(~((lengths > 0) & np.isfinite(lengths)))[:1]:
            raise InputError(f'{name}: gene "{self.genes[row]}" has no length above 0.')
        return lengths


def abundances_of(table: Table) -> Abundances:
    return table._abundances


def transformed(table: Abundances, transform: Transform, pseudocount: float) -> Abundances:
    table = _after(table.scaled(_with, {"pseudocount": pseudocount}), transform=transform, pseudocount=pseudocount)
    return table.scaled_by_sums(_centred, table.identity) if transform == "clr" else table


def reordered(table: Abundances, order: NDArray[np.int64]) -> Abundances:
    """With these of its samples, in this order. Its shape and names stay as they were."""
    return replace(table.scaled(_in_order, order), identity=digest(table.identity, order))


def _is_path(given: object) -> bool:
    return isinstance(given, str | os.PathLike)


def _after(table: Abundances, *data: Any, **steps: Any) -> Abundances:
    return replace(table, steps={**table.steps, **steps}, identity=digest(table.identity, steps, *data))


def _with(scaling: Scaling, changes: dict[str, Any]) -> Scaling:
    return replace(scaling, **changes)


def _in_order(scaling: Scaling, order: NDArray[np.int64]) -> Scaling:
    return replace(scaling, order=order)


def _to_a_million(scaling: Scaling, sums: NDArray[np.float64], _genes: int) -> Scaling:
    return replace(scaling, factors=1e6 / np.where(sums > 0, sums, 1))


def _centred(scaling: Scaling, sums: NDArray[np.float64], genes: int) -> Scaling:
    return replace(scaling, centres=sums / genes)
