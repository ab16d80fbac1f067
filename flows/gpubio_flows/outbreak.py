"""Compare new genomes with all earlier ones, and report the clusters within a number of SNPs."""

import hashlib
import json
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
from Bio.Seq import Seq
from Bio.SeqRecord import SeqRecord
from numpy.typing import NDArray
from pydantic import Field, NonNegativeInt, model_validator

import gpubio
from gpubio import flow
from gpubio_flows import _examples
from gpubio_flows._shared import FASTA, labelled, load, save, some

_CLUSTERS_DRAWN, _MEMBERS_DRAWN, _PAIRS_AT_ONCE = 6, 15, 1 << 20


class Settings(flow.Settings):
    genomes: Annotated[list[Path], flow.files(*FASTA, ".fna", ".afa", ".aln", ".phy", ".nex", ".sto", ".vcf")]
    """Genomes aligned to one reference, any number to a FASTA or VCF: a folder, a pattern, a file, or a list."""
    max_snps: NonNegativeInt
    """Genomes that differ at no more sites than this are linked, and a chain of links is a cluster."""
    max_missing: float = Field(0.5, ge=0, lt=1)
    """Leave out a genome with a greater share of sites that are not A, C, G or T, since it is close to everything."""
    thresholds: list[NonNegativeInt] = Field(default_factory=list)
    """More numbers of SNPs to cluster at. Each gives genomes.tsv a column."""
    mask: flow.File | None = None
    """A BED file of sites to leave out, such as repeats."""
    reference: flow.File | None = None
    """The reference as FASTA, for a VCF among other files, or for a mask of several contigs."""
    all_letters: bool = False
    """Count any two different letters, gaps and N too, as snp-dists -a does."""
    molten: bool = False
    """Also write the SNPs between all genomes to molten.tsv, as snp-dists -m does."""
    spanning_tree: bool = True
    """Write and draw the minimum spanning tree of each cluster, at the greatest threshold."""

    @model_validator(mode="after")
    def _has_one_set_of_sites(self) -> Self:
        if len(self.genomes) > 1 and not self.reference and any(".vcf" in path.suffixes for path in self.genomes):
            raise ValueError("a VCF has only the sites that vary, so to compare it with other files, give reference")
        return self


def run(settings: Settings, run: flow.Run) -> None:
    files = labelled(settings.genomes)
    surveys = {label: run.step(f"read {label}", survey, path, settings.reference) for label, path in files.items()}
    roster = run.step("list the genomes", enrol, surveys, files, settings.max_missing) / "genomes.json"
    # Earlier counts are reused whatever a step's files hold, so the mask is also given by its digest.
    counting: dict[str, Any] = {
        "model": "snp-all" if settings.all_letters else "snp",
        "mask": settings.mask,
        "reference": settings.reference,
    }
    counting["mask_digest"] = settings.mask and hashlib.sha256(settings.mask.read_bytes()).hexdigest()
    linked = run.step("compare", compare, roster, files, max([settings.max_snps, *settings.thresholds]), counting)
    clustered = run.step("cluster", cluster, roster, linked / "pairs.npy", settings.max_snps, settings.thresholds)
    for name in ("genomes.tsv", "clusters.tsv", "pairs.tsv"):
        run.publish(clustered / name)
    if settings.molten:
        run.publish(run.step("list all distances", melt, roster, files, counting) / "molten.tsv")

    genomes, clusters = load(clustered / "genomes.json"), load(clustered / "clusters.json")
    seen = run.previous / "seen.json" if run.previous else None
    new = genomes[~genomes.digest.isin(json.loads(seen.read_text()) if seen and seen.exists() else [])]
    new = new.drop(columns="digest").sort_values("cluster_size", ascending=False, kind="stable")
    flow.write_table(new, run.folder / "new.tsv")
    (run.folder / "seen.json").write_text(json.dumps(genomes.digest.tolist()))
    alerts = int((new.cluster_size > 1).sum())
    flow.log.info(f"new genomes: {len(new):,}, of which in clusters: {alerts:,}")

    run.report.facts(
        {
            "new genomes": len(new),
            "new in clusters": alerts,
            "all genomes": len(genomes),
            f"clusters within {settings.max_snps:,} SNPs": len(clusters),
            "left out": (~genomes.compared).sum(),
        }
    )
    run.report.heading("New since the last run")
    run.report.table(new.drop(columns="compared"))
    run.report.heading("Clusters")
    clusters["new"] = clusters.cluster.map(new.cluster.value_counts()).fillna(0).astype(int)
    run.report.table(clusters.sort_values(["new", "genomes"], ascending=False, kind="stable"))
    members = genomes[genomes.cluster_size > 1]
    latest = members.cluster[::-1].drop_duplicates().head(_CLUSTERS_DRAWN)
    members = members[members.cluster.isin(latest)].groupby("cluster").tail(_MEMBERS_DRAWN)
    if settings.spanning_tree:
        spanned = run.step("span the clusters", span, roster, linked / "pairs.npy")
        run.publish(spanned / "spanning_tree.tsv")
        _draw_links(run, load(spanned / "links.json"), genomes[genomes.cluster_size > 1])
    if len(members):
        homes = {label: files[label] for label in members.file}
        _draw(run, run.step("look closer", look_closer, members.genome.tolist(), homes, counting), members)


def _draw_links(run: flow.Run, links: pd.DataFrame, members: pd.DataFrame) -> None:
    if len(links):
        groups = members.set_index("genome").cluster.to_dict()
        run.report.heading("Minimum spanning trees")
        run.report.figure(
            "The fewest SNPs that link each cluster", lambda: gpubio.plot.spanning_tree(links, groups=groups)
        )


def _draw(run: flow.Run, folder: Path, members: pd.DataFrame) -> None:
    matrix, groups = gpubio.read_distances(folder / "snps.zarr"), members.set_index("genome").cluster.to_dict()
    run.report.heading("The latest clusters")
    caption = f"Up to {_MEMBERS_DRAWN} genomes of the last {_CLUSTERS_DRAWN} clusters to grow, joined by their SNPs"
    run.report.figure(caption, lambda: gpubio.plot.tree(folder / "tree.nwk", groups=groups))
    run.report.figure("SNPs between them", lambda: gpubio.plot.heatmap(matrix))


def survey(step: flow.Step, path: Path, reference: Path | None) -> None:
    """A digest of each genome, by which it is known wherever it moves, and how much of it is missing."""
    rows = []
    for name, bases in gpubio.alignment(path, "DNA", reference=reference).items():
        letters = bases.encode()
        digest = hashlib.sha256(f"{name}\n".encode() + letters).hexdigest()[:32]
        rows.append((name, digest, len(letters), len(letters.translate(None, b"ACGT")) / len(letters)))
    (step.folder / "rows.json").write_text(json.dumps(rows))


def enrol(step: flow.Step, surveys: dict[str, Path], files: dict[str, Path], max_missing: float) -> None:
    rows = [
        (label, *row) for label, folder in surveys.items() for row in json.loads((folder / "rows.json").read_text())
    ]
    genomes = pd.DataFrame(rows, columns=["file", "genome", "digest", "sites", "missing"])
    usual = genomes.sites.mode()[0]
    for row in genomes[genomes.sites != usual].itertuples():
        cause = f'"{row.genome}" has {row.sites:,} sites, but other genomes have {usual:,}'
        raise gpubio.InputError(f"{files[row.file]}: {cause}. All must be aligned to one reference.")
    for row in genomes[genomes.genome.duplicated()].itertuples():
        first = files[genomes.file[genomes.genome == row.genome].iloc[0]]
        raise gpubio.InputError(f'{files[row.file]}: the name "{row.genome}" is already used in {first}.')
    genomes["compared"] = genomes.missing <= max_missing
    if poor := genomes.genome[~genomes.compared].tolist():
        flow.log.warning(f"left out, with over {max_missing:.0%} of their sites missing: {some(poor)}.")
    save(genomes.drop(columns="sites"), step.folder / "genomes.json")


def compare(step: flow.Step, roster: Path, files: dict[str, Path], max_snps: int, counting: dict[str, Any]) -> None:
    """A row for each link: the two genomes' places in the roster, and their SNPs.

    Links between genomes that were compared before are kept, since a SNP count depends on its two genomes alone.
    """
    genomes = load(roster).query("compared")
    found, known = [np.empty((0, 3), np.int32)], list[str]()
    if earlier := step.earlier:
        before, pairs = load(earlier / "compared.json"), np.load(earlier / "pairs.npy")
        places = np.full(before.place.max() + 1 if len(before) else 0, -1)
        places[before.place] = _places(genomes.digest, before.digest)
        pairs[:, :2], known = places[pairs[:, :2]], before.digest.tolist()
        found.append(pairs[(pairs[:, :2] >= 0).all(axis=1)])
    old, new = genomes[genomes.digest.isin(known)], genomes[~genomes.digest.isin(known)]
    flow.log.info(f"genomes to compare: {len(new):,}, with each other and with {len(old):,} earlier")
    if len(new):
        rows = _alignment(new, files, counting)
        for columns in [None, _alignment(old, files, counting)] if len(old) else [None]:
            close = gpubio.close_pairs(
                rows, max_snps, model=counting["model"], against=columns, **step.placement
            ).compute()
            ends = [_places(genomes.genome, close[side]) for side in ("sequence_a", "sequence_b")]
            found.append(np.column_stack([*ends, close.distance]).astype(np.int32))
    pairs = np.concatenate(found)
    pairs[:, :2].sort(axis=1)
    np.save(step.folder / "pairs.npy", pairs[np.lexsort((pairs[:, 1], pairs[:, 0]))])
    save(genomes[["digest"]].reset_index(names="place"), step.folder / "compared.json")


def _places(column: pd.Series, values: pd.Series) -> NDArray[np.int64]:
    """The roster's row for each value, or -1."""
    return np.append(column.index, -1)[pd.Index(column).get_indexer(values)]


def _alignment(genomes: pd.DataFrame, files: dict[str, Path], counting: dict[str, Any]) -> gpubio.Alignment:
    return _read(set(genomes.genome), [files[label] for label in genomes.file.unique()], counting)


def _read(names: set[str], paths: list[Path], counting: dict[str, Any]) -> gpubio.Alignment:
    """Holds one file at a time."""
    files = (gpubio.alignment(path, "DNA", mask=counting["mask"], reference=counting["reference"]) for path in paths)
    rows = (row for file in files for row in file.items())
    return gpubio.alignment((SeqRecord(Seq(bases), name) for name, bases in rows if name in names), "DNA")


def melt(step: flow.Step, roster: Path, files: dict[str, Path], counting: dict[str, Any]) -> None:
    if not len(genomes := load(roster).query("compared")):
        raise gpubio.InputError("every genome is left out, so molten has nothing to list. Raise max_missing.")
    aligned, path = _alignment(genomes, files, counting), step.folder / "molten.tsv"
    gpubio.write_distances(aligned, path, model=counting["model"], format="molten", **step.placement)


def _pair_table(count: int, pairs: NDArray[np.int32]) -> pd.DataFrame:
    """Each genome is first linked to itself, so that all are there, in the roster's order."""
    alone = np.arange(count, dtype=np.int32)[:, None] * np.array([1, 1, 0], np.int32)
    return pd.DataFrame(np.concatenate([alone, pairs]), columns=["sequence_a", "sequence_b", "distance"])


def span(step: flow.Step, roster: Path, links: Path) -> None:
    names = load(roster).genome.to_numpy(object)
    tree = gpubio.spanning_tree(_pair_table(len(names), np.load(links))).compute()
    tree = tree.assign(sequence_a=names[tree.sequence_a], sequence_b=names[tree.sequence_b])
    flow.write_table(tree.set_axis(["genome_a", "genome_b", "snps"], axis=1), step.folder / "spanning_tree.tsv")
    save(tree, step.folder / "links.json")


def cluster(step: flow.Step, roster: Path, links: Path, max_snps: int, thresholds: list[int]) -> None:
    """A cluster is named after its first genome, so it keeps its name as later ones join it."""
    genomes, pairs = load(roster), np.load(links)
    firsts = gpubio.clusters(_pair_table(len(genomes), pairs), [max_snps, *thresholds]).compute()
    names, first, pairs = genomes.genome.to_numpy(object), firsts[max_snps].to_numpy(), pairs[pairs[:, 2] <= max_snps]
    others = {f"cluster_{level}": firsts[level].to_numpy() for level in sorted(thresholds)}
    genomes = genomes.assign(**{key: np.where(np.bincount(x)[x] > 1, names[x], "") for key, x in others.items()})
    sizes = np.bincount(first)[first]
    genomes = genomes.assign(cluster=np.where(sizes > 1, names[first], ""), cluster_size=sizes)

    # Each genome's least of SNPs and place, as one number.
    none, snps = np.iinfo(np.int64).max, pairs[:, 2].astype(np.int64) << 32
    nearest = np.full(len(genomes), none)
    for own, other in ((0, 1), (1, 0)):
        np.minimum.at(nearest, pairs[:, own], snps + pairs[:, other])
    linked = nearest < none
    genomes["nearest"] = np.where(linked, names[np.where(linked, nearest & 0xFFFFFFFF, 0)], "")
    genomes["snps"] = np.where(linked, nearest >> 32, np.nan)
    columns = ["genome", "file", "cluster", "cluster_size", "nearest", "snps", "missing", "compared"]
    genomes = genomes[[*columns, *others, "digest"]]
    clusters = genomes[linked].groupby("cluster", sort=False).agg(genomes=("genome", "size"), last=("genome", "last"))
    clusters = clusters.reset_index().sort_values("genomes", ascending=False, kind="stable")

    parts = np.array_split(pairs, len(pairs) // _PAIRS_AT_ONCE + 1)
    tables = (pd.DataFrame({"genome_a": names[x[:, 0]], "genome_b": names[x[:, 1]], "snps": x[:, 2]}) for x in parts)
    flow.write_table(tables, step.folder / "pairs.tsv")
    flow.write_table(genomes.drop(columns="digest"), step.folder / "genomes.tsv")
    flow.write_table(clusters, step.folder / "clusters.tsv")
    save(genomes, step.folder / "genomes.json")
    save(clusters, step.folder / "clusters.json")


def look_closer(step: flow.Step, names: list[str], files: dict[str, Path], counting: dict[str, Any]) -> None:
    aligned = _read(set(names), list(files.values()), counting)
    gpubio.write_distances(aligned, step.folder / "snps.zarr", model=counting["model"], **step.placement)
    options: dict[str, Any] = {"midpoint": True, "negative_branches": False, "replace_undefined": aligned.sites}
    gpubio.write_trees(step.folder / "snps.zarr", step.folder / "tree.nwk", **options)


def example(folder: Path) -> dict[str, Any]:
    return _examples.isolates(folder) | {"thresholds": [2, 12]}
