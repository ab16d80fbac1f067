"""Correlated pairs as a lazy table."""

import logging
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from gpubio import display
from gpubio.coabundance.abundances import Names
from gpubio.coabundance.plan import PairPlan
from gpubio.graph.lazy import Lazy, then
from gpubio.graph.nodes import Graph, Key, List
from gpubio.io.tables.pair_files import Columns

if TYPE_CHECKING:
    import pandas as pd

log = logging.getLogger(__name__)


class Correlations(Lazy["pd.DataFrame"]):
    """Pairs of genes that are not computed yet. ``compute()`` gives a pandas data frame of these `columns`."""

    def __init__(self, graph: Graph, key: Key, columns: Sequence[str]) -> None:
        super().__init__(graph, key)
        self.columns = tuple(columns)

    def __repr__(self) -> str:
        return f"<Correlations, not computed: {', '.join(self.columns)}>"

    def _repr_html_(self) -> str:
        return display.card(
            "Correlations, not computed", {"columns": ", ".join(self.columns), "to run it": ".compute()"}
        )

    def __getitem__(self, gene: Hashable) -> "Correlations":
        """The pairs that a gene is in, on either side."""
        return Correlations(*then(self, "pairs-of", _pairs_of, gene), self.columns)

    __iter__ = None

    def head(self, n: int = 5) -> "Correlations":
        """The first `n` pairs."""
        return Correlations(*then(self, "head", _head, n), self.columns)

    def query(self, expression: str) -> "Correlations":
        """The pairs of which a pandas expression, such as ``"r > 0.95"``, is true."""
        return Correlations(*then(self, "query", _query, expression), self.columns)

    def to_pandas(self) -> "pd.DataFrame":
        """Compute the table."""
        return self.compute()


def correlations_of(plan: PairPlan) -> Correlations:
    bands = [plan.add(plan.key("pairs", i), task.func, *task.args) for i, task in enumerate(plan.columns())]
    cause = plan.tiling.tables[0].cause_of_unused
    frame = plan.add("table", _tabulate, List(*bands), plan.headings, List(*plan.names), plan.varying, cause)
    return Correlations(plan.graph, frame.key, plan.headings)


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


def _head(frame: "pd.DataFrame", n: int) -> "pd.DataFrame":
    return frame.head(n)


def _query(frame: "pd.DataFrame", expression: str) -> "pd.DataFrame":
    return frame.query(expression)
