"""ClustalW's progressive alignment: along the guide tree, then the divergent sequences one by one; and of profiles."""

import numpy as np
from numpy.typing import NDArray

from gpubio.msa.clustalw.guide import WHOLE_WEIGHT, Guide, normalised
from gpubio.msa.clustalw.scoring import Scoring
from gpubio_kernels.msa.cpu.clustalw.profiles import Group, merge
from gpubio_kernels.msa.cpu.layout import Sequences


class Progress:
    """Sequences on their way to one alignment: each residue's column in its group, and the order of joining."""

    def __init__(self, sequences: Sequences, scoring: Scoring, columns: NDArray[np.int32] | None = None) -> None:
        self._sequences, self._scoring, self._lengths = sequences, scoring, sequences.lengths
        own = np.arange(len(sequences.codes)) - np.repeat(sequences.offsets[:-1], self._lengths)
        self.columns = (own if columns is None else columns).astype(np.int32)
        self.order: list[int] = []

    def alone(self, member: int) -> Group:
        return Group(np.array([member]), int(self._lengths[member]))

    def merge(
        self, first: Group, second: Group, weights: NDArray[np.int64], similarities: NDArray[np.float64] | None
    ) -> Group:
        larger, smaller = (second, first) if len(second.members) > len(first.members) else (first, second)
        identity = None
        if similarities is not None:
            between = similarities[larger.members[:, None], smaller.members]
            identity = float(between.cumsum()[-1]) / between.size  # summed in order, as ClustalW does
        a, b = (int(self._lengths[group.members].sum()) // len(group.members) for group in (larger, smaller))
        costs = self._scoring.profile_costs(identity, (a, b))
        width = merge(self._sequences, self.columns, weights, larger, smaller, costs)
        return Group(np.sort(np.concatenate([first.members, second.members])), width)

    def follow(self, guide: Guide) -> None:
        """Align them all. A sequence that is like no other waits until the rest are aligned."""
        similarities = guide.similarities()
        nearest = similarities.max(axis=1).astype(int).tolist()
        groups = [self.alone(n) if most > self._scoring.divergence else None for n, most in enumerate(nearest)]
        for pair in guide.merges:
            self.order += sorted(node for node in pair if node < len(nearest) and groups[node])
            first, second = groups[pair[0]], groups[pair[1]]
            if first and second:
                first = self.merge(first, second, guide.weights, similarities if guide.measured else None)
            groups.append(first or second)
        if not self.order:  # ClustalW's search for the closest pair rounds the best so far down
            closest = np.triu(similarities).max(axis=1)
            above = np.flatnonzero(closest > int(closest.max()))
            self.order = [int(above[-1] if len(above) else closest.argmax())]
        self.add_rest(groups[-1] or self.alone(self.order[0]), guide, self._scoring.weighted)

    def add_rest(self, group: Group, guide: Guide, reweigh: bool = True) -> None:
        """Add the other sequences to `group`, the most similar first. Members weigh by their likeness to each."""
        if len(group.members) == len(self._lengths):
            return
        similarities = guide.similarities()
        nearest = similarities[group.members].max(axis=0).astype(int)
        while len(group.members) < len(nearest):
            nearest[group.members] = -1
            new, weights = int(nearest.argmax()), guide.weights
            if reweigh:
                weights = normalised((weights * similarities[new]).astype(np.int64), group.members)
            group = self.merge(group, self.alone(new), weights, similarities if guide.measured else None)
            nearest = np.maximum(nearest, similarities[new].astype(int))
            self.order.append(new)

    def even_weights(self) -> NDArray[np.int64]:
        return np.full(len(self._lengths), max(WHOLE_WEIGHT // len(self._lengths), 1))
