"""What every reader of abundance tables gives, and the rules for missing values and repeated names."""

import logging
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from gpubio import limits
from gpubio.errors import InputError, UsageError

log = logging.getLogger(__name__)
Missing = Literal["error", "zero", "drop"]
PIECE_CELLS = 1 << 18
_TOTAL = re.compile(
    r"(grand |row |column )?(totals?|sums?|summe|gesamt|mean|average):?"
    r"|__(no_feature|ambiguous|too_low_aQual|not_aligned|alignment_not_unique)",
    re.IGNORECASE,
)  # HTSeq's


@dataclass(frozen=True)
class Layout:
    """What the user says of a table, where it cannot be told from the table itself."""

    samples_in_rows: bool | None = None
    header: bool | None = None
    skip_columns: Sequence[str | int] = ()  # names, numbers from 1, and ranges such as "2-14"
    missing: Missing = "error"
    measure: str | None = None  # which of each sample's several columns
    level: str | None = None  # which of nested rows: a rank, a depth from 1, or "all"
    keep: Sequence[str | int] = ()  # columns, given like those to skip, and rows' names

    def __post_init__(self) -> None:
        if self.missing not in get_args(Missing):
            raise UsageError(f"missing must be one of {', '.join(get_args(Missing))}, not {self.missing!r}.")
        for name in ("skip_columns", "keep"):
            items = given.split(",") if isinstance(given := getattr(self, name), str) else given
            object.__setattr__(self, name, tuple(filter(None, (str(item).strip() for item in items))))

    def __eq__(self, other: object) -> bool:
        unsaid = {"samples_in_rows": None}
        return isinstance(other, Layout) and all(
            (vars(self) | unsaid == vars(other) | unsaid, bool(self.samples_in_rows) == bool(other.samples_in_rows))
        )

    def skipped(self, headings: Sequence[str], source: str) -> set[int]:
        """The places among `headings` of the columns to skip."""
        places: set[int] = set()
        for item in map(str, self.skip_columns):
            first, _, last = item.partition("-")
            if item in headings:
                places |= {place for place, heading in enumerate(headings) if heading == item}
            elif (first + last).isdecimal() and first and 1 <= int(first) <= int(last or first) <= len(headings):
                places |= set(range(int(first) - 1, int(last or first)))
            else:
                raise UsageError(f"{source} has no column {item!r} to skip. It has {len(headings):,} columns.")
        return places


class Piece(NamedTuple):
    """Consecutive rows."""

    names: list[str]
    values: NDArray[Any]
    lengths: NDArray[np.float64] | None = None  # of the genes, if the table gives them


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


def as_genes(stream: Stream, layout: Layout) -> Stream:
    """The stream with a row for each gene, no missing value, and no repeated name."""
    columns, pieces = stream.columns, stream.pieces
    if layout.samples_in_rows:
        whole, size = [], 0
        for piece in pieces:
            whole.append(piece)
            limits.check_memory(size := size + 2 * piece.values.nbytes, f"{stream.name}: turning the table")
        columns = [name for piece in whole for name in piece.names]
        pieces = cut(stream.columns, np.concatenate([piece.values for piece in whole]).T) if whole else iter(())
        stream.understood.append("samples in rows")
    samples = Distinct()
    columns = samples.rename(columns)
    samples.warn(stream.name, "sample")
    _warn_of_totals(stream.name, columns[:1] + columns[-1:], "sample")
    return Stream(stream.name, columns, _cleaned(stream.name, columns, pieces, layout.missing), stream.understood)


def _cleaned(source: str, samples: list[str], pieces: Iterator[Piece], missing: Missing) -> Iterator[Piece]:
    genes, affected, count, last = Distinct(), 0, 0, list[str]()
    for names, values, lengths in pieces:
        limits.GENES.check(count := count + len(names), source)
        last = (last + names[-5:])[-5:]
        check_cells(values, missing, describe_cell(source, names, samples))
        if missing != "error" and (gaps := np.isnan(values).any(axis=1)).any():
            affected += int(gaps.sum())
            if missing == "zero":
                values = np.nan_to_num(values)
            else:
                names = [name for name, gap in zip(names, gaps, strict=True) if not gap]
                values, lengths = values[~gaps], None if lengths is None else lengths[~gaps]
        yield Piece(genes.rename(names), values, lengths)
    genes.warn(source, "gene")
    _warn_of_totals(source, last, "gene")
    if affected:
        fate = "are read as 0 there" if missing == "zero" else "are left out"
        log.warning(f"{source}: genes with missing values {fate}: {affected:,}.")


def _warn_of_totals(source: str, names: list[str], kind: str) -> None:
    if total := next(filter(_TOTAL.fullmatch, names), None):
        log.warning(f'{source}: "{total}" is read as a {kind}. If it sums up the others, leave it out.')


def describe_cell(source: str, genes: Sequence[str], samples: Sequence[str]) -> Callable[[int, int], str]:
    return lambda row, column: f'{source}, gene "{genes[row]}", sample "{samples[column]}"'


class Distinct:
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
