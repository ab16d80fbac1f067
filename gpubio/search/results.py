"""A search before and after it is computed."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from gpubio.display import card
from gpubio.errors import UsageError
from gpubio.graph.lazy import Lazy
from gpubio.graph.nodes import Key
from gpubio.graph.postponed import then_later
from gpubio.graph.tables import LazyTable
from gpubio.io.files.paths import PathLike
from gpubio.search import writing
from gpubio.search.formats import frames
from gpubio.search.hits import HitChunk
from gpubio.search.inputs import Inputs
from gpubio.search.job import Job
from gpubio.search.options import ReportStyle
from gpubio.search.outputs import Outputs
from gpubio.search.ranking import Ranking, Selection, rank

if TYPE_CHECKING:
    import pandas as pd

Names = str | Iterable[str]
_USUAL_STYLE = ReportStyle()


class _Hits(ABC):
    """What a search offers both before and after it is computed."""

    __iter__ = None  # indexing is by name

    def __getitem__(self, name: str) -> Self:
        """The hits of the profile or the sequence that has this name or accession."""
        if not isinstance(name, str):
            raise TypeError(f"hits are looked up by a name, not by {name!r}. For rows, index the table `hits`.")
        return self._select(Selection(either=frozenset([name])))

    def filter(
        self,
        *,
        profiles: Names | None = None,
        sequences: Names | None = None,
        evalue: float | None = None,
        score: float | None = None,
        included: bool | None = None,
    ) -> Self:
        """Only the hits that meet all the given conditions, with their domains. No E-value changes.

        Parameters
        ----------
        profiles, sequences
            One or more names or accessions.
        evalue, score
            The greatest E-value, and the least score in bits, of the whole sequence.
        included
            True for the hits that count as significant, and False for the others.
        """
        first, second = (
            None if each is None else frozenset([each] if isinstance(each, str) else each)
            for each in (profiles, sequences)
        )
        return self._select(Selection(first, second, None, evalue, score, included))

    def write(
        self,
        path: PathLike | None = None,
        format: str | None = None,
        *,
        report: PathLike | None = None,
        tblout: PathLike | None = None,
        domtblout: PathLike | None = None,
        pfamtblout: PathLike | None = None,
        stockholm: PathLike | None = None,
        hits: PathLike | None = None,
        domains: PathLike | None = None,
        style: ReportStyle = _USUAL_STYLE,
    ) -> None:
        """Write one or more outputs. A search that is not computed yet runs now, and resumes if it was killed.

        ``"-"`` is standard output. If files are searched ``separately``, ``{}`` in a path stands for each one's name.

        Parameters
        ----------
        path, format
            One output, and the name of one of the arguments below.
        report, tblout, domtblout, pfamtblout, stockholm
            HMMER's main report, its three tables, and its ``-A``.
        hits, domains
            The table of that name, as the suffix says: ``.tsv``, ``.csv`` or ``.parquet``.
        style
            How the report looks.
        """
        paths = {"tblout": tblout, "domtblout": domtblout, "pfamtblout": pfamtblout, "stockholm": stockholm}
        paths |= {"hits": hits, "domains": domains, "report": report}
        if (path is None) != (format is None) or paths.get(format or "") is not None:
            raise UsageError("give a path with its format, or each path by its format's name, as in tblout=path.")
        paths |= {format: path} if format is not None else {}
        if all(each is None for each in paths.values()):
            raise UsageError("there is nothing to write. Name an output, as in tblout=path.")
        self._write(paths, style)

    @abstractmethod
    def _select(self, selection: Selection) -> Self: ...

    @abstractmethod
    def _write(self, paths: Mapping[str, PathLike | None], style: ReportStyle) -> None: ...


class SearchResults(_Hits):
    """The outcome of a search: `hits` and `domains` as data frames, and HMMER's files through `write`."""

    def __init__(
        self, chunk: HitChunk, inputs: Inputs, paths: Sequence[str], selections: tuple[Selection, ...] = ()
    ) -> None:
        self._chunk, self._inputs, self._paths, self._selections = chunk, inputs, paths, selections

    def __repr__(self) -> str:
        hits, domains = (int(rows["reported"].sum()) for rows in (self._ranking.hits, self._ranking.domains))
        return f"<SearchResults: {hits:,} hits, {domains:,} domains>"

    def _repr_html_(self) -> str:
        facts = _facts(self._inputs.mode, self._inputs) | {"hits": len(self.hits)}
        return card("Search results", facts, self.hits[["profile", "sequence", "evalue", "score", "domains"]])

    def __sizeof__(self) -> int:
        return self._chunk.__sizeof__()

    def __contains__(self, name: str) -> bool:
        """Whether the profile or the sequence that has this name or accession has a hit."""
        return bool(self[name]._ranking.hits["reported"].any())

    @cached_property
    def hits(self) -> "pd.DataFrame":
        """A row for each reported pair of profile and sequence, by query, best first."""
        return frames.as_frame(frames.table_of("hits", self._ranking))

    @cached_property
    def domains(self) -> "pd.DataFrame":
        """A row for each reported domain, in the order of `hits`, and then along the sequence."""
        return frames.as_frame(frames.table_of("domains", self._ranking))

    def head(self, n: int = 5) -> "pd.DataFrame":
        """The first rows of `hits`."""
        return self.hits.head(n)

    def text(self, format: str, style: ReportStyle = _USUAL_STYLE) -> str:
        """What `write` would put in a file of this format."""
        return writing.as_text(self._finished(), self._outputs({format: "-"}, style))

    @cached_property
    def _ranking(self) -> Ranking:
        return rank(self._chunk, self._inputs, self._selections)

    def _select(self, selection: Selection) -> Self:
        return type(self)(self._chunk, self._inputs, self._paths, (*self._selections, selection))

    def _write(self, paths: Mapping[str, PathLike | None], style: ReportStyle) -> None:
        (outputs := self._outputs(paths, style)).check(self._paths)
        writing.write(self._finished(), outputs)

    def _outputs(self, paths: Mapping[str, PathLike | None], style: ReportStyle) -> Outputs:
        options, sources = self._inputs.options, [database.name for database in self._inputs.databases]
        return Outputs.of(paths, style, options, sources).possible(self._inputs.mode, options.alignments)

    def _finished(self) -> writing.FinishedSearch:
        return writing.FinishedSearch.in_memory(self._chunk, self._inputs, self._selections)


class Search(Lazy[SearchResults], _Hits):
    """A search that has not run yet. ``compute()`` gives `SearchResults`, and `write` goes straight to files.

    Computing `hits` and `domains` one after the other searches twice; compute the search itself to get both.
    """

    def __init__(self, graph: Mapping[Key, Any], key: Key, job: Job) -> None:
        super().__init__(graph, key)
        self._job, self._selections, self._is_persisted = job, tuple[Selection, ...](), False

    def __repr__(self) -> str:
        if (inputs := self._job.inputs) is None:
            return f"<Search, not computed: {self._job.mode} of inputs that are not read yet>"
        profiles, sequences = len(inputs.profiles), inputs.first_sequence[-1]
        return f"<Search, not computed: {inputs.mode} of {profiles:,} profiles and {sequences:,} sequences>"

    def _repr_html_(self) -> str:
        return card("Search, not computed", _facts(self._job.mode, self._job.inputs) | {"to run it": ".compute()"})

    @property
    def hits(self) -> LazyTable:
        """A row for each reported pair of profile and sequence."""
        return self._table("hits")

    @property
    def domains(self) -> LazyTable:
        """A row for each reported domain."""
        return self._table("domains")

    def head(self, n: int = 5) -> "pd.DataFrame":
        """Search, and give the first rows of `hits`."""
        return self.hits.head(n)

    def _table(self, name: str) -> LazyTable:
        columns = frames.column_names(name, self._job.options)
        return LazyTable(*then_later(self, f"table-of-{name}", getattr, name), columns, self._job.paths)

    def _with_graph(self, graph: Mapping[Key, Any], *, rename: Mapping[Key, Key] | None = None) -> Any:
        twin: Any = super()._with_graph(graph, rename=rename)
        twin._is_persisted = True
        return twin

    def _select(self, selection: Selection) -> Self:
        twin = type(self)(*then_later(self, "select", SearchResults._select, selection), self._job)
        twin._selections, twin._is_persisted = (*self._selections, selection), self._is_persisted
        return twin

    def _write(self, paths: Mapping[str, PathLike | None], style: ReportStyle) -> None:
        if self._is_persisted:
            return self.compute()._write(paths, style)
        job = self._job
        outputs = Outputs.of(paths, style, job.options, job.sources).possible(job.mode, True)
        outputs.check(job.paths)
        if not job.is_read:  # reading may find more files, such as pressed ones
            outputs.check(job.when_read.paths)
        writing.search_to_files(job.when_read, self._selections, outputs)


def _facts(mode: str, inputs: Inputs | None) -> dict[str, object]:
    return {"as": mode} | ({"profiles": len(inputs.profiles), "sequences": inputs.first_sequence[-1]} if inputs else {})
