"""The aligner of the default and the accurate preset."""

from collections.abc import Sequence
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpubio.msa.aligner import Aligner, Guides, Placed
from gpubio.msa.family import Family
from gpubio.msa.guide import Guide, with_leaves
from gpubio.msa.linkage import Linkage, linked
from gpubio.msa.methods import Method
from gpubio.phylo.trees import Tree
from gpubio_kernels.msa.cpu.consensus import agree
from gpubio_kernels.msa.cpu.layout import GIVEN, MERGE, Scoring, split
from gpubio_kernels.msa.cpu.progressive import Profile, merge_profiles, place
from gpubio_kernels.text.strings import Strings

if TYPE_CHECKING:
    from gpubio_kernels.gpu.device import Device

Columns = NDArray[np.int32]  # one for each residue


class Subtree(NamedTuple):
    """A merged part of a program."""

    steps: range
    profile: Profile
    columns: Columns  # sequences are in the program's order


class Progressive(Aligner):
    """Each of `methods` aligns the family, and the results are combined along the tree of the first.

    Sequences are sorted, so the order of the input does not matter.
    """

    def __init__(self, family: Family, methods: Sequence[Method], tree: Tree | None) -> None:
        coded, self._methods = family.coded(), methods
        keys = list(zip(coded.lengths.tolist(), Strings.between(*coded).tolist(), family.names, strict=True))
        order = sorted(range(len(keys)), key=keys.__getitem__)
        self._order, self._letters = np.array(order), family.letters
        self._sequences, self._names = coded.take(self._order), list(map(family.names.__getitem__, order))
        self._given = tree and with_leaves(tree, self._names)
        measures = [] if tree else [method.measure(self._sequences) for method in methods]
        distinct = {repr(measure): measure for measure in measures}
        self._linkages = [Linkage(measure, self._sequences) for measure in distinct.values()]
        self._tree_of = [list(distinct).index(repr(measure)) for measure in measures]

    def compare(self, device: "Device | None", part: int, parts: int) -> list[Any]:
        return [linkage.compare(device, part, parts) for linkage in self._linkages]

    def arrange(self, compared: Sequence[Any]) -> list[Any]:
        return [linkage.arrange([part[n] for part in compared]) for n, linkage in enumerate(self._linkages)]

    def compare_neighbours(self, device: "Device | None", arranged: Any, part: int, parts: int) -> list[Any]:
        orders = zip(self._linkages, arranged, strict=True)
        return [linkage.compare_neighbours(device, order, part, parts) for linkage, order in orders]

    def guides(self, compared: Sequence[Any], neighbours: Sequence[Any]) -> Guides:
        trees = [
            linked([*chain(*(part[n][0] for part in compared), *(part[n] for part in neighbours))], self._names)
            for n in range(len(self._linkages))
        ]
        own = [self._given] * len(self._methods) if self._given else [trees[n] for n in self._tree_of]
        return Guides(own[0], [method.guide(tree) for method, tree in zip(self._methods, own, strict=True)])

    def _share(self, guides: Guides, trunk: int, trunks: int) -> list[tuple[Guide, Scoring]]:
        return [(guides.details[n], self._methods[n].scoring) for n in range(trunk, len(self._methods), trunks)]

    def merge_subtrees(self, guides: Guides, trunk: int, trunks: int, part: int, parts: int) -> list[list[Subtree]]:
        return [
            [self._merge(guide, scoring, steps, []) for steps in guide.subtrees(parts)[part]]
            for guide, scoring in self._share(guides, trunk, trunks)
        ]

    def merge_trunk(self, guides: Guides, subtrees: Sequence[Any], trunk: int, trunks: int) -> list[Columns]:
        found = []
        for n, (guide, scoring) in enumerate(self._share(guides, trunk, trunks)):
            done = sorted(chain(*(part[n] for part in subtrees)), key=lambda subtree: subtree.steps.start)
            columns = self._merge(guide, scoring, range(len(guide.program)), done).columns
            found.append(self._sequences.put_back(columns, guide.order))
        return found

    def finish(self, guides: Guides, trunks: Sequence[Any]) -> Placed:
        guide, sequences, columns = guides.details[0], self._sequences, trunks[0][0]
        if len(self._methods) > 1:
            each = np.stack([trunks[n % len(trunks)][n // len(trunks)] for n in range(len(self._methods))])
            paths, ends = agree(guide.program, sequences.offsets, guide.weights, each)
            columns = sequences.put_back(place(guide.program, paths, ends, sequences.lengths[guide.order]), guide.order)
        return Placed(self._letters.put_back(columns, self._order), self._order[guide.order])

    def _merge(self, guide: Guide, scoring: Scoring, steps: range, done: list[Subtree]) -> Subtree:
        """Run some steps of the program, but for the subtrees among them that are `done`, which are in order."""
        program, kept = guide.program.copy(), np.zeros(len(guide.program), bool)
        kept[steps.start : steps.stop] = True
        for subtree in done:
            program[subtree.steps.start], kept[subtree.steps.start + 1 : subtree.steps.stop] = GIVEN, False
        program, schemes = program[kept], guide.schemes[kept[guide.program == MERGE]]
        given = [subtree.profile for subtree in done]
        merged = merge_profiles(program, self._sequences, guide.weights, given, schemes, scoring)
        pushes = program[program != MERGE]
        widths = self._sequences.lengths[np.maximum(pushes, 0)]
        widths[pushes == GIVEN] = [len(profile.columns) for profile in given]
        placed = place(program, merged.paths, merged.ends, widths)
        if not done:
            return Subtree(steps, merged.profile, placed)
        ends = np.cumsum(widths)[pushes == GIVEN]
        pieces = np.split(placed, np.stack([ends - widths[pushes == GIVEN], ends], axis=1).ravel())
        sizes = np.array([len(piece) for piece in pieces])
        sizes[1::2] = [len(subtree.columns) for subtree in done]
        parts = split(columns := np.empty(sizes.sum(), np.int32), sizes)
        for part, piece in zip(parts[::2], pieces[::2], strict=True):
            part[:] = piece
        for part, piece, subtree in zip(parts[1::2], pieces[1::2], done, strict=True):
            piece.take(subtree.columns, out=part, mode="clip")
        return Subtree(steps, merged.profile, columns)
