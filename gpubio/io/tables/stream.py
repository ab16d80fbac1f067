"""What every reader of abundance tables gives, and the rules for its rows: totals, missing values, repeated names."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from itertools import chain, compress
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from gpubio import limits
from gpubio.errors import InputError, UsageError
from gpubio.io.tables.layouts import AVERAGES, NOT_GENES, SUMS
from gpubio.io.tables.nesting import check_level, level_test

log = logging.getLogger(__name__)
Missing = Literal["error", "zero", "drop"]
PIECE_CELLS = 1 << 18
_TELLING_ROWS, _MOST_TELLING_ROWS = 100, 2000  # that show whether rows are nested
_NOT_GENES = {
    spelt.replace(" ", mark)
    for name in NOT_GENES
    for spelt in (name, name.lower(), name.upper(), name.capitalize(), name.title(), name[0] + name.title()[1:])
    for mark in (" ", "_", ".", "-", "")
}


@dataclass(frozen=True)
class Layout:
    """What the user says of a table, where it cannot be told from the table itself."""

    samples_in_rows: bool | None = None
    header: bool | None = None
    skip_columns: Sequence[str | int] = ()  # names, numbers from 1, ranges such as "2-14", and patterns with *
    missing: Missing = "error"
    measure: str | None = None  # which of each sample's several columns
    level: str | None = None  # which of nested rows: a rank, a depth from 1, or "all"
    keep: Sequence[str | int] = ()  # columns, given like those to skip, and rows' names

    def __post_init__(self) -> None:
        if self.missing not in get_args(Missing):
            raise UsageError(f"missing must be one of {', '.join(get_args(Missing))}, not {self.missing!r}.")
        object.__setattr__(self, "level", None if self.level is None else str(self.level).lower())
        check_level(self.level)
        for name in ("skip_columns", "keep"):
            items = given.split(",") if isinstance(given := getattr(self, name), str) else given
            object.__setattr__(self, name, tuple(filter(None, (str(item).strip() for item in items))))

    def skipped(self, headings: Sequence[str], source: str) -> set[int]:
        """The places among `headings` of the columns to skip."""
        for item in self.skip_columns:
            if not _places(str(item), headings):
                raise UsageError(f"{source} has no column {item!r} to skip. It has {len(headings):,} columns.")
        return {at for item in self.skip_columns for at in _places(str(item), headings)}

    def kept(self, headings: Sequence[str]) -> set[int]:
        """The places of the columns to read whatever they look like."""
        return {at for item in self.keep for at in _places(str(item), headings)}


def _places(item: str, headings: Sequence[str]) -> Sequence[int]:
    """The columns of a name, a number, a range, or a pattern such as ``*_frac``."""
    first, _, last = item.partition("-")
    if item not in headings and first and (first + last).isdecimal():
        return (
            range(int(first) - 1, int(last or first)) if 1 <= int(first) <= int(last or first) <= len(headings) else ()
        )
    return [
        at for at, heading in enumerate(headings) if heading == item or ("*" in item and fnmatchcase(heading, item))
    ]


class Piece(NamedTuple):
    """Consecutive rows."""

    names: list[str]
    values: NDArray[Any]
    lengths: NDArray[np.float64] | None = None  # of the genes, if the table gives them

    def take(self, chosen: NDArray[np.bool_]) -> "Piece":
        lengths = None if self.lengths is None else self.lengths[chosen]
        return Piece(list(compress(self.names, chosen)), self.values[chosen], lengths)


@dataclass
class Stream:
    """A table, to be read once."""

    name: str
    columns: list[str]
    pieces: Iterator[Piece]
    understood: list[str] = field(default_factory=list)  # what the user is told of the format
    samples_in_rows: bool = False  # in the input, as the reader found or was told


def rows_per_piece(width: int) -> int:
    return max(1, PIECE_CELLS // max(width, 1))


def cut(names: Sequence[str], values: Any) -> Iterator[Piece]:
    step = rows_per_piece(values.shape[1])
    return (Piece(list(names[at : at + step]), values[at : at + step]) for at in range(0, len(values), step))


def check_cells(values: NDArray[Any], missing: Missing, place: Callable[[int, int], str]) -> None:
    """Refuse infinite cells, and missing ones if that is the rule. `place` describes a row and a column."""
    if values.dtype.kind != "f" or np.isfinite(values).all():
        return
    for row, column in np.argwhere(~np.isfinite(values) if missing == "error" else np.isinf(values))[:1].tolist():
        if np.isinf(values[row, column]):
            raise InputError(f"{place(row, column)}: the value is infinite.")
        raise InputError(
            f"{place(row, column)}: the value is missing. "
            "Use --missing zero to read such cells as 0, or --missing drop to leave their genes out."
        )


def not_genes(names: list[str], layout: Layout, are_samples: bool = False) -> list[int]:
    """The places of totals, and of rows such as UNMAPPED. A sample may well be called "unknown"."""
    if not (found := _NOT_GENES.intersection(names).difference(layout.keep)):
        return []
    if are_samples:
        found = {name for name in found if SUMS.fullmatch(name) or AVERAGES.fullmatch(name)}
    return [at for at, name in enumerate(names) if name in found]


def as_genes(stream: Stream, layout: Layout) -> Stream:
    """The stream with a row for each gene and no other, no missing value, and no repeated name."""
    columns, pieces = stream.columns, stream.pieces
    if transposed := bool(stream.samples_in_rows or layout.samples_in_rows):
        whole, size = [], 0
        for piece in _without_others(stream, pieces, layout, are_samples=True):
            whole.append(piece)
            limits.check_memory(size := size + 2 * piece.values.nbytes, f"{stream.name}: transposing the table")
        columns = [name for piece in whole for name in piece.names]
        pieces = cut(stream.columns, np.concatenate([piece.values for piece in whole]).T) if whole else iter(())
        stream.understood.append("samples in rows")
    samples = _Renamer()
    columns = samples.rename(columns)
    samples.warn(stream.name, "sample")
    for total in {*columns[:1], *columns[-1:]}:
        if not layout.keep and (SUMS.fullmatch(total) or AVERAGES.fullmatch(total)):
            log.warning(f'{stream.name}: "{total}" is read as a sample. If it sums up the others, leave it out.')
    pieces = _of_one_level(_without_others(stream, pieces, layout), layout.level, stream.name)
    cleaned = _cleaned(stream.name, columns, pieces, layout.missing)
    return Stream(stream.name, columns, cleaned, stream.understood, transposed)


def _without_others(
    stream: Stream, pieces: Iterator[Piece], layout: Layout, are_samples: bool = False
) -> Iterator[Piece]:
    left_out = list[str]()
    for piece in pieces:
        places = not_genes(piece.names, layout, are_samples)
        left_out += [piece.names[at] for at in places]
        if left_out and "|" in "".join(piece.names):  # HUMAnN splits these by species too
            starts = tuple({f"{name}|" for name in left_out})
            places += [at for at, name in enumerate(piece.names) if name.startswith(starts)]
        if places:
            piece = piece.take(~np.isin(np.arange(len(piece.names)), places))
        yield piece
    if left_out:
        stream.understood.append(f"not read as {'samples' if are_samples else 'genes'}: {', '.join(left_out[:9])}")


def _of_one_level(pieces: Iterator[Piece], level: str | None, source: str) -> Iterator[Piece]:
    first: list[Piece] = []
    while sum(len(piece.names) for piece in first) < _TELLING_ROWS and (piece := next(pieces, None)):
        first.append(piece)
    names = [name for piece in first for name in piece.names[:_MOST_TELLING_ROWS]]
    test = level_test(level, names, [row for piece in first for row in piece.values[:_MOST_TELLING_ROWS]], source)
    found = 0
    for piece in chain(first, pieces):
        chosen = piece if test is None else piece.take(np.fromiter(map(test, piece.names), bool))
        found += len(chosen.names)
        yield chosen
    if test and names and not found:
        raise InputError(f'{source}: no row is at the level "{level}". The first is "{names[0]}".')


def _cleaned(source: str, samples: list[str], pieces: Iterator[Piece], missing: Missing) -> Iterator[Piece]:
    genes, affected, count = _Renamer(), 0, 0
    for piece in pieces:
        limits.GENES.check(count := count + len(piece.names), source)
        check_cells(piece.values, missing, describe_cell(source, piece.names, samples))
        if missing != "error" and (gaps := np.isnan(piece.values).any(axis=1)).any():
            affected += int(gaps.sum())
            piece = piece._replace(values=np.nan_to_num(piece.values)) if missing == "zero" else piece.take(~gaps)
        yield piece._replace(names=genes.rename(piece.names))
    genes.warn(source, "gene")
    if affected:
        fate = "are read as 0 there" if missing == "zero" else "are left out"
        log.warning(f"{source}: genes with missing values {fate}: {affected:,}.")


def describe_cell(source: str, genes: Sequence[str], samples: Sequence[str]) -> Callable[[int, int], str]:
    return lambda row, column: f'{source}, gene "{genes[row]}", sample "{samples[column]}"'


class _Renamer:
    """Gives a name's second use the ending ``#2``, and so on."""

    def __init__(self) -> None:
        self._seen: set[str] = set()
        self._repeats: Counter[str] = Counter()

    def rename(self, names: list[str]) -> list[str]:
        fresh = set(names)
        if len(fresh) == len(names) and self._seen.isdisjoint(fresh):
            self._seen |= fresh
            return names
        return [self._next(name) for name in names]

    def _next(self, name: str) -> str:
        distinct = name
        while distinct in self._seen:
            self._repeats[name] += 1
            distinct = f"{name}#{self._repeats[name] + 1}"
        self._seen.add(distinct)
        return distinct

    def warn(self, source: str, kind: str) -> None:
        if self._repeats:
            name = next(iter(self._repeats))
            log.warning(
                f"{source}: {kind} names are repeated ({len(self._repeats):,} of them). "
                f'Each {kind} is kept, and the second "{name}" becomes "{name}#2".'
            )
