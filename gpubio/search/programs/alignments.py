"""Multiple alignments in which each column is a profile's node, or an insertion between two."""

import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpubio import display
from gpubio.errors import UsageError
from gpubio.io.files.output import check_outputs, choose_format, open_output
from gpubio.io.files.paths import PathLike

if TYPE_CHECKING:
    from pyhmmer.easel import TextMSA

FORMATS = ("stockholm", "pfam", "a2m", "psiblast", "afa", "selex", "clustal", "clustallike", "phylip", "phylips")
_SUFFIXES = {".sto": "stockholm", ".stk": "stockholm", ".sth": "stockholm", ".a2m": "a2m", ".phy": "phylip"}
_SUFFIXES |= dict.fromkeys((".afa", ".fa", ".faa", ".fasta"), "afa") | {".aln": "clustal"}
DELETED, PADDING, MISSING = b"-.~"
_IS_GAP = np.isin(np.arange(256), list(b"-._~"))
Letters = NDArray[np.uint8]


def checked_format(format: str) -> Any:
    if format.lower() not in FORMATS:
        raise UsageError(f"format must be one of {', '.join(FORMATS)}, not {format!r}.")
    return format.lower()


def letters_of(text: str) -> Letters:
    return np.frombuffer(text.encode(), np.uint8)


class Row(NamedTuple):
    """One sequence's path through all the nodes of a profile."""

    name: str
    letters: Letters  # upper case or "-" at a node, and lower case in an insertion
    inserted: NDArray[np.bool_]
    tags: Mapping[str, str | None]  # its #=GS lines
    posteriors: Letters | None = None  # a digit or "*" under each letter, and "." under a deletion
    probabilities: NDArray[np.float32] | None = None  # the same for each node, unrounded; NaN where it is deleted
    fragment: bool = False  # whether its ends are missing, and not deleted

    def take(self, kept: Any) -> "Row":
        posteriors = None if self.posteriors is None else self.posteriors[kept]
        return self._replace(letters=self.letters[kept], inserted=self.inserted[kept], posteriors=posteriors)


def rows_of(msa: "TextMSA", at_nodes: NDArray[np.bool_]) -> Iterator[Row]:
    """The paths of an alignment's rows, if these of its columns are the nodes."""
    for sequence, text in zip(msa.sequences, msa.alignment, strict=True):
        letters = np.where(at_nodes, letters_of(text.upper()), letters_of(text.lower()))
        gaps = _IS_GAP[letters]
        letters[gaps] = DELETED
        tags = {"AC": sequence.accession, "DE": sequence.description}
        yield Row(sequence.name, letters, ~at_nodes, tags).take(at_nodes | ~gaps)


def distinct_names(names: list[str]) -> list[str]:
    if len(set(names)) == len(names):
        return names
    return [f"{number:0{len(str(len(names)))}}|{name}" for number, name in enumerate(names)]


class ProfileAlignment(Mapping[str, str]):
    """Sequences aligned to a profile: a mapping from each name to its row.

    A row has upper case or ``-`` at the profile's nodes, and lower case or ``.`` between them; those of `jackhmmer`
    have upper case or ``-`` throughout. If names repeat, each gets its number and ``|`` in front. All is as in HMMER.
    """

    def __init__(
        self,
        rows: Sequence[Row],
        tags: Mapping[str, str | None] | None = None,
        mask: str | None = None,
        plain: bool = False,
    ) -> None:
        self._rows, self._tags, self._mask, self._plain = rows, tags or {}, mask, plain
        self._inputs: Sequence[str] = ()
        self._by_name = dict(zip(distinct_names([row.name for row in rows]), rows, strict=True))

    def __len__(self) -> int:
        return len(self._rows)

    def __iter__(self) -> Iterator[str]:
        return iter(self._by_name)

    def __getitem__(self, name: str) -> str:
        return self._text_of(row := self._by_name[name], self._columns_of(row))

    def __repr__(self) -> str:
        return f"<ProfileAlignment: {len(self):,} sequences, {len(self._widths) - 1:,} nodes>"

    def _repr_html_(self) -> str:
        names = list(self)[: display.MAX_ROWS]
        table = {"name": names, "row": [display.Fixed(self[name]) for name in names]}
        return display.card("Alignment to a profile", {"sequences": len(self), "nodes": len(self._widths) - 1}, table)

    def match_columns(self) -> dict[str, str]:
        """The rows without insertions: a column for each node, whichever sequences are aligned."""
        return {name: row.letters[~row.inserted].tobytes().decode() for name, row in self._by_name.items()}

    def to_pyhmmer(self) -> "TextMSA":
        """With the posterior probabilities, and the nodes marked in its ``reference``."""
        from pyhmmer.easel import MSAFile

        msa: TextMSA = MSAFile.parse("\n".join(self._stockholm()).encode(errors="replace"), "pfam")
        return msa

    def to_text(self, format: str = "stockholm") -> str:
        """In one of the formats of hmmalign's ``--outformat``."""
        self.to_pyhmmer().write(stream := io.BytesIO(), checked_format(format))
        return stream.getvalue().decode()

    def write(self, path: PathLike, format: str | None = None) -> None:
        """Write `to_text`. By default the suffix decides, or it is Stockholm."""
        check_outputs([path], self._inputs)
        text = self.to_text(choose_format(path, _SUFFIXES, "stockholm", format))
        with open_output(path) as stream:
            stream.write(text.encode())

    @cached_property
    def _widths(self) -> NDArray[np.int64]:
        """Of the longest insertion before the first node, and after each."""
        widths = np.zeros(np.count_nonzero(~self._rows[0].inserted) + 1, np.int64)
        for row in self._rows:
            np.maximum(widths, np.bincount(np.cumsum(~row.inserted)[row.inserted], minlength=len(widths)), out=widths)
        return widths

    @cached_property
    def _starts(self) -> NDArray[np.int64]:
        """The first column of each of those insertions. Its node is in the column before."""
        return np.cumsum(self._widths + 1) - self._widths - 1

    def _columns_of(self, row: Row) -> NDArray[np.int64]:
        """An insertion is split between its two nodes. One at either end stays next to its only node."""
        nodes = np.cumsum(~row.inserted)
        columns, owners = self._starts[nodes] - 1, nodes[row.inserted]
        lengths = np.bincount(owners, minlength=len(self._widths))
        left = np.bincount(owners[row.letters[row.inserted] != ord("*")], minlength=len(lengths)) // 2
        left[0], left[-1] = 0, lengths[-1]
        ranks = np.arange(len(owners)) - (np.cumsum(lengths) - lengths)[owners]
        columns[row.inserted] += 1 + ranks + (self._widths - lengths)[owners] * (ranks >= left[owners])
        return columns

    def _text_of(self, row: Row, columns: NDArray[np.int64]) -> str:
        text = self._spread(row.letters, columns, row.fragment)
        return text.upper().replace(".", "-") if self._plain else text

    def _spread(self, letters: Letters, columns: NDArray[np.int64], fragment: bool = False) -> str:
        line = np.full(self._starts[-1] + self._widths[-1], PADDING, np.uint8)
        line[columns] = letters
        if fragment and len(present := columns[letters != DELETED]):
            line[: present[0]] = line[present[-1] + 1 :] = MISSING
        return line.tobytes().decode()

    def _stockholm(self) -> Iterator[str]:
        yield "# STOCKHOLM 1.0"
        yield from (f"#=GF {tag} {value}" for tag, value in self._tags.items() if value)
        for name, row in self._by_name.items():
            yield f"{name} {self._text_of(row, columns := self._columns_of(row))}"
            if row.posteriors is not None:
                yield f"#=GR {name} PP {self._spread(row.posteriors, columns)}"
        nodes = self._starts[1:] - 1
        if known := [row.probabilities for row in self._rows if row.probabilities is not None]:
            yield f"#=GC PP_cons {self._spread(_mean_posteriors(np.array(known)), nodes)}"
        yield f"#=GC RF {self._spread(letters_of('x' * len(nodes)), nodes)}"
        if self._mask:
            yield f"#=GC MM {self._spread(letters_of(self._mask), nodes)}"
        # These come last, because Easel orders the rows as it first meets their names.
        for name, row in self._by_name.items():
            yield from (f"#=GS {name} {tag} {value}" for tag, value in row.tags.items() if value)
        yield "//\n"


def posterior_digits(probabilities: NDArray[np.float32]) -> Letters:
    """To the nearest tenth, with ``*`` for ten and ``.`` for NaN."""
    tenths = np.nan_to_num(((probabilities.astype(np.float64) + 0.05) * 10).clip(max=10), nan=11)
    return letters_of("0123456789*.")[tenths.astype(int)]


def _mean_posteriors(probabilities: NDArray[np.float32]) -> Letters:
    with np.errstate(invalid="ignore"):
        means = np.nansum(probabilities, axis=0, dtype=np.float64) / np.isfinite(probabilities).sum(axis=0)
    return posterior_digits(means.astype(np.float32))


def spare_inputs(alignments: Iterable[ProfileAlignment], paths: Sequence[str]) -> None:
    """Have them refuse to be written over the files that they were made of."""
    for alignment in alignments:
        alignment._inputs = paths
