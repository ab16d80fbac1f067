"""Find single-copy markers in genomes, align and concatenate them, and build the species tree."""

import json
import re
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from Bio.SeqIO.FastaIO import SimpleFastaParser
from pydantic import Field, PositiveFloat, ValidationError, model_validator
from pydantic_core import InitErrorDetails

import gpubio
from gpubio import flow
from gpubio_flows import _examples
from gpubio_flows._search import Search, SearchSettings, file_names, proteomes_of
from gpubio_flows._shared import load, save, some
from gpubio_flows._trees import TreeSettings, align, build_tree

_FEWEST_GENOMES = 3


class Settings(TreeSettings, SearchSettings):
    evalue: PositiveFloat = 1e-10
    """The largest E-value of a protein. Each profile is a marker."""
    search_space: Literal["all", "each"] | PositiveFloat = "each"
    """What E-values count: the proteins of each genome alone, those of all, or a number."""
    min_coverage: float = Field(0.5, ge=0, le=1)
    """The least share of a marker's profile that a protein must match."""
    copies: Literal["drop", "best"] = "drop"
    """If a genome has several copies of a marker: drop them all, or take the best."""
    min_markers: float = Field(0.3, ge=0, le=1)
    """A genome with a smaller share of the markers is left out."""
    min_genomes: float = Field(0.5, ge=0, le=1)
    """A marker that a smaller share of the remaining genomes has is left out."""
    preset: Literal["profile", "default", "accurate", "clustalw"] = "profile"  # type: ignore[assignment]
    """How to align: to the marker's profile, as hmmalign does, or with a preset of gpubio align."""
    max_gaps: float = Field(0.5, ge=0, le=1)
    """A column with a greater share of gaps, among the genomes that have its marker, is trimmed."""
    model: str = "lg"
    """The distance between proteins, as in gpubio dnadist."""

    @model_validator(mode="after")
    def _is_for_proteins(self) -> Self:
        gpubio.distance({"a": "MEFL", "b": "MEFI"}, model=self.distance_model())  # plans, and computes nothing
        return self

    @model_validator(mode="after")
    def _has_its_outgroup(self) -> Self:
        names = list(tip_names(self.genomes()).values())
        if absent := [name for name in self.outgroups() if name not in names]:
            cause = ValueError(f'the outgroup "{absent[0]}" is not among the genomes, which are {some(names)}')
            mistake = InitErrorDetails(type="value_error", loc=("outgroup",), input=self.outgroup, ctx={"error": cause})
            raise ValidationError.from_exception_data("Settings", [mistake])  # so that its line is given
        return self

    def outgroups(self) -> list[str]:
        return [self.outgroup] if isinstance(self.outgroup, str) else self.outgroup or []


def tip_names(genomes: dict[str, Path]) -> dict[str, str]:
    """Each genome's name in the alignment and the tree. A FASTA name ends at a blank."""
    names = {label: re.sub(r"\s", "_", label) for label in genomes}
    if len(set(names.values())) < len(names):
        raise ValueError("two genomes' names differ only in blanks and underscores. Rename one")
    return names


def run(settings: Settings, run: flow.Run) -> None:
    proteomes, genomes = proteomes_of(settings, run), settings.genomes()
    search = Search.of(settings, proteomes, run)
    pieces = {
        label: run.step(f"take hits from {label}", take, path, search.found[label] / "hits.json")
        for label, path in proteomes.items()
    }
    limits = settings.min_coverage, settings.copies, settings.min_markers, settings.min_genomes
    chosen = run.step("choose markers", choose, search, pieces, genomes, *limits, settings.outgroups())
    summary, aligned = load(chosen / "genomes.json"), {}
    for file in json.loads((chosen / "markers.json").read_text()):
        members, name = chosen / f"{file}.faa", f"align {file}"
        if settings.preset == "profile":
            aligned[file] = run.step(name, align_to_profile, members, chosen / f"{file}.hmm") / "aligned.afa"
        else:
            aligned[file] = run.step(name, align, [members], settings.preset, "protein") / "aligned.afa"
        run.publish(aligned[file], f"alignments/{file}.afa")
    tips = summary.genome[summary.used].tolist()
    joined = run.step("concatenate", concatenate, aligned, tips, settings.max_gaps, settings.model)
    whole = joined / "concatenated.afa"
    tree = run.step("build the tree", build_tree, whole, settings.recipe(), "protein") / "tree.nwk"
    matrix = run.step("write distances", measure, whole, settings.distance_model()) / "distances.tsv"
    for path in (tree, whole, joined / "partitions.txt", matrix, chosen / "markers.tsv", chosen / "genomes.tsv"):
        run.publish(path)

    parts = load(joined / "parts.json")
    facts = {"genomes": len(tips), "markers": len(parts), "columns": parts.kept.sum(), "model": settings.model}
    run.report.facts(facts | {"bootstrap": settings.bootstrap})
    run.report.heading("Species tree")
    caption = "With bootstrap support, in percent" if settings.bootstrap else "Without support"
    run.report.figure(caption, lambda: gpubio.plot.tree(tree))
    run.report.heading("Genomes")
    run.report.table(summary.sort_values("markers", kind="stable"))
    run.report.heading("Markers")
    run.report.table(parts)


def take(step: flow.Step, proteome: Path, hits: Path) -> None:
    """The residues of every protein with a hit, whatever its E-value, so that a new threshold reads no proteome."""
    wanted, residues = set(load(hits).sequence), dict[str | None, str]()
    for record in gpubio.read_sequences(proteome):
        if record.id in residues:
            raise gpubio.InputError(f'{proteome}: several proteins are named "{record.id}". Give each its own name.')
        if record.id in wanted:
            residues[record.id] = str(record.seq).rstrip("*")
    (step.folder / "residues.json").write_text(json.dumps(residues))


def _markers_in(hits: pd.DataFrame, domains: pd.DataFrame, min_coverage: float) -> pd.DataFrame:
    """A row for each marker that a genome has, with its best protein. A protein counts only for its best marker."""
    nodes: dict[tuple[str, str], set[int]] = {}
    for row in domains.itertuples():
        nodes.setdefault((row.profile, row.sequence), set()).update(range(row.hmm_from, row.hmm_to + 1))
    matched = [len(nodes.get(pair, ())) for pair in zip(hits.profile, hits.sequence, strict=True)]
    hits = hits.assign(coverage=np.array(matched, float) / hits.profile_length)
    best = gpubio.best_hits(hits[hits.coverage >= min_coverage]).sort_values("score", ascending=False, kind="stable")
    best["copies"] = best.groupby("profile").sequence.transform("size")
    columns = ["profile", "copies", "sequence", "score", "evalue", "coverage"]
    return best.drop_duplicates("profile")[columns].rename(columns={"profile": "marker"})


def choose(
    step: flow.Step,
    search: Search,
    pieces: dict[str, Path],
    genomes: dict[str, Path],
    min_coverage: float,
    copies: str,
    min_markers: float,
    min_genomes: float,
    outgroup: list[str],
) -> None:
    tips, files, tables = tip_names(genomes), file_names(search.profiles), []
    for label, hits, domains in search.results():
        if (own := _markers_in(hits, domains, min_coverage)).empty:
            raise gpubio.InputError(
                f"{genomes[label]}: it has none of the {len(files):,} markers, in {search.proteins[label]:,} proteins. "
                "Leave it out, or relax evalue or min_coverage."
            )
        residues = json.loads((pieces[label] / "residues.json").read_text())
        tables.append(own.assign(genome=tips[label], residues=own.sequence.map(residues)))
    found = pd.concat(tables, ignore_index=True)
    found["used"] = (found.copies == 1) | (copies == "best")
    summary = pd.DataFrame({"genome": list(tips.values()), "proteins": list(search.proteins.values())})
    summary["markers"] = summary.genome.map(found.groupby("genome").used.sum())
    summary["repeated"] = summary.genome.map((found.copies > 1).groupby(found.genome).sum())

    found["used"] &= found.genome.isin(summary.genome[summary.markers >= min_markers * len(files)])
    needed = max(min_genomes * found.genome[found.used].nunique(), _FEWEST_GENOMES)
    found["used"] &= found.groupby("marker").used.transform("sum") >= needed
    summary["used"] = summary.genome.isin(found.genome[found.used])
    markers = [name for name in files if name in set(found.marker[found.used])]
    if not markers:
        raise gpubio.InputError(
            f"no marker is single in {np.ceil(needed):.0f} genomes that each have {min_markers:.0%} of the markers. "
            "Lower min_markers or min_genomes, or set copies: best."
        )
    for path, row in zip(genomes.values(), summary.itertuples(), strict=True):
        if not row.used and row.genome in outgroup:
            raise gpubio.InputError(f"{path}: this outgroup has too few markers: {row.markers} of {len(files):,}.")
    if few := summary.genome[~summary.used].tolist():
        flow.log.warning(f"left out for having too few markers: {some(few)}.")
    if rare := [name for name in files if name not in markers]:
        flow.log.warning(f"left out as single in too few genomes: {some(rare)}.")

    hmms = gpubio.hmmfetch(search.library / "profiles.zarr", markers)
    for marker, hmm in zip(markers, hmms, strict=True):
        members = found[found.used & (found.marker == marker)]
        _write_fasta(step.folder / f"{files[marker]}.faa", dict(zip(members.genome, members.residues, strict=True)))
        with (step.folder / f"{files[marker]}.hmm").open("wb") as file:
            hmm.write(file)
    (step.folder / "markers.json").write_text(json.dumps([files[marker] for marker in markers]))
    columns = ["genome", "marker", "copies", "used", "sequence", "score", "evalue", "coverage"]
    flow.write_table(found[columns], step.folder / "markers.tsv")
    flow.write_table(summary, step.folder / "genomes.tsv")
    save(summary, step.folder / "genomes.json")


def align_to_profile(step: flow.Step, members: Path, profile: Path) -> None:
    aligned = gpubio.hmmalign(profile, members, workers=step.placement["workers"]).compute()
    _write_fasta(step.folder / "aligned.afa", aligned.match_columns())


def concatenate(step: flow.Step, aligned: dict[str, Path], tips: list[str], max_gaps: float, model: str) -> None:
    """A genome that lacks a marker has gaps there."""
    blocks, parts, start, row_of = [], [], 1, {tip: row for row, tip in enumerate(tips)}
    for marker, path in aligned.items():
        with path.open(encoding="utf-8") as file:
            rows = {title.split()[0]: text.upper() for title, text in SimpleFastaParser(file)}
        letters = np.array([np.frombuffer(text.encode(), np.uint8) for text in rows.values()])
        kept = letters[:, (letters == ord("-")).mean(axis=0) <= max_gaps]
        blocks.append(np.full((len(tips), kept.shape[1]), ord("-"), np.uint8))
        blocks[-1][[row_of[name] for name in rows]] = kept
        parts.append((marker, len(rows), letters.shape[1], kept.shape[1], start, (start := start + kept.shape[1]) - 1))
    if start == 1:
        raise gpubio.InputError(f"every column has more gaps than max_gaps, {max_gaps}.")
    whole = {tip: row.tobytes().decode() for tip, row in zip(tips, np.hstack(blocks), strict=True)}
    _write_fasta(step.folder / "concatenated.afa", whole)
    table = pd.DataFrame(parts, columns=["marker", "genomes", "columns", "kept", "first", "last"]).query("kept > 0")
    matrix = model.upper() if model.lower() in ("jtt", "wag") else "LG"
    lines = (f"{matrix}, {marker} = {first}-{last}\n" for marker, *_, first, last in table.itertuples(index=False))
    (step.folder / "partitions.txt").write_text("".join(lines))
    save(table, step.folder / "parts.json")


def measure(step: flow.Step, aligned: Path, model: gpubio.DistanceModel) -> None:
    alignment = gpubio.alignment(aligned, "protein")
    gpubio.write_distances(alignment, step.folder / "distances.tsv", model=model, **step.placement)


def _write_fasta(path: Path, sequences: dict[str, str]) -> None:
    path.write_text("".join(f">{name}\n{text}\n" for name, text in sequences.items()), "utf-8", "replace")


def example(folder: Path) -> dict[str, Any]:
    """Four real profiles, whose consensus evolves along a known tree. Each genome of clade b lacks one marker."""
    rng, letters = np.random.default_rng(1), np.array(list("ACDEFGHIKLMNPQRSTVWY"))
    markers = ("PF02826", "Thioesterase", "KR", "LuxC")
    settings = _examples.profiles_and_proteomes(folder, markers)
    for real in (folder / "proteomes").iterdir():
        real.unlink()

    def evolve(proteins: list[Any], name: str, change: float) -> None:
        proteins = [np.where(rng.random(len(x)) < change, rng.choice(letters, len(x)), x) for x in proteins]
        if name != "outgroup" and len(name) < 3:
            for branch in "12" if name else "ab":
                evolve(proteins, name + branch, 0.05)
            return
        lost = int(name[1:]) % len(proteins) if name.startswith("b") else None
        genes = [x for number, x in enumerate(proteins) if number != lost] + list(rng.choice(letters, (20, 200)))
        _write_fasta(
            folder / "proteomes" / f"simulated_{name}.faa", {f"gene{n}": "".join(x) for n, x in enumerate(genes)}
        )

    hmms = (hmm for name in markers for hmm in gpubio.read_profiles(folder / "profiles" / f"{name}.hmm"))
    ancestor = [np.array(list(str(hmm.consensus).upper())) for hmm in hmms]
    evolve(ancestor, "", 0.08)
    evolve(ancestor, "outgroup", 0.2)
    return settings | {"outgroup": ["simulated_outgroup"]}
