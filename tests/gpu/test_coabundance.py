import weakref

import dask.threaded
import numpy as np
import pytest

from gpubio import GpubioError, correlate, species
from gpubio.coabundance import plan, tasks, tiles
from gpubio.graph import writing
from gpubio.runtime import devices
from gpubio_kernels.coabundance.cpu import pairs as cpu
from gpubio_kernels.coabundance.cpu.rows import make_rows
from gpubio_kernels.coabundance.gpu import pairs
from tests.coabundance.samples import as_text, assert_pairs, community, expected_pairs, mixed


def on_both(device, tables, threshold, absolute=False):
    blocks = [cpu.Block(make_rows([table], *table.shape), threshold, for_cpu=False) for table in tables]
    sides = [*blocks, None][:2]
    found, expected = pairs.find_pairs(device, *sides, absolute), cpu.find_pairs(*sides, absolute)
    assert [part.tobytes() for part in found] == [part.tobytes() for part in expected]
    return found.rows, found.columns, found.r


@pytest.mark.parametrize("samples", [3, 16, 64, 65, 200])
@pytest.mark.parametrize(("threshold", "absolute"), [(0.9, False), (0.5, True), (-1, False)])
def test_a_block_gives_the_bits_of_the_cpu(device, samples, threshold, absolute):
    table = mixed(200, samples, seed=samples)
    assert_pairs(
        on_both(device, [table], threshold, absolute), expected_pairs(table, None, "pearson", threshold, absolute)
    )


@pytest.mark.parametrize(("rows", "columns"), [(1, 129), (128, 127), (257, 1)])
def test_two_blocks_of_any_size(every_device, rows, columns):
    a, b = np.split(mixed(rows + columns, 70, seed=3), [rows])
    assert_pairs(on_both(every_device, [a, b], 0.3), expected_pairs(a, b, threshold=0.3))


def test_rounding_to_bytes_loses_no_pair(device):
    # Every small cell is rounded down by nearly half a step, and the errors of two rows are parallel.
    table = np.zeros((2, 600))
    table[:, 0], table[:, 1:380] = 127, 0.49
    table[1, 1] = 0.48
    assert len(on_both(device, [table], 0.999999)[2]) == 1


def test_a_small_device_works_in_strips_and_batches(gpu, limit, monkeypatch):
    monkeypatch.setattr(pairs, "_STRIP_PAIRS", 1)
    limit(largest_array=100_000)
    table = mixed(300, 20)
    assert_pairs(on_both(gpu, [table], 0.1), expected_pairs(table, threshold=0.1))
    assert gpu.launches["list_marked"] > gpu.launches["screen"] == 3


@pytest.mark.parametrize("samples", [16, 70])
def test_without_doubles_the_device_screens_and_the_cpu_settles(gpu, limit, samples):
    limit(exact_floats=False)
    assert len(on_both(gpu, [mixed(200, samples)], 0.4, absolute=True)[2]) > 100
    assert set(gpu.launches) == {"quantise", "screen", "list_marked"}


@pytest.mark.parametrize(
    ("k", "threshold", "absolute"), [(1, -1, False), (7, 0, True), (150, 0.3, False), (999, -1, False)]
)
@pytest.mark.parametrize("sizes", [[270], [20, 700]], ids=["within", "between"])
def test_the_best_pairs_are_the_cpus(exact_device, sizes, k, threshold, absolute):
    tables = np.split(mixed(sum(sizes), 9).round(), sizes[:-1])  # with many ties
    blocks = [cpu.Block(make_rows([table], *table.shape), threshold) for table in tables]
    sides = [*blocks, None][:2]
    found, expected = pairs.find_best(exact_device, *sides, absolute, k), cpu.find_best(*sides, absolute, k)
    assert [part.tobytes() for part in found] == [part.tobytes() for part in expected]


def test_commands_give_the_same_files_on_either_device(gpu, cli, tmp_path, monkeypatch):
    monkeypatch.setattr(tiles, "_SMALLEST_EDGE", 128)
    counts = community(300, 40)[0]
    (tmp_path / "t.tsv").write_text(as_text(counts))
    for method in ("pearson", "spearman"):
        outcomes = [cli("correlate", tmp_path / "t.tsv", "--method", method, "--device", x) for x in ("cpu", "gpu")]
        assert outcomes[0].out == outcomes[1].out and outcomes[0].out.count("\n") > 100
    assert gpu.launches["screen"] >= 6
    groups = [species(counts, device=device).compute().genes for device in ("cpu", "gpu")]
    assert groups[0].equals(groups[1]) and len(groups[0]) > 100


@pytest.mark.parametrize("options", [[], ["--top", 3], ["--method", "spearman"], ["--min-prevalence", 9]], ids=str)
@pytest.mark.parametrize("exact", [True, False])
def test_a_gpu_reads_each_block_once_and_the_host_holds_none(gpu, limit, cli, tmp_path, monkeypatch, options, exact):
    def noted(chunk, *rest, load=tasks.load_genes):
        genes = load(chunk, *rest)
        if isinstance(chunk.rows, range):  # and not the plan's sample
            read.extend(chunk.rows), held.append(len(alive))
            alive[len(read)] = genes.block.rows.values
        return genes

    exact = exact and gpu.specification.exact_floats
    limit(exact_floats=exact)
    for module, name, value in [(tiles, "_SMALLEST_EDGE", 128), (tiles, "_HELD_BYTES", 1), (plan, "_READ_BYTES", 9000)]:
        monkeypatch.setattr(module, name, value)
    counts = community(300, 40)[0].astype(np.uint16)
    counts[100:170] = 0
    np.save(tmp_path / "t.npy", counts)
    command, read, held, alive = (
        ("correlate", tmp_path / "t.npy", *options, "--threads", 1, "--device"),
        [],
        [],
        weakref.WeakValueDictionary(),
    )
    on_cpu = cli(*command, "cpu")
    monkeypatch.setattr(tasks, "load_genes", noted)
    on_gpu = cli(*command, "gpu")

    assert on_gpu.out == on_cpu.out and on_gpu.out.count("\n") > 50
    assert on_gpu.err.splitlines()[-2:] == on_cpu.err.splitlines()[-2:]  # how many genes are constant
    assert not exact or (sorted(read) == list(range(300)) and len(held) > 6 and max(held) == 1)


def test_a_gpu_does_not_read_a_table_that_was_replaced_after_planning(gpu, tmp_path):
    for name, seed in (("t", 0), ("other", 1)):
        np.save(tmp_path / f"{name}.npy", mixed(60, 20, seed=seed))
    lazy, expected = (correlate(tmp_path / "t.npy", threshold=0.5, device=device) for device in ("gpu", "cpu"))
    (tmp_path / "t.npy").rename(tmp_path / "kept.npy")
    (tmp_path / "other.npy").rename(tmp_path / "t.npy")
    (tile,) = (key for key in lazy.__dask_graph__() if key[0].startswith("correlate-"))
    with pytest.raises(GpubioError, match="changed after the job was planned"):
        dask.threaded.get(lazy.__dask_graph__(), tile)
    (tmp_path / "kept.npy").rename(tmp_path / "t.npy")

    assert lazy.compute().equals(expected.compute()) and gpu.launches["screen"]


def test_a_large_output_is_written_past_the_cache_only_beside_a_gpu(gpu, cli, tmp_path, monkeypatch):
    monkeypatch.setattr(writing, "_LARGE_PART", 5000)
    offsets, write = [], writing.write_directly
    monkeypatch.setattr(writing, "write_directly", lambda *given: offsets.append(given[1]) or write(*given))
    monkeypatch.setattr(devices, "_machines", {})
    np.save(tmp_path / "t.npy", community(300, 40)[0])
    for device in ("cpu", "gpu"):
        assert not offsets
        cli("correlate", tmp_path / "t.npy", "--threshold", 0.3, "--device", device, "-o", tmp_path / f"{device}.tsv")
    assert offsets and (tmp_path / "gpu.tsv").read_bytes() == (tmp_path / "cpu.tsv").read_bytes()
