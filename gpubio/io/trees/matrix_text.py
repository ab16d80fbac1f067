"""Reads the distance matrices of a text file in any format, which is told by its start."""

import re
from collections.abc import Iterator

from gpubio.errors import InputError
from gpubio.io.files.source import Source, decode
from gpubio.io.files.unpacking import ZIP_MARK
from gpubio.io.sequences.records import matrix_format_of
from gpubio.io.trees.matrix_commands import read_mega, read_nexus
from gpubio.io.trees.matrix_phylip import read_phylip
from gpubio.io.trees.matrix_tables import read_table
from gpubio.io.trees.matrix_values import Values, as_distances
from gpubio.io.trees.matrix_values import with_zero_diagonal as with_zero_diagonal

_READERS = {"PHYLIP": read_phylip, "MEGA": read_mega, "NEXUS": read_nexus}
_LIKE_A_TABLE = re.compile(rb'[\t,;]|\s"?\d\S*+\s++"?\d|^\S++ ++\S++ ++\d[-+.\deE]*+ *+$', re.MULTILINE)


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
