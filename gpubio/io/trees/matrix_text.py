"""Reads the distance matrices of a text file in any format, which is told by its start."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import IO

import numpy as np
from numpy.typing import NDArray

from gpubio.errors import InputError
from gpubio.io.files.delimited import text_cell
from gpubio.io.files.source import Source, decode
from gpubio.io.files.unpacking import ZIP_MARK
from gpubio.io.sequences.phylip import NAME_WIDTH
from gpubio.io.sequences.records import matrix_format_of
from gpubio.io.trees.matrix_commands import read_mega, read_nexus
from gpubio.io.trees.matrix_phylip import read_phylip
from gpubio.io.trees.matrix_tables import read_table
from gpubio.io.trees.matrix_values import Values, as_distances
from gpubio.io.trees.matrix_values import with_zero_diagonal as with_zero_diagonal
from gpubio_kernels.phylo.cpu.numbers import format_numbers

_READERS = {"PHYLIP": read_phylip, "MEGA": read_mega, "NEXUS": read_nexus}
_LIKE_A_TABLE = re.compile(rb'[\t,;]|\s"?\d\S*+\s++"?\d|^\S++ ++\S++ ++\d[-+.\deE]*+ *+$', re.MULTILINE)


def phylip_names(names: Sequence[str], strict: bool) -> list[str]:
    """Distinct names without blanks. Strict ones also fit ten bytes, and avoid what PHYLIP's programs refuse."""
    width = NAME_WIDTH if strict else None
    wanted = [re.sub(r"[^!-~]|[():;,\[\]]" if strict else r"\s", "_", name)[:width] for name in names]
    taken, number = {name for name, short in zip(names, wanted, strict=True) if name == short}, 0
    for index, stem in enumerate(wanted):
        if stem != names[index]:
            while wanted[index] in taken:
                number += 1
                wanted[index] = f"{stem[: width and width - 1 - len(str(number))]}~{number}"
            taken.add(wanted[index])
    return wanted


def write_phylip(
    stream: IO[bytes], names: Sequence[str], rows: Iterable[NDArray[np.float32]], decimals: int, lower: bool
) -> None:
    """One line for each row. What is not finite becomes -1, as in dnadist."""
    stream.write(b"%5d\n" % len(names))
    for index, (name, row) in enumerate(zip(names, rows, strict=True)):
        values = row[:index] if lower else row
        if not values.max(initial=0) < np.inf:
            values = np.where(np.isfinite(values), values, -1)
        stream.writelines([name.encode().ljust(NAME_WIDTH), format_numbers(values, b" ", decimals), b"\n"])


def write_table(
    stream: IO[bytes],
    names: Sequence[str],
    columns: Sequence[str],
    rows: Iterable[NDArray[np.float32]],
    decimals: int,
    separator: bytes,
) -> None:
    stream.write(b"".join(separator + text_cell(name, separator) for name in columns) + b"\n")
    for name, row in zip(names, rows, strict=True):
        stream.writelines([text_cell(name, separator), format_numbers(row, separator, decimals), b"\n"])


def holds_matrix(source: Source) -> bool:
    """Whether a file that holds no sequences starts as a matrix does. Nothing is consumed."""
    return source.peek().startswith(ZIP_MARK) or bool(matrix_format_of(source) or _LIKE_A_TABLE.search(source.start()))


def read_matrices(source: Source, similarity: bool | None = None) -> Iterator[tuple[list[str], list[str], Values]]:
    """The rows' names, the columns' names and the values of each matrix in a file. NaN is no distance.

    With `similarity`, a value s becomes 1 - s. If it is None, what seems to be similarities is refused, unless it has
    a diagonal to say so.
    """
    if not holds_matrix(source):
        found = decode(source.first_line()[:40])
        raise InputError(f"{source.name}: expected a matrix in PHYLIP, MEGA, NEXUS, TSV or CSV, found {found!r}.")
    form = matrix_format_of(source)
    for cells in _READERS[form](source) if form else [read_table(source)]:
        yield as_distances(cells, similarity, source.name)
