"""Reads abundance tables from delimited text. A kernel takes the plain lines, and Python the rest."""

import logging
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from gpubio.errors import InputError
from gpubio.io.files.delimited import restored
from gpubio.io.files.source import decode
from gpubio.io.tables.dialect import Dialect, check_quotes, is_blank, open_text, split
from gpubio.io.tables.stream import Layout, Piece, Stream, check_cells, rows_per_piece
from gpubio_kernels.coabundance.cpu.text import parse_lines

log = logging.getLogger(__name__)


def read_text(blocks: Iterator[bytes], source: str, layout: Layout) -> Stream:
    """`blocks` are as `Source.blocks` gives them."""
    dialect, body = open_text(blocks, source, layout)
    if dialect.numbers_as_names:
        log.warning(f"{source}: the first column has distinct whole numbers, so it is read as names and not as values.")
    if not layout.samples_in_rows and re.match(r"#?sample", dialect.headings[0], re.IGNORECASE):
        log.warning(
            f'{source}: the first column is "{dialect.headings[0]}". If rows are samples, use --samples-in-rows.'
        )
    kind = "gene" if layout.samples_in_rows else "sample"
    columns = [dialect.headings[at] or f"{kind}{index}" for index, at in enumerate(dialect.kept)]
    return Stream(source, columns, _Reader(dialect, source, layout).pieces(body), dialect.understood)


class _Reader:
    def __init__(self, dialect: Dialect, source: str, layout: Layout) -> None:
        self._dialect, self._source, self._layout = dialect, source, layout
        self._fields = dialect.kept + ([] if dialect.length is None else [dialect.length])
        self._targets = np.full(len(dialect.headings), -1)
        self._targets[self._fields] = range(len(self._fields))
        # Columns that were empty in the first rows must stay so.
        used = {*self._fields, *layout.skipped(dialect.headings, source), 0}
        self._spare = [at for at, heading in enumerate(dialect.headings) if not heading and at not in used]
        self._targets[self._spare] = len(self._fields) + np.arange(len(self._spare))
        self._line, self._rows = dialect.preamble + 1, 0

    def pieces(self, blocks: Iterator[bytes]) -> Iterator[Piece]:
        for block in blocks:
            text, at = block, 0
            if self._dialect.separator == " " and b'"' not in block:
                text = b"\n".join([b" ".join(line.split()) for line in block.split(b"\n")])
            while at < len(text):
                piece, at = self._piece(text, at)
                yield piece

    def _piece(self, text: bytes, at: int) -> tuple[Piece, int]:
        dialect, room = self._dialect, rows_per_piece(len(self._fields) + len(self._spare))
        values, spans = np.empty((room, len(self._fields) + len(self._spare))), np.empty((room, 2), np.int64)
        marks = ord(dialect.separator), ord(dialect.notation.point)
        names: list[str] = []
        lines: list[int] = []
        while at < len(text) and len(names) < room:
            count, at = parse_lines(text, at, *marks, self._targets, values[len(names) :], spans)
            names += [decode(text[start:end]).strip() for start, end in spans[:count].tolist()]
            lines += range(self._line, self._line + count)
            self._line += count
            if at < len(text) and len(names) < room:
                end = text.index(b"\n", at)
                cells = split(decode(text[at:end]), dialect.separator)
                if not is_blank(cells):
                    check_quotes(cells, self._source, self._line)
                    values[len(names)] = self._values(cells)
                    names.append(cells[0].strip())
                    lines.append(self._line)
                at, self._line = end + 1, self._line + 1
        if not dialect.named:
            kind = "sample" if self._layout.samples_in_rows else "gene"
            names = [f"{kind}{self._rows + index}" for index in range(len(names))]
        elif "" in names:
            raise InputError.at(self._source, lines[names.index("")], "the row has values but no name.")
        elif "'" in "".join(names):
            names = [restored(name, dialect.separator) for name in names]
        self._rows += len(names)
        values, width = values[: len(names)], len(dialect.kept)
        for row, spare in np.argwhere(~np.isnan(values[:, len(self._fields) :]))[:1].tolist():
            place = self._place(lines[row], names[row], self._spare[spare])
            raise InputError(f"{place}: the row has a value in a column that has no heading, and is empty at first.")
        check_cells(
            values[:, :width], self._layout.missing, lambda i, j: self._place(lines[i], names[i], dialect.kept[j])
        )
        return Piece(names, values[:, :width], None if dialect.length is None else values[:, width].copy()), at

    def _place(self, line: int, name: str, field: int) -> str:
        row = f' ("{name[:60]}")' if self._dialect.named else ""
        heading = f' ("{self._dialect.headings[field]}")' if self._dialect.headings[field] else ""
        return f"{self._source}, line {line:,}{row}, column {field + 1:,}{heading}"

    def _values(self, cells: list[str]) -> list[Any]:
        dialect, width = self._dialect, len(self._dialect.headings)
        used = max(self._fields, default=0) + 1
        if len(cells) < used or any(cell.strip() for cell in cells[width:]):
            place = self._place(self._line, cells[0], min(len(cells), width - 1))
            raise InputError(f"{place}: the row has {len(cells):,} fields, but the table has {width:,} columns.")
        fields = self._fields + self._spare
        values = [dialect.notation.value(cells[field]) if field < len(cells) else np.nan for field in fields]
        if None in values:
            field = fields[values.index(None)]
            span = f"{field + 1}-{dialect.last_text + 1}" if dialect.last_text > field else f"{field + 1}"
            advice = f"Columns that are not abundances can be left out, as with --skip-columns {span}."
            place, cell = self._place(self._line, cells[0], field), cells[field]
            raise InputError(f'{place}: "{cell[:60]}" is not a number. {dialect.notation.doubt(cell) or advice}')
        return values
