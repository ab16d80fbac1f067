"""Turns a model, and the make-up of an alignment, into the numbers that the kernels take."""

import logging
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpubio.errors import UsageError
from gpubio.phylo.options import EMPIRICAL_MODELS, DistanceModel
from gpubio.phylo.replacement import likelihood_table
from gpubio_kernels.phylo.cpu.layout import COUNT, LIKELIHOOD, LOGARITHMS, LOGDET, SHARE, Formula

log = logging.getLogger(__name__)
BASES = [1, 2, 4, 8]  # the codes of A, C, G and T
PARTIAL_CODES = [code for code in range(1, 15) if code not in BASES]
_MEMBERS = (np.arange(16)[:, None] & BASES > 0).astype(float)  # (code, base)
_MEMBERS[0] = 1
_SAME_RING = np.tile(np.eye(2), (2, 2))  # both purines, or both pyrimidines
_RAREST = 1e-6  # stands in for a frequency of zero
_EVEN_TTRATIO = 0.5000001  # dnadist's for Jukes-Cantor. Near saturation, the last digit moves a distance by 1e-5.

# Which tally each pair of bases adds to.
_SAME_OR_NOT = 1 - np.eye(4, dtype=np.uint8)
_TRANSITIONS = np.array([[0, 2, 1, 2], [2, 0, 2, 1], [1, 2, 0, 2], [2, 1, 2, 0]], np.uint8)
_TWO_TRANSITIONS = np.array([[0, 3, 1, 3], [3, 0, 3, 2], [1, 3, 0, 3], [3, 2, 3, 0]], np.uint8)
_EACH_BASE = np.array([[0, 6, 4, 6], [6, 1, 6, 5], [4, 6, 2, 6], [6, 5, 6, 3]], np.uint8)
_PLAIN = {
    "snp": Formula(COUNT, _SAME_OR_NOT, np.array([[0.0, 1]])),
    "snp-all": Formula(COUNT, _SAME_OR_NOT, np.array([[0.0, 1]])),
    "overlap": Formula(COUNT, _SAME_OR_NOT, np.array([[1.0, 1]])),
    "p": Formula(SHARE, _SAME_OR_NOT, np.array([[0.0, 1]])),
    "similarity": Formula(SHARE, _SAME_OR_NOT, np.array([[1.0, 0]])),
    "logdet": Formula(LOGDET, np.arange(16, dtype=np.uint8).reshape(4, 4), np.zeros((0, 16))),
}
# Each adds -log(1 - term * p). Kimura's 1 - p - p**2 / 5 is the product of two such factors.
_PROTEIN_TERMS = {"poisson": [1.0], "jukes-cantor": [20 / 19], "kimura": [(1 + 1.8**0.5) / 2, (1 - 1.8**0.5) / 2]}


def letter_formula(model: DistanceModel) -> Formula:
    """For rows that are compared letter by letter. A closed one has two tallies: equal sites, and the rest."""
    if model.name in EMPIRICAL_MODELS:
        return likelihood_table(model.name, float(model.gamma or 0))
    if model.name in _PLAIN:
        return _PLAIN[model.name]
    terms = _PROTEIN_TERMS[model.name]
    factors = np.full(len(terms), 19 / 20 if model.name == "jukes-cantor" else 1.0)
    return Formula(LOGARITHMS, _SAME_OR_NOT, np.array([[0, term] for term in terms]), factors, float(model.gamma or 0))


def formula_of(model: DistanceModel, letters: NDArray[Any], rates: NDArray[np.float64], warn: bool) -> Formula:
    """`letters` is the weight of each code in the alignment, and `rates` are the categories', with a mean of 1."""
    shape = float(model.gamma or 0)
    if model.name in _PLAIN:
        return _PLAIN[model.name]
    if model.name == "k80":
        return Formula(LOGARITHMS, _TRANSITIONS, np.array([[0.0, 2, 1], [0, 0, 2]]), np.array([0.5, 0.25]), shape)
    if model.name == "tn93":
        return _tamura_nei(_shares(model.frequencies or letters[BASES]), shape)
    if model.name == "f84":
        frequencies = _shares(model.frequencies or estimate_frequencies(letters))
        return _likelihood(model, _EACH_BASE, frequencies, model.ttratio or 2, rates, warn)
    if model.name == "kimura":
        formula = _likelihood(model, _TRANSITIONS, np.full(4, 0.25), model.ttratio or 2, rates, warn)
        return formula._replace(plain_steps=formula.steps + (len(rates) == 1))
    formula = _likelihood(model, _TRANSITIONS, np.full(4, 0.25), _EVEN_TTRATIO, rates, warn)
    if len(rates) > 1:
        return formula
    form = LIKELIHOOD if letters[PARTIAL_CODES].any() else LOGARITHMS
    coefficients = np.array([[0, 4 / 3, 4 / 3]]) / (1 - (model.invariant or 0))
    return formula._replace(form=form, coefficients=coefficients, factors=np.array([0.75]))


def _shares(amounts: Any) -> NDArray[np.float64]:
    shares = np.array(amounts, float)
    return np.maximum(shares / shares.sum(), _RAREST) if shares.any() else np.full(4, 0.25)


def estimate_frequencies(letters: NDArray[Any]) -> NDArray[np.float64]:
    """dnadist's estimate: eight rounds of sharing out every letter, gaps too, among the bases that it may be."""
    frequencies = np.full(4, 0.25)
    for _ in range(8):
        claims = _MEMBERS * frequencies
        portions = claims / np.maximum(claims.sum(axis=1, keepdims=True), 1e-300)
        frequencies = (letters[:, None] * portions).sum(axis=0) / letters.sum()
    return frequencies


def _tamura_nei(frequencies: NDArray[np.float64], shape: float) -> Formula:
    a, c, g, t = frequencies
    r, y = a + g, c + t
    purine, pyrimidine = 2 * a * g / r, 2 * c * t / y
    coefficients = [[0, 1 / purine, 0, 0.5 / r], [0, 0, 1 / pyrimidine, 0.5 / y], [0, 0, 0, 0.5 / (r * y)]]
    factors = [purine, pyrimidine, 2 * r * y - purine * y - pyrimidine * r]
    return Formula(LOGARITHMS, _TWO_TRANSITIONS, np.array(coefficients), np.array(factors), shape)


def _likelihood(
    model: DistanceModel,
    kinds: NDArray[np.uint8],
    frequencies: NDArray[np.float64],
    ttratio: float,
    rates: NDArray[np.float64],
    warn: bool,
) -> Formula:
    """F84. An event redraws a base from all four, at the slow rate, or else from its own two. The rates sum to 1."""
    a, c, g, t = frequencies
    ring = np.tile([a + g, c + t], 2)
    within, lowest = a * g / ring[0] + c * t / ring[1], (a * g + c * t) / (ring[0] * ring[1])
    if ttratio < lowest and warn:
        log.warning(f"these base frequencies allow no ttratio under {lowest:.6f}, so that is used.")
    slow = within / (within + max(ttratio - lowest, 0) * ring[0] * ring[1])
    scale = 2 * within * (1 - slow) + slow * (1 - np.square(frequencies).sum())
    invariant, shape = model.invariant or 0, float(model.gamma or 0)

    # The chance of two letters, over their chance if unrelated, if nothing has happened or only redraws within rings.
    amounts = _MEMBERS * frequencies
    unrelated = np.outer(amounts.sum(axis=1), amounts.sum(axis=1))
    unchanged = np.einsum("xa,ya->xy", amounts, _MEMBERS) / unrelated
    same_ring = np.einsum("xa,ab,yb->xy", amounts, _SAME_RING / ring, amounts) / unrelated
    free = 1 - invariant
    by_letters = [free + invariant * unchanged, free * (same_ring - 1), free * (unchanged - same_ring), unchanged == 0]
    classes, terms = _classify(np.stack(by_letters, axis=-1), kinds)

    # The share of differing sites is about scale * t - bend * t**2, where the rates have a mean square of `spread`.
    spread = (1 + 1 / shape if shape else 1) * max(1, float(np.square(rates).mean()))
    bend = spread * (slow**2 * (1 - np.square(frequencies).sum() - 2 * within) + 2 * within) / 2
    guess = (float(1 / (scale * free)), float(bend / (scale**2 * free)))
    coefficients = np.zeros((0, kinds.max() + 1))
    return Formula(
        LIKELIHOOD,
        kinds,
        coefficients,
        np.zeros(0),
        shape,
        classes,
        terms,
        rates,
        float(slow),
        float(scale),
        guess,
        99,
        99,
    )


def _classify(by_letters: NDArray[np.float64], kinds: NDArray[np.uint8]) -> tuple[NDArray[np.uint8], NDArray[Any]]:
    """Number the distinct terms of the likelihood, those of the tallies first."""
    pairs = {int(kind): (BASES[a], BASES[b]) for (a, b), kind in np.ndenumerate(kinds)}
    terms = [by_letters[pairs[kind]] for kind in range(len(pairs))]
    keys = (by_letters.round(11) + 0.0).tolist()
    known = {tuple(keys[x][y]): kind for kind, (x, y) in pairs.items()}
    classes = np.full((16, 16), 255, np.uint8)
    for x in range(1, 15):
        for y in range(x, 15):
            if (kind := known.setdefault(tuple(keys[x][y]), len(terms))) == len(terms):
                terms.append(by_letters[x, y])
            classes[x, y] = classes[y, x] = kind
    return np.minimum(classes, len(terms)), np.array(terms)


def mean_one_rates(model: DistanceModel, weights: NDArray[Any]) -> NDArray[np.float64]:
    """`weights` are the categories'."""
    rates = np.array(model.rates or [1], float)
    if not (total := (weights * rates).sum()):
        raise UsageError("every site that is used has a rate of zero.")
    return np.asarray(rates * weights.sum() / total)
