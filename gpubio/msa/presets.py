"""The presets, and the options that one alignment and a batch share."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from gpubio.alphabet import ALPHABETS
from gpubio.errors import UsageError
from gpubio.graph.work import Placement
from gpubio.msa import methods
from gpubio.msa.clustalw.method import ClustalW
from gpubio.msa.family import Family
from gpubio.msa.plan import Plan
from gpubio.msa.result import LazyAlignment
from gpubio.phylo.trees import Tree

# Each preset's methods, by alphabet.
PRESETS: dict[str, Callable[[str], Sequence[methods.Method]]] = {
    "default": lambda alphabet: [methods.default(alphabet)],
    "accurate": methods.ensemble,
    "clustalw": functools.cache(lambda alphabet: (ClustalW(alphabet == "protein"),)),
}


@dataclass(frozen=True)
class Options:
    preset: str
    alphabet: str | None
    order: str
    placement: Placement

    def __post_init__(self) -> None:
        choices = {"preset": PRESETS, "order": ("input", "tree"), "alphabet": ALPHABETS if self.alphabet else ()}
        for name, known in choices.items():
            if known and str(value := getattr(self, name)).lower() not in map(str.lower, known):
                raise UsageError(f"the {name} must be one of {', '.join(known)}, not {value!r}.")

    def plan(self, family: Family, tree: Tree | None = None, share: float = 1) -> LazyAlignment:
        chosen = PRESETS[self.preset.lower()](family.alphabet)
        return Plan(family, chosen, self.placement, tree, share).alignment(self.order.lower() == "tree")
