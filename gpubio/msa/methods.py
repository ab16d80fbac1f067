"""The trees and the scores of the default and the accurate preset."""

import functools
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gpubio.alphabet import DNA, PROTEIN
from gpubio.msa import fitted, matrices
from gpubio.msa.guide import Guide, Joins, joins_of
from gpubio.msa.measures import LocalScore, Measure, Subsequence, quick_measure, seconds
from gpubio.phylo.trees import Tree
from gpubio_kernels.msa.cpu.layout import CLOSE_RELATIVES, DISTANT, Costs, PairScoring, Scoring, Sequences

# Kyte and Doolittle's.
_HYDROPATHY = "1.8 2.5 -3.5 -3.5 2.8 -.4 -3.2 4.5 -3.9 3.8 1.9 -3.5 -1.6 -3.5 -4.5 -.8 -.7 4.2 -.9 -1.3"
_BASE_TRAITS = (-1, 0.5, 0.5, -0.5)  # gaps are less likely between bases that tend to pair
_SIMILAR = (("AST C DN EQ FY G H ILMV KR P W", 0.8), ("AGST C DENQKRH FWY ILMV P", 0.85))  # and what is close
_FRAGMENTARY = 0.2  # the share of short sequences from which a tree needs local alignments
_MOST_LOCAL_SECONDS = 6.0


@dataclass(frozen=True)
class Method:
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
        lengths = sequences.lengths
        # Subsequences cannot tell a fragment's home from chance, and would join fragments that do not overlap.
        fragmentary = np.mean(2 * lengths < np.quantile(lengths, 0.95)) > _FRAGMENTARY
        if self.local or fragmentary:
            scores = matrices.named("PFASUM43") if self.protein else matrices.nucleotide(5, -2, -4)
            local = LocalScore(PairScoring(np.pad(scores, (0, 1)).astype(np.int16), 12, 1 if self.protein else 2))
            if seconds(local, lengths) <= _MOST_LOCAL_SECONDS and local.fits(sequences):
                return local
        measure = quick_measure(sequences, 20 if self.protein else 4)
        if self.groups and isinstance(measure, Subsequence):
            number = {letter: index for index, group in enumerate(self.groups.split()) for letter in group}
            letters = (PROTEIN if self.protein else DNA).canonical
            return Subsequence((*(number[letter] for letter in letters), len(letters)))
        return measure

    def guide(self, tree: Tree) -> Guide:
        joins = joins_of(tree)
        heights = joins.depths**self.contrast
        lengths = np.zeros(len(heights))
        lengths[joins.pairs] = np.maximum(heights[joins.leaves :, None] - heights[joins.pairs], 0)
        weights = (Joins(joins.pairs, lengths).weights() ** self.evenness).round(5)  # alike on every CPU
        return Guide.of(joins, np.where(joins.identities() >= self.close, CLOSE_RELATIVES, DISTANT), weights)

    @functools.cached_property
    def scoring(self) -> Scoring:
        if isinstance(self.matrix, str):
            background, hydropathy = matrices.BACKGROUND, np.array(_HYDROPATHY.split(), float)
            bits = [matrices.named(self.matrix) * self.bits, matrices.named("PFASUM60") / 2]
            traits = (hydropathy - hydropathy @ background) / 3
        else:
            background, traits = np.full(4, 0.25), np.array(_BASE_TRAITS)
            bits = [matrices.nucleotide(*self.matrix) * self.bits, matrices.nucleotide(1.7, -1.5, -2.5)]
        odds = np.array([matrices.odds(scores, background) for scores in bits])
        parts: list[Any] = [odds, [traits, background], [self.costs, fitted.CLOSE]]
        odds, traits, costs = (np.round(values, 5).astype(np.float32) for values in parts)
        return Scoring(odds, traits, costs)


@functools.cache
def default(alphabet: str) -> Method:
    if alphabet == "protein":
        return Method(True, fitted.PROTEIN, "PFASUM60", 0.32, close=0.7, contrast=1.6, evenness=0.7)
    bits = 1 if alphabet == "RNA" else 1.5  # the fit is to structural RNA, whose bases change freely in pairs
    return Method(False, fitted.NUCLEOTIDE, (1, -0.34, -0.58), bits, close=0.9, contrast=1.7, evenness=0.73)


@functools.cache
def ensemble(alphabet: str) -> tuple[Method, ...]:
    """Variants of the default, with other trees and scores. The surest tree is first, as they are combined along it."""
    base, protein = default(alphabet), alphabet == "protein"
    base = replace(base, costs=base.costs._replace(thinning=0.1))  # at which the variants were chosen
    costs, trees = base.costs, [replace(base, local=True, close=0.6 if protein else 0.8), base]
    if protein:
        trees += [replace(base, groups=groups, close=close) for groups, close in _SIMILAR]
        scorings: list[dict[str, Any]] = [
            {"matrix": "PFASUM43", "bits": 0.33, "costs": costs._replace(open=9, extend=0.3, shift=0.5, trust=0.5)},
            {"costs": costs._replace(open=6, extend=0.4, scale=0.75)},
            {"matrix": "VTML160", "bits": 0.3, "costs": costs._replace(open=6, scale=1.1, trust=0.3)},
        ]
    else:
        trees += [replace(base, groups="AG CT", close=0.97)]
        scorings = [
            {"costs": costs._replace(open=costs.open * 1.3, extend=costs.extend * 0.8), "evenness": 0.8},
            {"bits": base.bits * 1.25, "costs": costs._replace(open=costs.open * 0.9, trust=costs.trust / 3)},
        ]
    return tuple(replace(tree, **scoring) for scoring in [{}, *scorings] for tree in trees)
