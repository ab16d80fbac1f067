"""What the user asks of a correlation, and of a search for species."""

from dataclasses import dataclass
from typing import Literal, get_args

from gpubio.errors import UsageError

Method = Literal["pearson", "spearman"]
PairMethod = Literal["pearson", "spearman", "rho"]
Adjustment = Literal["bh", "bonferroni"]
PairFormat = Literal["tsv", "csv", "parquet", "zarr", "graphml"]
DEFAULT_THRESHOLD = 0.9
_RECRUIT_ALLOWANCE = 0.1


def check_choice(name: str, value: object, choices: object) -> None:
    """`choices` is a Literal."""
    if value not in (known := get_args(choices)):
        raise UsageError(f"{name} must be {', '.join(known[:-1])} or {known[-1]}, not {value!r}.")


@dataclass(frozen=True)
class PairOptions:
    """Which pairs are wanted."""

    method: PairMethod = "pearson"
    threshold: float = DEFAULT_THRESHOLD
    absolute: bool = False
    top: int | None = None
    adjust: Adjustment | None = None

    @classmethod
    def of(
        cls,
        method: PairMethod,
        threshold: float | None,
        absolute: bool = False,
        top: int | None = None,
        adjust: Adjustment | None = None,
    ) -> "PairOptions":
        check_choice("method", method, PairMethod)
        least = 0.0 if absolute else -1.0
        if threshold is None:
            threshold = DEFAULT_THRESHOLD if top is None else least
        if not least <= threshold <= 1:
            raise UsageError(f"the threshold must be from {least:g} to 1, not {threshold}.")
        if top is not None and not (top >= 1 and top == int(top)):
            raise UsageError(f"top must be a whole number of at least 1, not {top}.")
        if method == "rho" and (top or (threshold <= 0 and not absolute)):
            raise UsageError("rho needs a threshold above 0, and cannot be used with top.")
        if adjust is not None:
            check_choice("adjust", adjust, Adjustment)
            if method == "rho":
                raise UsageError("rho has no p-values. They need the method pearson or spearman.")
            if adjust == "bh" and top:
                raise UsageError("bh needs all the pairs that reach the threshold. With top, use bonferroni.")
        return cls(method, float(threshold), bool(absolute), top and int(top), adjust)


@dataclass(frozen=True)
class SpeciesOptions:
    """How genes are grouped. None leaves a choice to the data."""

    method: Method = "pearson"
    threshold: float = DEFAULT_THRESHOLD
    merge: float | None = None
    recruit: float | None = None
    min_genes: int = 2
    root_check: bool = True
    max_top_share: float = 0.9
    narrow_groups: bool = True

    def __post_init__(self) -> None:
        check_choice("method", self.method, Method)
        for name in ("threshold", "merge", "recruit", "max_top_share"):
            if (value := getattr(self, name)) is not None and not 0 < value <= 1:
                raise UsageError(f"{name.replace('_', '-')} must be above 0 and at most 1, not {value}.")
        if self.least_r > self.threshold:
            raise UsageError(f"recruit can be at most the threshold, {self.threshold:g}, not {self.recruit:g}.")
        if self.min_genes < 2:
            raise UsageError(f"a group has at least 2 genes, not {self.min_genes}.")

    @property
    def least_r(self) -> float:
        """At which a gene can join a group by its r alone."""
        return self.recruit or max(self.threshold - _RECRUIT_ALLOWANCE, self.threshold / 2)
