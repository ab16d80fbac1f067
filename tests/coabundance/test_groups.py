"""What is reported of groups, and a search as one job."""

from pathlib import Path

import dask
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import gpubio
from gpubio import InputError
from gpubio.coabundance.species import centres, plan, seeding
from tests.cluster.conftest import local_default, stock_cluster  # noqa: F401
from tests.coabundance.samples import as_text, community

COUNTS, LABELS = community(600, 60, species=3)
GROUPS = gpubio.species(COUNTS, min_genes=10)


def members(groups, name):
    return groups[name].index.str[4:].astype(int).to_numpy()


def test_a_search_is_one_lazy_job_that_can_stand_for_its_groups():
    def counted(graph, keys, **options):
        jobs.append(keys)
        return dask.get(graph, keys)

    jobs = []
    with dask.config.set(scheduler=counted):
        search = gpubio.species(COUNTS, min_genes=10)
        largest, near = search.query("genes > 50").head(2), gpubio.correlate(COUNTS, against=search, top=1)
        assert not jobs and isinstance(largest, gpubio.GroupSearch)
        two, pairs, groups = dask.compute(largest, near, search)
        assert len(jobs) == 1 and list(two) == list(groups)[:2] == ["CAG1", "CAG2"]
        assert search.genes.equals(groups.genes) and search.summary.equals(groups.summary) and len(jobs) == 2
    assert pairs.equals(gpubio.correlate(COUNTS, against=groups, top=1).compute())
    assert search.persist().head(2).compute().genes.equals(two.genes)
    assert groups.group_of(groups["CAG2"].index[3]) == "CAG2" and groups.group_of("none") is None
    assert len(gpubio.correlate(COUNTS, against=search.head(0)).compute()) == 0


def test_abundance_is_the_mean_of_the_core_genes_as_they_were_read():
    table = gpubio.read_table(COUNTS).normalise(gene_lengths=np.arange(600) + 300, depth=True, transform="log")
    groups = gpubio.species(table, min_genes=10).compute()
    for name in groups:
        core = members(groups, name)[groups[name]["class"] == "core"]
        np.testing.assert_allclose(groups.abundance.loc[name], COUNTS[core].mean(axis=0), rtol=1e-12)
    assert len(groups) == 3 and groups.profiles.max(axis=None) < 14


def test_completeness_and_contamination():
    first, second = (list(GROUPS[name].index) for name in ("CAG1", "CAG2"))
    hits = [("a", first[0], 90), ("b", first[1], 90), ("b", first[2], 90), ("c", first[0], 20), ("c", second[0], 90)]
    hits = pd.DataFrame([*hits, ("d", "elsewhere", 90)], columns=["profile", "sequence", "score"])
    summary = GROUPS.with_markers(hits, 5).compute().summary
    assert summary[["markers", "completeness", "contamination"]].values.tolist() == [[2, 40, 20], [1, 20, 0], [0, 0, 0]]
    assert GROUPS.with_markers(hits).summary.completeness.tolist() == [50, 25, 0]
    with pytest.raises(InputError, match=r'such as "a", has the name of a gene'):
        GROUPS.with_markers(hits.assign(sequence=hits.profile)).compute()


def test_taxonomy_is_what_most_classified_genes_share(tmp_path):
    first, second = (list(GROUPS[name].index) for name in ("CAG1", "CAG2"))
    lineages = ["B; F; x", "B; F; x", "B; F; y", "B; P; z", "unclassified"]
    known = dict(zip(first, lineages, strict=False)) | {second[0]: "A;g__"}
    ranks = pd.Series(known).str.split(";", expand=True)
    ranks.to_csv(tmp_path / "ranks.csv", header=False)
    pd.DataFrame({"length": 900, "Taxonomy": known}).to_csv(tmp_path / "genes.tsv.gz", sep="\t")
    annotated = ranks.set_axis(["Kingdom", "Phylum", "Genus"], axis=1).assign(KO="K1").rename_axis("gene").reset_index()
    annotated.insert(1, "taxid", range(len(ranks)))
    annotated.to_csv(tmp_path / "annotated.csv", index=False)
    (tmp_path / "mmseqs.tsv").write_text(
        "".join(f"{gene}\t562\tgenus\t{x}\t{x};\n".replace("; ", " ", x.count(";")) for gene, x in known.items())
    )
    for source in (known, ranks, annotated, *tmp_path.iterdir()):
        summary = GROUPS.compute().with_taxonomy(source).summary
        assert summary.taxonomy.tolist() == ["B;F", "A", ""] and summary.genes_classified.tolist() == [4, 1, 0]
        np.testing.assert_array_equal(summary.taxonomy_support, [0.75, 1, np.nan])
    with pytest.raises(InputError, match='none of its genes, such as "other"'):
        GROUPS.with_taxonomy({"other": "B"}).compute()


def test_stores_and_biom_hold_the_same(tmp_path):
    import h5py

    groups = GROUPS.with_taxonomy({GROUPS["CAG2"].index[0]: "B;F"}).compute()
    groups.write(tmp_path / "g.zarr", abundance=tmp_path / "a.biom", classes=tmp_path / "c.csv")
    stored = xr.open_zarr(tmp_path / "g.zarr", consolidated=False)
    for name, variable in groups.to_xarray().variables.items():
        np.testing.assert_array_equal(stored[name].values.tolist(), variable.values.tolist())
    assert stored.abundance.sel(group="CAG2").values.tolist() == groups.abundance.loc["CAG2"].tolist()
    np.testing.assert_array_equal(gpubio.read_table(tmp_path / "a.biom").to_pandas(), groups.abundance)
    with h5py.File(tmp_path / "a.biom") as biom:
        assert biom["observation/metadata/taxonomy"].asstr()[1].tolist() == ["B", "F"]
    assert pd.read_csv(tmp_path / "c.csv").values.tolist() == groups.classes.values.tolist()
    groups.head(0).write(tmp_path / "g.zarr", abundance=tmp_path / "a.biom", summary=tmp_path / "s.tsv")
    assert xr.open_zarr(tmp_path / "g.zarr", consolidated=False).sizes["group"] == 0


def test_the_command_and_the_flow_search_for_markers(cli, tmp_path, monkeypatch):
    import pyhmmer

    monkeypatch.chdir(tmp_path)
    rng, amino = np.random.default_rng(0), pyhmmer.easel.Alphabet.amino()
    markers = ["".join(rng.choice(list("ACDEFGHIKLMNPQRSTVWY"), 80)) for _ in range(4)]
    with Path("m.hmm").open("wb") as stream:
        for index, residues in enumerate(markers):
            query = pyhmmer.easel.TextSequence(name=f"m{index}", sequence=residues).digitize(amino)
            pyhmmer.plan7.Builder(amino).build(query, pyhmmer.plan7.Background(amino))[0].write(stream)
    carriers = members(GROUPS, "CAG1")
    Path("p.faa").write_text("".join(f">g{g}\n{markers[m]}\n" for g, m in zip(carriers, [0, 1, 2, 2], strict=False)))
    Path("t.tsv").write_text(as_text(COUNTS))
    Path("taxa.tsv").write_text(f"g{carriers[0]}\tBacteria;Bacillota\n")
    options = "t.tsv -o groups.tsv --min-genes 10 --markers m.hmm --proteins p.faa --taxonomy taxa.tsv"
    assert cli("species", *options.split()).status == 2
    assert cli("species", *options.split(), "--summary", "summary.tsv", "--classes", "classes.tsv").status == 0
    best = pd.read_table("summary.tsv").iloc[0]
    assert (best.completeness, best.contamination, best.taxonomy) == (75, 25, "Bacteria;Bacillota")
    settings = "flow: species\ntable: t.tsv\nmin_genes: 10\nmarkers: m.hmm\nproteins: p.faa\ntaxonomy: taxa.tsv\n"
    Path("f.yaml").write_text(f"{settings}also: [classes.tsv, abundance.biom, groups.zarr]\n")
    assert cli("run", "f.yaml").status == 0
    results = next(path.parent for path in Path().glob("[!.]*/**/abundance.biom") if "/." not in str(path))
    assert all((results / name).read_bytes() == Path(name).read_bytes() for name in ("summary.tsv", "classes.tsv"))
    assert xr.open_zarr(results / "groups.zarr", consolidated=False).completeness[0] == 75


def test_an_interrupted_search_resumes(cli, tmp_path, monkeypatch):
    def stop(*_):
        raise KeyboardInterrupt

    expected = GROUPS.genes.gene.tolist()
    monkeypatch.setattr(plan, "_SMALLEST_BLOCK_CELLS", 5000)
    np.save(tmp_path / "t.npy", COUNTS)
    command = ["species", tmp_path / "t.npy", "--min-genes", 10, "-o", tmp_path / "g.tsv"]
    with monkeypatch.context() as patch:
        patch.setattr(centres, "prepare", stop)
        assert "finished chunks are kept" in cli(*command, "--threads", 1).err
        assert "resuming" not in cli(*command, "--threshold", 0.8).err
        cli(*command, "--threads", 1)
    for step in ("cover", "compare", "survey"):
        monkeypatch.setattr(seeding, step, None)
    assert "resuming" in cli(*command, "--threads", 3).err
    assert pd.read_table(tmp_path / "g.tsv").gene.tolist() == expected
    assert not list(tmp_path.glob(".*"))


def test_only_the_named_workers_take_part(tmp_path, monkeypatch, stock_cluster):  # noqa: F811
    from distributed import get_client

    monkeypatch.setattr(plan, "_SMALLEST_BLOCK_CELLS", 10_000)
    expected = GROUPS.genes
    stock_cluster(a={}, b={})
    assert gpubio.species(COUNTS, min_genes=10, workers=["b"]).write(tmp_path / "g.tsv").genes.equals(expected)
    executed = get_client().run(lambda dask_worker: (dask_worker.name, dask_worker.state.executed_count))
    assert {name: count > 0 for name, count in executed.values()} == {"a": False, "b": True}


def test_a_store_of_format_1_stays_readable():
    stored = xr.open_zarr(Path(__file__).parent / "stores/groups-1.zarr", consolidated=False)
    assert stored.gene_group.values.tolist() == ["CAG1"] * 3 + ["CAG2"] * 2
    assert stored.abundance.sel(group="CAG1").values.tolist() == [18, 0, 8, 14, 0, 10, 16, 12]
