"""An alignment seen site by site: its reference, which sites vary, and how much each counts."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpubio.alphabet import PROTEIN
from gpubio.errors import InputError, UsageError
from gpubio.io.sequences import dna
from gpubio.io.sequences.packing import Packed, codes_at
from gpubio.phylo.formulas import BASES, formula_of, letter_formula, mean_one_rates
from gpubio.phylo.options import EMPIRICAL_MODELS, DistanceModel
from gpubio_kernels.phylo.cpu import differences
from gpubio_kernels.phylo.cpu.layout import Differences, Formula, Sites
from gpubio_kernels.phylo.cpu.residues import Residues

Block = Differences | Residues  # some rows, as the kernels take them
Counts = NDArray[np.integer]  # (code, site)
_GAP, _N = 0, 15
_RESIDUES = [code for code, letter in enumerate(PROTEIN.symbols) if letter in f"{PROTEIN.canonical}UO"]
_TO_ITSELF = {"similarity": 1.0, "overlap": None}


class Scheme(NamedTuple):
    """All that a tile needs besides its sequences."""

    sites: Sites
    formula: Formula
    to_itself: float | None  # a sequence's value against itself, if the model fixes it


class ProteinCensus:
    def __init__(self, first: NDArray[np.uint8]) -> None:
        self._counts = np.zeros((len(PROTEIN.symbols), len(first)), np.int32)

    def add(self, packed: Packed) -> None:
        cells = packed * np.int64(packed.shape[1]) + np.arange(packed.shape[1])
        self._counts += np.bincount(cells.ravel(), minlength=self._counts.size).reshape(self._counts.shape)

    def finish(self, sites: int) -> Counts:
        return self._counts[:, :sites]


def new_census(first: NDArray[np.uint8], alphabet: str) -> differences.Census | ProteinCensus:
    """From one of the rows, which is not counted yet."""
    return differences.Census(first) if alphabet == "DNA" else ProteinCensus(first)


class DnaComparison(NamedTuple):
    """Reduces rows to their differences from the commonest letter of each site."""

    reference: NDArray[np.uint8]  # packed
    rank: NDArray[np.int32]  # each site's number among those that vary

    def block(self, chunks: Iterable[Packed]) -> Block:
        return concatenate([differences.find_differences(chunk, *self) for chunk in chunks])


class LetterComparison(NamedTuple):
    """Gives rows a byte for each site that is looked at."""

    alphabet: str
    sites: NDArray[np.int64] | slice
    letters: NDArray[np.uint8]  # for each code; 0 if it is not compared

    def block(self, chunks: Iterable[Packed]) -> Block:
        letters = np.concatenate([self.letters[codes_at(chunk, self.sites, self.alphabet)] for chunk in chunks])
        if isinstance(self.sites, slice):
            return Residues(letters)
        return Residues(
            np.pad(letters, [(0, 0), (0, 1)], constant_values=1)
        )  # one site stands for those that are equal


def concatenate(blocks: list[Any]) -> Block:
    if isinstance(blocks[0], Residues):
        return Residues(np.concatenate([block.letters for block in blocks]))
    return differences.concatenate(blocks)


class DnaColumns:
    def __init__(self, census: Counts, model: DistanceModel) -> None:
        self._census, self._model = census, model
        sequences, sites = int(census[:, 0].sum()), census.shape[1]
        commonest, self._reference = census[_GAP] + census[_N], np.zeros(sites, np.uint8)
        for base in BASES:
            self._reference[census[base] > commonest] = base
            np.maximum(commonest, census[base], out=commonest)
        self._varying = np.flatnonzero(commonest < sequences)
        self._categories = _per_site(model.categories, "categories", sites).astype(np.uint8) - np.uint8(1)
        self.weights = _weights(census, BASES, model)

    def comparison(self) -> DnaComparison:
        letters = np.where((self._reference == _GAP) & (self._census[_N] > self._census[_GAP]), _N, self._reference)
        rank = np.zeros(2 * dna.packed_width(len(letters)), np.int32)
        rank[self._varying] = np.arange(len(self._varying))
        return DnaComparison(dna.pack(letters[None])[0], rank)

    def scheme(self, resampled: NDArray[Any] | None = None) -> Scheme:
        """The scheme for the model's own weights, or for those of a bootstrap replicate."""
        model, weights, varying = self._model, self.weights if resampled is None else resampled, self._varying
        # Complete deletion leaves the base frequencies those of the whole alignment, as in ape.
        counted = _per_site(model.weights, "weights", len(weights)) if resampled is None else weights
        letters = np.einsum("cs,s->c", self._census, counted, dtype=np.int64)
        members = [self._categories == category for category in range(len(model.rates or [1]))]
        rates = mean_one_rates(model, np.array([weights.sum(where=member) for member in members]))
        totals = [[weights.sum(where=member & (self._reference == base)) for base in BASES] for member in members]
        sites = Sites(
            self._reference[varying],
            weights[varying].astype(np.int32),
            self._categories[varying],
            np.array(totals, np.int32),
        )
        return Scheme(sites, formula_of(model, letters, rates, warn=resampled is None), _TO_ITSELF.get(model.name, 0.0))


class LetterColumns:
    """The same for rows that are compared letter by letter: protein, or any letter of DNA."""

    def __init__(self, census: Counts, model: DistanceModel, alphabet: str) -> None:
        self._model, self._alphabet, self._formula = model, alphabet, letter_formula(model)
        plain = BASES if alphabet == "DNA" else _RESIDUES[: 20 if model.name in EMPIRICAL_MODELS else None]
        self.weights, self._sites = _weights(census, plain, model), None
        self._letters = np.array([(code + 1) * (code in plain) for code in range(len(census))], np.uint8)
        if model.name == "snp-all":
            self._sites = np.flatnonzero(census.max(axis=0) < census[:, 0].sum())  # the others add nothing
            self._letters = np.arange(1, len(census) + 1, dtype=np.uint8)

    def comparison(self) -> LetterComparison:
        return LetterComparison(self._alphabet, slice(None) if self._sites is None else self._sites, self._letters)

    def scheme(self, resampled: NDArray[Any] | None = None) -> Scheme:
        weights, unused = self.weights if resampled is None else resampled, np.zeros(0, np.uint8)
        weights = weights if self._sites is None else np.append(weights[self._sites], 1)
        sites = Sites(unused, weights.astype(np.int32), unused, np.zeros((0, 4), np.int32))
        return Scheme(sites, self._formula, _TO_ITSELF.get(self._model.name, 0.0))


Columns = DnaColumns | LetterColumns


def is_by_letter(model: DistanceModel, alphabet: str) -> bool:
    return alphabet == "protein" or model.name == "snp-all"


def check_site_values(model: DistanceModel, sites: int) -> None:
    _per_site(model.categories, "categories", sites)
    _per_site(model.weights, "weights", sites)


def _weights(census: Counts, plain: list[int], model: DistanceModel) -> NDArray[np.int32]:
    weights = _per_site(model.weights, "weights", census.shape[1])
    if model.deletion == "complete":
        weights = weights * (sum(census[code] for code in plain) == census[:, 0].sum())
        if not weights.any():
            raise InputError("complete deletion leaves no site: each has a gap or an ambiguous letter somewhere.")
    if not 0 < weights.sum() < 2**31:
        raise UsageError(f"the weights sum to {weights.sum():,}, but must sum to between 1 and 2**31 - 1.")
    return weights


def _per_site(values: Sequence[int] | None, what: str, sites: int) -> NDArray[np.int32]:
    if values is not None and len(values) != sites:
        raise InputError(f"there are {len(values):,} {what}, but the alignment has {sites:,} sites.")
    return np.broadcast_to(np.int32(1), sites) if values is None else np.array(values, np.int32)
