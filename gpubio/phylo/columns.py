"""An alignment seen site by site: its reference, which sites vary, and how much each counts."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpubio.alphabet import PROTEIN
from gpubio.errors import InputError, UsageError
from gpubio.io.sequences import dna
from gpubio.phylo.formulas import BASES, PARTIAL_CODES, formula_of, mean_one_rates, protein_formula
from gpubio.phylo.models import DistanceModel
from gpubio_kernels.phylo.cpu.layout import LIKELIHOOD, STATE, UNKNOWN, Formula, Sites

_GAP, _N = 0, 15
_RESIDUES = [code for code, letter in enumerate(PROTEIN.symbols) if letter in f"{PROTEIN.canonical}UO"]
_TO_ITSELF = {"similarity": 1.0, "overlap": None}


class Scheme(NamedTuple):
    """All that a tile needs besides its sequences."""

    sites: Sites
    formula: Formula
    to_itself: float | None  # a sequence's value against itself, if the model fixes it


class DnaColumns:
    suits_gpu = True

    def __init__(self, census: NDArray[np.int32], model: DistanceModel) -> None:
        self._census, self._model = census, model
        sequences, sites = int(census[:, 0].sum()), census.shape[1]
        commonest, self._reference = census[_GAP] + census[_N], np.zeros(sites, np.uint8)
        for base in BASES:
            self._reference[census[base] > commonest] = base
            commonest = np.maximum(commonest, census[base])
        self._varying = np.flatnonzero(commonest < sequences)

        self._categories = (_per_site(model.categories, "categories", sites) - 1).astype(np.uint8)
        self.weights = _weights(census, BASES, model)
        self.differences_per_sequence = float((sequences - commonest).sum() / sequences)
        self.ambiguous_sites = int(np.count_nonzero(sum(census[code] for code in PARTIAL_CODES)))

    def row_bytes(self, formula: Formula) -> float:
        """Of a sequence in a block, with its tables."""
        return 8 * self.differences_per_sequence + (self.ambiguous_sites if formula.form == LIKELIHOOD else 0)

    def pair_cost(self, formula: Formula) -> float:
        """In planes summed, with the formula counted as so many more."""
        evaluation = 3000 if formula.form == LIKELIHOOD else 200 * formula.tallies
        return self.differences_per_sequence * max(2, formula.tallies / 2) + evaluation

    def comparison(self) -> tuple[NDArray[np.uint8], NDArray[np.int32]]:
        """The packed reference, and each site's number among those that vary."""
        letters = np.where((self._reference == _GAP) & (self._census[_N] > self._census[_GAP]), _N, self._reference)
        rank = np.zeros(2 * dna.packed_width(len(letters)), np.int32)
        rank[self._varying] = np.arange(len(self._varying))
        return dna.pack([letters.tobytes()])[0], rank

    def scheme(self, resampled: NDArray[Any] | None = None) -> Scheme:
        """The scheme for the model's own weights, or for those of a bootstrap replicate."""
        model, weights, varying = self._model, self.weights if resampled is None else resampled, self._varying
        # Complete deletion leaves the base frequencies those of the whole alignment, as in ape.
        counted = _per_site(model.weights, "weights", len(weights)) if resampled is None else weights
        letters = np.array([counts @ counted for counts in self._census])
        rates = mean_one_rates(model, self._categories, weights)
        totals = np.bincount(5 * self._categories + STATE[self._reference], weights, 5 * len(rates)).reshape(-1, 5)
        sites = Sites(
            self._reference[varying],
            weights[varying].astype(np.int32),
            self._categories[varying],
            totals[:, :UNKNOWN].astype(np.int32),
        )
        return Scheme(sites, formula_of(model, letters, rates, warn=resampled is None), _TO_ITSELF.get(model.name, 0.0))


class ProteinColumns:
    """The same for protein, whose rows are compared letter by letter at every site."""

    suits_gpu = False

    def __init__(self, census: NDArray[np.int32], model: DistanceModel) -> None:
        self._model, self.weights = model, _weights(census, _RESIDUES, model)
        self._residues_per_sequence = float(census[_RESIDUES].sum() / census[:, 0].sum())

    def row_bytes(self, _: Formula) -> float:
        return 2 * len(self.weights)

    def pair_cost(self, _: Formula) -> float:
        return 4 * self._residues_per_sequence + 400

    def comparison(self) -> NDArray[np.uint8]:
        """For each code one more, or 0 if it is not compared."""
        return np.array([(code + 1) * (code in _RESIDUES) for code in range(len(PROTEIN.symbols))], np.uint8)

    def scheme(self, resampled: NDArray[Any] | None = None) -> Scheme:
        weights, unused = self.weights if resampled is None else resampled, np.zeros(0, np.uint8)
        sites = Sites(unused, weights.astype(np.int32), unused, np.zeros((0, 4), np.int32))
        return Scheme(sites, protein_formula(self._model), _TO_ITSELF.get(self._model.name, 0.0))


Columns = DnaColumns | ProteinColumns


def _weights(census: NDArray[np.int32], plain: list[int], model: DistanceModel) -> NDArray[np.int64]:
    weights = _per_site(model.weights, "weights", census.shape[1])
    if model.deletion == "complete":
        weights[sum(census[code] for code in plain) < census[:, 0].sum()] = 0
        if not weights.any():
            raise InputError("complete deletion leaves no site: each has a gap or an ambiguous letter somewhere.")
    if not 0 < weights.sum() < 2**31:
        raise UsageError(f"the weights sum to {weights.sum():,}, but must sum to between 1 and 2**31 - 1.")
    return weights


def _per_site(values: Sequence[int] | None, what: str, sites: int) -> NDArray[np.int64]:
    if values is not None and len(values) != sites:
        raise InputError(f"there are {len(values):,} {what}, but the alignment has {sites:,} sites.")
    return np.ones(sites, np.int64) if values is None else np.array(values, np.int64)
