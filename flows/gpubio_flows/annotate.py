"""Find the domains of profile HMMs in a folder of proteomes or genomes."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import Field

import gpubio
from gpubio import flow
from gpubio_flows import _examples
from gpubio_flows._search import Search, SearchSettings, file_names, proteomes_of
from gpubio_flows._shared import load, save

_DOMAINS_DRAWN = 20_000


class Settings(SearchSettings):
    max_overlap: float = Field(0.25, ge=0, le=1)
    """Of two domains that share more than this of the shorter one, resolved_domains.tsv has only the better."""
    fasta: bool = False
    """Write each genome's proteins that have a hit."""
    gff: bool = False
    """Write each genome's genes and domains as GFF3."""


def run(settings: Settings, run: flow.Run) -> None:
    proteins = proteomes_of(settings, run)
    search = Search.of(settings, proteins, run)
    tables = run.step("tabulate", tabulate, search, settings.max_overlap)
    for name in ("best_hits.tsv", "resolved_domains.tsv", "hits.tsv", "domains.tsv", "counts.tsv"):
        run.publish(tables / name)
    for (label, path), file in zip(settings.genomes().items(), file_names(list(proteins)).values(), strict=True):
        if proteins[label] != path:
            run.publish(proteins[label], f"proteins/{file}.faa")
    if formats := [name for name in ("fasta", "gff") if getattr(settings, name)]:
        written = run.step("write each genome's files", export, search, proteins, settings.max_overlap, formats)
        for name in formats:
            run.publish(written / name)

    proteomes, profiles, drawn = (load(tables / f"{name}.json") for name in ("proteomes", "profiles", "drawn"))
    totals = proteomes[["proteins", "annotated", "hits", "domains"]].sum().to_dict()
    run.report.facts({"profiles": len(search.profiles), "proteomes": len(proteomes), **totals})
    run.report.heading("Proteomes")
    run.report.table(proteomes)
    run.report.heading("Commonest profiles")
    run.report.table(profiles, limit=20)
    run.report.heading("Domain architectures")
    sample = f", in the first {drawn.proteome.nunique():,} of the proteomes" if len(drawn) < totals["domains"] else ""
    run.report.figure(f"The commonest{sample}", lambda: gpubio.plot.domains(drawn))


def tabulate(step: flow.Step, search: Search, max_overlap: float) -> None:
    """Holds one proteome's rows at a time."""
    proteins, summary, counts, drawn = search.proteins, [], {}, list[pd.DataFrame]()

    def hit_tables() -> Iterator[pd.DataFrame]:
        for label, hits, domains in search.results():
            summary.append((label, proteins[label], hits.sequence.nunique(), len(hits), len(domains)))
            counts[label] = hits.profile.value_counts()
            if sum(map(len, drawn)) < _DOMAINS_DRAWN:
                drawn.append(domains.assign(sequence=f"{label}/" + domains.sequence))
            yield hits

    flow.write_table(hit_tables(), step.folder / "hits.tsv")
    flow.write_table((domains for _, _, domains in search.results()), step.folder / "domains.tsv")
    flow.write_table((gpubio.best_hits(hits) for _, hits, _ in search.results()), step.folder / "best_hits.tsv")
    resolved = (gpubio.resolve_overlaps(domains, max_overlap) for _, _, domains in search.results())
    flow.write_table(resolved, step.folder / "resolved_domains.tsv")
    matrix = pd.DataFrame(counts).reindex(search.profiles).fillna(0).astype(int).rename_axis("profile")
    flow.write_table(matrix.reset_index(allow_duplicates=True), step.folder / "counts.tsv")

    profiles = pd.DataFrame({"hits": matrix.sum(axis=1), "proteomes": (matrix > 0).sum(axis=1)}).query("hits > 0")
    save(profiles.sort_values("hits", ascending=False, kind="stable").reset_index(), step.folder / "profiles.json")
    columns = ["proteome", "proteins", "annotated", "hits", "domains"]
    save(pd.DataFrame(summary, columns=columns), step.folder / "proteomes.json")
    save(pd.concat(drawn), step.folder / "drawn.json")


def export(step: flow.Step, search: Search, proteins: dict[str, Path], max_overlap: float, formats: list[str]) -> None:
    files, suffixes = file_names(list(proteins)), {"fasta": "faa", "gff": "gff3"}
    for name in formats:
        (step.folder / name).mkdir(exist_ok=True)
    for label, hits, domains in search.results():
        paths = {name: step.folder / name / f"{files[label]}.{suffixes[name]}" for name in formats}
        gpubio.Annotation(hits, domains, proteins[label], max_overlap).write(**paths)


def example(folder: Path) -> dict[str, Any]:
    return _examples.profiles_and_proteomes(folder) | {"fasta": True, "gff": True}
