"""What jackhmmer's rounds find, and its outputs."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import zip_longest
from typing import TYPE_CHECKING

import numpy as np

import gpubio
from gpubio.display import card
from gpubio.errors import UsageError
from gpubio.graph.lazy import Lazy, plan_of, then
from gpubio.graph.resume import Checkpoint, resuming
from gpubio.graph.tables import LazyTable
from gpubio.io.files.output import check_outputs, is_stream
from gpubio.io.files.paths import PathLike
from gpubio.search.formats import frames
from gpubio.search.options import Options, ReportStyle
from gpubio.search.programs.alignments import PADDING, ProfileAlignment, Row, letters_of, spare_inputs
from gpubio.search.programs.building import profile_text
from gpubio.search.programs.inputs import PlainSequence
from gpubio.search.programs.outputs import check_tables, table_text, write_all
from gpubio.search.results import SearchResults

if TYPE_CHECKING:
    import pandas as pd
    from pyhmmer.plan7 import HMM

_USUAL_STYLE = ReportStyle()
_HEADER_LINES = 3  # of a table
# What each character of a posterior line counts for in a column's mean.
_POSTERIORS = np.full(256, np.nan, np.float32)
_POSTERIORS[list(b"0123456789*")] = [0.01, *np.arange(1, 11) / 10]


@dataclass(frozen=True)
class Round:
    """One search for one query.

    Attributes
    ----------
    profile, results
        What was searched with, and what it found.
    alignment
        Of the query and the included domains. The next round's profile is built of it.
    included, new
        The names of the included sequences, and of those that the round before did not include.
    converged
        Whether none is new, and the alignment has not grown.
    """

    profile: "HMM"
    results: SearchResults
    alignment: ProfileAlignment
    included: list[str] = field(repr=False)
    new: list[str] = field(repr=False)
    converged: bool

    def _repr_html_(self) -> str:
        facts = {"included": len(self.included), "new": len(self.new), "converged": self.converged}
        return card("Round", {"profile": self.profile.name, **facts})


def finished_round(query: PlainSequence, earlier: list[Round], profile: "HMM", results: SearchResults) -> Round:
    tags = {"AC": query.accession, "DE": query.description}
    first = Row(query.name, letters_of(query.residues), np.zeros(len(query.residues), np.bool_), tags)
    about = {"ID": f"{query.name}-i{len(earlier) + 1}", **tags, "AU": f"jackhmmer (gpubio {gpubio.__version__})"}
    alignment = ProfileAlignment([first, *_domain_rows(results)], about, plain=True)
    included, known = _names(results.filter(included=True)), set(earlier[-1].included if earlier else ())
    new = [name for name in included if name not in known]
    converged = not new and len(alignment) <= (len(earlier[-1].alignment) if earlier else 1)
    return Round(profile, results, alignment, included, new, converged)


def _domain_rows(results: SearchResults) -> Iterator[Row]:
    """From the search's own alignment, which is one block of Stockholm."""
    text = results.text("stockholm", ReportStyle(width=0))
    tags: dict[str, dict[str, str]] = {}
    for name, tag, value in re.findall(r"(?m)^#=GS (\S+) +(\S+) (.*)", text):
        tags.setdefault(name, {})[tag] = value
    at_nodes = letters_of("".join(re.findall(r"(?m)^#=GC RF +(\S+)", text))) == ord("x")
    numbered = "\n# WARNING: seq names have been made unique" in text
    for name, letters, digits in re.findall(r"(?m)^(\S+) +(\S+)\n#=GR \1 +PP +(\S+)", text):
        posteriors, own = letters_of(digits), name.partition("|")[2] if numbered else name
        row = Row(own, letters_of(letters), ~at_nodes, tags[name], posteriors, _POSTERIORS[posteriors[at_nodes]])
        yield row.take(row.letters != PADDING)


def _table_parts(text: str) -> tuple[list[str], list[str], str]:
    """The header, the rows and the closing comments."""
    end = text.rindex("\n#\n") + 1
    lines = [f"{line}\n" for line in text[:end].split("\n")[:-1]]
    return lines[:_HEADER_LINES], lines[_HEADER_LINES:], text[end:]


def _names(results: SearchResults) -> list[str]:
    return [row.partition(" ")[0] for row in _table_parts(results.text("tblout"))[1]]


class _IteratedOutputs(ABC):
    """What jackhmmer's result offers both before and after it is computed."""

    __iter__ = None  # indexing is by name
    _most: int
    _paths: Sequence[str]

    def write(
        self,
        *,
        report: PathLike | None = None,
        tblout: PathLike | None = None,
        domtblout: PathLike | None = None,
        stockholm: PathLike | None = None,
        hits: PathLike | None = None,
        domains: PathLike | None = None,
        chkhmm: PathLike | None = None,
        chkali: PathLike | None = None,
        style: ReportStyle = _USUAL_STYLE,
    ) -> None:
        """Write outputs as a search does, with `hits` and `domains` as TSV or CSV. Only the report has all rounds.

        `chkhmm` and `chkali` start the names of a file for each round: ``NAME-1.hmm`` and ``NAME-1.sto``.
        """
        paths = {"tblout": tblout, "domtblout": domtblout, "stockholm": stockholm, "hits": hits, "domains": domains}
        paths["report"], starts = report, {"hmm": chkhmm, "sto": chkali}
        if not any([*paths.values(), *starts.values()]):
            raise UsageError("there is nothing to write. Name an output, as in tblout=path.")
        each_round = [
            _of_round(start, at + 1, suffix) for suffix, start in starts.items() if start for at in range(self._most)
        ]
        check_outputs([*paths.values(), *each_round], self._paths)
        check_tables(hits, domains)
        self._write(paths | {"chkhmm": chkhmm, "chkali": chkali}, style)

    @abstractmethod
    def _write(self, paths: dict[str, PathLike | None], style: ReportStyle) -> None: ...


def _of_round(start: PathLike, number: int, suffix: str) -> str:
    return f"{os.fspath(start)}-{number}.{suffix}"


class IteratedResults(_IteratedOutputs):
    """What `jackhmmer` computes to. Indexing by a query's name or accession gives that query's part.

    Attributes
    ----------
    rounds
        For each query, the list of its `Round`.
    """

    def __init__(self, rounds: list[list[Round]], most: int, query_file: str, paths: Sequence[str]) -> None:
        self.rounds, self._most, self._query_file, self._paths = rounds, most, query_file, paths
        spare_inputs((each.alignment for own in rounds for each in own), paths)

    def __repr__(self) -> str:
        converged = sum(own[-1].converged for own in self.rounds)
        return f"<IteratedResults: {len(self.rounds):,} queries, of which {converged:,} converged>"

    def __getitem__(self, name: str) -> "IteratedResults":
        if not (chosen := [own for own in self.rounds if name in (own[0].profile.name, own[0].profile.accession)]):
            raise KeyError(f'{self._query_file} has no query with the name or accession "{name}".')
        return IteratedResults(chosen, self._most, self._query_file, self._paths)

    def _repr_html_(self) -> str:
        table = {
            "query": [own[0].profile.name for own in self.rounds],
            "rounds": list(map(len, self.rounds)),
            "included": [len(own[-1].included) for own in self.rounds],
            "converged": [own[-1].converged for own in self.rounds],
        }
        return card("Iterated search", {"queries": len(self.rounds)}, table)

    @cached_property
    def hits(self) -> "pd.DataFrame":
        """Those of each query's last round, with the query's name as ``profile``, and the ``round``."""
        return self._frame("hits")

    @cached_property
    def domains(self) -> "pd.DataFrame":
        """The same for domains."""
        return self._frame("domains")

    def head(self, n: int = 5) -> "pd.DataFrame":
        """The first rows of `hits`."""
        return self.hits.head(n)

    def _write(self, paths: dict[str, PathLike | None], style: ReportStyle) -> None:
        report, stockholm, chkhmm, chkali = (paths[name] for name in ("report", "stockholm", "chkhmm", "chkali"))
        style = replace(style, program="jackhmmer", query_file=style.query_file or self._query_file)
        texts: list[tuple[PathLike, bytes | str]] = []
        for number, each in enumerate(zip_longest(*self.rounds), 1):
            same = list(filter(None, each))
            if chkhmm:
                texts.append((_of_round(chkhmm, number, "hmm"), profile_text([x.profile for x in same])))
            if chkali:
                texts.append((_of_round(chkali, number, "sto"), "".join(x.alignment.to_text("pfam") for x in same)))
        texts += [(path, self._table(name, style)) for name in ("tblout", "domtblout") if (path := paths[name])]
        texts += [
            (path, table_text(getattr(self, name), path)) for name in ("hits", "domains") if (path := paths[name])
        ]
        if stockholm:
            form = "stockholm" if style.width else "pfam"
            texts.append((stockholm, "".join(own[-1].alignment.to_text(form) for own in self.rounds)))
        if report and os.fspath(report) != os.devnull:
            texts.append((report, "".join(self._report(style, stockholm))))
        write_all(texts)

    def _frame(self, table: str) -> "pd.DataFrame":
        import pandas as pd

        parts = (getattr(x[-1].results, table).assign(profile=x[0].profile.name, round=len(x)) for x in self.rounds)
        return pd.concat(parts, ignore_index=True)

    def _table(self, format: str, style: ReportStyle) -> str:
        """Its rows name the query, and not the profile of the last round."""
        lines, closing = list[str](), ""
        for own in self.rounds:
            header, rows, closing = _table_parts(own[-1].results.text(format, style))
            before = re.compile(r"(\S+ +){%d}" % (2 if format == "tblout" else 3))  # noqa: UP031
            query, profile = (f"{each.profile.name:20}" for each in (own[0], own[-1]))
            lines += [] if lines else header
            lines += [row[: (at := before.match(row).end())] + query + row[at + len(profile) :] for row in rows]  # type: ignore[union-attr]
        return "".join([*lines, closing])

    def _report(self, style: ReportStyle, stockholm: PathLike | None) -> Iterator[str]:
        for own in self.rounds:
            for number, (before, now) in enumerate(zip([None, *own], own, strict=False), 1):
                text = now.results.text("report", style)
                query = text.index(f"\nQuery:       {now.profile.name}  [") + 1  # among others that shared its search
                scores = text.index("\nScores for complete", query) + 1
                if before is None:
                    yield text[0 if own is self.rounds[0] else query : scores] + "\n"
                else:
                    count = len(before.alignment)
                    yield (
                        f"@@\n@@ {'Round:':24}{number}\n@@ {'Included in MSA:':24}{count} subsequences (query + "
                        f"{count - 1} subseqs from {len(set(before.included))} targets)\n"
                        f"@@ {'Model size:':24}{now.profile.M} positions\n@@\n\n"
                    )
                yield _marked(
                    text[scores : text.index("\n//\n", scores) + 1], now, set(before.included if before else ())
                )
                yield (
                    f"\n@@ {'New targets included:':24}{len(now.new)}\n@@ New alignment includes: {len(now.alignment)} "
                    f"subseqs (was {len(before.alignment) if before else 1}), including original query\n"
                )
                if now.converged:
                    yield f"@@\n@@ CONVERGED (in {number} rounds). \n@@\n\n"
                elif number < self._most:
                    yield "@@ Continuing to next round.\n\n"
            if stockholm:
                count, path = len(own[-1].alignment), os.fspath(stockholm)
                yield f"# Alignment of {count} hits satisfying inclusion thresholds saved to: {path}\n"
            yield "//\n"
        yield "[ok]\n"


class IteratedSearch(Lazy[IteratedResults], _IteratedOutputs):
    """Rounds that have not run yet. ``compute()`` gives `IteratedResults`, and `write` resumes if it was killed."""

    def __init__(
        self, plan: Callable[[Checkpoint | None], Lazy[IteratedResults]], most: int, paths: Sequence[str]
    ) -> None:
        graph, value = plan_of(plan(None))
        super().__init__(graph, value.key)
        self._plan, self._planned, self._most, self._paths = plan, graph, most, paths

    def __getitem__(self, name: str) -> Lazy[IteratedResults]:
        """The part of the query that has this name or accession."""
        return Lazy(*then(self, "query", IteratedResults.__getitem__, name))

    @property
    def hits(self) -> LazyTable:
        """Those of each query's last round."""
        return self._table("hits")

    @property
    def domains(self) -> LazyTable:
        """The same for domains."""
        return self._table("domains")

    def head(self, n: int = 5) -> "pd.DataFrame":
        """Search, and give the first rows of `hits`."""
        return self.hits.head(n)

    def _table(self, name: str) -> LazyTable:
        columns = (*frames.column_names(name, Options(alignments=True)), "round")
        return LazyTable(*then(self, f"table-of-{name}", getattr, name), columns, self._paths)

    def _write(self, paths: dict[str, PathLike | None], style: ReportStyle) -> None:
        beside = next((path for path in paths.values() if path and not is_stream(path)), None)
        if beside is None or self._graph is not self._planned:  # as when it is persisted
            results = self.compute()
        else:
            with resuming(beside, self._key) as saved:
                results = self._plan(saved).compute()
        results._write(paths, style)


def _marked(report: str, now: Round, known: set[str]) -> str:
    """With "+" before each hit that is newly included, and "-" before each that no longer is."""
    names, count = _names(now.results), len(now.included)
    lines = report.split("\n", 5 + len(names))  # four of heading, and one between the included hits and the others
    for rank, name in enumerate(names):
        if (is_included := rank < count) != (name in known):
            at = 4 + rank + (not is_included)
            lines[at] = ("+" if is_included else "-") + lines[at][1:]
    return "\n".join(lines)
