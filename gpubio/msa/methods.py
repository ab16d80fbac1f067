"""What a way of aligning must decide, and how the default and the accurate preset decide it."""

import functools
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gpubio.alphabet import PROTEIN
from gpubio.msa import matrices
from gpubio.msa.guide import Guide, Joins, joins_of
from gpubio.msa.measures import LocalScore, Measure, Subsequence, quick_measure, seconds
from gpubio.phylo.trees import Tree
from gpubio_kernels.cpu.msa.layout import DECODE, SCHEME, SETTINGS, Costs, PairScoring, Scoring, Sequences


class Method(ABC):
    @abstractmethod
    def measure(self, sequences: Sequences) -> Measure: ...

    def joining(self, count: int) -> str:
        """How similarities become a tree: ``single``, ``nj`` or ``upgma``."""
        return "single"

    @abstractmethod
    def guide(self, tree: Tree, sequences: Sequences) -> Guide: ...

    @property
    @abstractmethod
    def scoring(self) -> Scoring: ...


# Fitted to a third of the Balifam, HomFam and Rfam families; docs/msa.md says which.
_PROTEIN = Costs(
    scale=1.0,
    scale_deep=0.6,
    shift=0.72,
    shift_deep=-0.2,
    trust=0.1,
    saturation=1.2,
    rarity=1.35,
    rarity_floor=0.03,
    fragments=0.89,
    open=8.0,
    extend=0.55,
    guest_edge=0.45,
    guest_gap=0.15,
    guest_end=0.4,
    host_edge=0.75,
    host_gap=0.2,
    host_end=0.85,
    extend_gap=0.9,
    extend_end=0.4,
    trait_near=0.06,
    trait_far=0.07,
    gain_floor=0.15,
    eagerness=0.002,
)
_NUCLEOTIDE = Costs(
    scale=1.0,
    scale_deep=0,
    shift=0.5,
    shift_deep=0.4,
    trust=0.9,
    saturation=3.2,
    rarity=2,
    rarity_floor=0.005,
    fragments=0.85,
    open=7.5,
    extend=0.6,
    guest_edge=0.55,
    guest_gap=0.01,
    guest_end=0.12,
    host_edge=0.85,
    host_gap=0.3,
    host_end=0.95,
    extend_gap=0.44,
    extend_end=0.46,
    trait_near=0.09,
    trait_far=0,
    gain_floor=0.1,
    eagerness=0.002,
)
# For close relatives, whose rare insertions and ragged ends are as alike as the rest.
_CLOSE = Costs(
    scale=1.0,
    scale_deep=0,
    shift=0.3,
    shift_deep=0,
    trust=0.1,
    saturation=0.05,
    rarity=0.05,
    rarity_floor=0.05,
    fragments=0.99,
    open=9.0,
    extend=0.4,
    guest_edge=0.35,
    guest_gap=0.15,
    guest_end=0.1,
    host_edge=0.6,
    host_gap=0.3,
    host_end=0.3,
    extend_gap=0.8,
    extend_end=0.25,
    trait_near=0.0,
    trait_far=0,
    gain_floor=0,
    eagerness=0,
)
_HYDROPATHY = (
    "1.8 2.5 -3.5 -3.5 2.8 -.4 -3.2 4.5 -3.9 3.8 1.9 -3.5 -1.6 -3.5 -4.5 -.8 -.7 4.2 -.9 -1.3"  # Kyte and Doolittle
)
_BASE_TRAITS = (-1, 0.5, 0.5, -0.5)  # gaps are less likely between bases that tend to pair
_SIMILAR = ("AST C DN EQ FY G H ILMV KR P W", "AGST C DENQKRH FWY ILMV P")
_MOST_LOCAL_SECONDS = 5.0


@dataclass(frozen=True)
class Probabilistic(Method):
    """Single linkage, and at each merge the matches with the greatest summed posterior probability.

    Close relatives take the best path instead: it costs less, and keeps a gap of uncertain place in one piece.
    """

    protein: bool
    costs: Costs
    matrix: str | tuple[float, float, float]  # a name; or the bits of a match, a transition and a transversion
    bits: float  # in a unit of the matrix
    close: float  # the similarity from which groups are close
    contrast: float  # the power of heights in the tree that weights come from
    evenness: float  # the power of those weights
    groups: str = ""  # letters that count as one in the tree's subsequences
    local: bool = False  # whether the tree comes from local alignments, if they are affordable

    def measure(self, sequences: Sequences) -> Measure:
        if self.local:
            scores = matrices.named("PFASUM43") if self.protein else matrices.nucleotide(5, -2, -4)
            local = LocalScore(PairScoring(np.pad(scores, (0, 1)).astype(np.int16), 12, 1 if self.protein else 2))
            if local.fits(sequences) and seconds(local, sequences.lengths) <= _MOST_LOCAL_SECONDS:
                return local
        measure = quick_measure(sequences, 20 if self.protein else 4)
        if self.groups and isinstance(measure, Subsequence):
            number = {letter: index for index, group in enumerate(self.groups.split()) for letter in group}
            return Subsequence((*(number[letter] for letter in PROTEIN.canonical), 20))
        return measure

    def guide(self, tree: Tree, sequences: Sequences) -> Guide:
        joins = joins_of(tree)
        heights = np.array(joins.depths()) ** self.contrast
        lengths = np.zeros(len(heights))
        for children in np.array(joins.pairs, int).reshape(-1, 2).T:
            lengths[children] = np.maximum(heights[joins.leaves :] - heights[children], 0)
        weights = (Joins(joins.pairs, lengths.tolist()).weights() ** self.evenness).round(5)  # alike on every CPU
        settings = np.zeros((len(joins.pairs), SETTINGS), np.float32)
        settings[:, SCHEME] = joins.identities() >= self.close
        settings[:, DECODE] = 1 - settings[:, SCHEME]
        return Guide.of(joins.pairs, settings, weights)

    @cached_property
    def scoring(self) -> Scoring:
        if isinstance(self.matrix, str):
            background, hydropathy = matrices.BACKGROUND, np.array(_HYDROPATHY.split(), float)
            bits = [matrices.named(self.matrix) * self.bits, matrices.named("PFASUM60") / 2]
            traits = (hydropathy - hydropathy @ background) / 3
        else:
            background, traits = np.full(4, 0.25), np.array(_BASE_TRAITS)
            bits = [matrices.nucleotide(*self.matrix) * self.bits, matrices.nucleotide(1.7, -1.5, -2.5)]
        odds = np.array([matrices.odds(scores, background) for scores in bits])
        arrays = (
            np.round(values, 5).astype(np.float32) for values in (odds, [traits, background], [self.costs, _CLOSE])
        )
        return Scoring(*arrays, clustal=False)  # type: ignore[misc]


@functools.cache
def default(protein: bool) -> Probabilistic:
    if protein:
        return Probabilistic(True, _PROTEIN, "PFASUM60", 0.32, close=0.7, contrast=1.6, evenness=0.7)
    return Probabilistic(False, _NUCLEOTIDE, (1, -0.13, -0.45), 1, close=0.9, contrast=0.8, evenness=1.4)


@functools.cache
def ensemble(protein: bool) -> tuple[Probabilistic, ...]:
    """Variants of the default, with other trees and scores."""
    return (default(protein),)
