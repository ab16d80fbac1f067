"""Reads the lengths of genes from a table of their own."""

import re

import numpy as np

from gpubio.errors import InputError
from gpubio.io.files.delimited import restored
from gpubio.io.files.source import PathLike, Source, decode, lines_of
from gpubio.io.tables.dialect import are_numbered, is_blank, open_text, split
from gpubio.io.tables.formats import table_blocks
from gpubio.io.tables.layouts import LENGTHS, NAMES


def read_gene_lengths(path: PathLike) -> dict[str, float]:
    """From lines of a gene's name and then its length, or with a header that names a column ``length``."""
    lengths = dict[str, float]()
    with Source(path) as source:
        source.hold()
        # A name and a length are no header, whatever text follows them.
        header = (
            False
            if re.match(rb'[^#\t,;]++[\t,;]"?\d++"?[\t,;]++\S|[^\s#]++ ++\d++ ++\S', source.first_line())
            else None
        )
        dialect, body = open_text(table_blocks(source), source.name, header)
        headings = dialect.headings
        known = [
            at
            for at, heading in enumerate(headings)
            if LENGTHS.fullmatch(heading) and re.match("(?i)(?!eff).*len", heading)
        ]
        column = next(iter(known or [at for at, heading in enumerate(headings) if at and "len" in heading.lower()]), 1)
        named = 0
        if column == 0 or (column > 1 and not headings[0] and are_numbered(dialect.rows)):
            named = next((at for at, heading in enumerate(headings) if NAMES.fullmatch(heading)), 1)
        for line, text in enumerate(lines_of(body), dialect.preamble + 1):
            cells = split(decode(text), dialect.separator)
            if is_blank(cells):
                continue
            if any(map(str.strip, cells[len(dialect.headings) :])):
                cause = f"the row has {len(cells):,} fields, but the table has {len(dialect.headings):,} columns."
                raise InputError.at(source.name, line, cause)
            name, cell = (
                restored("".join(cells[named : named + 1]).strip(), dialect.separator),
                cells[column] if column < len(cells) else "?",
            )
            if (value := dialect.notation.value(cell)) is None:
                cause = f"expected a gene's length in column {column + 1}. {dialect.notation.doubt(cell)}"
                raise InputError.at(source.name, line, cause.rstrip())
            if lengths.setdefault(name, value) != value and not np.isnan(value):
                raise InputError.at(source.name, line, f'"{name}" has another length on an earlier line.')
    return lengths
