"""A finished multiple alignment."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, Any, overload

import numpy as np
from numpy.typing import NDArray

from gpubio import display, limits
from gpubio.io.files.output import check_outputs
from gpubio.io.files.source import PathLike
from gpubio.io.sequences.alignment_writers import GAP, AlignedText, alignment_format, write_text
from gpubio.msa.family import Family
from gpubio.msa.options import AlignmentFormat
from gpubio.phylo.selection import positions
from gpubio.phylo.trees import Tree
from gpubio_kernels.msa.cpu.layout import Sequences
from gpubio_kernels.msa.cpu.rows import spread
from gpubio_kernels.text.strings import offsets_of

if TYPE_CHECKING:
    from Bio.Align import MultipleSeqAlignment

_SHOWN_COLUMNS = 80


class MultipleAlignment(Mapping[str, str]):
    """A mapping from each name to its row, which is the input's letters with ``-`` for gaps.

    ``aligned[rows]`` and ``aligned[rows, columns]`` give a part, picked by slices, lists of positions or names, or
    masks. One name or position gives its row as text.

    Attributes
    ----------
    alphabet
        ``"protein"``, ``"DNA"`` or ``"RNA"``.
    columns
        The length of a row.
    guide_tree
        The tree that the sequences were joined by, or None if they were added to an alignment. It is not an estimate
        of their phylogeny.
    """

    def __init__(
        self,
        family: Family,
        residue_columns: NDArray[np.int32],
        order: NDArray[np.int64],
        guide_tree: Tree | None,
        columns: int | None = None,
    ) -> None:
        self._family, self._residue_columns, self._order = family, residue_columns, order
        self.alphabet, self.guide_tree = family.alphabet, guide_tree
        self.columns = int(residue_columns.max()) + 1 if columns is None else columns

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(map(self._family.names.__getitem__, self._order.tolist()))

    @property
    def reversed(self) -> tuple[str, ...]:
        """The names of the sequences that ``adjust_direction`` reverse-complemented."""
        return tuple(name for name in self._family.reversed if name in self)

    def __len__(self) -> int:
        return len(self._order)

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __contains__(self, name: object) -> bool:
        return name in self._rows

    @overload
    def __getitem__(self, name: str | int | tuple[str | int, Any]) -> str: ...
    @overload
    def __getitem__(self, name: Any) -> "MultipleAlignment": ...
    def __getitem__(self, name: Any) -> "str | MultipleAlignment":
        rows, columns = split_key(name)
        chosen = np.array([self._rows[rows]]) if isinstance(rows, str) else positions(rows, self.names, "row")
        if is_one_row(rows):
            row = self._letters(chosen, range(self.columns))[0]
            return (row if columns is None else row[positions(columns, self.columns, "column")]).tobytes().decode()
        if len(np.unique(chosen)) < len(chosen):
            raise IndexError("a row cannot be picked twice, since names are distinct")
        if columns is None:
            return MultipleAlignment(
                self._family, self._residue_columns, self._order[chosen], self.guide_tree, self.columns
            )
        wanted, text = positions(columns, self.columns, "column"), aligned_text(self[chosen])
        span = range(int(wanted.min()), int(wanted.max()) + 1) if len(wanted) else range(0)
        family = replace(self._family, names=tuple(text.names), descriptions=tuple(text.descriptions))
        return from_rows(family, self._letters(chosen, span)[:, wanted - span.start], self.guide_tree)

    def head(self, n: int = 5) -> "MultipleAlignment":
        """The first rows, with all the columns."""
        return self[:n]

    def __repr__(self) -> str:
        return f"<MultipleAlignment: {len(self):,} {self.alphabet} sequences in {self.columns:,} columns>"

    def _repr_html_(self) -> str:
        names = list(islice(self, display.MAX_ROWS))
        rows = [display.Fixed(self[name][:_SHOWN_COLUMNS]) for name in names]
        facts = {
            "sequences": len(self),
            "columns": self.columns,
            "alphabet": self.alphabet,
            "from": self._family.source,
        }
        heading = f"columns 1-{min(self.columns, _SHOWN_COLUMNS)}"
        return display.card("Multiple alignment", facts, {"name": names, heading: rows})

    def __sizeof__(self) -> int:
        return 5 * len(self._residue_columns) + 200 * len(self._family)

    def write(self, path: PathLike, format: AlignmentFormat | None = None) -> None:
        """Write a file. By default its suffix names the format."""
        check_outputs([path], self._family.sources)
        write_text(aligned_text(self), path, alignment_format(path, format))

    def to_numpy(self) -> NDArray[np.bytes_]:
        """The letters, a row for each sequence."""
        limits.check_memory(len(self) * self.columns, *self._checked())
        return self._letters(np.arange(len(self)), range(self.columns)).view("S1")

    def to_biopython(self) -> "MultipleSeqAlignment":
        from Bio.Align import MultipleSeqAlignment
        from Bio.Seq import Seq
        from Bio.SeqRecord import SeqRecord

        text, about = aligned_text(self), {"molecule_type": self.alphabet}
        return MultipleSeqAlignment(
            SeqRecord(Seq(row.tobytes()), name, name, f"{name} {description}".rstrip(), annotations=dict(about))
            for name, description, row in zip(text.names, text.descriptions, self.to_numpy(), strict=True)
        )

    @cached_property
    def _rows(self) -> dict[str, int]:
        return {name: row for row, name in enumerate(self.names)}

    def _letters(self, rows: NDArray[np.int64] | slice, columns: range) -> NDArray[np.uint8]:
        return spread(self._family.letters, self._residue_columns, self._order[rows].copy(), columns)

    def _checked(self) -> tuple[str, str]:
        """What a message of its size says."""
        subject = f"{self._family.source}: {len(self):,} rows by {self.columns:,} columns"
        limits.ALIGNED_CELLS.check(len(self) * self.columns, subject, advice := "Are the sequences related?")
        return subject, advice


def split_key(key: Any) -> tuple[Any, Any]:
    if isinstance(key, tuple) and len(key) != 2:
        raise IndexError("an alignment takes rows, or rows and columns. Give several rows as a list")
    return key if isinstance(key, tuple) else (key, None)


def is_one_row(rows: Any) -> bool:
    return isinstance(rows, str | int | np.integer)


def aligned_text(aligned: MultipleAlignment) -> AlignedText:
    aligned._checked()
    descriptions: Sequence[str] = list(map(aligned._family.descriptions.__getitem__, aligned._order.tolist()))
    return AlignedText(aligned.names, descriptions, aligned.columns, aligned._letters, aligned.alphabet)


def from_rows(family: Family, rows: NDArray[np.uint8], guide_tree: Tree | None = None) -> MultipleAlignment:
    """With the names of `family`, and these letters and gaps."""
    filled = rows != GAP
    columns = np.broadcast_to(np.arange(rows.shape[1], dtype=np.int32), rows.shape)[filled]
    family = replace(family, letters=Sequences(rows[filled], offsets_of(filled.sum(axis=1))))
    return MultipleAlignment(family, columns, np.arange(len(rows)), guide_tree, rows.shape[1])
