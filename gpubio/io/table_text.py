"""Reads abundance tables from delimited text. A kernel takes the plain lines, and Python the rest."""

import logging
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np
from gpubio_kernels.cpu.coabundance.text import parse_lines

from gpubio.errors import InputError
from gpubio.io.source import decode
from gpubio.io.table_dialect import Dialect, number, sniff, split
from gpubio.io.table_stream import Layout, Piece, Stream, check_cells, rows_per_piece

log = logging.getLogger(__name__)
_TRIAL_LINES = 40
_TRIAL_BYTES = 1 << 18


def read_text(blocks: Iterator[bytes], source: str, layout: Layout) -> Stream:
    """`blocks` are as `Source.blocks` gives them."""
    start = b""
    for block in blocks:
        start += block
        if start.count(b"\n") > _TRIAL_LINES:
            break
    lines = start.split(b"\n", _TRIAL_LINES)[:-1]
    sizes = np.cumsum([len(line) for line in lines])
    dialect = sniff([decode(line) for line in lines[: 8 + np.searchsorted(sizes, _TRIAL_BYTES)]], layout, source)
    if not layout.samples_in_rows and re.match(r"#?sample", dialect.headings[0], re.IGNORECASE):
        log.warning(
            f'{source}: the first column is "{dialect.headings[0]}". If rows are samples, use --samples-in-rows.'
        )
    kind = "gene" if layout.samples_in_rows else "sample"
    columns = [dialect.headings[at] or f"{kind}{index}" for index, at in enumerate(dialect.kept)]
    body = chain([start.split(b"\n", dialect.preamble)[-1]], blocks)
    return Stream(source, columns, _Reader(dialect, source, layout).pieces(body), dialect.understood)


class _Reader:
    def __init__(self, dialect: Dialect, source: str, layout: Layout) -> None:
        self._dialect, self._source, self._layout = dialect, source, layout
        self._fields = dialect.kept + ([] if dialect.length is None else [dialect.length])
        self._targets = np.full(len(dialect.headings), -1)
        self._targets[self._fields] = range(len(self._fields))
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
        dialect, room = self._dialect, rows_per_piece(len(self._fields))
        values, spans = np.empty((room, len(self._fields))), np.empty((room, 2), np.int64)
        marks = ord(dialect.separator), ord(dialect.point)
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
                if any(cell.strip() for cell in cells):
                    values[len(names)] = self._values(cells)
                    names.append(cells[0].strip())
                    lines.append(self._line)
                at, self._line = end + 1, self._line + 1
        if not dialect.named:
            kind = "sample" if self._layout.samples_in_rows else "gene"
            names = [f"{kind}{self._rows + index}" for index in range(len(names))]
        elif "" in names:
            raise InputError.at(self._source, lines[names.index("")], "the row has values but no name.")
        self._rows += len(names)
        values, width = values[: len(names)], len(dialect.kept)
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
        values = [number(cells[field], dialect.point) for field in self._fields]
        if None in values:
            field = self._fields[values.index(None)]
            span = f"{field + 1}-{dialect.last_text + 1}" if dialect.last_text > field else f"{field + 1}"
            raise InputError(
                f'{self._place(self._line, cells[0], field)}: "{cells[field][:60]}" is not a number. '
                f"Columns that are not abundances can be left out, as with --skip-columns {span}."
            )
        return values
