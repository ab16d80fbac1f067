"""Correlated pairs as a lazy table."""

import logging
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from gpubio.coabundance.abundances import Names
from gpubio.coabundance.plan import PairPlan
from gpubio.graph.nodes import List
from gpubio.graph.postponed import then_later
from gpubio.graph.tables import LazyTable
from gpubio.io.tables.pair_files import COLUMNS, Columns

if TYPE_CHECKING:
    import pandas as pd

log = logging.getLogger(__name__)


class Correlations(LazyTable):
    """A `LazyTable` of pairs of genes, in which a gene can also be looked up."""

    def __getitem__(self, chosen: Any) -> LazyTable:
        """The pairs that one gene is in, on either side. A list chooses columns."""
        if np.isscalar(chosen):
            return self._derived("pairs-of", self.columns, _pairs_of, chosen)
        return super().__getitem__(chosen)

    def _derived(self, name: str, columns: tuple[Any, ...], function: Callable[..., Any], *args: Any) -> LazyTable:
        kind = Correlations if set(COLUMNS[:2]) <= set(columns) else LazyTable
        return kind(*then_later(self, name, function, *args), columns, self._inputs)


def correlations_of(plan: PairPlan) -> Correlations:
    bands = [plan.add(plan.key("pairs", i), task.func, *task.args) for i, task in enumerate(plan.columns())]
    cause = plan.tiling.tables[0].cause_of_unused
    frame = plan.add("table", _tabulate, List(*bands), plan.headings, List(*plan.names), plan.varying, cause)
    inputs = [path for table in plan.tiling.tables for path in table.inputs]
    return Correlations(plan.graph, frame.key, tuple(plan.headings), inputs)


def report_unused(genes: int, used: int, cause: str) -> None:
    if used < genes:
        log.info(f"left out as {cause}: {genes - used:,} of {genes:,} genes")


def _tabulate(
    bands: list[Columns], headings: list[str], names: list[Names], varying: tuple[int, int], cause: str
) -> "pd.DataFrame":
    import pandas as pd

    report_unused(len(names[0]), varying[0], cause)
    a, b, *measures = map(np.concatenate, zip(*bands, strict=True))
    genes = [pd.Categorical.from_codes(codes, labels) for codes, labels in zip((a, b), names, strict=True)]
    return pd.DataFrame(dict(zip(headings, (*genes, *measures), strict=True)), copy=False)


def _pairs_of(frame: "pd.DataFrame", gene: Any) -> "pd.DataFrame":
    if not any(gene in side.cat.categories for side in (frame.gene_a, frame.gene_b)):
        raise KeyError(f"the table has no gene {gene!r}.")
    return frame[frame.gene_a.isin([gene]) | frame.gene_b.isin([gene])]
