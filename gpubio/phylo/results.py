"""What users receive, besides a `Tree` and a `LazyTable`: alignments and labelled matrices."""

from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from gpubio.display import MAX_ROWS, Fixed, card
from gpubio.errors import UsageError
from gpubio.io.sequences.packing import unpack
from gpubio.io.trees.distance_store import DIMENSIONS
from gpubio.phylo.chunks import Chunks
from gpubio.phylo.selection import positions

if TYPE_CHECKING:
    import xarray as xr
    from Bio.Align import MultipleSeqAlignment

_SHOWN_SITES = 60


class Alignment:
    """Aligned sequences with distinct `names`, each of `sites` sites. Make one with `gpubio.alignment`.

    Its `alphabet` is ``"DNA"``, which includes RNA, or ``"protein"``. One name or position as an index gives a row's
    letters. Several, a slice or a mask give an alignment. A second index picks sites.

    Examples
    --------
    >>> apes = gpubio.alignment({"human": "ACGTACGT", "chimp": "ACGTACGA", "gibbon": "TCGTACGA"})
    >>> apes["chimp"], dict(apes[["gibbon", "human"], :3].items())
    ('ACGTACGA', {'gibbon': 'TCG', 'human': 'ACG'})
    """

    def __init__(self, chunks: Chunks) -> None:
        self._chunks = chunks

    @property
    def names(self) -> tuple[str, ...]:
        return self._chunks.names

    @property
    def sites(self) -> int:
        return self._chunks.sites

    @property
    def alphabet(self) -> str:
        return self._chunks.alphabet

    def __len__(self) -> int:
        return len(self.names)

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __contains__(self, name: object) -> bool:
        return name in self._rows

    def __getitem__(self, key: Any) -> Any:
        which, where = key if isinstance(key, tuple) and len(key) == 2 else (key, None)
        known = isinstance(which, str) and which in self
        rows = np.array([self._rows[which]]) if known else positions(which, self.names, "sequence")
        sites = None if where is None else positions(where, self.sites, "site")
        if np.isscalar(which):
            index, row = divmod(int(rows[0]), self._chunks.height)
            (letters,) = unpack(self._chunks.load(index)[row : row + 1], self.sites, self.alphabet)
            return letters if sites is None else np.frombuffer(letters.encode(), np.uint8)[sites].tobytes().decode()
        if not len(rows) or (sites is not None and not len(sites)):
            raise UsageError(f"this index leaves no {'site' if len(rows) else 'sequence'}, but an alignment needs one.")
        if (uses := np.bincount(rows)).max() > 1:
            raise UsageError(f'this index picks "{self.names[uses.argmax()]}" {uses.max():,} times.')
        return Alignment(self._chunks.select(rows, sites))

    def __repr__(self) -> str:
        return f"<Alignment: {len(self):,} sequences of {self.sites:,} sites, from {self._chunks.origin.name}>"

    def _repr_html_(self) -> str:
        facts = {"from": self._chunks.origin.name, "sequences": len(self), "sites": self.sites}
        shown = min(self.sites, _SHOWN_SITES)
        rows = unpack(self._chunks.load(0)[:MAX_ROWS, :_SHOWN_SITES], shown, self.alphabet)
        letters = [*map(Fixed, rows), *[""] * (min(len(self), MAX_ROWS) - len(rows))]
        columns = {"name": self.names, f"first {shown} sites": letters}
        return card("Alignment", facts | {"alphabet": self.alphabet}, columns)

    @cached_property
    def _rows(self) -> dict[str, int]:
        return {name: row for row, name in enumerate(self.names)}

    def head(self, n: int = 5) -> "Alignment":
        """The first `n` sequences."""
        first: Alignment = self[:n]
        return first

    def items(self) -> Iterator[tuple[str, str]]:
        """Each name and its sequence in upper case, with ``-`` for every gap. DNA has T for U, and N for an unknown."""
        chunks = map(self._chunks.load, range(len(self._chunks)))
        return zip(self.names, (row for rows in chunks for row in unpack(rows, self.sites, self.alphabet)), strict=True)

    def to_biopython(self) -> "MultipleSeqAlignment":
        """The sequences as `items` gives them."""
        from Bio.Align import MultipleSeqAlignment
        from Bio.Seq import Seq
        from Bio.SeqRecord import SeqRecord

        return MultipleSeqAlignment(
            SeqRecord(Seq(row), id=name, name=name, description="") for name, row in self.items()
        )


def chunks_of(alignment: Alignment) -> Chunks:
    return alignment._chunks


class IntegerName(str):
    """The text of a name that was given as an integer, and is one again in matrices and tables."""

    __slots__ = ()


def are_integers(names: Collection[Any]) -> bool:
    kinds = int | np.integer | IntegerName
    return len(names) > 0 and all(isinstance(name, kinds) and not isinstance(name, bool) for name in names)


def labels_of(names: Sequence[Any], numbered: bool = False) -> NDArray[Any]:
    """Names as they stand in results: integers if they were given so, and otherwise text."""
    if numbered or are_integers(names):
        return np.array([int(name) for name in names])
    return np.array([str(name) for name in names], object)


def labelled(values: Any, rows: NDArray[Any], columns: NDArray[Any], model: str | None) -> "xr.Dataset":
    import xarray as xr

    labels, attributes = dict(zip(DIMENSIONS, (rows, columns), strict=True)), {"model": model} if model else {}
    return xr.Dataset({"distance": (DIMENSIONS, values)}, labels, attributes)
