"""A search before and after it is computed."""

from contextlib import ExitStack
from functools import cached_property
from typing import TYPE_CHECKING, Any

from dask.typing import Key

from gpubio.display import card
from gpubio.errors import UsageError
from gpubio.graph.lazy import Lazy
from gpubio.io.files.output import check_outputs, open_output, reporting_write_errors
from gpubio.io.files.source import PathLike
from gpubio.search.formats import frames, report, stockholm, tabular
from gpubio.search.formats.common import Style
from gpubio.search.found import Found
from gpubio.search.ranking import Inputs, rank

if TYPE_CHECKING:
    import pandas as pd

_TEXT_FORMATS = {
    "report": report.report,
    "tblout": tabular.hit_table,
    "domtblout": tabular.domain_table,
    "pfamtblout": tabular.pfam_table,
    "stockholm": stockholm.stockholm,
}


def _facts(inputs: Inputs) -> dict[str, object]:
    return {"as": inputs.mode, "profiles": len(inputs.profiles), "sequences": inputs.sequence_count}


class SearchResults:
    """The outcome of a search: `hits` and `domains` as data frames, and HMMER's files through `write`."""

    def __init__(self, found: Found, inputs: Inputs) -> None:
        self._ranking = rank(found, inputs)

    def __repr__(self) -> str:
        hits, domains = (int(rows["reported"].sum()) for rows in (self._ranking.hits, self._ranking.domains))
        return f"<SearchResults: {hits:,} hits, {domains:,} domains>"

    def _repr_html_(self) -> str:
        facts = _facts(self._ranking.inputs) | {"hits": len(self.hits)}
        return card("Search results", facts, self.hits[["profile", "sequence", "evalue", "score", "domains"]])

    @cached_property
    def hits(self) -> "pd.DataFrame":
        """A row for each reported pair of profile and sequence, by query, best first."""
        return frames.hit_frame(self._ranking)

    @cached_property
    def domains(self) -> "pd.DataFrame":
        """A row for each reported domain, in the order of `hits`, and then along the sequence."""
        return frames.domain_frame(self._ranking, self._ranking.inputs.options.alignments)

    def write(self, path: PathLike, format: str) -> None:
        """Write one output; ``"-"`` is standard output.

        `format` is one of HMMER's: ``"report"``, ``"tblout"``, ``"domtblout"``, ``"pfamtblout"``, or
        ``"stockholm"`` for its ``-A``. Or it is ``"hits"`` or ``"domains"``, for that table as Parquet or CSV if the
        suffix says so, and otherwise as TSV.
        """
        inputs, known = self._ranking.inputs, [*_TEXT_FORMATS, "hits", "domains"]
        if format not in known:
            raise UsageError(f"format must be one of {', '.join(known)}, not {format!r}.")
        if format == "stockholm" and (inputs.scans or not inputs.options.alignments):
            raise UsageError("only hmmsearch with alignments=True can write a Stockholm alignment.")
        check_outputs([path], [inputs.profile_file, inputs.sequence_file], also=[".parquet"])
        frames.check_format(path)
        self._write_all({format: path}, Style(alignments=inputs.options.alignments), inputs.options.alignments)

    def _write_all(self, paths: dict[str, PathLike], style: Style, aligned_columns: bool) -> None:
        """None of the files appears unless all could be written."""
        with ExitStack() as files:
            for format, path in paths.items():
                stream = files.enter_context(open_output(path))
                with reporting_write_errors(path):
                    if format in _TEXT_FORMATS:
                        for text in _TEXT_FORMATS[format](self._ranking, style):
                            stream.write(text.encode(errors="surrogateescape"))
                    else:
                        frame = self.hits if format == "hits" else frames.domain_frame(self._ranking, aligned_columns)
                        frames.write_frame(frame, path, stream)
                    stream.flush()


class LazyTable(Lazy["pd.DataFrame"]):
    """A table whose rows are not computed yet. ``compute()`` gives a pandas data frame."""

    def __init__(self, graph: Any, key: Key, columns: tuple[str, ...]) -> None:
        super().__init__(graph, key)
        self.columns = columns

    def __repr__(self) -> str:
        return f"<LazyTable, not computed: {', '.join(self.columns)}>"

    def _repr_html_(self) -> str:
        return card("Table, not computed", {"first columns": ", ".join(self.columns[:10]), "to run it": ".compute()"})

    def to_pandas(self) -> "pd.DataFrame":
        """Compute the table."""
        return self.compute()


class Search(Lazy[SearchResults]):
    """A search that has not run yet. ``compute()`` gives `SearchResults`.

    Computing `hits` and `domains` one after the other searches twice; compute the search itself to get both.
    """

    def __init__(self, graph: Any, key: Key, inputs: Inputs) -> None:
        super().__init__(graph, key)
        self._inputs = inputs

    def __repr__(self) -> str:
        mode, profiles, sequences = self._inputs.mode, len(self._inputs.profiles), self._inputs.sequence_count
        return f"<Search, not computed: {mode} of {profiles:,} profiles and {sequences:,} sequences>"

    def _repr_html_(self) -> str:
        return card("Search, not computed", _facts(self._inputs) | {"to run it": ".compute()"})

    @property
    def hits(self) -> LazyTable:
        """A row for each reported pair of profile and sequence."""
        return LazyTable(*self._then("hit-table", getattr, "hits"), frames.HIT_COLUMNS)

    @property
    def domains(self) -> LazyTable:
        """A row for each reported domain."""
        return LazyTable(
            *self._then("domain-table", getattr, "domains"), frames.domain_columns(self._inputs.options.alignments)
        )
