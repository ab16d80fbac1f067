"""Reads abundance tables from delimited text, blocks in parallel. A kernel takes plain lines, and Python the rest."""

from collections.abc import Iterator
from itertools import chain, count
from typing import Any

import numpy as np

from gpubio.errors import InputError
from gpubio.io.files.delimited import restored
from gpubio.io.files.source import decode
from gpubio.io.files.streaming import map_on_threads
from gpubio.io.tables.columns import Columns, choose_columns
from gpubio.io.tables.dialect import Dialect, check_quotes, is_blank, open_text, split
from gpubio.io.tables.stream import Layout, Piece, Stream, check_cells, not_genes, rows_per_piece
from gpubio_kernels.coabundance.cpu.text import parse_lines
from gpubio_kernels.text.fields import gather_field, squeeze_blanks


def read_text(blocks: Iterator[bytes], source: str, layout: Layout, threads: int) -> Stream:
    """`blocks` are as `Source.blocks` gives them."""
    may_be_wide = layout.samples_in_rows or bool(layout.skip_columns or layout.measure)
    dialect, body = open_text(blocks, source, layout.header, may_be_wide)
    columns = choose_columns(dialect.headings, dialect.rows, layout, source, None, dialect.short, dialect.notation)
    understood = dialect.understood + ["no column of names"] * (columns.name is None)
    if others := columns.left_out:
        understood.append(f"not read as abundances: {', '.join(others[:4])}" + " and more" * (len(others) > 4))
    row_kind, column_kind = ("sample", "gene") if columns.samples_in_rows else ("gene", "sample")
    names = [dialect.headings[at] or f"{column_kind}{index}" for index, at in enumerate(columns.kept)]
    parser, numbered = _Parser(dialect, columns, source, layout), _numbered(body, dialect.preamble + 1)
    pieces: Iterator[Piece] = chain.from_iterable(map_on_threads(lambda each: parser.parse(*each), numbered, threads))
    if columns.name is None:
        numbers = count()
        pieces = (piece._replace(names=[f"{row_kind}{next(numbers)}" for _ in piece.names]) for piece in pieces)
    return Stream(source, names, pieces, understood, columns.samples_in_rows)


def _numbered(blocks: Iterator[bytes], line: int) -> Iterator[tuple[bytes, int]]:
    for block in blocks:
        yield block, line
        line += int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))


class _Parser:
    """It keeps nothing from one block to the next."""

    def __init__(self, dialect: Dialect, columns: Columns, source: str, layout: Layout) -> None:
        self._dialect, self._columns, self._source, self._layout = dialect, columns, source, layout
        self._fields = columns.kept + ([] if columns.length is None else [columns.length])
        self._targets = np.full(len(dialect.headings), -1)
        self._targets[self._fields] = range(len(self._fields))
        # Columns that were empty in the first rows must stay so.
        used = {*self._fields, *layout.skipped(dialect.headings, source), 0}
        unheaded = (at for at, heading in enumerate(dialect.headings) if not heading and at not in used)
        self._spare = [at for at in unheaded if not any(row[at].strip() for row in dialect.rows)]
        self._targets[self._spare] = len(self._fields) + np.arange(len(self._spare))

    def parse(self, block: bytes, line: int) -> list[Piece]:
        """Whole lines, of which the first has the number `line`."""
        text = squeeze_blanks(block) if self._dialect.separator == " " and b'"' not in block else block
        pieces, at = [], 0
        while at < len(text):
            piece, at, line = self._piece(text, at, line)
            pieces.append(piece)
        return pieces

    def _piece(self, text: bytes, at: int, line: int) -> tuple[Piece, int, int]:
        dialect, room = self._dialect, rows_per_piece(len(self._fields) + len(self._spare))
        values, spans = np.empty((room, len(self._fields) + len(self._spare))), np.empty((room, 2), np.int64)
        separator, name_field = ord(dialect.separator), self._columns.name or 0
        names: list[str] = []
        lines = np.empty(room, np.int64)
        while at < len(text) and (done := len(names)) < room:
            rows, at = parse_lines(
                text, at, separator, ord(dialect.notation.point), self._targets, values[done:], spans
            )
            if rows:
                found = gather_field(text, spans[:rows, 0], at, separator, name_field)
                names += map(str.strip, decode(found[:-1]).split("\n"))
                lines[done : done + rows] = np.arange(line, line := line + rows)
            if at < len(text) and len(names) < room:
                end = text.index(b"\n", at)
                cells = split(decode(text[at:end]), dialect.separator)
                if not is_blank(cells):
                    check_quotes(cells, self._source, line)
                    values[len(names)], lines[len(names)] = self._values(cells, line), line
                    names.append(cells[name_field].strip())
                at, line = end + 1, line + 1
        return self._checked(names, values[: len(names)], lines), at, line

    def _checked(self, names: list[str], values: Any, lines: Any) -> Piece:
        kept, width = self._columns.kept, len(self._columns.kept)
        if self._columns.name is not None and "" in names:
            raise InputError.at(self._source, lines[names.index("")], "the row has values but no name.")
        if "'" in "".join(names):
            names = [restored(name, self._dialect.separator) for name in names]
        for row, spare in np.argwhere(~np.isnan(values[:, len(self._fields) :]))[:1].tolist():
            place = self._place(lines[row], names[row], self._spare[spare])
            raise InputError(f"{place}: the row has a value in a column that has no heading, and is empty at first.")
        if not np.isfinite(values[:, :width]).all():
            values[not_genes(names, self._layout, self._columns.samples_in_rows), :width] = 0  # they are left out later
            check_cells(values[:, :width], self._layout.missing, lambda i, j: self._place(lines[i], names[i], kept[j]))
        return Piece(names, values[:, :width], None if self._columns.length is None else values[:, width].copy())

    def _place(self, line: int, name: str, field: int) -> str:
        row = "" if self._columns.name is None else f' ("{name[:60]}")'
        heading = f' ("{self._dialect.headings[field]}")' if self._dialect.headings[field] else ""
        return f"{self._source}, line {line:,}{row}, column {field + 1:,}{heading}"

    def _values(self, cells: list[str], line: int) -> list[Any]:
        dialect, width, name_field = self._dialect, len(self._dialect.headings), self._columns.name or 0
        name = cells[min(name_field, len(cells) - 1)]
        if len(cells) <= max([name_field, *self._fields]) or any(cell.strip() for cell in cells[width:]):
            place = self._place(line, name, min(len(cells), width - 1))
            raise InputError(f"{place}: the row has {len(cells):,} fields, but the table has {width:,} columns.")
        fields = self._fields + self._spare
        values = [dialect.notation.value(cells[field]) if field < len(cells) else np.nan for field in fields]
        if None in values:
            cell = cells[field := fields[values.index(None)]]
            advice = dialect.notation.doubt(cell) or self._advice(field, values.count(None) == len(fields) > 1)
            raise InputError(f'{self._place(line, name, field)}: "{cell[:60]}" is not a number. {advice}')
        return values

    def _advice(self, field: int, is_all_text: bool) -> str:
        """For a column of text, for a row of it, and for one odd cell among numbers."""
        rows, is_value = self._dialect.rows, self._dialect.notation.is_value
        if any(is_value(row[field]) for row in rows):
            if is_all_text:
                return "Nor is any other in the row. If it describes the samples, remove it or start it with #."
            option = ", and use --missing zero or --missing drop" * (self._layout.missing == "error")
            return f"Correct the cell. If it means that the value is missing, write NA{option}."
        near = [at for at in self._columns.kept if field <= at < field + 200]
        if self._columns.samples_in_rows:  # numbers among such columns describe the samples too
            last = max((at for at in near if not all(is_value(row[at]) for row in rows)), default=field)
            span = f"{field + 1}-{last + 1}" if last > field else f"{field + 1}"
        else:
            texts = [at for at in near if rows and not any(is_value(row[at]) for row in rows)]
            span = ",".join(str(at + 1) for at in texts or [field])
        option = ",".join([*map(str, self._layout.skip_columns), span])
        return f"Columns that are not abundances can be left out, as with --skip-columns {option}."
