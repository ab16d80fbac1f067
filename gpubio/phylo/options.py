"""What a user can ask of a distance and of a tree, and the checks on it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Literal

from gpubio.display import card
from gpubio.errors import UsageError

EMPIRICAL_MODELS = ("jtt", "jtt-1992", "wag", "lg")
COUNTS = ("snp", "snp-all", "overlap")
# Each model, and the options that it takes besides weights and deletion.
_RATES = ("gamma", "invariant", "rates", "categories")
MODELS: dict[str, tuple[str, ...]] = {
    "auto": ("ttratio", "frequencies", *_RATES),
    "f84": ("ttratio", "frequencies", *_RATES),
    "kimura": ("ttratio", *_RATES),
    "jukes-cantor": _RATES,
    "logdet": (),
    "similarity": (),
    "snp": (),
    "p": (),
    "k80": ("gamma",),
    "tn93": ("frequencies", "gamma"),
    "overlap": (),
    "snp-all": (),
    **dict.fromkeys(("poisson", *EMPIRICAL_MODELS), ("gamma",)),
}
_PROTEIN_MODELS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("poisson", *EMPIRICAL_MODELS), ("gamma",)),
    "kimura": (),
    "jukes-cantor": ("gamma",),
    **dict.fromkeys(("p", "similarity", *COUNTS), ()),
}
NOT_DISTANCES = ("similarity", "overlap")  # these are greatest for the closest pairs
METHODS = ("nj", "upgma")
MAX_SITE_WEIGHT = 10_000
MAX_CATEGORIES = 9


@dataclass(frozen=True)
class DistanceModel:
    """A distance and its options. Wherever one is taken, a model's name alone will do.

    Parameters
    ----------
    name
        dnadist's ``"f84"``, ``"kimura"``, ``"jukes-cantor"``, ``"logdet"`` or ``"similarity"``; the textbook
        ``"p"``, ``"k80"`` or ``"tn93"``; or a count: of differing sites, ``"snp"``, or of compared ones, ``"overlap"``.
        ``"snp-all"`` counts differing letters of any kind, gaps too. For protein: maximum likelihood under protdist's
        ``"jtt"``, ``"jtt-1992"``, ``"wag"`` or ``"lg"``; ``"poisson"``, protdist's ``"kimura"``, ``"jukes-cantor"``
        with 20 states, shares and counts. ``"auto"`` is ``"f84"`` for DNA and ``"poisson"`` for protein.
    ttratio
        The expected ratio of transitions to transversions, 2 if not given.
    frequencies
        Of A, C, G and T. If not given, they are estimated from the whole alignment.
    gamma
        The shape of a gamma distribution of rates among sites. dnadist asks for ``1 / sqrt(gamma)``.
    invariant
        The share of sites that cannot change. As in dnadist, distances are then per site that can.
    rates, categories
        Relative rates, and for each site the number of its rate, from 1.
    weights
        For each site, how many times it counts.
    deletion
        ``"pairwise"`` compares each pair at all sites that both have. ``"complete"`` first drops every site where any
        sequence has something other than a plain base or amino acid.

    Examples
    --------
    >>> gpubio.DistanceModel("kimura", ttratio=4, gamma=0.5)
    DistanceModel('kimura', ttratio=4, gamma=0.5)
    """

    name: str = "auto"
    ttratio: float | None = None
    frequencies: Sequence[float] | None = None
    gamma: float | None = None
    invariant: float | None = None
    rates: Sequence[float] | None = None
    categories: Sequence[int] | None = None
    weights: Sequence[int] | None = None
    deletion: Literal["pairwise", "complete"] = "pairwise"

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", str(self.name).lower())
        _require(self.name in MODELS, f"the model must be one of {', '.join(MODELS)}, not {self.name!r}")
        for option in self.options().keys() - {"weights", "deletion", *MODELS[self.name]}:
            users = ", ".join(name for name, options in MODELS.items() if option in options and name != "auto")
            raise UsageError(f"{option} does not apply to {self.name}, only to {users}.")
        for option in ("frequencies", "rates", "categories", "weights"):
            if (values := getattr(self, option)) is not None:
                object.__setattr__(self, option, tuple(values.tolist() if hasattr(values, "tolist") else values))
        self._check_numbers()
        self._check_sites()

    def _check_numbers(self) -> None:
        for option in ("ttratio", "gamma"):
            value = getattr(self, option)
            _require(value is None or 1e-3 <= value <= 1e6, f"{option} must be from 0.001 to 1e6, not {value}")
        share, given = self.invariant, self.frequencies
        _require(share is None or 0 <= share < 1, f"invariant must be at least 0 and less than 1, not {share}")
        if given is not None:
            fits = len(given) == 4 and min(given) >= 0 and abs(sum(given) - 1) <= 0.011
            _require(fits, f"frequencies must be four shares that sum to 1, for A, C, G and T, not {given}")

    def _check_sites(self) -> None:
        _require(
            self.deletion in ("pairwise", "complete"), f"deletion must be pairwise or complete, not {self.deletion!r}"
        )
        _require((self.rates is None) == (self.categories is None), "rates and categories must be given together")
        if self.rates is not None and self.categories is not None:
            count = len(self.rates)
            fits = 0 < count <= MAX_CATEGORIES and all(0 <= rate < math.inf for rate in self.rates)
            _require(fits, f"rates must be 1 to {MAX_CATEGORIES} numbers, none negative, not {self.rates}")
            for value in set(self.categories) - set(range(1, count + 1)):
                raise UsageError(f"site {self.categories.index(value) + 1:,} has category {value}, of {count} rates.")
        if self.weights is not None:
            for value in set(self.weights):
                fits = 0 <= value <= MAX_SITE_WEIGHT and value == int(value)
                _require(fits, f"weights must be whole numbers from 0 to {MAX_SITE_WEIGHT:,}, not {value}")

    def options(self) -> dict[str, Any]:
        """The options that were given."""
        given = {option.name: getattr(self, option.name) for option in fields(self)[1:]}
        given["deletion"] = None if self.deletion == "pairwise" else self.deletion
        return {name: value for name, value in given.items() if value is not None}

    def _repr_html_(self) -> str:
        shown = {
            name: "for each site" if name in ("weights", "categories") else x for name, x in self.options().items()
        }
        return card("Distance model", {"name": self.name} | shown)

    def __repr__(self) -> str:
        shown = {name: "..." if name in ("weights", "categories") else repr(x) for name, x in self.options().items()}
        return f"DistanceModel({', '.join([repr(self.name), *(f'{name}={text}' for name, text in shown.items())])})"


@dataclass(frozen=True)
class TreeOptions:
    """How a tree is to be built and finished."""

    method: str = "nj"
    bootstrap: int = 0
    seed: int = 1
    midpoint: bool = False
    negative_branches: bool = True
    replace_undefined: float | None = None
    outgroup: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        _require(self.method in METHODS, f"the method must be one of {', '.join(METHODS)}, not {self.method!r}")
        _require(
            self.bootstrap >= 0 and self.seed >= 0, "the number of bootstrap replicates and the seed cannot be negative"
        )
        value = self.replace_undefined
        _require(value is None or 0 <= value < math.inf, f"undefined distances cannot be replaced by {value}")
        _require(
            not self.midpoint or self.outgroup is None, "root the tree at its midpoint or on an outgroup, not both"
        )


def as_model(model: "str | DistanceModel") -> DistanceModel:
    return model if isinstance(model, DistanceModel) else DistanceModel(model)


def for_alphabet(model: DistanceModel, alphabet: str) -> DistanceModel:
    """With ``"auto"`` settled. Refuses what does not apply to the alphabet."""
    protein = alphabet == "protein"
    name = ("poisson" if protein else "f84") if model.name == "auto" else model.name
    if not protein:
        for_dna = name not in ("poisson", *EMPIRICAL_MODELS)
        _require(for_dna, f"{name} is a model for protein, but the alignment is of DNA or RNA")
        return replace(model, name=name)
    known = ", ".join(_PROTEIN_MODELS)
    _require(name in _PROTEIN_MODELS, f"the alignment is of protein, so the model must be one of {known}, not {name}")
    for option in model.options().keys() - {"weights", "deletion", *_PROTEIN_MODELS[name]}:
        raise UsageError(f"the alignment is of protein, for which {option} does not apply to {name}.")
    return replace(model, name=name)


def require_distances(model: str | None, purpose: str = "no tree can be built from it") -> None:
    _require(model not in NOT_DISTANCES, f"{model} is not a distance, so {purpose}")


def check_limit(model: str | None, max_distance: float) -> None:
    require_distances(model, "it cannot have a greatest one. Use p or snp")
    _require(0 <= max_distance < math.inf, f"the greatest distance must be a number of at least 0, not {max_distance}")


def _require(condition: bool, message: str) -> None:
    if not condition:
        raise UsageError(f"{message}.")
