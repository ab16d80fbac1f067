"""ClustalW 2.1's alignment of a family, in the stages of a plan."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from gpubio.errors import UsageError
from gpubio.msa.aligner import Aligner, Guides, Placed
from gpubio.msa.clustalw.guide import Guide, guide_tree
from gpubio.msa.clustalw.progressive import Progress
from gpubio.msa.clustalw.scoring import Scoring, coded
from gpubio.msa.family import Family
from gpubio.msa.linkage import tiles_of_part
from gpubio.msa.measures import LONGEST_ON_GPU
from gpubio.phylo.trees import Tree
from gpubio_kernels.msa import devices
from gpubio_kernels.msa.cpu.clustalw.layout import GAP
from gpubio_kernels.msa.cpu.clustalw.words import word_scores
from gpubio_kernels.msa.cpu.layout import Sequences

if TYPE_CHECKING:
    from gpubio_kernels.gpu.device import Device

MOST_SEQUENCES = 5000
MOST_CELLS = 3e12  # which take ClustalW itself about eight hours
CELLS_PER_SECOND = 3e9
Piece = tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.float64]]  # rows, columns, and their distances


def is_feasible(family: Family, scoring: Scoring, has_tree: bool) -> bool:
    lengths = family.letters.lengths.astype(float)
    pairs = 0 if has_tree else (lengths.sum() ** 2 - lengths @ lengths) / 2 / (10 if scoring.quick else 1)
    return len(family) <= MOST_SEQUENCES and pairs + 2 * lengths @ lengths <= MOST_CELLS


class ClustalW(Aligner):
    """As in ClustalW, ties go by the order of the input."""

    def __init__(self, family: Family, scoring: Scoring, tree: Tree | None) -> None:
        self._sequences, self._names, self._scoring, self._given = coded(family.letters), family.names, scoring, tree
        if scoring.quick and (scoring.word or 0) > (most := 2 if scoring.protein else 4):
            raise UsageError(f"-KTUPLE can be at most {most} for {family.alphabet}.")

    def compare(self, device: "Device | None", part: int, parts: int) -> list[Piece]:
        return [] if self._given else self._compare(device, self._sequences, part, parts)

    def _compare(self, device: "Device | None", sequences: Sequences, part: int, parts: int) -> list[Piece]:
        scoring, lengths, pieces = self._scoring, sequences.lengths, []
        order, longest = np.argsort(lengths, kind="stable"), int(lengths.max())
        sizes = lengths if scoring.quick else np.add.reduceat(sequences.codes != GAP, sequences.offsets[:-1], dtype=int)
        for first, second in tiles_of_part(lengths[order], lengths.sum() ** 2 / 2 / CELLS_PER_SECOND, part, parts):
            rows, columns = order[first], order[first if second is None else second]
            sides = sequences.take(rows), None if second is None else sequences.take(columns)
            shorter = np.minimum.outer(sizes[rows], sizes[columns])
            if scoring.quick:
                scores = word_scores(*sides, scoring.word_digits(), scoring.word_costs(longest), rows, columns)
            else:
                device = device if longest <= LONGEST_ON_GPU else None
                scores = devices.clustalw_identities(device, *sides, scoring.pair_costs(longest), rows, columns)
            scores = scores + scores.T if second is None else scores
            if scoring.quick:
                percent: Any = scores / shorter * 100 if scoring.percent else scores
            else:
                percent = (100 * scores).astype(np.float32) / shorter.astype(np.float32)
            pieces.append((rows, columns, (100 - percent) / 100))
        return pieces

    def _distances(self, compared: Sequence[list[Piece]]) -> NDArray[np.float64]:
        distances = np.zeros((len(self._names),) * 2)
        for rows, columns, values in (piece for part in compared for piece in part):
            distances[rows[:, None], columns], distances[columns[:, None], rows] = values, values.T
        return distances

    def guides(self, compared: Sequence[Any], neighbours: Sequence[Any]) -> Guides:
        tree = self._given or guide_tree(self._distances(compared), self._names, self._scoring.clustering)
        return Guides(tree, None)

    def merge_trunk(self, guides: Guides, subtrees: Sequence[Any], trunk: int, trunks: int) -> Placed:
        progress = Progress(self._sequences, self._scoring)
        progress.follow(Guide.of(guides.tree, self._names, self._scoring.weighted))
        return Placed(progress.columns, np.array(progress.order))

    def finish(self, guides: Guides, trunks: Sequence[Any]) -> Placed:
        placed: Placed = trunks[0]
        return placed
