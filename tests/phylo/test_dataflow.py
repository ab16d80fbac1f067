"""What goes in and comes out: lazy inputs, lists, slices, the ecosystem's arrays, and resuming."""

import gzip
import os
import pickle
from collections import Counter

import dask
import dask.array
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import gpubio
from gpubio.graph.lazy import Lazy
from gpubio.graph.nodes import DataNode, Task, parts_of
from gpubio.io.sequences import dna
from gpubio.phylo import bootstrap, plan, tree_plan, writing
from gpubio.phylo.results import chunks_of
from gpubio.phylo.tasks import count_letters
from tests.phylo.samples import fasta, matrix, related

SEQUENCES = related(600, 130, change=0.03)  # two tiles a side
NAMES = list(SEQUENCES)
FEW = related(9, 120)


@pytest.fixture(scope="module")
def expected():
    return matrix(SEQUENCES)


@pytest.fixture(scope="module")
def newick():
    return gpubio.tree(SEQUENCES).compute().to_newick()


def test_a_lazy_alignment_is_computed_only_with_what_follows_it(expected, newick):
    calls = []
    lazy = Lazy({"rows": Task("rows", lambda: calls.append(1) or dict(reversed(SEQUENCES.items())))}, "rows")
    lazy.names, lazy.alphabet = NAMES, "DNA"
    distances = gpubio.distance(lazy)
    planned = [gpubio.tree(distances), distances, gpubio.close_pairs(distances, 0.02), gpubio.tree(lazy, bootstrap=1)]
    assert not calls

    tree, found, pairs, supported = dask.compute(*planned)

    assert (len(calls), tree.to_newick(), supported.replicates) == (1, newick, 1)
    np.testing.assert_array_equal(found.distance, expected)
    pd.testing.assert_frame_equal(pairs, gpubio.close_pairs(SEQUENCES, 0.02).compute())


def test_aligning_waits_for_the_tree(monkeypatch):
    ungapped = {name: row.replace("-", "") for name, row in FEW.items()}
    with monkeypatch.context() as patch:
        patch.setattr("gpubio.graph.tasks.run_on_device", None)  # which every heavy task calls
        planned = gpubio.tree(gpubio.distance(gpubio.align(ungapped, order="tree")))
    aligned = gpubio.align(ungapped).compute()
    assert planned.compute().to_newick() == gpubio.tree(aligned).compute().to_newick()


def test_a_plan_holds_no_bulk_data_outside_its_chunks():
    graph = gpubio.tree(related(20, 20_000), bootstrap=2)._graph
    bare = [part for node in graph.values() for part in parts_of(node) if not isinstance(part, Task | DataNode)]
    assert max(len(pickle.dumps(part)) for part in bare) < 2000


def test_a_long_alignment_is_read_in_parts(monkeypatch, expected):
    monkeypatch.setattr(plan, "_READ_BYTES", 1)
    np.testing.assert_array_equal(gpubio.distance(SEQUENCES).distance, expected)


def test_the_census_counts_past_sixteen_bits():
    codes = np.array([[2, 4], [1, 4], [1, 4]], np.uint8)
    counts = count_letters([dna.pack(np.tile(codes, (80, 1)))] * 500, 2, "DNA")
    assert counts[[1, 2, 4]].tolist() == [[80_000, 0], [40_000, 0], [0, 120_000]]


def test_a_list_of_files_stores_and_alignments_is_one_alignment(cli, tmp_path):
    items = list(SEQUENCES.items())
    first, second = fasta(tmp_path / "a.fa", dict(items[:100])), tmp_path / "b.zarr"
    gpubio.alignment(dict(items[100:400]), store=second)
    assert dict(gpubio.alignment([str(first), second, gpubio.alignment(dict(items[400:]))]).items()) == SEQUENCES
    assert cli("tree", first, second).out == gpubio.tree(dict(items[:400])).compute().to_newick() + "\n"
    assert gpubio.alignment(["AC.T", "ACGT"]).names == ("0", "1")
    with pytest.raises(gpubio.InputError, match=r'a.fa: the name "s0" is already used in .*a.fa'):
        gpubio.alignment([first, first])
    with pytest.raises(gpubio.InputError, match=r"c.fa has 4 sites, but .*a.fa has 130"):
        gpubio.alignment([first, fasta(tmp_path / "c.fa", {"x": "ACGT"})])
    with pytest.raises(gpubio.InputError, match=r"absent.fa: cannot be read"):
        gpubio.alignment(["absent.fa", "absent.fa"])


@pytest.mark.parametrize("sequences", [SEQUENCES, {name: f"MEFPQLI{row[:20]}" * 2 for name, row in FEW.items()}])
def test_alignments_slice_by_row_and_column(sequences):
    aligned, names = gpubio.alignment(sequences), list(sequences)
    letters, sites = pd.DataFrame([list(row) for row in sequences.values()], names), aligned.sites
    masks = np.arange(len(names)) % 3 == 1, np.arange(sites) % 5 > 1
    for rows in (slice(None), slice(None, None, -2), [-1, 0, 4], masks[0]):
        for columns in (slice(None), slice(3, 20), [7, 7, 0], masks[1]):
            wanted = letters.iloc[rows, columns]
            assert list(aligned[rows, columns].items()) == [(name, "".join(row)) for name, *row in wanted.itertuples()]
    assert (aligned["s8"], aligned[-1], aligned["s2", 5:9]) == (
        sequences["s8"],
        sequences[names[-1]],
        sequences["s2"][5:9],
    )
    assert (aligned[["s7", "s1"]].names, list(aligned.head(2))) == (("s7", "s1"), names[:2])
    assert ("s3" in aligned, "x" in aligned) == (True, False)
    for key, error in [
        ("x", KeyError),
        (10**6, IndexError),
        ([True], IndexError),
        ([], ValueError),
        ([1, 1], ValueError),
    ]:
        with pytest.raises(error):
            aligned[key]


def test_lazy_tables_have_a_head_a_filter_and_a_writer(tmp_path):
    source = fasta(tmp_path / "in.txt", FEW)
    pairs = gpubio.close_pairs(source, 9)
    whole = pairs.compute()
    pd.testing.assert_frame_equal(pairs.query("sequence_a == 's2'").head(3), whole[whole.sequence_a == "s2"][:3])
    pairs.write(tmp_path / "out.csv")
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "out.csv"), whole, check_dtype=False)
    with pytest.raises(gpubio.UsageError, match="would overwrite an input"):
        pairs[["distance"]].write(source)


@pytest.mark.parametrize("chunks", [(70, 600), (250, 250), (600, 90)])
def test_a_lazy_array_is_read_once(expected, newick, chunks):
    reads = Counter()

    def read(block, block_id):
        reads[block_id] += 1
        return block

    values = dask.array.from_array(expected, chunks).map_blocks(read, meta=expected[:0, :0])
    array = xr.DataArray(values, {"x": NAMES, "y": NAMES})
    planned = gpubio.tree(array), gpubio.close_pairs(array, 0.02)
    assert not reads
    assert planned[0].compute().to_newick() == newick
    assert max(reads.values()) == 1
    pd.testing.assert_frame_equal(planned[1].compute(), gpubio.close_pairs(SEQUENCES, 0.02).compute())
    assert max(reads.values()) == 2


def test_lazy_letters_and_a_dask_frame_keep_their_names():
    letters = xr.DataArray([list(row) for row in FEW.values()], {"name": list(FEW)}, ["name", "site"]).chunk(4)
    assert dict(gpubio.alignment(letters).items()) == FEW
    frame = pytest.importorskip("dask.dataframe").from_pandas(gpubio.distance(FEW).distance.to_pandas(), 2, sort=False)
    assert gpubio.tree(frame).compute().to_newick() == gpubio.tree(FEW).compute().to_newick()


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
@pytest.mark.parametrize("options", [{}, {"zarr_format": 2}, {"consolidated": False}])
def test_what_xarray_writes_feeds_a_tree(cli, tmp_path, newick, options):
    gpubio.distance(SEQUENCES).to_zarr(tmp_path / "d.zarr", **options)
    assert cli("tree", tmp_path / "d.zarr").out == f"{newick}\n"
    assert gpubio.read_distances(tmp_path / "d.zarr").model == "f84"


def test_netcdf(tmp_path, expected):
    pytest.importorskip("h5netcdf")
    gpubio.distance(SEQUENCES).to_netcdf(tmp_path / "d.nc")
    with xr.open_dataset(tmp_path / "d.nc") as read:
        np.testing.assert_array_equal(read.distance.loc[NAMES, NAMES], expected)


def test_close_pairs_of_any_matrix(cli, tmp_path, expected):
    gpubio.write_distances(SEQUENCES, tmp_path / "d.zarr")
    wanted, frame = gpubio.close_pairs(SEQUENCES, 0.02).compute(), pd.DataFrame(expected, NAMES, NAMES)
    for source in (tmp_path / "d.zarr", frame):
        pd.testing.assert_frame_equal(gpubio.close_pairs(source, 0.02).compute(), wanted)
    direct = cli("dnadist", fasta(tmp_path / "in.fa", SEQUENCES), "--max-distance", 0.02).out
    assert cli("dnadist", tmp_path / "d.zarr", "--max-distance", 0.02).out == direct
    assert len(gpubio.close_pairs(frame.iloc[:5, 5:], 0.1).compute()) == (expected[:5, 5:] <= np.float32(0.1)).sum()
    with pytest.raises(gpubio.UsageError, match="a model needs an alignment"):
        gpubio.close_pairs(frame, 1, model="snp")


def test_integer_names_stay_integers(tmp_path):
    rows = {30: "AAAA", 0: "AAAC", 200: "CCCC"}
    gpubio.write_distances(pd.Series(rows), tmp_path / "d.zarr", model="snp")
    stored = gpubio.alignment(rows, store=tmp_path / "a.zarr")
    opened = gpubio.read_distances(tmp_path / "d.zarr"), xr.open_zarr(tmp_path / "d.zarr", consolidated=False)
    for distances in (gpubio.distance(rows, model="snp"), gpubio.distance(stored[:], model="snp"), *opened):
        assert (distances.sequence_a.dtype, float(distances.distance.loc[0, 200])) == (np.int64, 3)
        assert gpubio.close_pairs(distances, 1).compute().iloc[0, :2].tolist() == [30, 0]
    assert gpubio.tree(rows, model="snp").compute().distance(30, 200) == 4


@pytest.mark.parametrize(
    ("name", "options"),
    [("d.phy.gz", {}), ("d.phy", {"format": "lower"}), ("d.csv", {}), ("d.tsv", {"max_distance": 0.1})],
)
def test_text_does_not_depend_on_its_strips(tmp_path, monkeypatch, name, options):
    texts = []
    for size in (1 << 21, 50_000):
        monkeypatch.setattr(writing, "_STRIP_CELLS", size)
        monkeypatch.setattr(writing, "_STRIP_LINES", size // 50)
        gpubio.write_distances(SEQUENCES, tmp_path / name, **options)
        texts.append((gzip.decompress if name.endswith(".gz") else bytes)((tmp_path / name).read_bytes()))
    assert texts[0] == texts[1]
    assert texts[0].count(b"\n") > 600


@pytest.mark.parametrize(("command", "name"), [("dnadist", "x.h5ad"), ("dnadist", "x.nex"), ("tree", "x.phyloxml")])
def test_unknown_suffixes_are_refused(cli, tmp_path, command, name):
    outcome = cli(command, fasta(tmp_path / "in.fa", FEW), "-o", tmp_path / name)
    assert (outcome.status, len(list(tmp_path.iterdir()))) == (2, 1)
    assert "cannot be written as" in outcome.err


def test_shortened_names_are_reported_with_their_key(cli, tmp_path):
    source = fasta(tmp_path / "in.fa", {"Homo_sapiens_1": "ACGT", "Homo_sapiens_2": "ACGA", "Pan": "ACGG"})
    assert (
        "Homo_sapie = 'Homo_sapiens_1', Homo_sap~1 = 'Homo_sapiens_2'." in cli("dnadist", source, "--strict-names").err
    )
    assert "out.phy.names.tsv" in cli("dnadist", source, "--strict-names", "-o", tmp_path / "out.phy").err
    assert not cli("dnadist", source, "-q").err


@pytest.mark.parametrize("suffix", ["phy", "tsv", "zarr"])
def test_a_matrix_is_written_as_its_alignment_would_be(tmp_path, suffix):
    def written(source):
        gpubio.write_distances(source, path := tmp_path / f"out.{suffix}")
        return gpubio.read_distances(path).distance.compute()

    matrix, expected = gpubio.distance(SEQUENCES), written(SEQUENCES)
    for source in (matrix, matrix.chunk(100), matrix.distance.to_pandas().astype(float)):
        assert written(source).equals(expected)
    if suffix == "phy":
        with pytest.raises(gpubio.InputError, match="a square matrix is needed"):
            written(matrix.distance[:2])
    else:
        assert written(matrix.distance[:2]).equals(expected[:2])


def test_whole_thresholds_stay_whole_beside_others(cli, tmp_path):
    source = fasta(tmp_path / "in.fa", {"a": "AAAA", "b": "AAAC", "c": "ACCC"})
    found = cli("dnadist", source, "--model", "snp", "--clusters", "0,1,2.5").out
    assert found.split() == ["sequence", "0", "1", "2.5", *"aaaa", *"bbaa", *"ccca"]
    assert gpubio.clusters(source, [1, 2.5], model="snp")[[1]].compute()[1].tolist() == [*"aac"]


def test_a_refused_suffix_is_told_only_what_that_output_can_be(cli, tmp_path):
    source = fasta(tmp_path / "in.fa", FEW)
    assert cli("tree", source, "-o", tmp_path / "x.h5ad").err.endswith("this output is text.\n")
    assert cli("dnadist", source, "-o", tmp_path / "x.h5ad").err.endswith("this output is text or .zarr.\n")


def test_the_tiles_of_a_large_tree_wait_on_disk(tmp_path, monkeypatch, newick):
    monkeypatch.setattr(tree_plan, "_HELD_TAXA", 10)
    monkeypatch.setattr(tree_plan, "temporary_store", lambda: tmp_path / os.urandom(4).hex())
    for lazy in (gpubio.tree(SEQUENCES), gpubio.tree(gpubio.distance(SEQUENCES))):
        assert lazy.compute().to_newick() == lazy.compute().to_newick() == newick
    assert [list(folder.iterdir()) for folder in tmp_path.glob("*/done")] == [[], []]


def test_a_large_tree_that_is_interrupted_keeps_its_tiles(cli, tmp_path, monkeypatch, newick):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(tree_plan, "_HELD_TAXA", 10)
    command = ("tree", fasta(tmp_path / "in.fa", SEQUENCES), "-o", output := tmp_path / "out.nwk")
    with monkeypatch.context() as patched:
        patched.setattr(tree_plan, "join_pieces", interrupt)
        assert cli(*command).status == 130
    monkeypatch.setattr("gpubio.phylo.tasks.compute_tile", lambda *_: pytest.fail("a tile was computed again"))
    assert "resuming" in cli(*command).err
    assert output.read_text() == f"{newick}\n"


def test_an_interrupted_bootstrap_resumes(cli, tmp_path, monkeypatch):
    def resample(weights, seed, number):
        if len(drawn) == stop:
            raise KeyboardInterrupt
        drawn.append(number)
        return original(weights, seed, number)

    command = ("tree", fasta(tmp_path / "in.fa", FEW), "--bootstrap", 12, "-o", output := tmp_path / "out.nwk")
    whole, original, drawn, stop = cli(*command[:-2]).out, bootstrap.resample, [], 7
    monkeypatch.setattr(bootstrap, "resample", resample)
    assert (cli(*command, "--threads", 1).status, output.exists()) == (130, False)

    stop = None
    assert "resuming" in cli(*command, "--threads", 2, "--device", "cpu").err
    assert (sorted(drawn), output.read_text()) == (list(range(12)), whole)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.fa", "out.nwk"]


def test_provenance_names_every_file(tmp_path):
    paths = [fasta(tmp_path / f"{name}.fa", {name: row}) for name, row in FEW.items()]
    assert [len(file["sha256"]) for file in chunks_of(gpubio.alignment(paths)).origin.files] == [64] * len(FEW)
