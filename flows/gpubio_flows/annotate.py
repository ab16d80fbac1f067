"""Find the domains of profile HMMs in a folder of proteomes."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

import gpubio
from gpubio import flow
from gpubio_flows import _examples
from gpubio_flows._search import Search, SearchSettings
from gpubio_flows._shared import load, save

Settings = SearchSettings
_DOMAINS_DRAWN = 20_000


def run(settings: Settings, run: flow.Run) -> None:
    search = Search.of(settings, run)
    tables = run.step("tabulate", tabulate, search)
    for name in ("hits.tsv", "domains.tsv", "counts.tsv"):
        run.publish(tables / name)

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


def tabulate(step: flow.Step, search: Search) -> None:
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
    matrix = pd.DataFrame(counts).reindex(search.profiles).fillna(0).astype(int).rename_axis("profile")
    flow.write_table(matrix.reset_index(allow_duplicates=True), step.folder / "counts.tsv")

    profiles = pd.DataFrame({"hits": matrix.sum(axis=1), "proteomes": (matrix > 0).sum(axis=1)}).query("hits > 0")
    save(profiles.sort_values("hits", ascending=False, kind="stable").reset_index(), step.folder / "profiles.json")
    columns = ["proteome", "proteins", "annotated", "hits", "domains"]
    save(pd.DataFrame(summary, columns=columns), step.folder / "proteomes.json")
    save(pd.concat(drawn), step.folder / "drawn.json")


def example(folder: Path) -> dict[str, Any]:
    return _examples.profiles_and_proteomes(folder)
