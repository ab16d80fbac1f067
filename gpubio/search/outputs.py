"""Which files a search is asked for, and what each needs."""

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from gpubio.errors import UsageError, import_extra
from gpubio.io.files import delimited
from gpubio.io.files.output import check_outputs, choose_format
from gpubio.io.files.paths import PathLike
from gpubio.search.formats import frames, report, stockholm, tabular
from gpubio.search.formats.common import Printing
from gpubio.search.inputs import Inputs
from gpubio.search.options import Details, Mode, Options, PhmmerOptions, ReportStyle
from gpubio.search.pages import Sizes
from gpubio.search.ranking import Ranking

TABLES = ("hits", "domains")
_TABLE_FORMATS = {".tsv": "tsv", ".csv": "csv", ".parquet": "parquet"}
_EACH = "{}"


def _nothing(inputs: Inputs, database: int, style: ReportStyle) -> str:
    return ""


class Format(NamedTuple):
    page: Callable[[Ranking, Printing], Any]  # gives bytes, or a list of them
    sizes: Sizes
    parts_queries: bool = True  # whether a page may have just some of a query's hits
    opening: Callable[[Inputs, int, ReportStyle], str] = _nothing  # of each database's output
    closing: Callable[[Inputs, int, ReportStyle], str] = _nothing


def _hit_rows(ranking: Ranking, printing: Printing) -> Any:
    return frames.as_text(frames.table_of("hits", ranking), printing.separator)


def _domain_rows(ranking: Ranking, printing: Printing) -> Any:
    return frames.as_text(frames.table_of("domains", ranking), printing.separator)


FORMATS = {
    "report": Format(report.report, Sizes(1500, 500, 300, 8), True, report.opening, report.closing),
    "tblout": Format(tabular.hit_table, Sizes(0, 400, 100, 0), closing=tabular.closing),
    "domtblout": Format(tabular.domain_table, Sizes(0, 200, 400, 0), closing=tabular.closing),
    "pfamtblout": Format(tabular.pfam_table, Sizes(500, 300, 200, 0), False, closing=tabular.closing),
    "stockholm": Format(stockholm.stockholm, Sizes(0, 200, 400, 16), False),
    "hits": Format(_hit_rows, Sizes(0, 400, 100, 0)),
    "domains": Format(_domain_rows, Sizes(0, 200, 400, 8)),
}


class File(NamedTuple):
    format: str
    path: PathLike
    databases: range

    @property
    def table_format(self) -> str | None:
        return choose_format(self.path, _TABLE_FORMATS, "tsv") if self.format in TABLES else None

    @property
    def separator(self) -> bytes:
        return delimited.COMMA if self.table_format == "csv" else delimited.TAB


@dataclass(frozen=True)
class Outputs:
    files: list[File]
    style: ReportStyle
    options: Options

    @classmethod
    def of(
        cls, paths: Mapping[str, PathLike | None], style: ReportStyle, options: Options, sources: Sequence[str]
    ) -> "Outputs":
        """`paths` are by format, and `sources` name the databases."""
        files = []
        for format, path in paths.items():
            check_format(format)
            if path is None or os.fspath(path) == os.devnull:
                continue
            if options.separately and _EACH in os.fspath(path):
                names = (os.fspath(path).replace(_EACH, _stem(source)) for source in sources)
                files += [File(format, name, range(at, at + 1)) for at, name in enumerate(names)]
            else:
                files.append(File(format, path, range(len(sources))))
        if isinstance(options, PhmmerOptions) and not style.program:
            style = replace(style, program="phmmer", query_file=options.query_file)
        return cls(files, style, options)

    def check(self, inputs: Iterable[str]) -> None:
        """Before any work: refuse what could not be written."""
        if sum(os.fspath(file.path) == "-" for file in self.files) > 1:
            raise UsageError("only one of the outputs can be standard output.")
        check_outputs([file.path for file in self.files if file.format not in TABLES], [])
        if "parquet" in {file.table_format for file in self.files}:
            import_extra("pyarrow", "parquet", "Parquet output")
        check_outputs([file.path for file in self.files], inputs, also=[".parquet"])

    def prints_alignments(self, format: str) -> bool:
        return {"report": self.style.alignments, "stockholm": True, "domains": self.options.alignments}.get(
            format, False
        )

    def details(self) -> Details:
        formats = {file.format for file in self.files}
        lists_queries = any(FORMATS[format].sizes.query for format in formats)
        return Details(any(map(self.prints_alignments, formats)), "report" in formats, lists_queries)

    def possible(self, mode: Mode, with_alignments: bool) -> "Outputs":
        """The same for a search that may lack alignments, whose report then has none."""
        if any(file.format == "stockholm" for file in self.files) and (mode == "hmmscan" or not with_alignments):
            raise UsageError("only hmmsearch with alignments=True can write a Stockholm alignment.")
        return replace(self, style=replace(self.style, alignments=self.style.alignments and with_alignments))

    def alignment_file(self, database: int) -> str | None:
        own = (file for file in self.files if file.format == "stockholm" and database in file.databases)
        return next((os.fspath(file.path) for file in own), None)


def check_format(format: str) -> None:
    if format not in FORMATS:
        raise UsageError(f"format must be one of {', '.join(FORMATS)}, not {format!r}.")


def _stem(source: str) -> str:
    """A file's name without the suffixes of its format and its compression."""
    return re.sub(r"(?<=.)\.[A-Za-z]\w*?(\.(gz|bgz|bz2|xz|zst|zip))?$", "", Path(source).name)
