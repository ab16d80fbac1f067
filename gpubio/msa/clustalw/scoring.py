"""ClustalW 2.1's matrices and gap penalties, as the integers that it computes with."""

import functools
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpubio.alphabet import DNA
from gpubio.io.files.source import PathLike
from gpubio.msa import matrices
from gpubio_kernels.msa.cpu.clustalw.layout import CODES, GAP, LETTERS, PairCosts, ProfileCosts, WordCosts
from gpubio_kernels.msa.cpu.layout import Sequences

PROTEIN_SERIES, DNA_SERIES = ("gonnet", "blosum", "pam", "id"), ("iub", "clustalw")
_AMINO_ACIDS, _BASES = "ABCDEFGHIKLMNPQRSTVWXYZ", "ABCDGHKMNRSTUVWXY"
_GONNET_DISTANCES = (80, 120, 160, 250, 350)
_SHORT = 100
# How much a gap costs next to each residue, in percent, from Pascarella and Argos's counts.
_GAP_FACTORS = "A93 C93 D76 E111 F100 G41 H80 I112 K76 L101 M109 N43 P54 Q87 R52 S56 T69 V105 W103 Y80"
_single: Any = np.float32


class UserMatrix(NamedTuple):
    letters: str
    scores: tuple[tuple[int, ...], ...]


class _Matrix(NamedTuple):
    scores: NDArray[np.int32]  # (CODES, CODES). A letter that the matrix lacks scores nothing
    mismatch: int  # about the mean cost of two different letters
    shifted: NDArray[np.int32]  # so that none is negative


def read_user_matrix(path: PathLike, required: str) -> UserMatrix:
    """As in ClustalW, scores with decimals count in tenths, and only the lower triangle is used."""
    heading, scores = matrices.read_whole_matrix(path, required)
    known = [index for index, letter in enumerate(heading) if len(letter) == 1 and letter in LETTERS]
    scores = np.tril(scores) + np.tril(scores, -1).T
    whole = (scores * (1 if (scores == scores.round()).all() else 10)).astype(int)[np.ix_(known, known)]
    return UserMatrix("".join(heading[index] for index in known), tuple(map(tuple, whole.tolist())))


def alignment_score(rows: NDArray[np.bytes_], gap_open: float) -> int:
    """The sum over all pairs, by BLOSUM45 whatever the alphabet, and without the last column: all as in ClustalW."""
    text = rows.view(np.uint8)[:, :-1]
    filled, matrix = text != ord("-"), _matrix("BLOSUM45").scores.astype(np.int64)
    codes = coded(Sequences(text[filled], np.zeros(1, np.int64))).codes
    counts = np.bincount(np.nonzero(filled)[1] * CODES + codes, minlength=text.shape[1] * CODES).reshape(-1, CODES)
    matches = int(((counts @ matrix - matrix.diagonal()) * counts).sum()) // 2
    # A row's gap counts once for each other row that has a residue within it.
    edges = np.nonzero(np.diff(filled, prepend=True, append=True))[1].reshape(-1, 2)
    spans, times = np.unique(edges[:, 0] << 32 | edges[:, 1], return_counts=True)
    passed = np.zeros((text.shape[1] + 1, len(text)), np.int32)
    np.cumsum(filled.T, axis=0, out=passed[1:])
    facing = [np.count_nonzero(passed[span & 0xFFFFFFFF] > passed[span >> 32]) for span in spans.tolist()]
    return int(matches / 100 - gap_open * float(np.dot(facing, times)))


def coded(letters: Sequences) -> Sequences:
    """What ClustalW has no code for, such as J and ``*``, is taken for X."""
    codes = np.full(256, LETTERS.index("X"), np.uint8)
    codes[list(LETTERS.encode())] = codes[list(LETTERS.lower().encode())] = range(GAP)
    return Sequences(codes[letters.codes], letters.offsets)


def _codes(letters: str) -> list[int]:
    return [LETTERS.index(letter) for letter in letters]


def _table(name: str | UserMatrix) -> tuple[str, Any]:
    """A matrix's letters, and their scores in hundredths."""
    if isinstance(name, UserMatrix):
        return name.letters, 100 * np.array(name.scores)
    if name.startswith("gonnet"):
        scores, column = np.zeros((len(_AMINO_ACIDS),) * 2), _GONNET_DISTANCES.index(int(name.removeprefix("gonnet")))
        for line in Path(__file__).with_name("gonnet.txt").read_text().splitlines():
            if not line.startswith("#"):
                a, b, *tenths = line.split()
                i, j = _AMINO_ACIDS.index(a), _AMINO_ACIDS.index(b)
                scores[i, j] = scores[j, i] = 10 * int(tenths[column])
        return _AMINO_ACIDS, scores
    if name in DNA_SERIES:
        meanings = DNA.meanings[list(_BASES.encode().translate(DNA.codes))]
        overlap, certain = meanings @ meanings.T, meanings.sum(axis=1) == 1
        return _BASES, np.where(overlap, 1000, -900) if name == "iub" else 1000 * np.diag(certain)
    if name == "id":
        return _AMINO_ACIDS, 1000 * np.eye(len(_AMINO_ACIDS))
    return _AMINO_ACIDS, matrices.named(name, _AMINO_ACIDS) * (200 if name == "BLOSUM62" else 100)


@functools.cache
def _matrix(name: str | UserMatrix) -> _Matrix:
    letters, table = _table(name)
    scores, own = np.zeros((CODES, CODES), np.int32), np.ix_(_codes(letters), _codes(letters))
    scores[own] = table
    pairs, shifted = (len(letters) - 1) * (len(letters) - 2) / 2, scores.copy()
    shifted[own] -= min(scores[1:, 1:].min(), 0)  # ClustalW overlooks the scores of A
    return _Matrix(scores, -int(_single(np.tril(scores, -1).sum()) / _single(pairs)), shifted)


def _series(name: str | UserMatrix, identity: float | None, length: int) -> tuple[str | UserMatrix, float]:
    """The matrix for two groups of this identity, in percent, and what the cost of opening a gap is multiplied by."""
    steps: tuple[tuple[float, str | UserMatrix, float], ...] = ((-1, name, 0.66 if name == "clustalw" else 0.75),)
    if name == "gonnet":
        near, far = ("gonnet250", "gonnet350") if length < _SHORT else ("gonnet120", "gonnet160")
        steps = ((35, "gonnet80", 0.1875), (25, near, 0.375), (-1, far, 0.375))
        steps = steps if identity is not None else ((-1, "gonnet250", 0.375),)
    elif name == "blosum":
        table = ((80, 80, 0.75), (60, 62, 0.75), (40, 45, 0.75), (30, 45, 0.5), (20, 45, 0.6), (-1, 30, 0.6))
        steps = tuple((least, f"BLOSUM{n}", factor) for least, n, factor in table)
        steps = steps if identity is not None else ((-1, "BLOSUM40", 0.75),)
    elif name == "pam":
        steps = tuple((least, f"PAM{n}", 0.75) for least, n in ((80, 20), (60, 60), (40, 120), (-1, 350)))
        steps = steps if identity is not None else ((-1, "PAM120", 0.75),)
    return next((matrix, factor) for least, matrix, factor in steps if max(identity or 0, 0) > least)


@dataclass(frozen=True)
class Scoring:
    """ClustalW's options. None stands for the alphabet's default. A matrix is a series' name, or a user's scores."""

    protein: bool
    quick: bool = False
    word: int | None = None
    word_gap: int | None = None
    diagonals: int | None = None
    window: int | None = None
    percent: bool = True
    clustering: str = "nj"
    pair_matrix: str | UserMatrix | None = None
    pair_open: float | None = None
    pair_extend: float | None = None
    matrix: str | UserMatrix | None = None
    open: float | None = None
    extend: float | None = None
    gap_distance: int = 4
    residue_gaps: bool = True
    hydrophilic: str = "GPSNDQEKR"
    divergence: int = 30
    transitions: float = 0.5
    negative: bool = False
    weighted: bool = True

    def _gaps(self, opening: float | None, extension: float | None, protein_extension: float) -> tuple[Any, Any]:
        defaults = (10, protein_extension) if self.protein else (15, 6.66)
        return _single(defaults[0] if opening is None else opening), _single(
            defaults[1] if extension is None else extension
        )

    def _with_transitions(self, scores: NDArray[np.int32], first: list[int], second: list[int]) -> NDArray[np.int32]:
        scores = scores.copy()
        scores[first, second] = scores[second, first] = int(_single(self.transitions) * _single(scores[0, 0]))
        return scores

    def pair_costs(self, longest: int) -> PairCosts:
        name = self.pair_matrix or ("gonnet" if self.protein else "iub")
        matrix = _matrix({"gonnet": "gonnet250", "blosum": "BLOSUM30", "pam": "PAM350"}.get(str(name), name))
        (opening, extension), unit = self._gaps(self.pair_open, self.pair_extend, 0.1), 10 if name == "gonnet" else 100
        if not self.protein:
            factors = _single((0.6667, 0.751) if name == "clustalw" else (1, 1))
            opens = np.full(longest + 1, int(2 * opening * unit * factors[0]), np.int32)
            # ClustalW means transitions here, but takes their places in another alphabet.
            scores = self._with_transitions(matrix.scores, _codes("ACC"), _codes("EMN"))
            return PairCosts(scores, opens, int(extension * unit * factors[1]))
        grown = float(opening) + np.log(np.maximum(np.arange(longest + 1), 1))
        costs = 2 * matrix.mismatch * grown if matrix.mismatch > 0 else 2 * np.trunc(grown * unit)
        return PairCosts(matrix.scores, costs.astype(np.int32), int(extension * unit))

    def word_costs(self, longest: int) -> WordCosts:
        """As in ClustalW, a value that is no greater than the word's size leaves the default."""
        size, gap, diagonals, window = (1, 3, 5, 5) if self.protein else (2, 5, 4, 4)
        if self.word:
            size, gap = self.word, self.word + (3 if self.protein else 4)
        chosen = zip((self.diagonals, self.window, self.word_gap), (diagonals, window, gap), strict=True)
        diagonals, window, gap = (given if given and given > size else default for given, default in chosen)
        return WordCosts(size, diagonals, window, gap, 4 * longest)

    def word_digits(self) -> NDArray[np.int64]:
        digits = np.full(CODES, -1)
        digits[_codes(LETTERS if self.protein else "ACGTU")] = range(GAP) if self.protein else (0, 1, 2, 3, 3)
        return digits

    @functools.cached_property
    def _residue_traits(self) -> tuple[NDArray[np.int32], NDArray[np.uint8]]:
        factors = {word[0]: int(word[1:]) for word in _GAP_FACTORS.split()}
        by_residue = [factors.get(letter, 0) for letter in LETTERS] if self.protein and self.residue_gaps else []
        hydrophilic = [self.protein and letter in self.hydrophilic for letter in LETTERS]
        return np.array(by_residue, np.int32), np.array(hydrophilic, np.uint8)

    def profile_costs(self, identity: float | None, lengths: tuple[int, int]) -> ProfileCosts:
        """For groups with these mean lengths, and this mean identity if the tree has lengths to tell it."""
        (shorter, longer), (opening, extension) = sorted(lengths), self._gaps(self.open, self.extend, 0.2)
        series = self.matrix or ("gonnet" if self.protein else "iub")
        name, factor = _series(series, None if self.negative else identity, shorter)
        matrix = _matrix(name)
        scores, factor = matrix.scores if self.negative else matrix.shifted, float(_single(factor))
        if not self.protein:
            order = name.letters if isinstance(name, UserMatrix) else _BASES
            first, second = (_codes("".join(order[k] for k in ks if k < len(order))) for ks in ((0, 2, 2), (4, 11, 12)))
            scores, factor = (
                self._with_transitions(scores, first[: len(second)], second),
                factor if name == "clustalw" else 1,
            )
            gaps = int(100 * float(opening) * factor), int(100 * float(extension) * factor)
            return ProfileCosts(scores, *gaps, 0, *self._residue_traits)
        inverse = 1 / math.log10(shorter) if shorter > 1 else math.inf
        if self.negative or matrix.mismatch <= 0:
            cost = 100 * float(_single(float(opening) + (0 if self.negative or shorter == 1 else inverse)))
        else:
            unlike = max(1 + 0.5 * math.log10(_single(shorter) / _single(longer)), 0.9)
            cost = _single(factor) * _single(matrix.mismatch) * _single(float(opening) / (unlike * inverse))
        return ProfileCosts(scores, int(cost), int(100 * float(extension)), self.gap_distance, *self._residue_traits)
