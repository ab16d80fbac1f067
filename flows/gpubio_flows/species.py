"""Group a catalogue's genes by their abundance across samples, and report the groups that are species."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

import gpubio
from gpubio import flow
from gpubio_flows import _examples
from gpubio_flows._shared import load, save

Correlation = Annotated[float, Field(gt=0, le=1)]
_LAYOUT = {"samples_in_rows", "header", "skip_columns", "missing", "measure", "level", "keep_columns"}
_SCALING = {"min_prevalence", "depth", "transform", "pseudocount"}
_RULES = {"method", "threshold", "merge", "recruit", "min_genes", "root_check", "max_top_share", "narrow_groups"}
_PROFILES_DRAWN = 40


class Settings(flow.Settings):
    table: flow.File
    """Abundances, with a row for each gene: TSV, CSV, BIOM, .npy, .xlsx or a store."""
    species_genes: PositiveInt = 500
    """How many genes make a group a species, in the report."""
    markers: flow.File | None = None
    """Profiles of single-copy markers, for each group's completeness and contamination."""
    proteins: flow.File | None = None
    """The genes' proteins, named as in the table, in which the markers are searched for."""
    marker_cutoff: PositiveFloat | Literal["ga"] = 1e-10
    """The E-value that a marker's hit must reach, or ga for the profiles' gathering thresholds."""
    taxonomy: flow.File | None = None
    """Lines of a gene and its lineage, from which groups are named."""
    also: list[Literal["classes.tsv", "abundance.tsv", "abundance.biom", "groups.zarr"]] = Field([])
    """Further results: core and accessory genes, abundance in the table's units, or all tables as a store."""
    pairs: list[Literal["pairs.tsv", "pairs.zarr", "network.graphml"]] = Field([])
    """Also write every correlated pair of genes, as these files."""
    pair_method: Literal["pearson", "spearman", "rho"] = "pearson"
    """For the pairs: pearson, spearman, or rho for proportionality."""
    pair_threshold: Correlation = 0.9
    """The least r, or rho, of a pair."""
    adjust: Literal["bh", "bonferroni"] | None = None
    """Add the pairs' p-values, adjusted this way."""
    samples_in_rows: bool | None = None
    """The table has a row for each sample. By default it has one for each gene, unless its columns look like genes."""
    header: bool | None = None
    """Whether the first line names the columns. By default its look decides."""
    skip_columns: list[str | int] | str = Field([])
    """Columns that are not abundances: names, numbers, or ranges such as 2-14."""
    missing: Literal["error", "zero", "drop"] = "error"
    """An empty cell or NA is an error, is zero, or makes its gene drop out."""
    measure: str | None = None
    """Which of each sample's several columns to read, such as TPM."""
    level: str | int | None = None
    """Which of nested rows to read: a rank such as species, a depth from 1, or all."""
    keep_columns: list[str | int] | str = Field([])
    """Columns or rows to read though they look like lengths, totals or the like."""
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
    """Groups this correlated become one. By default those within the threshold do, unless they are distinct."""
    recruit: Correlation | None = None
    """The least r of any gene with its group. By default, how well the gene fits decides."""
    min_genes: int = Field(2, ge=2)
    """Smaller groups are dropped."""
    root_check: bool = True
    """Square roots must be correlated too, so that one abundant sample cannot tie genes together."""
    max_top_share: Correlation = 0.9
    """A gene with more of its signal than this in three samples is narrow."""
    narrow_groups: bool = True
    """Narrow genes form a group if they are many and well measured. Otherwise they are left out."""

    @model_validator(mode="after")
    def _check_markers(self) -> Self:
        if (self.markers is None) != (self.proteins is None):
            raise ValueError("markers and proteins need each other")
        if self.adjust and (self.pair_method == "rho" or not self.pairs):
            raise ValueError("adjust needs pairs, with the pair_method pearson or spearman")
        return self


def run(settings: Settings, run: flow.Run) -> None:
    table, layout = settings.table, settings.model_dump(include=_LAYOUT, exclude_defaults=True)
    layout = {name.replace("keep_columns", "keep"): value for name, value in layout.items()}
    if layout or not table.is_dir():
        table = run.step("read the table", ingest, table, layout) / "table.zarr"
    scaling, rules = settings.model_dump(include=_SCALING), settings.model_dump(include=_RULES)
    hits = None
    if settings.markers and settings.proteins:
        hits = run.step("find markers", find_markers, settings.markers, settings.proteins, settings.marker_cutoff)
    evidence, also = (hits, settings.taxonomy), sorted(set[str](settings.also))
    found = run.step("find groups", find_groups, table, settings.gene_lengths, scaling, rules, *evidence, also)
    for name in ("groups.tsv", "profiles.tsv", "summary.tsv", *also):
        run.publish(found / name)
    options = {"method": settings.pair_method, "threshold": settings.pair_threshold, "adjust": settings.adjust}
    for name in sorted(set(settings.pairs)):
        run.publish(run.step(f"write {name}", find_pairs, table, settings.gene_lengths, scaling, options, name) / name)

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
    run.report.table(shown)
    run.report.figure("Abundance in each sample", lambda: gpubio.plot.species(drawn, sizes=sizes))


def ingest(step: flow.Step, table: Path, layout: dict[str, Any]) -> None:
    gpubio.read_table(table, store=step.folder / "table.zarr", **layout)


def find_markers(step: flow.Step, markers: Path, proteins: Path, cutoff: float | str) -> None:
    profiles = gpubio.read_profiles(markers)
    options: dict[str, Any] = {"cutoffs": "ga"} if cutoff == "ga" else {"E": cutoff, "incE": cutoff}
    hits = gpubio.hmmsearch(profiles, proteins, **options, **step.placement).hits.compute()
    save(
        hits[["profile", "sequence", "score", "included"]].astype({"profile": str, "sequence": str}),
        step.folder / "hits.json",
    )
    (step.folder / "markers.txt").write_text(str(len(profiles)))


def find_groups(
    step: flow.Step,
    path: Path,
    lengths: Path | str | None,
    scaling: dict[str, Any],
    rules: dict[str, Any],
    hits: Path | None,
    taxonomy: Path | None,
    also: list[str],
) -> None:
    search, folder = gpubio.species(_normalised(path, lengths, scaling), **rules, **step.placement), step.folder
    if hits:
        search = search.with_markers(load(hits / "hits.json"), int((hits / "markers.txt").read_text()))
    if taxonomy:
        search = search.with_taxonomy(taxonomy)
    files = {name: folder / f"{name}.tsv" for name in ("profiles", "summary")}
    files |= {name: folder / f"{name}.tsv" for name in ("classes", "abundance") if f"{name}.tsv" in also}
    groups = search.write(folder / "groups.tsv", **files)  # type: ignore[arg-type]
    if "groups.zarr" in also:
        groups.write(folder / "groups.zarr")
    if "abundance.biom" in also:
        groups.write(None, abundance=folder / "abundance.biom")
    save(groups.summary.reset_index(), folder / "summary.json")
    save(groups.abundance.head(_PROFILES_DRAWN).T.reset_index(), folder / "largest.json")


def find_pairs(
    step: flow.Step, path: Path, lengths: Path | str | None, scaling: dict[str, Any], options: dict[str, Any], name: str
) -> None:
    gpubio.write_correlations(_normalised(path, lengths, scaling), step.folder / name, **options, **step.placement)


def _normalised(path: Path, lengths: Path | str | None, scaling: dict[str, Any]) -> gpubio.Table:
    return gpubio.read_table(path).normalise(gene_lengths=True if lengths == "table" else lengths, **scaling)


def example(folder: Path) -> dict[str, Any]:
    return _examples.gene_counts(folder)
