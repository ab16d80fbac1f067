"""A finished multiple alignment, and one that is still to be computed."""

from collections.abc import ItemsView, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np
from dask.typing import Key
from numpy.typing import NDArray

from gpubio import display, limits
from gpubio.graph.lazy import Lazy
from gpubio.io.files.output import check_outputs
from gpubio.io.files.source import PathLike
from gpubio.io.sequences.alignment_writers import GAP, Text, choose_format, write_text
from gpubio.msa.family import Family
from gpubio.phylo.trees import Tree

if TYPE_CHECKING:
    from Bio.Align import MultipleSeqAlignment

_SHOWN_COLUMNS = 80


def text_of(family: Family, places: NDArray[Any], numbers: Sequence[int], columns: int) -> Text:
    """The rows of these sequences, given the column of each residue of the family."""
    subject, advice = f"{family.source}: {len(numbers):,} rows by {columns:,} columns", "Are the sequences related?"
    limits.ALIGNED_CELLS.check(len(numbers) * columns, subject, advice)
    limits.check_memory(len(numbers) * columns, subject, advice)
    (codes, offsets), letters = family.letters, np.full((len(numbers), columns), GAP, np.uint8)
    for row, number in zip(letters, numbers, strict=True):
        own = slice(offsets[number], offsets[number + 1])
        row[places[own]] = codes[own]
    return Text([family.names[n] for n in numbers], [family.descriptions[n] for n in numbers], letters, family.alphabet)


class MultipleAlignment(Mapping[str, str]):
    """A mapping from each name to its row, which is the input's letters with ``-`` for gaps.

    Attributes
    ----------
    alphabet
        ``"protein"``, ``"DNA"`` or ``"RNA"``.
    columns
        The length of a row.
    guide_tree
        The tree that the sequences were joined by. It is not an estimate of their phylogeny.
    """

    def __init__(self, family: Family, places: NDArray[np.int32], order: NDArray[np.int64], guide_tree: Tree) -> None:
        self._family, self._places, self._order = family, places, order  # places: each residue's column
        self.alphabet, self.columns, self.guide_tree = family.alphabet, int(places.max()) + 1, guide_tree

    def __len__(self) -> int:
        return len(self._family)

    def __iter__(self) -> Iterator[str]:
        return iter(self._numbers)

    def __getitem__(self, name: str) -> str:
        return text_of(self._family, self._places, [self._numbers[name]], self.columns).letters.tobytes().decode()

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
        return 5 * len(self._places) + 200 * len(self)

    def write(self, path: PathLike, format: str | None = None) -> None:
        """Write fasta, clustal, phylip, nexus, msf, pir or stockholm. By default the suffix decides, or it is FASTA."""
        check_outputs([path], [self._family.source])
        write_text(self._text(), path, choose_format(path, format))

    def to_biopython(self) -> "MultipleSeqAlignment":
        from Bio.Align import MultipleSeqAlignment
        from Bio.Seq import Seq
        from Bio.SeqRecord import SeqRecord

        text, about = self._text(), {"molecule_type": self.alphabet}
        return MultipleSeqAlignment(
            SeqRecord(Seq(row.tobytes()), name, name, f"{name} {description}".rstrip(), annotations=dict(about))
            for name, description, row in zip(text.names, text.descriptions, text.letters, strict=True)
        )

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {self._family.names[number]: number for number in self._order.tolist()}

    def _text(self) -> Text:
        return text_of(self._family, self._places, self._order.tolist(), self.columns)


class LazyAlignment(Lazy[MultipleAlignment]):
    """What `gpubio.align` returns. Each method computes it anew, so ``compute()`` it first to use it twice."""

    def __init__(self, graph: Mapping[Key, Any], key: Key, alphabet: str) -> None:
        super().__init__(graph, key)
        self.alphabet = alphabet

    def items(self) -> ItemsView[str, str]:
        return self._computed().items()

    def write(self, path: PathLike, format: str | None = None) -> None:
        form = choose_format(path, format)
        self._computed().write(path, form)

    def to_biopython(self) -> "MultipleSeqAlignment":
        return self._computed().to_biopython()

    def _computed(self) -> MultipleAlignment:
        aligned: MultipleAlignment = self.compute()
        return aligned
