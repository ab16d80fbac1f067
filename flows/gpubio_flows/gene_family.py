"""Collect a family's domains from proteomes, align them, and build their tree."""

import json
import re
from collections import defaultdict
from pathlib import Path
from typing import Any, Self

import pandas as pd
from pydantic import Field, NonNegativeFloat, model_validator

import gpubio
from gpubio import flow
from gpubio_flows import _examples
from gpubio_flows._search import Search, SearchSettings, file_names, proteomes_of
from gpubio_flows._shared import load, save, some
from gpubio_flows._trees import TreeSettings, align, build_tree

_FAMILIES_DRAWN = 5
_MEMBER = ["name", "proteome", "sequence", "env_from", "env_to", "coverage", "score", "i_evalue", "c_evalue"]


class Settings(TreeSettings, SearchSettings):
    min_coverage: float = Field(0.5, ge=0, le=1)
    """The least share of its profile that a domain must span. Each profile is a family."""
    replace_undefined: NonNegativeFloat | None = 3.0
    """A distance for pairs that have none, such as two halves of the domain."""

    @model_validator(mode="after")
    def _is_for_proteins(self) -> Self:
        gpubio.distance({"a": "MEFL", "b": "MEFI"}, model=self.distance_model())  # plans, and computes nothing
        return self


def run(settings: Settings, run: flow.Run) -> None:
    proteomes = proteomes_of(settings, run)
    search = Search.of(settings, proteomes, run)
    pieces = {
        label: run.step(f"cut domains from {label}", cut, path, search.found[label] / "domains.json")
        for label, path in proteomes.items()
    }
    chosen = run.step("choose members", choose, search, pieces, settings.min_coverage)
    run.publish(chosen / "members.tsv")
    families = load(chosen / "families.json")
    run.report.facts({"proteomes": len(pieces), "families": len(families), "members": families.members.sum()})
    run.report.table(families.drop(columns="file"))
    are_many = (families.members > 2).sum() > _FAMILIES_DRAWN
    note = f" (only the {_FAMILIES_DRAWN} largest families are drawn)" if are_many else ""
    if few := families.family[families.members.between(1, 2)].tolist():
        flow.log.warning(f"no tree is built from fewer than three members: {some(few)}.")

    for place, (family, members, _, file) in enumerate(families.query("members > 0").itertuples(index=False)):
        run.publish(chosen / f"{file}.faa")
        if members < 3:
            continue
        aligned = run.step(f"align {family}", align, [chosen / f"{file}.faa"], settings.preset, "protein")
        tree = run.step(f"tree of {family}", build_tree, aligned / "aligned.afa", settings.recipe(), "protein")
        run.publish(aligned / "aligned.afa", f"{file}.afa")
        run.publish(tree / "tree.nwk", f"{file}.nwk")
        if place < _FAMILIES_DRAWN:
            homes = load(chosen / f"{file}.json").set_index("name").proteome.to_dict()
            _describe(run.report, family, aligned / "aligned.afa", tree / "tree.nwk", homes, note)


def _describe(report: flow.Report, family: str, aligned: Path, tree: Path, homes: dict[str, str], note: str) -> None:
    report.heading(family)
    report.figure(f"Tree, coloured by proteome{note}", lambda: gpubio.plot.tree(tree, groups=homes))
    report.figure("Alignment", lambda: gpubio.plot.alignment(aligned))


def cut(step: flow.Step, proteome: Path, domains: Path) -> None:
    """The residues of every envelope, whatever its E-value, since that changes as proteomes are added."""
    spans = defaultdict(list)
    for name, start, end in load(domains)[["sequence", "env_from", "env_to"]].itertuples(index=False):
        spans[name].append((start, end))
    residues, met = dict[str, str](), set[str | None]()
    for record in gpubio.read_sequences(proteome):
        if record.id in met:
            raise gpubio.InputError(f'{proteome}: several proteins are named "{record.id}". Give each its own name.')
        for start, end in spans.get(record.id, ()):
            residues[f"{record.id}/{start}-{end}"] = str(record.seq)[start - 1 : end].rstrip("*")
            met.add(record.id)
    (step.folder / "residues.json").write_text(json.dumps(residues))


def choose(step: flow.Step, search: Search, pieces: dict[str, Path], min_coverage: float) -> None:
    tables = []
    for label, _, domains in search.results():
        residues = json.loads((pieces[label] / "residues.json").read_text())
        domains["coverage"] = (domains.hmm_to - domains.hmm_from + 1) / domains.profile_length
        domains = domains[domains.coverage >= min_coverage]
        spans = [f"{row.sequence}/{row.env_from}-{row.env_to}" for row in domains.itertuples()]
        prefix = re.sub(r"\s", "_", label)  # a FASTA name ends at a blank
        domains = domains.assign(name=[f"{prefix}|{span}" for span in spans], residues=[residues[x] for x in spans])
        tables.append(domains.drop_duplicates(["profile", "name"]))
    members = pd.concat(tables).rename(columns={"profile": "family"})
    flow.write_table(members[["family", *_MEMBER]], step.folder / "members.tsv")

    by_family, files, rows = dict(list(members.groupby("family"))), file_names(search.profiles), []
    for family, file in files.items():
        own = by_family.get(family, members[:0])
        rows.append((family, len(own), own.proteome.nunique(), file))
        if len(own):
            fasta = "".join(f">{name}\n{text}\n" for name, text in zip(own["name"], own.residues, strict=True))
            (step.folder / f"{file}.faa").write_text(fasta, encoding="utf-8", errors="replace")
            save(own[["name", "proteome"]], step.folder / f"{file}.json")
    families = pd.DataFrame(rows, columns=["family", "members", "proteomes", "file"])
    save(families.sort_values("members", ascending=False, kind="stable"), step.folder / "families.json")


def example(folder: Path) -> dict[str, Any]:
    return _examples.profiles_and_proteomes(folder, ("KR", "LuxC"))
