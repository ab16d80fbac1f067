"""What all readers of distance matrices share: numbers, triangles, the diagonal, and similarities."""

import re
from typing import Any, NamedTuple
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from gpubio import limits
from gpubio.errors import InputError
from gpubio_kernels.phylo.cpu.numbers import parse_numbers

Values = NDArray[np.float64]
SIMILAR = re.compile(r"(?<![a-z])((ortho)?a[na]i[bmu]?|%id|pid)(?![a-z])|ident|simil|correl", re.IGNORECASE)
_BAND = 256
_ROUNDING = 1e-6  # float32's, with room to spare
_LEAST_IDENTITY = 70  # percent. FastANI and skani report none below.
_ADVICE = "Give a file of them to gpubio tree with --similarity, to join 1 - s, or convert them first."


class Cells(NamedTuple):
    """A matrix as it was written. Its diagonal is NaN where the file has none."""

    rows: list[str]
    columns: list[str]
    values: Values
    heading: str = ""  # of the values, if they have one


def allocate(rows: int, columns: int, source: str) -> Values:
    limits.check_memory(8 * rows * columns, f"{source}: a matrix of {rows:,} by {columns:,}")
    return np.zeros((rows, columns))


def numbers(text: bytes, source: str, line: int, name: str, most: int) -> Values:
    """Those between the blanks of part of the row of `name`."""
    if len(text) > 1 << 24:  # too long to parse in vain
        limits.MATRIX_SIDE.check(len(text.split(None, limits.MATRIX_SIDE.most)), f"{source}, line {line:,}: the row")
    try:
        if b"_" in text:  # Python would read 1_2 as 12
            raise ValueError(f": {next(word for word in text.split() if b'_' in word)!r}")
        values = parse_numbers(text.replace(b"NA", b"nan") if b"N" in text else text)
    except ValueError as error:
        word = str(error).rpartition(": b")[2]
        raise InputError.at(source, line, f'the row of "{name}" has {word[:40]}, which is not a number.') from None
    if len(values) > most:
        raise InputError.at(source, line, f'"{name}" has {len(values) - most:,} more distances than it should.')
    return values


class Shape(NamedTuple):
    """Which cells of a square matrix are written."""

    lower: bool
    diagonal: bool
    upper: bool

    def span(self, row: int, size: int) -> range:
        start = 0 if self.lower else row + (not self.diagonal)
        return range(start, size if self.upper else row + self.diagonal)

    def complete(self, values: Values) -> None:
        """Fill in the other cells."""
        if not self.diagonal:
            np.fill_diagonal(values, np.nan)
        if self.lower != self.upper:
            known = values if self.lower else values.T
            for start in range(0, len(values), _BAND):
                stop = start + _BAND
                corner = known[start:stop, start:stop]
                corner[:] = np.tril(corner) + np.tril(corner, -1).T
                known[start:stop, stop:] = known[stop:, start:stop].T


SQUARE = Shape(True, True, True)
TRIANGLES = [Shape(lower, diagonal, not lower) for lower in (True, False) for diagonal in (False, True)]


def to_itself(value: float) -> int | None:
    """0 for a distance, and 1 or 100 for a similarity, if `value` could be on such a diagonal."""
    return next((ideal for ideal in (0, 1, 100) if not abs(value - ideal) > 10 * _ROUNDING * max(ideal, 1)), None)


def has_diagonal(values: Values) -> bool:
    """Whether a matrix could be of some things with themselves."""
    kinds = set(map(to_itself, values.diagonal().tolist()))
    return values.shape[0] == values.shape[1] and len(kinds) == 1 and None not in kinds


def with_same_names(cells: Cells) -> Cells:
    """Undo what programs do to the names of one side of a square matrix."""
    rows, columns, values, _ = cells
    if rows == columns or len(rows) != len(columns):
        return cells
    if [normalize("NFC", name) for name in rows] == [normalize("NFC", name) for name in columns]:
        return cells._replace(rows=columns)  # an accent is one character or two, by the program that wrote it
    if len(places := {name: at for at, name in enumerate(columns)}) == len(rows) and places.keys() == set(rows):
        ordered = values[:, [places[name] for name in rows]]
        return Cells(rows, rows, ordered) if has_diagonal(ordered) and not has_diagonal(values) else cells
    if has_diagonal(values):
        for names, others in ((rows, columns), (columns, rows)):
            if _are_numbers(others) or all(map(_is_mangled, names, others)):
                return Cells(names, names, values)
    return cells


def _are_numbers(names: list[str]) -> bool:
    """As pandas, R and MEGA head columns that have no names."""
    counts = [name.strip("VX[,]") for name in names]
    return any(counts == list(map(str, range(first, first + len(names)))) for first in (0, 1))


def _is_mangled(name: str, other: str) -> bool:
    """R's ``make.names`` puts dots for other marks, and an X before a digit."""
    other = other.lower()
    return re.sub(r"[^\w.]", ".", name.lower()) in (other, other.removeprefix("x"), other.removesuffix("."))


def as_distances(cells: Cells, similarity: bool | None, source: str) -> tuple[list[str], list[str], Values]:
    """A matrix with both its triangles and its diagonal. Similarities are converted only if the user says so."""
    rows, columns, values, heading = cells
    is_square = rows == columns
    if is_square and len(rows) > 2:
        for shape, edge, half in ((TRIANGLES[1], values[0, 1:], values), (TRIANGLES[3], values[1:, 0], values.T)):
            # The other triangle is all NA or 0.
            if not np.nan_to_num(edge).any() and not any(
                np.nan_to_num(row[at + 1 :]).any() for at, row in enumerate(half)
            ):
                if any(np.nan_to_num(row[:at]).any() for at, row in enumerate(half)):
                    shape.complete(values)
                break
    if similarity:
        values = _from_similarities(values, is_square, source)
    elif similarity is None and is_square and (sign := _sign_of_similarities(values, heading)):
        raise InputError(
            f"{source}: {sign}, so these seem to be similarities, such as identities or ANI, and not distances. "
            "Use --similarity to read them as 1 - s, or --no-similarity if they are distances."
        )
    if is_square:
        np.fill_diagonal(values, np.nan_to_num(values.diagonal()))
    return rows, columns, values


def _sign_of_similarities(values: Values, heading: str) -> str | None:
    """Where a diagonal tells, `with_zero_diagonal` does."""
    if not np.isnan(values.diagonal()).all():
        return None
    if SIMILAR.search(heading) and "dis" not in heading.lower():  # as in "dissimilarity" and "ANI distance"
        return f'the values are headed "{heading}"'
    has_fractions = False
    for row in values:
        known = row[row > 0]
        if ((known < _LEAST_IDENTITY) | (known > 100)).any():
            return None
        has_fractions = has_fractions or bool((known % 1).any())
    return f"all values lie between {_LEAST_IDENTITY} and 100" if has_fractions else None


def _from_similarities(values: Values, is_square: bool, source: str) -> Values:
    largest = np.fmax.reduce(values, axis=None, initial=0)
    whole = 1 if largest <= 1 + 10 * _ROUNDING else 100
    if largest > whole * (1 + 10 * _ROUNDING):
        raise InputError(f"{source}: similarities are shares or percent, but one here is {largest:g}.")
    if is_square:
        if not values.diagonal().any() and largest < _LEAST_IDENTITY:
            raise InputError(f"{source}: its diagonal is 0, so these are distances. Leave out --similarity.")
        # ANI differs a little with its direction, and one direction may be missing.
        values = (np.fmin(values, values.T) + np.fmax(values, values.T)) / 2
        np.fill_diagonal(values, whole)
    return np.maximum(whole - values, 0) / whole


def with_zero_diagonal(names: list[str], values: Any, source: str) -> Any:
    """A square matrix without the errors of rounding that ``1 - x`` leaves around 0. Any other diagonal is refused."""
    if not (diagonal := values.diagonal()).any():
        return values
    rounding = _ROUNDING * max(1, 10 * np.fmax.reduce(values[0], initial=0, where=np.isfinite(values[0])))
    for row in np.flatnonzero(np.abs(diagonal) > rounding)[:1]:
        # FastANI finds a genome a little less than identical to itself.
        is_similarity = any(np.allclose(diagonal[diagonal != 0], whole, rtol=0.005) for whole in (1, 100))
        is_similarity &= bool(1.005 * diagonal.max() >= np.fmax.reduce(values, axis=None))
        advice = f" These seem to be similarities, such as identities or ANI. {_ADVICE}" * is_similarity
        raise InputError(f'{source}: "{names[row]}" is at distance {diagonal[row]:g} from itself, not 0.{advice}')
    values = np.where((values < 0) & (values >= -rounding), 0, values)
    np.fill_diagonal(values, 0)
    return values
