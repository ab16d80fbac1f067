"""The options of a search, under HMMER's names."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

from gpubio.display import card
from gpubio.errors import UsageError
from gpubio_kernels.search.arrays import FilterSettings

Mode = Literal["hmmsearch", "hmmscan"]
Cutoffs = Literal["ga", "tc", "nc"]

# Each threshold is an E-value or a score, and this E-value if neither is given.
THRESHOLDS = {("E", "T"): 10.0, ("domE", "domT"): 10.0, ("incE", "incT"): 0.01, ("incdomE", "incdomT"): 0.01}
FILTER_DEFAULTS = {"F1": 0.02, "F2": 1e-3, "F3": 1e-5}


@dataclass(frozen=True)
class Options:
    """See `gpubio.hmmsearch`."""

    E: float | None = None
    T: float | None = None
    domE: float | None = None
    domT: float | None = None
    incE: float | None = None
    incT: float | None = None
    incdomE: float | None = None
    incdomT: float | None = None
    cutoffs: Cutoffs | None = None
    Z: float | None = None
    domZ: float | None = None
    F1: float | None = None
    F2: float | None = None
    F3: float | None = None
    max: bool = False
    bias: bool = True
    null2: bool = True
    seed: int = 42
    exact: bool = False
    alignments: bool = False
    separately: bool = False

    def __post_init__(self) -> None:
        given = {name for name, value in vars(self).items() if value is not None}
        for name in given & {*(name for pair in THRESHOLDS for name in pair), "Z", "domZ", *FILTER_DEFAULTS}:
            value = getattr(self, name)
            if math.isnan(value) or (value <= 0 and name.endswith(("E", "Z"))):
                raise UsageError(f"{name} must be a number{'' if name.endswith('T') else ' above 0'}, not {value}.")
        if self.cutoffs not in (None, "ga", "tc", "nc"):
            raise UsageError(f"cutoffs must be 'ga', 'tc' or 'nc', not {self.cutoffs!r}.")
        if not 0 <= self.seed < 2**31:
            raise UsageError(f"seed must be from 0 to {2**31 - 1}, not {self.seed}.")
        for pair in THRESHOLDS:
            if len(clash := [name for name in (*pair, "cutoffs") if name in given]) > 1:
                raise UsageError(f"{clash[0]} and {clash[1]} set the same threshold. Give one of them.")
        if self.max and (clash := [name for name in FILTER_DEFAULTS if name in given]):
            raise UsageError(f"max turns all filters off, so it cannot be given with {clash[0]}.")

    def filters(self) -> FilterSettings:
        chosen = [
            default if getattr(self, name) is None else getattr(self, name) for name, default in FILTER_DEFAULTS.items()
        ]
        msv, viterbi, forward = (1.0 if self.max else min(value, 1.0) for value in chosen)
        return FilterSettings(msv, viterbi, forward, self.bias and not self.max)

    def sorts_by_score(self) -> bool:
        return self.incT is not None or self.cutoffs is not None


@dataclass(frozen=True)
class PhmmerOptions(Options):
    """Those of a search whose profiles stand for single sequences, which its outputs name."""

    query_file: str = ""


class Details(NamedTuple):
    """What a search finds out beyond its hits and domains. Each is left out unless an output prints it."""

    alignments: bool
    counts: bool  # of the pairs that pass each filter
    every_query: bool  # hmmscan's queries that have no hits


@dataclass(frozen=True)
class ReportStyle:
    """How HMMER's text outputs are shown. Nothing here changes a result."""

    accessions: bool = False  # in place of names in the report, where there are any: ``--acc``
    alignments: bool = True  # False is ``--noali``
    width: int = 120  # of the report: ``--textw``; 0 is ``--notextw``
    command: str = ""  # the command line, for the outputs' comments
    program: str | None = None  # "phmmer" or "jackhmmer", if the profiles were built from that program's queries
    query_file: str | None = None  # where those queries came from

    def __post_init__(self) -> None:
        if self.width < 0:
            raise UsageError(f"width must be 0 or more, not {self.width}.")

    def _repr_html_(self) -> str:
        return card("ReportStyle", vars(self))
