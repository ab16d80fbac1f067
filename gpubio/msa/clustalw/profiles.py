"""Aligns to an existing alignment, whose columns stay as they are."""

from typing import TYPE_CHECKING, Any

import numpy as np
from dask.task_spec import DataNode
from numpy.typing import NDArray

from gpubio.graph.lazy import Lazy
from gpubio.graph.tokens import digest
from gpubio.graph.work import Placement, Work, work_task
from gpubio.msa.clustalw.method import ClustalW, nearest_identities
from gpubio.msa.family import Family
from gpubio.msa.guide import joins_of
from gpubio.msa.measures import quick_measure
from gpubio.msa.plan import by_number
from gpubio.phylo.trees import Tree
from gpubio_kernels.msa.cpu.bands import MOST_CELLS
from gpubio_kernels.msa.cpu.clustal import HYDROPHILIC_RUN
from gpubio_kernels.msa.cpu.layout import FIRST, GIVEN, LAST, MERGE, RUN, SLOTS, Sequences, split
from gpubio_kernels.msa.cpu.progressive import Profile, merge_profiles, place

if TYPE_CHECKING:
    from gpubio_kernels.gpu.device import Device

Filled = NDArray[np.bool_]  # which cells of an alignment hold a residue
_COMPARED = 32  # rows of each profile, to tell their identity


def plan_profiles(
    family: Family, profiles: list[Filled], trees: list[Tree], method: ClustalW, placement: Placement
) -> Lazy[NDArray[np.int32]]:
    """The column of each residue of `family`, whose first sequences are the rows of `profiles`.

    Two profiles each have a tree, and are merged. One has a tree of the whole family, and the others are added to it.
    """
    token = digest(family.digest(), *profiles, [t.to_newick() for t in trees], method, placement)
    residues, columns = len(family.letters.codes), sum(filled.shape[1] for filled in profiles)
    work = Work("profiles", residues * min(columns, 1000), placement, min(columns**2, MOST_CELLS) + 40 * residues)
    inputs = DataNode(None, (family.coded(), profiles, trees, method))
    task = work_task(f"profiles-{token}", work, _align, inputs)
    return Lazy({task.key: task}, task.key)


def _profile(sequences: Sequences, filled: Filled, weights: NDArray[np.float64], method: ClustalW) -> Profile:
    hydrophilic, window = np.append(method.scoring.traits[1], 0), np.ones(HYDROPHILIC_RUN)
    columns = np.zeros((filled.shape[1], SLOTS))
    for codes, row, weight in zip(split(sequences.codes, sequences.lengths), filled, weights, strict=True):
        own = np.flatnonzero(row)
        columns[own, codes] += weight
        run_ends = np.convolve(hydrophilic[codes], window) == HYDROPHILIC_RUN
        columns[own, RUN] += weight * (np.convolve(run_ends, window, "valid") > 0)
        columns[own[[0, -1]], [FIRST, LAST]] += weight
    return Profile(columns.astype(np.float32), float(weights.sum()))


def _align(_: "Device | None", inputs: tuple[Sequences, list[Filled], list[Tree], ClustalW]) -> NDArray[np.int32]:
    sequences, profiles, trees, method = inputs
    profiles = [filled[:, filled.any(axis=0)] for filled in profiles]
    weights, lengths = np.concatenate([method.weights(joins_of(tree)) for tree in trees]), sequences.lengths
    *groups, added = np.split(np.arange(len(lengths)), np.cumsum([len(filled) for filled in profiles]))
    given = [
        _profile(sequences.take(rows), filled, weights[rows], method)
        for rows, filled in zip(groups, profiles, strict=True)
    ]
    identities: Any
    if len(profiles) == 2:
        samples = (sequences.take(rows[:: -(-len(rows) // _COMPARED)]) for rows in groups)
        identities = [quick_measure(sequences, 20 if method.protein else 4).tile(None, *samples).mean(dtype=float)]
    else:
        identities = nearest_identities(joins_of(trees[0]))[added]
        added, identities = added[np.argsort(-identities, kind="stable")], -np.sort(-identities)
    pushes = [*[GIVEN] * len(given), *added.tolist()]
    program = np.array([GIVEN, *(step for push in pushes[1:] for step in (push, MERGE))])
    pairs = [(index and len(pushes) + index - 1, index + 1) for index in range(len(pushes) - 1)]
    settings = method.settings(
        pairs, identities, [*(lengths[rows].sum() // len(rows) for rows in groups), *lengths[added]]
    )
    merged = merge_profiles(program, sequences, weights, given, settings, method.scoring)
    widths = np.array([*(filled.shape[1] for filled in profiles), *lengths[added]])
    pieces = split(place(program, merged.paths, merged.ends, widths), widths)
    for index, filled in enumerate(profiles):
        pieces[index] = pieces[index][np.nonzero(filled)[1]]
    return by_number(np.concatenate(pieces), np.concatenate([*groups, added]), sequences)
