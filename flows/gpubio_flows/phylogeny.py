"""Align DNA or protein sequences, measure their distances, and build a tree with bootstrap support."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import model_validator

import gpubio
from gpubio import flow
from gpubio_flows import _examples
from gpubio_flows._shared import PROTEINS
from gpubio_flows._trees import TreeSettings, align, build_tree


class Inputs(flow.Settings):
    sequences: Annotated[list[Path], flow.files(".fna", ".ffn", *PROTEINS)] | None = None
    """Sequences to align: a file, a folder, a pattern, or a list of these."""
    alignment: flow.File | None = None
    """Or a file in which they are aligned already."""
    alphabet: Literal["DNA", "RNA", "protein"] | None = None
    """DNA, RNA or protein. By default the letters tell."""


class Settings(TreeSettings, Inputs):
    matrix: Literal["tsv", "csv", "phy", "none"] = "tsv"
    """The text that distances are written in, besides a store: tsv, csv, phy or none."""

    @model_validator(mode="after")
    def _has_one_input(self) -> Self:
        if (self.sequences is None) == (self.alignment is None):
            raise ValueError("give either sequences or alignment")
        return self


def run(settings: Settings, run: flow.Run) -> None:
    aligned = settings.alignment
    if aligned is None:
        aligned = run.step("align", align, settings.sequences or [], settings.preset, settings.alphabet) / "aligned.afa"
        run.publish(aligned)
    for suffix in ["zarr"] if settings.matrix == "none" else ["zarr", settings.matrix]:
        name = f"distances.{suffix}"
        run.publish(
            run.step(f"write {name}", measure, aligned, settings.distance_model(), name, settings.alphabet) / name
        )
    run.publish(run.step("build the tree", build_tree, aligned, settings.recipe(), settings.alphabet) / "tree.nwk")

    tree, matrix = gpubio.Tree.read(run.folder / "tree.nwk"), gpubio.read_distances(run.folder / "distances.zarr")
    run.report.facts({"sequences": len(tree.names), "model": matrix.attrs["model"], "bootstrap": settings.bootstrap})
    run.report.heading("Tree")
    caption = "With bootstrap support, in percent" if settings.bootstrap else "Without support"
    run.report.figure(caption, lambda: gpubio.plot.tree(tree))
    run.report.heading("Distances")
    run.report.figure("Similar sequences are put side by side", lambda: gpubio.plot.heatmap(matrix))
    run.report.heading("Alignment")
    run.report.figure("A row for each sequence", lambda: gpubio.plot.alignment(aligned))


def measure(step: flow.Step, aligned: Path, model: gpubio.DistanceModel, name: str, alphabet: str | None) -> None:
    gpubio.write_distances(gpubio.alignment(aligned, alphabet), step.folder / name, model=model, **step.placement)


def example(folder: Path) -> dict[str, Any]:
    return _examples.one_family(folder)
