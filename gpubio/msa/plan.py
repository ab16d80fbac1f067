"""An alignment as one graph: a tree, its independent subtrees side by side, and then its trunk."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from dask.task_spec import DataNode, List, Task, TaskRef
from numpy.typing import NDArray

import gpubio
from gpubio.graph.lazy import Lazy
from gpubio.graph.tokens import digest
from gpubio.graph.work import Placement, Work, file_task, work_task
from gpubio.msa.family import Family, read_family
from gpubio.msa.guide import Guide, with_leaves
from gpubio.msa.methods import Method
from gpubio.msa.result import LazyAlignment, MultipleAlignment
from gpubio.msa.trees import Graph, TreePlan
from gpubio.phylo.trees import Tree
from gpubio.runtime.execution import parallelism
from gpubio_kernels.msa.cpu.bands import MOST_CELLS
from gpubio_kernels.msa.cpu.consensus import agree
from gpubio_kernels.msa.cpu.layout import GIVEN, MERGE, Scoring, Sequences, split
from gpubio_kernels.msa.cpu.progressive import Profile, merge_profiles, place

if TYPE_CHECKING:
    from gpubio_kernels.gpu.device import Device

_PIECES_PER_THREAD = 4
_LEAST_CELLS = 2e7  # of a part
_BANDED_LENGTH = 1000  # a row of a longer sequence costs no more than this


class Subtree(NamedTuple):
    """A merged part of a program."""

    steps: range
    profile: Profile
    places: NDArray[np.int32]  # the column of each residue, sequences in the program's order


class Plan:
    """The graph of one family. Inside it, sequences are sorted, so the order of the input does not matter.

    Several `methods` each align the family, and are combined along the tree of the first. `share` is the family's part
    of all that is computed at once, and only decides how finely it is cut.
    """

    def __init__(
        self,
        family: Family,
        methods: Sequence[Method],
        placement: Placement,
        tree: Tree | None = None,
        share: float = 1,
    ) -> None:
        self._methods, self._placement, self._alphabet = methods, placement, family.alphabet
        coded = family.coded()
        texts = [piece.tobytes() for piece in split(coded.codes, coded.lengths)]
        order = np.array(sorted(range(len(family)), key=lambda n: (len(texts[n]), texts[n], family.names[n])))
        self._sequences, self._names = coded.take(order), [family.names[n] for n in order.tolist()]
        threads = parallelism()
        self._pieces = 1 if threads == 1 else max(round(share * threads * _PIECES_PER_THREAD / len(methods)), 1)
        given = tree and tree.to_newick()
        self._token = digest(gpubio.__version__, family.digest(), family.store, methods, placement, self._pieces, given)
        self._graph: Graph = {}
        self._order = self._put(DataNode(f"order-{self._token}", order))
        if family.store:  # the graph then carries no letters
            self._read = self._put(file_task(f"family-{self._token}", family.store, read_family, family.alphabet))
        else:
            self._read = self._put(DataNode(f"family-{self._token}", family))
        self._whole = self._put(Task(f"sequences-{self._token}", _in_order, self._read, self._order))
        self._given = tree and self._put(
            DataNode(f"given-tree-{self._token}", with_leaves(tree, self._names, family.source))
        )
        self._trees: dict[tuple[str, str], TaskRef] = {}

    def _put(self, node: Task | DataNode) -> TaskRef:
        self._graph[node.key] = node
        return TaskRef(node.key)

    def guide_tree(self) -> Lazy[Tree]:
        """The first method's tree alone, with its leaves in the sorted order."""
        tree = self._tree(self._methods[0])
        return Lazy(self._graph, tree.key)

    def _tree(self, method: Method) -> TaskRef:
        if self._given:
            return self._given
        measure, joining = method.measure(self._sequences), method.joining(len(self._names))
        if (way := (repr(measure), joining)) not in self._trees:
            plan = TreePlan(
                self._graph,
                f"{len(self._trees)}{self._token}",
                self._whole,
                self._sequences.lengths,
                measure,
                self._placement,
            )
            self._trees[way] = plan.add(self._names, joining, self._pieces)
        return self._trees[way]

    def alignment(self, tree_order: bool) -> LazyAlignment:
        trees = [self._tree(method) for method in self._methods]
        guides, places = zip(*map(self._progressive, range(len(trees)), self._methods, trees), strict=True)
        final, residues = places[0], len(self._sequences.codes)
        if len(places) > 1:
            work = Work("consensus", residues * len(places), self._placement, 16 * residues * len(places) + (1 << 26))
            final = self._put(
                work_task(f"consensus-{self._token}", work, _combine, guides[0], self._whole, List(*places))
            )
        inputs = (self._read, self._order, final, trees[0])
        key = f"alignment-{int(tree_order)}{self._token}"
        finish = Task(key, _finish, *inputs, guides[0] if tree_order else None)
        return LazyAlignment({**self._graph, key: finish}, key, self._alphabet)

    def _progressive(self, index: int, method: Method, tree: TaskRef) -> tuple[TaskRef, TaskRef]:
        lengths, token = self._sequences.lengths, f"{index}{self._token}"
        guide = self._put(Task(f"guide-{token}", method.guide, tree, self._whole))
        cells, longest = float(lengths @ np.minimum(lengths, _BANDED_LENGTH)), int(lengths[-1])
        memory = 14 * min(4 * longest**2, MOST_CELLS) + 5000 * longest + 24 * int(lengths.sum())
        count = min(self._pieces, math.ceil(cells / _LEAST_CELLS))
        shared = (guide, self._whole, DataNode(None, method.scoring), count)
        work = Work("profiles", cells / (count + 1 if count > 1 else 1), self._placement, memory)
        parts = [
            self._put(work_task((f"subtrees-{token}", part), work, _merge_subtrees, *shared, part))
            for part in range(count if count > 1 else 0)
        ]
        return guide, self._put(work_task(f"trunk-{token}", work, _merge_trunk, *shared[:3], List(*parts)))


def _in_order(family: Family, order: NDArray[np.int64]) -> Sequences:
    return family.coded().take(order)


def _merge(guide: Guide, sequences: Sequences, scoring: Scoring, steps: range, done: list[Subtree]) -> Subtree:
    """Run some steps of the program, but for the subtrees among them that are `done`, which are in order."""
    program, kept = guide.program.copy(), np.zeros(len(guide.program), bool)
    kept[steps.start : steps.stop] = True
    for subtree in done:
        program[subtree.steps.start], kept[subtree.steps.start + 1 : subtree.steps.stop] = GIVEN, False
    program, settings = program[kept], guide.settings[kept[guide.program == MERGE]]
    merged = merge_profiles(program, sequences, guide.weights, [subtree.profile for subtree in done], settings, scoring)
    pushes = program[program != MERGE]
    widths = sequences.lengths[np.maximum(pushes, 0)]
    widths[pushes == GIVEN] = [len(subtree.profile.columns) for subtree in done]
    places = place(program, merged.paths, merged.ends, widths)
    if done:
        pieces = split(places, widths)
        for push, subtree in zip(np.flatnonzero(pushes == GIVEN), done, strict=True):
            pieces[push] = pieces[push][subtree.places]
        places = np.concatenate(pieces)
    return Subtree(steps, merged.profile, places)


def _merge_subtrees(
    _: "Device | None", guide: Guide, sequences: Sequences, scoring: Scoring, parts: int, part: int
) -> list[Subtree]:
    return [_merge(guide, sequences, scoring, steps, []) for steps in guide.subtrees(parts)[part]]


def _merge_trunk(
    _: "Device | None", guide: Guide, sequences: Sequences, scoring: Scoring, parts: list[list[Subtree]]
) -> NDArray[np.int32]:
    done = sorted((subtree for part in parts for subtree in part), key=lambda subtree: subtree.steps.start)
    places = _merge(guide, sequences, scoring, range(len(guide.program)), done).places
    return by_number(places, guide.order, sequences)


def by_number(places: NDArray[np.int32], order: NDArray[np.int64], sequences: Sequences) -> NDArray[np.int32]:
    """Values for the residues of the sequences in `order`, moved to where those residues lie."""
    pieces = split(places, sequences.lengths[order])
    return np.concatenate([pieces[index] for index in np.argsort(order).tolist()])


def _combine(
    _: "Device | None", guide: Guide, sequences: Sequences, places: list[NDArray[np.int32]]
) -> NDArray[np.int32]:
    paths, ends = agree(guide.program, sequences.offsets, guide.weights, np.stack(places))
    return by_number(place(guide.program, paths, ends, sequences.lengths[guide.order]), guide.order, sequences)


def _finish(
    family: Family, order: NDArray[np.int64], places: NDArray[np.int32], tree: Tree, guide: Guide | None
) -> MultipleAlignment:
    rows = np.arange(len(family)) if guide is None else order[guide.order]
    return MultipleAlignment(family, by_number(places, order, family.letters), rows, tree)
