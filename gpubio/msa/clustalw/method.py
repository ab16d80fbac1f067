"""ClustalW's method of aligning (Thompson, Higgins and Gibson, 1994), with the defaults of its version 2.1."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpubio.alphabet import PROTEIN
from gpubio.msa import matrices
from gpubio.msa.guide import Guide, Joins, Pair, joins_of
from gpubio.msa.matrices import Matrix
from gpubio.msa.measures import LocalIdentity, Measure, quick_measure, seconds
from gpubio.msa.methods import Method
from gpubio.phylo.trees import Tree
from gpubio_kernels.msa.cpu.layout import (
    GAP_EXTEND,
    GAP_OPEN,
    SCHEME,
    SETTINGS,
    PairScoring,
    Penalties,
    Scoring,
    Sequences,
)

PROTEIN_SERIES, DNA_SERIES = ("gonnet", "blosum", "pam", "id"), ("iub", "clustalw")
MOST_JOINED = 5000  # sequences in a neighbour-joining guide tree
_MOST_SECONDS = 200  # for all local alignments, on one core
_SHORT = 100
# How much dearer a gap is next to each residue, from Pascarella and Argos's counts.
_GAP_FACTORS = ".93 .93 .76 1.11 1.00 .41 .80 1.12 .76 1.01 1.09 .43 .54 .87 .52 .56 .69 1.05 1.03 .80"

Table = tuple[tuple[float, ...], ...]  # a user's matrix


class _Choice(NamedTuple):
    """A matrix for groups of more than this identity, and what the cost of opening a gap is multiplied by."""

    identity: float
    matrix: Matrix
    factor: float
    if_short: bool = False  # only for groups under _SHORT residues


def _named(name: str) -> Matrix:
    """With B, Z and X last, which count in the mean cost of a mismatch."""
    return matrices.named(name, f"{PROTEIN.canonical}BZX")


def _series(name: str | Table, protein: bool, negative: bool = False) -> list[_Choice]:
    gonnet = matrices.gonnet
    match name:
        case "gonnet" | "blosum" | "pam" if negative:
            return [
                _Choice(-1, gonnet(250) if name == "gonnet" else _named("PAM120" if name == "pam" else "BLOSUM40"), 1)
            ]
        case "gonnet":
            longer = [
                _Choice(0.25, gonnet(120), 0.375),
                _Choice(-1, gonnet(350), 0.375, True),
                _Choice(-1, gonnet(160), 0.375),
            ]
            return [_Choice(0.35, gonnet(80), 0.1875), _Choice(0.25, gonnet(250), 0.375, True), *longer]
        case "blosum":
            steps = ((0.8, 80, 0.75), (0.6, 62, 0.75), (0.4, 45, 0.75), (0.3, 45, 0.5), (0.2, 45, 0.6), (-1, 30, 0.6))
            # ClustalW's BLOSUM62 is in quarter bits.
            return [_Choice(least, _named(f"BLOSUM{n}") * (1 + (n == 62)), factor) for least, n, factor in steps]
        case "pam":
            return [
                _Choice(least, _named(f"PAM{n}"), 0.75) for least, n in ((0.8, 20), (0.6, 60), (0.4, 120), (-1, 350))
            ]
        case "id":
            return [_Choice(-1, 10 * np.eye(20), 1)]
        case "iub":
            return [_Choice(-1, matrices.nucleotide(10, -9, -9), 1)]
        case "clustalw":
            return [_Choice(-1, 10 * np.eye(4), 0.66)]
    return [_Choice(-1, np.array(name), 0.75 if protein else 1)]


@dataclass(frozen=True)
class ClustalW(Method):
    """Penalties of None are the alphabet's defaults. A matrix is a series' name, or a user's scores."""

    protein: bool
    quick: bool = False
    clustering: str = "nj"
    pair_matrix: str | Table | None = None
    pair_open: float | None = None
    pair_extend: float | None = None
    matrix: str | Table | None = None
    open: float | None = None
    extend: float | None = None
    gap_distance: int = 4
    residue_gaps: bool = True
    hydrophilic: str = "GPSNDQEKR"
    divergence: float = 0.3
    transitions: float = 0.5
    negative: bool = False
    weighted: bool = True

    def measure(self, sequences: Sequences) -> Measure:
        exact = None if self.quick else LocalIdentity.of(self._pair_scoring(sequences), sequences)
        if exact and len(sequences.lengths) <= MOST_JOINED and seconds(exact, sequences.lengths) <= _MOST_SECONDS:
            return exact
        return quick_measure(sequences, 20 if self.protein else 4)

    def joining(self, count: int) -> str:
        return self.clustering if count <= MOST_JOINED else "single"

    def _pair_scoring(self, sequences: Sequences) -> PairScoring:
        """In tenths. As in ClustalW, opening a gap costs more than the stated penalty, and more in longer proteins."""
        name = self.pair_matrix or ("gonnet" if self.protein else "iub")
        if name in ("blosum", "pam"):
            scores = _named("BLOSUM30" if name == "blosum" else "PAM350")
        else:
            scores = matrices.gonnet(250) if name == "gonnet" else _series(name, self.protein)[0].matrix
        opening, extension = self._gaps(self.pair_open, self.pair_extend, 0.1)
        if self.protein:
            opening = (opening + math.log(np.median(sequences.lengths))) * (max(_mismatch(scores), 0) or 1)
        elif name == "clustalw":
            opening, extension = opening * 2 / 3, extension * 0.751
        tenths = np.pad(10 * scores[:20, :20], (0, 1)).round().astype(np.int32)
        return PairScoring(tenths, round(20 * opening), round(10 * extension))

    def _gaps(self, opening: float | None, extension: float | None, protein_extension: float) -> tuple[float, float]:
        defaults = (10, protein_extension) if self.protein else (15, 6.66)
        return defaults[0] if opening is None else opening, defaults[1] if extension is None else extension

    @cached_property
    def _choices(self) -> list[_Choice]:
        return _series(self.matrix or ("gonnet" if self.protein else "iub"), self.protein, self.negative)

    @cached_property
    def scoring(self) -> Scoring:
        """Scores are shifted to be positive, so that a residue never does worse than a gap that is already there."""
        tables, costs = [], []
        for choice in self._choices:
            shift = 0 if self.negative else -min(choice.matrix.min(), 0)
            table = choice.matrix[:20, :20] + shift
            if not self.protein:
                table = np.where(matrices.nucleotide(0, 1, 0), self.transitions * table[0, 0], table)
            tables.append(table)
            for_protein = Penalties(self.gap_distance, self.residue_gaps, shift)
            costs.append(for_protein if self.protein else Penalties(0, 0, table.mean()))
        traits = np.zeros((2, len(tables[0])), np.float32)
        if self.protein:
            traits[0] = np.array(_GAP_FACTORS.split(), float)
            traits[1] = [letter in self.hydrophilic for letter in PROTEIN.canonical]
        return Scoring(np.array(tables, np.float32), traits, np.array(costs, np.float32), clustal=True)

    def weights(self, joins: Joins) -> NDArray[np.float64]:
        return joins.weights() if self.weighted else np.ones(joins.leaves)

    def guide(self, tree: Tree, sequences: Sequences) -> Guide:
        joins = joins_of(tree)
        pairs, identities = _delay(joins, self.divergence)
        return Guide.of(pairs, self.settings(pairs, identities, sequences.lengths.tolist()), self.weights(joins))

    def settings(
        self, pairs: Sequence[Pair], identities: Sequence[float], lengths: Sequence[int]
    ) -> NDArray[np.float32]:
        """The matrix and gap penalties of each merge, from the identity of its groups and their mean lengths."""
        opening, extension = self._gaps(self.open, self.extend, 0.2)
        mismatches = [_mismatch(choice.matrix) for choice in self._choices]
        totals, sizes, choices, rows = list(lengths), [1] * len(lengths), self._choices, []
        for (a, b), identity in zip(pairs, identities, strict=True):
            shorter, longer = sorted((totals[a] // sizes[a], totals[b] // sizes[b]))
            totals.append(totals[a] + totals[b])
            sizes.append(sizes[a] + sizes[b])
            index = 0
            while max(identity, 0) <= choices[index].identity or (choices[index].if_short and shorter >= _SHORT):
                index += 1
            factor = choices[index].factor
            if not self.protein:
                gaps = opening * factor, extension * factor
            elif self.negative or mismatches[index] <= 0:
                gaps = opening + (not self.negative) / math.log10(max(shorter, 2)), extension
            else:
                unlike = max(1 + math.log10(shorter / longer) / 2, 0.9)
                gaps = opening * factor * mismatches[index] * math.log10(max(shorter, 2)) / unlike, extension
            rows.append((index, round(gaps[0], 2), gaps[1]))
        settings = np.zeros((len(pairs), SETTINGS), np.float32)
        settings[:, [SCHEME, GAP_OPEN, GAP_EXTEND]] = np.reshape(rows, (-1, 3))
        return settings


def _mismatch(matrix: Matrix) -> float:
    """The mean cost of two different residues. ClustalW divides as if there were 22."""
    return float(matrix.trace() - matrix.sum()) / (22 * 21)


def nearest_identities(joins: Joins) -> NDArray[np.float64]:
    """For each leaf, 1 minus its distance along the tree to the nearest other leaf."""
    down, lengths = [0.0] * joins.leaves, joins.lengths
    for a, b in joins.pairs:
        down.append(min(down[a] + lengths[a], down[b] + lengths[b]))
    up = [math.inf] * len(down)
    for node in range(len(down) - 1, joins.leaves - 1, -1):
        a, b = joins.pairs[node - joins.leaves]
        for child, sibling in ((a, b), (b, a)):
            up[child] = lengths[child] + min(up[node], down[sibling] + lengths[sibling])
    return 1 - np.array(up[: joins.leaves])


def mean_identities(joins: Joins) -> NDArray[np.float64]:
    """For each leaf, 1 minus its mean distance along the tree to the other leaves."""
    return 1 - np.add(joins.heights(), joins.lengths)[: joins.leaves]


def _delay(joins: Joins, divergence: float) -> tuple[list[Pair], list[float]]:
    """The pairs and their identities, with the sequences that are like no other left to the end, least alike last."""
    nearest = nearest_identities(joins)
    ranked = np.argsort(-nearest, kind="stable").tolist()
    late = [leaf for leaf in ranked[1:] if nearest[leaf] < divergence + 0.01]
    groups: list[int | None] = list(range(joins.leaves))
    for leaf in late:
        groups[leaf] = None
    pairs, identities = list[Pair](), list[float]()

    def join(a: int | None, b: int | None, identity: float) -> int | None:
        if a is None or b is None:
            return b if a is None else a
        pairs.append((a, b))
        identities.append(identity)
        return joins.leaves + len(pairs) - 1

    for (a, b), identity in zip(joins.pairs, joins.identities().tolist(), strict=True):
        groups.append(join(groups[a], groups[b], identity))
    for leaf, identity in zip(late, mean_identities(joins)[late].tolist() if late else [], strict=True):
        groups.append(join(groups[-1], leaf, identity))
    return pairs, identities
