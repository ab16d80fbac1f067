"""Profile search that grows with its inputs.

An E-value is a P-value times a count, and the counts change with every proteome that is added. So each proteome is
searched once with counts of 1 and no threshold, and `Search.results` applies the counts of the day.
"""

import hashlib
import io
import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
import pandas as pd
from pydantic import Field, PositiveFloat, model_validator

import gpubio
from gpubio import flow
from gpubio_flows._shared import FASTA, PROTEINS, labelled, load, save

_INCLUDED = 0.01  # HMMER's default for --incE and --incdomE
_CUTOFFS = {"ga": "gathering", "tc": "trusted", "nc": "noise"}


class SearchSettings(flow.Settings):
    profiles: Annotated[list[Path], flow.files(".hmm", ".hmm2", ".hmm3", ".lib")]
    """Profile HMMs: a file, a folder, a pattern, or a list of these."""
    proteomes: Annotated[list[Path], flow.files(*PROTEINS)] | None = None
    """Proteins in FASTA, a file for each genome: a folder, a pattern, a file, or a list of these."""
    contigs: Annotated[list[Path], flow.files(".fna", ".contigs", ".gbk", ".gbff", *FASTA)] | None = None
    """Or, or also, genomes as DNA, whose genes are called first."""
    metagenome: bool = False
    """Whether a file of contigs holds many genomes."""
    translation_table: int = 11
    """The contigs' genetic code."""
    evalue: PositiveFloat = 0.01
    """The largest E-value of a protein, as HMMER's -E."""
    domain_evalue: PositiveFloat = 0.01
    """The largest conditional E-value of a domain, as HMMER's --domE."""
    cutoffs: Literal["ga", "tc", "nc"] | None = None
    """Use the profiles' own ga, tc or nc scores in place of those two."""
    search_space: Literal["all", "each"] | Annotated[float, Field(gt=0)] = "all"
    """What E-values count: the proteins of all proteomes, those of each one alone, or a number, as HMMER's -Z."""

    @model_validator(mode="after")
    def _has_one_threshold(self) -> Self:
        if self.cutoffs and (both := self.model_fields_set & {"evalue", "domain_evalue"}):
            raise ValueError(f"{min(both)} and cutoffs set the same threshold. Give only one")
        return self

    @model_validator(mode="after")
    def _has_genomes(self) -> Self:
        if not self.proteomes and not self.contigs:
            raise ValueError("give proteomes, contigs, or both")
        if both := set(self.proteomes or ()) & set(self.contigs or ()):
            raise ValueError(f"{min(both)} is among both the proteomes and the contigs")
        return self

    def genomes(self) -> dict[str, Path]:
        """The file of each, by a short name."""
        return labelled([*(self.proteomes or ()), *(self.contigs or ())])


def proteomes_of(settings: SearchSettings, run: flow.Run) -> dict[str, Path]:
    """Each genome's proteins, as they were given or as they are called."""
    proteomes, contigs = settings.genomes(), set(settings.contigs or ())
    for label, path in proteomes.items():
        if path in contigs:
            name = f"call genes in {path.parent.name}/{path.name}"
            proteomes[label] = run.step(name, call, path, settings.metagenome, settings.translation_table) / "genes.faa"
    return proteomes


def call(step: flow.Step, contigs: Path, metagenome: bool, table: int) -> None:
    genes = gpubio.call_genes(
        contigs, metagenome=metagenome, translation_table=table, workers=step.placement["workers"]
    )
    genes.compute().write(step.folder / "genes.faa")


@dataclass(frozen=True)
class Search:
    """The folders of the steps that searched, and how to judge what they found."""

    library: Path
    found: dict[str, Path]
    evalue: float
    domain_evalue: float
    cutoffs: str | None
    search_space: str | float

    @classmethod
    def of(cls, settings: SearchSettings, proteomes: dict[str, Path], run: flow.Run) -> "Search":
        library = run.step("read the profiles", gather_profiles, settings.profiles, settings.cutoffs)
        found = {
            label: run.step(
                f"search {path.parent.name}/{path.name}", search, proteomes[label], library, settings.cutoffs
            )
            for label, path in settings.genomes().items()
        }
        return cls(library, found, settings.evalue, settings.domain_evalue, settings.cutoffs, settings.search_space)

    @property
    def profiles(self) -> list[str]:
        return list(_read(self.library / "profiles.json"))

    @property
    def proteins(self) -> dict[str, int]:
        return {label: _read(folder / "proteins.json") for label, folder in self.found.items()}

    def results(self) -> Iterator[tuple[str, pd.DataFrame, pd.DataFrame]]:
        """Each proteome's hits and domains, with the rows and values of one hmmsearch on all, or on each."""
        proteins, order = self.proteins, {name: place for place, name in enumerate(self.profiles)}
        for labels in [[label] for label in proteins] if self.search_space == "each" else [list(proteins)]:
            space = sum(map(proteins.__getitem__, labels)) if isinstance(self.search_space, str) else self.search_space
            counts = Counter(name for label in labels for name in self._hits(label, space).query("reported").profile)
            for label in labels:
                domains = load(self.found[label] / "domains.json")
                hits, domains = self._with_domains(self._hits(label, space), domains, space, counts)
                yield label, _in_order(hits, order, label), _in_order(domains, order, label)

    def _hits(self, label: str, space: float) -> pd.DataFrame:
        hits = load(self.found[label] / "hits.json")
        hits[["evalue", "best_evalue"]] *= space
        if self.cutoffs:
            return hits.assign(reported=True)
        return hits.assign(reported=hits.evalue <= self.evalue, included=hits.evalue <= min(self.evalue, _INCLUDED))

    def _with_domains(
        self, hits: pd.DataFrame, domains: pd.DataFrame, space: float, counts: Counter[str]
    ) -> tuple[pd.DataFrame, pd.DataFrame]:
        """A conditional E-value counts the proteins that are reported for its profile."""
        owner = np.repeat(np.arange(len(hits)), hits.reported_domains)
        domains[["i_evalue", "sequence_evalue"]] *= space
        domains["c_evalue"] *= np.array([counts[name] for name in domains.profile], float)
        shown = hits.reported.to_numpy()[owner]
        if not self.cutoffs:
            shown = shown & (domains.c_evalue <= self.domain_evalue).to_numpy()
            domains["included"] = hits.included.to_numpy()[owner] & (domains.c_evalue <= _INCLUDED)
            hits["reported_domains"] = np.bincount(owner[shown], minlength=len(hits))
            hits["included_domains"] = np.bincount(owner[domains.included], minlength=len(hits))
        domains = domains[shown].copy()
        domains["number"] = domains.groupby(owner[shown]).cumcount() + 1
        return hits[hits.reported].drop(columns="reported"), domains


def _in_order(table: pd.DataFrame, order: dict[str, int], label: str) -> pd.DataFrame:
    table.insert(0, "proteome", label)
    return table.sort_values("profile", key=lambda names: names.map(order), kind="stable", ignore_index=True)


def gather_profiles(step: flow.Step, paths: list[Path], cutoffs: str | None) -> None:
    """One store of all the profiles, and a digest of each, by which a search knows those that it has seen."""
    digests, homes = dict[str, str](), dict[str, Path]()

    def checked() -> Iterator[Any]:
        for path in paths:
            for hmm in gpubio.read_profiles(path):
                if hmm.name in homes:
                    raise gpubio.InputError(f'{path}: a profile is named "{hmm.name}", as is one in {homes[hmm.name]}.')
                if cutoffs and getattr(hmm.cutoffs, _CUTOFFS[cutoffs]) is None:
                    raise gpubio.InputError(
                        f'{path}: "{hmm.name}" has no {cutoffs.upper()} cutoffs. Set evalue instead.'
                    )
                if not hmm.alphabet.is_amino():
                    raise gpubio.InputError(
                        f'{path}: "{hmm.name}" is for nucleotides, but this flow searches proteins.'
                    )
                hmm.write(content := io.BytesIO(), binary=True)
                digests[hmm.name], homes[hmm.name] = hashlib.sha256(content.getvalue()).hexdigest()[:16], path
                yield hmm

    gpubio.read_profiles(checked(), store=step.folder / "profiles.zarr")
    (step.folder / "profiles.json").write_text(json.dumps(digests))


def search(step: flow.Step, proteome: Path, library: Path, cutoffs: str | None) -> None:
    """One proteome's P-values. Only the profiles that it has not met are searched."""
    digests = _read(library / "profiles.json")
    earlier = step.earlier if step.unchanged(proteome) else None
    met = set(_read(earlier / "met.json") if earlier else ())
    known = {name for name, digest in digests.items() if digest in met}
    parts: dict[str, list[pd.DataFrame]] = {"hits": [], "domains": []}
    if earlier:
        for name, tables in parts.items():
            table = load(earlier / f"{name}.json")
            tables.append(table[table.profile.isin(known)])
    proteins = gpubio.read_sequences(proteome)
    if len(known) < len(digests):
        profiles: Any = gpubio.read_profiles(library / "profiles.zarr")
        profiles = (hmm for hmm in profiles if hmm.name not in known) if known else profiles
        thresholds: dict[str, Any] = {"cutoffs": cutoffs} if cutoffs else {"E": 1, "domE": 1}
        results = gpubio.hmmsearch(profiles, proteins, Z=1, domZ=1, **thresholds, **step.placement).compute()
        for name, tables in parts.items():
            tables.append(getattr(results, name))
    for name, tables in parts.items():
        save(pd.concat(tables), step.folder / f"{name}.json")
    (step.folder / "proteins.json").write_text(json.dumps(len(proteins)))
    (step.folder / "met.json").write_text(json.dumps(list(digests.values())))


def file_names(families: list[str]) -> dict[str, str]:
    """Names that any file system takes, and tells apart."""
    files, taken = dict[str, str](), {"families"}
    for family in families:
        name = re.sub(r"[^A-Za-z0-9_.-]|^[.-]", "_", family)[:100]
        while name.lower() in taken:
            name += f"_{len(files) + 1}"
        files[family] = name
        taken.add(name.lower())
    return files


def _read(path: Path) -> Any:
    return json.loads(path.read_text())
