"""Group a catalogue's genes by their abundance across samples, and report the groups that are species."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

import gpubio
from gpubio import flow
from gpubio_flows import _examples
from gpubio_flows._shared import load, save

Correlation = Annotated[float, Field(gt=0, le=1)]
_LAYOUT = {"samples_in_rows", "header", "skip_columns", "missing"}
_SCALING = {"min_prevalence", "depth", "transform", "pseudocount"}
_RULES = {"method", "threshold", "merge", "recruit", "min_genes", "root_check", "max_top_share"}
_PROFILES_DRAWN = 40


class Settings(flow.Settings):
    table: flow.File
    """Abundances, with a row for each gene: TSV, CSV, BIOM, .npy, .xlsx or a store."""
    species_genes: PositiveInt = 500
    """How many genes make a group a species, in the report."""
    samples_in_rows: bool = False
    """The table has a row for each sample."""
    header: bool | None = None
    """Whether the first line names the columns. By default its look decides."""
    skip_columns: list[str | int] | str = Field([])
    """Columns that are not abundances: names, numbers, or ranges such as 2-14."""
    missing: Literal["error", "zero", "drop"] = "error"
    """An empty cell or NA is an error, is zero, or makes its gene drop out."""
    gene_lengths: Literal["table"] | flow.File | None = None
    """Divide by length: a file with a gene and its length on each line, or the word table for its own column."""
    depth: bool = False
    """Scale each sample to a sum of one million."""
    transform: Literal["log", "clr"] | None = None
    """log for logarithms, or clr for centred log-ratios."""
    pseudocount: PositiveFloat = 1.0
    """For the transform."""
    min_prevalence: NonNegativeFloat = 0
    """The samples, or below 1 the share of them, that a gene must be in."""
    method: Literal["pearson", "spearman"] = "pearson"
    """pearson or spearman."""
    threshold: Correlation = 0.9
    """The least r between a gene and its group."""
    merge: Correlation | None = None
    """Groups this correlated become one. By default, the threshold."""
    recruit: Correlation | None = None
    """The r at which a stray gene joins a large group. By default, the threshold less 0.1."""
    min_genes: int = Field(2, ge=2)
    """Smaller groups are dropped."""
    root_check: bool = True
    """Square roots must be correlated too, so that one abundant sample cannot tie genes together."""
    max_top_share: Correlation = 0.9
    """Leave out genes with more of their signal than this in three samples."""


def run(settings: Settings, run: flow.Run) -> None:
    table, layout = settings.table, settings.model_dump(include=_LAYOUT, exclude_defaults=True)
    if layout or not table.is_dir():
        table = run.step("read the table", ingest, table, layout) / "table.zarr"
    scaling, rules = settings.model_dump(include=_SCALING), settings.model_dump(include=_RULES)
    found = run.step("find groups", find_groups, table, settings.gene_lengths, scaling, rules)
    for name in ("groups.tsv", "profiles.tsv", "summary.tsv"):
        run.publish(found / name)

    summary, largest = load(found / "summary.json"), load(found / "largest.json").set_index("sample").T
    species = summary[summary.genes >= settings.species_genes]
    run.report.facts(
        {
            "samples": largest.shape[1],
            "groups": len(summary),
            "genes in them": summary.genes.sum(),
            f"species, of {settings.species_genes:,} genes or more": len(species),
            "genes in those": species.genes.sum(),
        }
    )
    shown = species if len(species) else summary
    drawn, sizes = largest.head(len(shown)), summary.set_index("group").genes.to_dict()
    run.report.heading("Species" if len(species) else "Largest groups")
    run.report.figure("Abundance in each sample", lambda: gpubio.plot.species(drawn, sizes=sizes))
    run.report.table(shown)


def ingest(step: flow.Step, table: Path, layout: dict[str, Any]) -> None:
    gpubio.read_table(table, store=step.folder / "table.zarr", **layout)


def find_groups(
    step: flow.Step, path: Path, lengths: Path | str | None, scaling: dict[str, Any], rules: dict[str, Any]
) -> None:
    table = gpubio.read_table(path).normalise(gene_lengths=True if lengths == "table" else lengths, **scaling)
    groups = gpubio.species(table, **rules, **step.placement).compute()
    groups.write(step.folder / "groups.tsv", profiles=step.folder / "profiles.tsv", summary=step.folder / "summary.tsv")
    save(groups.summary.reset_index(), step.folder / "summary.json")
    save(groups.profiles.head(_PROFILES_DRAWN).T.reset_index(), step.folder / "largest.json")


def example(folder: Path) -> dict[str, Any]:
    return _examples.gene_counts(folder)
