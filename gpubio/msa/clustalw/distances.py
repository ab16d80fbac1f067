"""ClustalW's distances between the rows of an alignment, and the trees and bootstraps that it builds on them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from dask.task_spec import DataNode, List, Task, TaskRef
from numpy.typing import NDArray

from gpubio import limits
from gpubio.errors import InputError
from gpubio.graph.lazy import Lazy
from gpubio.graph.tokens import digest
from gpubio.graph.work import Placement, Work, work_task
from gpubio.msa.family import Family
from gpubio.phylo.joining import Recipe, build_tree
from gpubio.phylo.support import branch_keys, finish_tree, resample
from gpubio.phylo.trees import Tree
from gpubio.runtime.execution import parallelism
from gpubio_kernels.phylo.cpu.residues import Residues, count_matches

if TYPE_CHECKING:
    from gpubio_kernels.gpu.device import Device

SATURATED = 10.0
_BATCHES_PER_THREAD = 4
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
    def of(cls, family: Family, filled: NDArray[np.bool_], kimura: bool = False, toss_gaps: bool = False) -> "Rows":
        limits.CLUSTALW_TREE.check(len(family), family.source, "gpubio tree takes more.")
        letters, protein = np.zeros(filled.shape, np.uint8), family.alphabet == "protein"
        codes = np.frombuffer(family.letters.codes.tobytes().upper(), np.uint8) if protein else family.coded().codes
        letters[filled] = codes if protein else np.where(codes < 4, codes + 1, 0)
        if toss_gaps and not filled.all(axis=0).any():
            raise InputError(f"{family.source}: every column has a gap, so -TOSSGAPS leaves nothing to compare.")
        return cls(family.names, letters[:, filled.all(axis=0)] if toss_gaps else letters, protein, kimura)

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

    def tree(self, recipe: Recipe, weights: NDArray[Any] | None = None) -> tuple[Tree, str]:
        return build_tree(None, [(0, 0, self.distances(weights))], self.names, recipe)


def _matches(letters: NDArray[np.uint8], weights: NDArray[Any] | None) -> NDArray[np.int32]:
    return count_matches(Residues(letters), np.ones(letters.shape[1], np.int32) if weights is None else weights)


def plan_tree(rows: Rows, recipe: Recipe, placement: Placement) -> Lazy[tuple[Tree, list[str]]]:
    """The tree, with the support of `recipe.bootstrap` replicates."""
    batches = min(recipe.bootstrap, _BATCHES_PER_THREAD * parallelism())
    token = digest(rows.names, rows.letters, rows.protein, rows.kimura, recipe, placement, batches)
    data, (count, columns) = DataNode(f"rows-{token}", rows), rows.letters.shape

    def task(key: Any, trees: int, function: Any, *args: Any) -> Task:
        work = Work("clustalw-trees", trees * count**2 * columns, placement, 48 * count**2 + 10 * count * columns)
        return work_task(key, work, function, data.ref(), recipe, *args)

    whole = task(f"tree-{token}", 1, _whole)
    parts = [
        task((f"bootstrap-{token}", index), len(own), _replicates, own)
        for index, own in enumerate(range(start, recipe.bootstrap, batches) for start in range(batches))
    ]
    final = Task(
        f"support-{token}", finish_tree, TaskRef(whole.key), List(*(TaskRef(part.key) for part in parts)), recipe
    )
    return Lazy({node.key: node for node in (data, whole, *parts, final)}, final.key)


def _whole(_: "Device | None", rows: Rows, recipe: Recipe) -> tuple[Tree, str]:
    return rows.tree(recipe)


def _replicates(_: "Device | None", rows: Rows, recipe: Recipe, replicates: range) -> list[NDArray[np.uint64]]:
    sites = np.ones(rows.letters.shape[1], np.int64)
    trees = (rows.tree(recipe, resample(sites, recipe.seed, number))[0] for number in replicates)
    return [branch_keys(tree) for tree in trees]
