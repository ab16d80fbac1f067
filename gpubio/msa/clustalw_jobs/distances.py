"""ClustalW's distances between the rows of an alignment, and the trees and bootstraps that it builds on them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from gpubio import limits
from gpubio.errors import InputError
from gpubio.graph.lazy import Lazy
from gpubio.graph.tokens import digest
from gpubio.graph.work import Placement, Work
from gpubio.io.sequences.alignment_writers import GAP
from gpubio.phylo.bootstrap import plan_sampled_tree
from gpubio.phylo.options import TreeOptions
from gpubio.phylo.trees import Tree
from gpubio_kernels.phylo.cpu.residues import Residues, count_matches

if TYPE_CHECKING:
    from gpubio_kernels.gpu.device import Device

SATURATED = 10.0
_BASES = bytes(b"ACGT".find(bytes([letter]).replace(b"U", b"T")) + 1 for letter in range(256))
_RINGS = np.array([0, 1, 2, 1, 2], np.uint8)  # purines and pyrimidines
# Kimura's formula for proteins fails past 75% differences. These are Dayhoff's distances at 75%, 76% and so on.
_DAYHOFF = "1.95 2.04 2.13 2.23 2.34 2.46 2.60 2.74 2.91 3.09 3.30 3.54 3.83 4.18 4.61 5.17 5.95 7.19 9.88"


@dataclass(frozen=True, eq=False)
class Rows:
    """Aligned letters to compare. Gaps, and for DNA ambiguous bases, are left out pair by pair."""

    names: Sequence[str]
    letters: NDArray[np.uint8]  # 0 for what is left out; bases are 1 to 4
    protein: bool
    kimura: bool

    @classmethod
    def of(
        cls,
        source: str,
        names: Sequence[str],
        text: NDArray[np.uint8],
        alphabet: str,
        kimura: bool = False,
        toss_gaps: bool = False,
    ) -> "Rows":
        limits.CLUSTALW_TREE.check(len(names), source, "gpubio tree takes more.")
        upper, protein, whole = text.tobytes().upper(), alphabet == "protein", (text != GAP).all(axis=0)
        codes = upper.replace(b"-", b"\0") if protein else upper.translate(_BASES)
        letters = np.frombuffer(codes, np.uint8).reshape(text.shape).copy()
        if toss_gaps and not whole.any():
            raise InputError(f"{source}: every column has a gap, so -TOSSGAPS leaves nothing to compare.")
        return cls(names, np.ascontiguousarray(letters[:, whole]) if toss_gaps else letters, protein, kimura)

    @property
    def weights(self) -> NDArray[np.int64]:
        return np.ones(self.letters.shape[1], np.int64)

    @property
    def token(self) -> str:
        return digest(self.letters, self.protein, self.kimura)

    def compare(self, weights: NDArray[Any] | None = None) -> tuple[NDArray[np.float64], NDArray[np.int32]]:
        """The share of differences between each two rows, and the number of sites compared."""
        same, compared = _matches(self.letters, weights)
        return np.where(compared > 0, 1 - same / np.maximum(compared, 1), 1) * (1 - np.eye(len(same))), compared

    def distances(self, weights: NDArray[Any] | None = None) -> NDArray[np.float64]:
        differing, _ = self.compare(weights)
        if not self.kimura:
            return differing
        with np.errstate(divide="ignore", invalid="ignore"):
            if self.protein:
                table = np.interp(differing, np.arange(75, 94) / 100, np.array(_DAYHOFF.split(), float))
                corrected = np.where(differing < 0.75, -np.log(1 - differing - differing**2 / 5), table)
                corrected[differing > 0.93 + 1e-9] = SATURATED
            else:
                transversions = self.transversions(weights)
                corrected = -np.log(1 - 2 * differing + transversions) / 2 - np.log(1 - 2 * transversions) / 4
        return np.where(np.isfinite(corrected), corrected, SATURATED) * (differing > 0)

    def transversions(self, weights: NDArray[Any] | None = None) -> NDArray[np.float64]:
        alike, compared = _matches(_RINGS[self.letters], weights)
        return 1 - alike / np.maximum(compared, 1)

    def pieces(self, device: "Device | None", weights: NDArray[Any]) -> list[tuple[int, int, NDArray[np.float64]]]:
        return [(0, 0, self.distances(weights))]


def _matches(letters: NDArray[np.uint8], weights: NDArray[Any] | None) -> NDArray[np.int32]:
    return count_matches(Residues(letters), np.ones(letters.shape[1], np.int32) if weights is None else weights)


def plan_tree(rows: Rows, method: str, replicates: int, seed: int, placement: Placement) -> Lazy[Tree]:
    count, columns = rows.letters.shape
    work = Work("clustalw-trees", count**2 * columns, placement, 48 * count**2 + 10 * count * columns)
    return plan_sampled_tree(rows, rows.names, TreeOptions(method, replicates, seed), work)
