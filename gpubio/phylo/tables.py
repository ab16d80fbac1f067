"""Lazy tables of pairs and of clusters, in which a sequence can be looked up."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from gpubio.graph.nodes import Key
from gpubio.graph.postponed import then_later
from gpubio.graph.tables import LazyTable
from gpubio.io.files.paths import PathLike
from gpubio.io.trees.distance_store import DIMENSIONS

if TYPE_CHECKING:
    import pandas as pd


class SequenceTable(LazyTable):
    """Its rows name their sequences in the columns `DIMENSIONS`, or else in the index."""

    def __init__(
        self,
        graph: Mapping[Key, Any],
        key: Key,
        columns: tuple[Any, ...],
        inputs: Sequence[PathLike],
        names: Sequence[Any] | None,
    ) -> None:
        super().__init__(graph, key, columns, inputs)
        self._names = names  # None if only computing tells them

    def __getitem__(self, key: Any) -> LazyTable:
        """Only the rows of the sequence with this name, or only the columns in this list."""
        if not isinstance(key, str | int | np.integer):
            return super().__getitem__(key)
        if self._names is not None and key not in self._names:
            raise KeyError(f"there is no sequence named {key!r}. To pick columns, give a list of them.")
        return self._derived("sequence", self.columns, _rows_of, key)

    def _derived(self, name: str, columns: tuple[Any, ...], function: Callable[..., Any], *args: Any) -> LazyTable:
        if set(DIMENSIONS) & (set(self.columns) - set(columns)):  # the names are gone
            return super()._derived(name, columns, function, *args)
        return SequenceTable(*then_later(self, name, function, *args), columns, self._inputs, self._names)


def _rows_of(table: "pd.DataFrame", name: Any) -> "pd.DataFrame":
    if DIMENSIONS[0] in table.columns:
        return table[table[list(DIMENSIONS)].isin([name]).any(axis=1)]
    return table[table.index.isin([name])]
