"""The lazy table that every workload's tabular results are."""

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from gpubio.display import card
from gpubio.graph.lazy import Lazy
from gpubio.graph.nodes import Key
from gpubio.graph.postponed import then_later
from gpubio.io.files.delimited import COMMA, TAB, write_frame
from gpubio.io.files.output import check_outputs, choose_format, open_output
from gpubio.io.files.paths import PathLike

if TYPE_CHECKING:
    import pandas as pd


class LazyTable(Lazy["pd.DataFrame"]):
    """A table whose rows are not computed yet. ``compute()`` gives a pandas data frame."""

    __iter__ = None

    def __init__(
        self, graph: Mapping[Key, Any], key: Key, columns: tuple[Any, ...], inputs: Sequence[PathLike] = ()
    ) -> None:
        super().__init__(graph, key)
        self.columns, self._inputs = columns, inputs  # the files that writing it must spare

    def __repr__(self) -> str:
        return f"<LazyTable, not computed: {', '.join(map(str, self.columns))}>"

    def _repr_html_(self) -> str:
        first = ", ".join(map(str, self.columns[:10]))
        return card("Table, not computed", {"first columns": first, "to run it": ".compute()"})

    def __getitem__(self, columns: Sequence[Any]) -> "LazyTable":
        """Only the listed columns."""
        if isinstance(columns, str | int | float) or not set(columns) <= set(self.columns):
            known = ", ".join(map(str, self.columns))
            raise KeyError(f"{columns!r} is not a list of columns. The table has: {known}.")
        return self._derived("columns", tuple(columns), operator.getitem, list(columns))

    def query(self, condition: str) -> "LazyTable":
        """Only the rows that meet a condition on their columns, as pandas writes it: ``"score > 50"``."""
        return self._derived("rows", self.columns, operator.methodcaller("query", condition))

    def head(self, n: int = 5) -> "pd.DataFrame":
        """Compute the table, and give its first rows."""
        return self._derived("head", self.columns, operator.methodcaller("head", n)).compute()

    def to_pandas(self) -> "pd.DataFrame":
        """Compute the table."""
        return self.compute()

    def write(self, path: PathLike) -> None:
        """Compute the table, and write it as TSV or CSV."""
        check_outputs([path], self._inputs)
        separator = COMMA if choose_format(path, {".tsv": "tsv", ".csv": "csv"}, "tsv") == "csv" else TAB
        table = self.compute()
        with open_output(path) as stream:
            write_frame(table.reset_index() if table.index.name else table, stream, separator)

    def _derived(self, name: str, columns: tuple[Any, ...], function: Callable[..., Any], *args: Any) -> "LazyTable":
        return LazyTable(*then_later(self, name, function, *args), columns, self._inputs)


def with_rows(table: LazyTable, name: str, function: Callable[..., Any], *args: Any) -> LazyTable:
    """The table ``function(frame, *args)``, which has the same columns."""
    return table._derived(name, table.columns, function, *args)
