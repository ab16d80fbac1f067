"""The tasks of an alignment. In a batch, those of a family that is faulty or done have no job, and give None."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gpubio.msa import methods
from gpubio.msa.aligner import Aligner, Guides
from gpubio.msa.clustalw import aligner as clustalw
from gpubio.msa.clustalw.scoring import Scoring
from gpubio.msa.family import Family
from gpubio.msa.guide import check_leaves
from gpubio.msa.inputs import warn
from gpubio.msa.options import AlignOptions
from gpubio.msa.progressive import Progressive
from gpubio.msa.results import MultipleAlignment
from gpubio.msa.strands import oriented
from gpubio.phylo.trees import Tree

if TYPE_CHECKING:
    from gpubio_kernels.gpu.device import Device

MakeAligner = Callable[[Family, Tree | None], Aligner]


class FamilyJob(NamedTuple):
    family: Family
    aligner: Aligner

    def __sizeof__(self) -> int:
        return 3 * self.family.__sizeof__()


def preset_aligner(preset: str, scoring: Scoring | None, family: Family, tree: Tree | None) -> Aligner:
    if preset == "clustalw":
        scoring = scoring or Scoring(family.alphabet == "protein")
        if clustalw.is_feasible(family, scoring, tree is not None):
            return clustalw.ClustalW(family, scoring, tree)
        warn(f"{family.source}: too large for ClustalW's method, so it is aligned by gpubio's default one.")
    chosen = methods.ensemble(family.alphabet) if preset == "accurate" else [methods.default(family.alphabet)]
    return Progressive(family, chosen, tree)


def prepare(
    family: Family | None, options: AlignOptions, make: MakeAligner, tree: Tree | None, tree_source: str
) -> FamilyJob | None:
    if family is None:
        return None
    if tree:
        check_leaves(tree, family.names, tree_source or family.source)
    family = oriented(family, options.adjust_direction)
    return FamilyJob(family, make(family, tree))


def compare(device: "Device | None", job: FamilyJob | None, part: int, parts: int) -> Any:
    return job and job.aligner.compare(device, part, parts)


def arrange(job: FamilyJob | None, compared: Sequence[Any]) -> Any:
    return job and job.aligner.arrange(compared)


def compare_neighbours(device: "Device | None", job: FamilyJob | None, arranged: Any, part: int, parts: int) -> Any:
    return job and job.aligner.compare_neighbours(device, arranged, part, parts)


def guides(
    _: "Device | None", job: FamilyJob | None, compared: Sequence[Any], neighbours: Sequence[Any]
) -> Guides | None:
    """If the plan saw no need of a second round, any that there is happens here."""
    return job and job.aligner.guides(
        compared, neighbours or [compare_neighbours(None, job, arrange(job, compared), 0, 1)]
    )


def merge_subtrees(_: "Device | None", job: FamilyJob | None, found: Guides, *shares: int) -> Any:
    return job and job.aligner.merge_subtrees(found, *shares)


def merge_trunk(_: "Device | None", job: FamilyJob | None, found: Guides, subtrees: Sequence[Any], *shares: int) -> Any:
    return job and job.aligner.merge_trunk(found, subtrees, *shares)


def finish(
    _: "Device | None", job: FamilyJob | None, found: Guides, trunks: Sequence[Any], tree_order: bool
) -> MultipleAlignment | None:
    if job is None:
        return None
    columns, order = job.aligner.finish(found, trunks)
    return MultipleAlignment(job.family, columns, order if tree_order else np.arange(len(order)), found.tree)


def merge_all(_: "Device | None", job: FamilyJob | None, found: Guides, tree_order: bool) -> MultipleAlignment | None:
    return finish(None, job, found, [merge_trunk(None, job, found, [], 0, 1)], tree_order)
