"""The steps from sequences to a tree."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, Self

from Bio.SeqRecord import SeqRecord
from pydantic import Field, NonNegativeFloat, NonNegativeInt, model_validator

import gpubio
from gpubio import flow


class TreeSettings(flow.Settings):
    preset: Literal["default", "accurate", "clustalw"] = "default"
    """How to align: default, accurate or clustalw."""
    model: str = "auto"
    """The distance. auto is f84 for DNA, and poisson for protein, which also has jtt, wag and lg."""
    gamma: float | None = None
    """The shape of a gamma distribution of rates among sites."""
    ttratio: float | None = None
    """For f84 and kimura on DNA: transitions for each transversion, 2 by default."""
    deletion: Literal["pairwise", "complete"] = "pairwise"
    """Compare each pair at the sites that both have (pairwise), or that all have (complete)."""
    method: Literal["nj", "upgma"] = "nj"
    """nj for neighbour joining, or upgma."""
    bootstrap: NonNegativeInt = 100
    """How many resampled trees give the branches their support."""
    seed: int = Field(1, ge=0, lt=2**31)
    """For resampling."""
    midpoint: bool = True
    """Root a neighbour-joining tree halfway along its longest path."""
    outgroup: str | list[str] | None = None
    """Root it on the branch that leads to this leaf, or to these, and not at its midpoint."""
    replace_undefined: NonNegativeFloat | None = None
    """A distance for pairs that have none. Without it, such a pair fails the run."""

    @model_validator(mode="after")
    def _is_a_model(self) -> Self:
        if self.distance_model().name in ("similarity", "overlap"):
            raise ValueError(f"a tree needs distances, which the model {self.model} does not give")
        return self

    def distance_model(self) -> gpubio.DistanceModel:
        return gpubio.DistanceModel(self.model, gamma=self.gamma, ttratio=self.ttratio, deletion=self.deletion)

    def recipe(self) -> dict[str, Any]:
        """The arguments of `gpubio.write_trees`."""
        options = self.model_dump(include={"method", "bootstrap", "seed", "replace_undefined"})
        midpoint = self.midpoint and self.method == "nj" and not self.outgroup
        return options | {"model": self.distance_model(), "midpoint": midpoint, "outgroup": self.outgroup or None}


def align(step: flow.Step, paths: list[Path], preset: Any, alphabet: Any = None) -> None:
    sequences = paths[0] if len(paths) == 1 else _records(paths)
    gpubio.align(sequences, preset=preset, alphabet=alphabet, **step.placement).write(step.folder / "aligned.afa")


def _records(paths: list[Path]) -> Iterator[SeqRecord]:
    homes = dict[str, Path]()
    for path in paths:
        for record in gpubio.read_sequences(path):
            if homes.setdefault(str(record.id), path) != path:
                raise gpubio.InputError(f'{path}: the name "{record.id}" is already used in {homes[str(record.id)]}.')
            yield record


def build_tree(step: flow.Step, aligned: Path, recipe: dict[str, Any], alphabet: str | None = None) -> None:
    gpubio.write_trees(gpubio.alignment(aligned, alphabet), step.folder / "tree.nwk", **recipe, **step.placement)
