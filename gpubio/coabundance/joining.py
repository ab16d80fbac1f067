"""Makes one table of several: of the same samples, gene after gene; or of different samples, side by side."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from gpubio import limits
from gpubio.errors import InputError
from gpubio.io.tables.stream import Piece, Stream, rows_per_piece

_RULE = "Several tables must all have the same samples, or all have different ones."


def joined(tables: Iterable[Iterator[Any]]) -> Stream:
    """Each of `tables` gives its `Stream`, for its name and columns, and then its pieces."""
    first, *others = tables
    head, second = next(first), next(others[0])
    name = f"{head.name} and {len(others):,} more"
    opened = _opened((head, first), (second, others[0]), others=others[1:])
    if set(second.columns) == set(head.columns):
        return Stream(name, head.columns, _stacked(head, opened), ["the same samples in each"])
    return _side_by_side(name, opened)


def _opened(*known: tuple[Stream, Iterator[Piece]], others: list[Iterator[Any]]) -> Iterator[tuple[Stream, Any]]:
    yield from known
    yield from ((next(table), table) for table in others)


def _stacked(head: Stream, tables: Iterator[tuple[Stream, Iterator[Piece]]]) -> Iterator[Piece]:
    measured = None
    for stream, pieces in tables:
        for sample in sorted(set(stream.columns) ^ set(head.columns))[:1]:
            raise InputError(f'{stream.name} and {head.name} differ in the sample "{sample}". {_RULE}')
        places = {sample: at for at, sample in enumerate(stream.columns)}
        order = [places[sample] for sample in head.columns]
        for names, values, lengths in pieces:
            measured = lengths is not None if measured is None else measured
            unknown = np.full(len(names), np.nan)
            yield Piece(names, values[:, order], (unknown if lengths is None else lengths) if measured else None)


def _side_by_side(name: str, tables: Iterator[tuple[Stream, Iterator[Piece]]]) -> Stream:
    """A gene that a table does not list is absent from its samples."""
    genes, owners, held, size = dict[str, int](), dict[str, str](), [], 0
    for stream, pieces in tables:
        for sample in sorted(owners.keys() & stream.columns)[:1]:
            raise InputError(f'{stream.name} and {owners[sample]} both have the sample "{sample}". {_RULE}')
        columns = slice(len(owners), len(owners) + len(stream.columns))
        owners |= dict.fromkeys(stream.columns, stream.name)
        for piece in pieces:
            rows = np.array([genes.setdefault(gene, len(genes)) for gene in piece.names], np.int64)
            held.append((rows, columns, piece.values.copy(), piece.lengths))
            size += piece.values.nbytes
            limits.check_memory(size + 8 * len(genes) * len(owners), f"{name}: joining the tables")
    values, lengths = np.zeros((len(genes), len(owners))), np.full(len(genes), np.nan)
    for rows, columns, part, known in held:
        values[rows, columns] = part
        lengths[rows] = lengths[rows] if known is None else known
    names, step, measured = list(genes), rows_per_piece(len(owners)), not np.isnan(lengths).all()
    spans = (slice(at, at + step) for at in range(0, len(names), step))
    whole = (Piece(names[span], values[span], lengths[span] if measured else None) for span in spans)
    return Stream(name, list(owners), whole, ["different samples in each"])
