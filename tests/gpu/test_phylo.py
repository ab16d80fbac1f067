"""Distances on the GPU equal those on the CPU, bit for bit."""

import numpy as np
import pytest

import gpubio
from benchmarks.phylo_tiles import tile_inputs
from gpubio.io.sequences import packing
from gpubio.io.stores.store import read_stamp
from gpubio.phylo import plan, writing
from gpubio_kernels.gpu import pinned
from gpubio_kernels.phylo import devices, reference
from gpubio_kernels.phylo.cpu import residues
from gpubio_kernels.phylo.cpu.layout import LOGARITHMS, Formula, Sites
from gpubio_kernels.phylo.gpu import distances
from tests.phylo.samples import case_name, every_option, fasta, matrix, related


def assert_same_bits(device, sequences, name, **options):
    on_gpu, on_cpu = matrix(sequences, name, device, **options), matrix(sequences, name, **options)
    np.testing.assert_array_equal(on_gpu.view(np.uint32), on_cpu.view(np.uint32))
    return on_gpu


@pytest.mark.parametrize(("name", "options"), every_option(300), ids=case_name)
def test_every_model_and_option(device, name, options):
    sequences = related(35, 300)
    found = assert_same_bits(device, sequences, name, **options)
    if name not in ("f84", "tn93"):  # whose frequencies come from all sequences
        expected = reference.distances(list(sequences.values())[:4], name, **options)
        np.testing.assert_allclose(found[:4, :4], expected, rtol=2e-7, atol=3e-7)


@pytest.mark.parametrize("gamma", [None, 0.5])
@pytest.mark.parametrize("name", ["f84", "kimura", "jukes-cantor", "k80", "tn93"])
def test_identical_distant_saturated_and_disjoint_pairs(device, name, gamma):
    sequences = related(40, 100, change=0.4) | {"left": "ACGT" * 5 + "-" * 80, "right": "N" * 80 + "ACGR" * 5}
    found = assert_same_bits(device, sequences | {"twin": sequences["s1"]}, name, gamma=gamma)
    assert np.isinf(found).any()
    assert np.isnan(found).any()


@pytest.mark.parametrize("count", [1, 2, 31, 32, 33, 129, 300])  # around a word of columns and a block of threads
def test_every_edge_of_a_tile(device, count):
    assert_same_bits(device, related(count, 70, seed=count), "k80")


@pytest.mark.parametrize("weight", [1, 7, 8, 9, 247, 248, 249, 10_000])  # around eight planes and a full counter
def test_lists_of_every_length(device, weight):
    sequences = {"a": "AAC-", "b": "AAC-", "c": "AAC-", "d": "GTCA", "e": "GT-A"}
    assert assert_same_bits(device, sequences, "snp", weights=[weight] * 4)[0, 3] == 2 * weight


def test_an_alignment_in_which_nothing_varies(device):
    assert not assert_same_bits(device, dict.fromkeys("abc", "ACGT"), "f84").any()


def test_nine_categories_fit_shared_memory(device):
    options = {"rates": list(range(1, 10)), "categories": [site % 9 + 1 for site in range(200)]}
    assert_same_bits(device, related(20, 200, partial=0.2), "f84", **options)


def test_a_rectangle_counted_in_several_batches(device, monkeypatch):
    monkeypatch.setattr(distances, "_TALLY_BYTES", 20_000)
    sequences = related(100, 150)
    items = list(sequences.items())
    (rows, columns), scheme = tile_inputs(gpubio.DistanceModel(), dict(items[:37]), dict(items[37:]))
    found = devices.distances(device, rows, columns, scheme.sites, scheme.formula)
    np.testing.assert_array_equal(found, matrix(sequences)[:37, 37:])


@pytest.mark.parametrize("name", ["f84", "k80", "logdet"])
def test_without_doubles_the_device_counts_and_the_cpu_finishes(gpu, limit, name):
    limit(exact_floats=False)
    assert_same_bits(gpu, related(530, 40, partial=0.01), name)
    assert gpu.launches["sum_planes"] and not {"apply_formula", "maximise_likelihood"} & set(gpu.launches)


@pytest.mark.parametrize("heaviest", [0, 1, 5, 32767])
@pytest.mark.parametrize("sites", [1, 32, 33, 150])
def test_proteins(exact_device, monkeypatch, sites, heaviest):
    monkeypatch.setattr(distances, "_TALLY_BYTES", 4000)
    rng = np.random.default_rng(sites)
    letters = np.where(rng.random((60, sites + 3)) < 0.3, rng.integers(27, size=(60, sites + 3)), 7).astype(np.uint8)
    rows, columns, weights = (
        *map(residues.Residues, np.split(letters, [35])),
        rng.integers(heaviest + 1, size=sites, dtype=np.int32),
    )
    poisson = Formula(LOGARITHMS, 1 - np.eye(4, dtype=np.uint8), np.array([[0.0, 1]]), np.ones(1))
    for others in (columns, None):
        found = devices.distances(exact_device, rows, others, Sites(None, weights, None, None), poisson)
        assert found.tobytes() == residues.distances(rows, others, weights, poisson).tobytes()


@pytest.mark.parametrize(
    "command",
    [["dnadist"], ["dnadist", "--max-distance", 0.1], ["tree", "--bootstrap", 3]],
    ids=["matrix", "pairs", "tree"],
)
def test_commands_write_the_same_on_either_device(gpu, cli, tmp_path, command):
    source = fasta(tmp_path / "in.fa", related(25, 200))
    on_cpu = cli(*command, source, "--device", "cpu")
    assert not gpu.launches
    on_gpu = cli(*command, source, "--device", "gpu")
    assert gpu.launches["sum_planes"]
    assert (on_gpu.status, on_gpu.out) == (0, on_cpu.out)


@pytest.mark.parametrize(("name", "count"), [("f84", 150), ("similarity", 64), ("overlap", 70), ("k80", 3)])
def test_a_store_has_the_same_bytes_when_the_device_makes_its_chunks(gpu, cli, tmp_path, monkeypatch, name, count):
    monkeypatch.setattr(plan, "_LARGEST_EDGE", 64)
    monkeypatch.setattr(plan, "MAX_CHUNK_ROWS", 64)
    monkeypatch.setattr(packing, "MAX_CHUNK_ROWS", 64)
    monkeypatch.setattr(pinned, "LEAST_BYTES", 4096)
    monkeypatch.setattr(writing, "_CACHED_SHARE", 0)
    apart = {"left": "ACGT" * 5 + "-" * 60, "right": "N" * 60 + "ACGR" * 5}
    source, stores = fasta(tmp_path / "in.fa", related(count - 2, 80, change=0.4) | apart), {}
    for device in ("cpu", "gpu"):
        assert not cli("dnadist", source, "--model", name, "--device", device, "-o", tmp_path / "out.zarr").status
        chunks = {path: path.read_bytes() for path in tmp_path.glob("out.zarr/distance/c/*/*")}
        stores[device] = chunks, read_stamp(tmp_path / "out.zarr")["summary"]
    assert stores["gpu"] == stores["cpu"]
    assert gpu.launches["make_chunk"] == len(chunks) == (-(-count // 64)) ** 2
    assert name != "f84" or (stores["gpu"][1]["saturated_pairs"] and stores["gpu"][1]["pairs_without_overlap"])


def test_a_block_goes_to_the_device_once(exact_device, monkeypatch):
    (block,), scheme = tile_inputs(gpubio.DistanceModel(), related(40, 90))
    upload, sent = exact_device.upload, []
    monkeypatch.setattr(exact_device, "upload", lambda values: sent.append(values) or upload(values))
    for _ in range(2):
        devices.distances(exact_device, block, None, scheme.sites, scheme.formula)
    assert sum(values is block.entries for values in sent) == 1
