"""ClustalW's alignment of two existing alignments, and of sequences to one. The columns of each stay together."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from gpubio.msa.aligner import Guides, Placed
from gpubio.msa.clustalw.aligner import ClustalW, Piece
from gpubio.msa.clustalw.guide import Guide, guide_tree, normalised
from gpubio.msa.clustalw.progressive import Progress
from gpubio.msa.clustalw.scoring import Scoring, coded
from gpubio.msa.family import Family
from gpubio.msa.inputs import Filled
from gpubio.phylo.trees import Tree
from gpubio_kernels.msa.cpu.clustalw.layout import GAP, LETTERS
from gpubio_kernels.msa.cpu.clustalw.profiles import Group
from gpubio_kernels.msa.cpu.layout import Sequences

if TYPE_CHECKING:
    from gpubio_kernels.gpu.device import Device


def _rows(codes: NDArray[np.uint8], filled: Filled) -> NDArray[np.uint8]:
    rows = np.full(filled.shape, GAP, np.uint8)
    rows[filled] = codes
    return rows


def _identities(rows: NDArray[np.uint8]) -> NDArray[np.float64]:
    """Below the diagonal, the percentage of the earlier row's residues that the later one shares. Z does not count."""
    same = np.zeros((len(rows),) * 2, np.float32)
    for code in np.unique(rows[rows < LETTERS.index("Z")]):
        present = (rows == code).astype(np.float32)
        same += present @ present.T
    return np.tril(100 * same.astype(float) / np.maximum(same.diagonal(), 1), -1).astype(np.float32).astype(float)


def _without_empty_columns(columns: NDArray[np.int32]) -> NDArray[np.int32]:
    return (np.cumsum(np.bincount(columns) > 0, dtype=np.int32) - 1)[columns]


class SequencesToProfile(ClustalW):
    """The first sequences of `family` are the rows of `profile`."""

    def __init__(self, profile: Filled, scoring: Scoring, family: Family, tree: Tree | None) -> None:
        super().__init__(family, scoring, tree)
        self._profile, self._residues = profile, int(profile.sum())
        self._rows = _rows(self._sequences.codes[: self._residues], profile)

    def compare(self, device: "Device | None", part: int, parts: int) -> list[Piece]:
        """The profile's rows are compared gaps and all."""
        count, width = self._profile.shape
        codes = np.concatenate([self._rows.ravel(), self._sequences.codes[self._residues :]])
        offsets = np.cumsum([0, *[width] * count, *self._sequences.lengths[count:]])
        return [] if self._given else self._compare(device, Sequences(codes, offsets), part, parts)

    def _distances(self, compared: Sequence[list[Piece]]) -> NDArray[np.float64]:
        distances, count = super()._distances(compared), len(self._rows)
        distances[:count, :count] = (100 - _identities(self._rows)) / 100
        return distances

    def merge_trunk(self, guides: Guides, subtrees: Sequence[Any], trunk: int, trunks: int) -> Placed:
        progress, (count, width) = Progress(self._sequences, self._scoring), self._profile.shape
        progress.columns[: self._residues], progress.order = np.nonzero(self._profile)[1], list(range(count))
        progress.add_rest(Group(np.arange(count), width), Guide.of(guides.tree, self._names, self._scoring.weighted))
        return Placed(_without_empty_columns(progress.columns), np.array(progress.order))


def merge_two(
    _: "Device | None", family: Family, profiles: Sequence[Filled], given: Sequence[Tree | None], scoring: Scoring
) -> tuple[NDArray[np.int32], list[Tree]]:
    """The column of each residue of `family`, whose sequences are the rows of the two `profiles`; and their trees."""
    sequences, count, split = coded(family.letters), len(family), len(profiles[0])
    spans, residues = (slice(0, split), slice(split, count)), int(profiles[0].sum())
    distances = np.zeros((count, count))
    for span, codes, filled in zip(spans, np.split(sequences.codes, [residues]), profiles, strict=True):
        if not given[0]:
            distances[span, span] = np.tril(100 - np.trunc(_identities(_rows(codes, filled))), -1) / 100
    trees = []
    for span, tree in zip(spans, given, strict=True):
        # ClustalW joins the second profile's neighbours by what the first one's joining left in the matrix's corner.
        size = span.stop - span.start
        own = distances[:size, :size] if size > 2 and scoring.clustering == "nj" else distances[span, span]
        trees.append(tree or guide_tree(left := own.copy(), family.names[span], scoring.clustering))
        own[...] = own if tree else left
    guides = [Guide.of(tree, family.names[span], scoring.weighted) for tree, span in zip(trees, spans, strict=True)]

    # A first alignment, with equal weights, tells how alike the rows are. The second starts from its columns.
    progress = Progress(sequences, scoring, np.concatenate([np.nonzero(filled)[1] for filled in profiles]))
    groups = [Group(np.arange(count)[span], filled.shape[1]) for span, filled in zip(spans, profiles, strict=True)]
    width = progress.merge(groups[0], groups[1], progress.even_weights(), None).width
    filled = np.zeros((count, width), bool)
    filled[np.repeat(np.arange(count), sequences.lengths), progress.columns] = True
    similarities = np.tril(100 - (100 - _identities(_rows(sequences.codes, filled))) / 100 * 100, -1)
    similarities += similarities.T
    between = similarities[spans]
    nearest = np.concatenate([between.max(axis=1), between.max(axis=0)]).astype(np.int64)
    weights = normalised(nearest * np.concatenate([guide.weights for guide in guides]))
    measured = next((guide.measured for guide in guides[::-1] if guide.merges), False)
    first, second = (group._replace(width=width) for group in groups)
    progress.merge(first, second, weights, similarities if measured else None)
    return _without_empty_columns(progress.columns), trees
