import io
import shutil
import subprocess
import sys
import weakref
from dataclasses import replace
from types import SimpleNamespace

import dask
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import gpubio
from gpubio import GpubioError, InputError
from gpubio.coabundance import plan, tasks, tiles
from gpubio.coabundance.options import PairOptions
from gpubio.coabundance.tables import abundances_of
from gpubio.coabundance.warm import warm
from gpubio.io.tables import pair_files
from gpubio_kernels.coabundance.reference import correlations
from tests.cluster.conftest import local_default, stock_cluster  # noqa: F401
from tests.coabundance.samples import as_text, assert_pairs, community, expected_pairs, mixed, numbers

COUNTS = community(500, 40)[0]


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(tiles, "_SMALLEST_EDGE", 128)
    monkeypatch.setattr(plan, "_PART_PAIRS", 300)
    monkeypatch.setattr(pair_files, "_CHUNK_PAIRS", 1000)
    with dask.config.set(num_workers=2):
        yield


@pytest.fixture
def table(tmp_path):
    (tmp_path / "t.tsv").write_text(as_text(COUNTS))
    return tmp_path / "t.tsv"


def from_text(text, separator="\t"):
    frame = pd.read_csv(io.StringIO(text), sep=separator)
    assert list(frame) == ["gene_a", "gene_b", "r"]
    return frame.gene_a.str[1:].astype(int), frame.gene_b.str[1:].astype(int), frame.r


def assert_written(found, expected):
    assert_pairs((*found[:2], expected[2]), expected)
    np.testing.assert_allclose(found[2], expected[2], rtol=0, atol=6e-7)


@pytest.mark.parametrize("method", ["pearson", "spearman"])
@pytest.mark.parametrize(("threshold", "absolute"), [(0.9, False), (0.5, True)])
@pytest.mark.parametrize("samples", [5, 60])  # five ranks often give an r of exactly 0.9 or 0.5
def test_pairs_equal_numpy(method, threshold, absolute, samples):
    rows, profiles = np.split(mixed(600, samples), [450])
    for against in (None, profiles):
        found = gpubio.correlate(rows, method=method, threshold=threshold, absolute=absolute, against=against)
        assert_pairs(numbers(found.compute()), expected_pairs(rows, against, method, threshold, absolute))


@pytest.mark.parametrize("top", [None, 3])
def test_results_do_not_depend_on_tiles_or_bands(monkeypatch, top):
    whole = gpubio.correlate(COUNTS, top=top).compute()
    monkeypatch.setattr(tiles, "_HELD_BYTES", 100_000)
    for edge in (97, 500):
        monkeypatch.setattr(tiles.PairTiling, "_choose_edge", lambda _, edge=edge: edge)
        assert gpubio.correlate(COUNTS, top=top).compute().equals(whole)


@pytest.mark.parametrize("against", [None, COUNTS[::-1]], ids=["alone", "against"])
def test_only_a_few_blocks_are_held(monkeypatch, tmp_path, against):
    held, counts, keys, load = weakref.WeakSet(), [], set(), tasks.load_genes

    class Token:
        pass

    def counted(*args):
        genes = load(*args)
        genes.__dict__["token"] = token = Token()
        held.add(token)
        counts.append(len(held))
        keys.add(genes.block.key)
        return genes

    gpubio.write_correlations(COUNTS, tmp_path / "whole.tsv", against=against)
    monkeypatch.setattr(tasks, "load_genes", counted)
    monkeypatch.setattr(tiles.PairTiling, "_choose_edge", lambda _: 42)
    monkeypatch.setattr(tiles.PairTiling, "held_blocks", lambda _: (3, 2))
    gpubio.write_correlations(COUNTS, tmp_path / "p.tsv", against=against)
    assert len(counts) >= 30 and max(counts) <= 6
    assert len(keys) == (12 if against is None else 24)  # a block that is read again is the same to a GPU
    assert (tmp_path / "p.tsv").read_bytes() == (tmp_path / "whole.tsv").read_bytes()


def test_top_partners():
    matrix = correlations(COUNTS)
    a, b, r = (np.asarray(part) for part in numbers(gpubio.correlate(COUNTS, top=4, threshold=0.6).compute()))
    np.testing.assert_allclose(r, matrix[a, b], rtol=0, atol=4e-8)
    best = -np.sort(-matrix, axis=1)[:, :4]
    np.testing.assert_array_equal(a, np.nonzero(best >= 0.6)[0])
    np.testing.assert_allclose(r, best[best >= 0.6], rtol=0, atol=4e-8)


def test_profiles_are_matched_by_sample_name():
    frame = pd.DataFrame(COUNTS).add_prefix("s")
    found = gpubio.correlate(frame, against=frame.iloc[:9, ::-1]).compute()
    assert_pairs(numbers(found), expected_pairs(COUNTS, COUNTS[:9]))
    with pytest.raises(InputError, match='has no sample "s0"'):
        gpubio.correlate(frame, against=frame.rename(columns={"s0": "other"}))


def test_the_matrix_is_lazy_and_leaves_out_constant_genes():
    matrix, varying = gpubio.correlation_matrix(COUNTS, method="spearman"), np.ptp(COUNTS, axis=1) > 0
    assert matrix.data.npartitions > 1 and not varying.all()
    assert list(matrix.gene_a.values) == [f"gene{i}" for i in np.flatnonzero(varying)]
    np.testing.assert_allclose(matrix, correlations(COUNTS[varying], COUNTS[varying], "spearman"), rtol=0, atol=4e-8)


def test_every_output_format(cli, table, tmp_path):
    expected, constant = expected_pairs(COUNTS), (np.ptp(COUNTS, axis=1) == 0).sum()
    outcome = cli("correlate", table)
    assert_written(from_text(outcome.out), expected)
    assert f"left out as constant: {constant} of 500" in outcome.err and "chance" not in outcome.err
    for name in ("p.csv.gz", "p.parquet", "p.zarr"):
        assert cli("correlate", table, "-o", tmp_path / name).status == 0
    assert pd.read_csv(tmp_path / "p.csv.gz").to_csv(sep="\t", index=False, float_format="%.6f") == outcome.out
    assert_written(from_text(pd.read_parquet(tmp_path / "p.parquet").to_csv(sep="\t", index=False)), expected)
    store = xr.open_zarr(tmp_path / "p.zarr", consolidated=False)
    assert_pairs((store.gene_a, store.gene_b, store.r), expected)
    assert store.gene.values[7] == "g7" and store.gpubio["summary"]["pairs"] == len(expected[2]) > 2000
    assert not list(tmp_path.glob(".*"))


@pytest.mark.parametrize("name", ["p.tsv", "p.parquet", "p.zarr"])
def test_no_pairs(tmp_path, name):
    assert gpubio.write_correlations(np.eye(3), tmp_path / name) == 0 == len(gpubio.correlate(np.eye(3)).compute())
    read = {"p.tsv": pd.read_table, "p.parquet": pd.read_parquet}.get(
        name, lambda x: xr.open_zarr(x, consolidated=False)
    )
    assert len(read(tmp_path / name).r) == 0


def test_top_pairs_are_written_as_they_are_returned(tmp_path):
    count = gpubio.write_correlations(COUNTS, tmp_path / "p.zarr", top=2, absolute=True)
    store, frame = xr.open_zarr(tmp_path / "p.zarr", consolidated=False), gpubio.correlate(COUNTS, top=2, absolute=True)
    assert_pairs((store.gene_a, store.gene_b, store.r), numbers(frame.compute()))
    assert count == 2 * (np.ptp(COUNTS, axis=1) > 0).sum()


def test_names_stay_text_in_csv(tmp_path):
    gpubio.write_correlations(pd.DataFrame([[1, 2, 3], [2, 4, 6]], ["=1+1", 'a,"b"']), tmp_path / "p.csv")
    assert (tmp_path / "p.csv").read_text() == 'gene_a,gene_b,r\n\'=1+1,"a,""b""",1.000000\n'


def test_normalising_on_the_command_line(cli, table, tmp_path):
    lengths = np.arange(500) + 200
    (tmp_path / "l.tsv").write_text("gene\tkind\tlength\n" + "".join(f"g{i}\tx\t{n}\n" for i, n in enumerate(lengths)))
    outcome = cli("correlate", table, "--gene-lengths", tmp_path / "l.tsv", "--transform", "log", "--min-prevalence", 5)
    kept = (COUNTS > 0).sum(axis=1, keepdims=True) >= 5
    assert_written(from_text(outcome.out), expected_pairs(np.log1p(1000 * COUNTS / lengths[:, None]) * kept))


def test_few_samples_bring_a_warning(cli, tmp_path):
    np.save(tmp_path / "t.npy", COUNTS[:, :4])
    assert "with only 4 samples, 1 in 20 pairs" in cli("correlate", tmp_path / "t.npy", "-q").err


def test_bad_usage_and_overwriting(cli, table):
    for options in (["--threshold", 1.5], ["--threshold", "nan"], ["--absolute", "--threshold", -1], ["-o", table]):
        assert cli("correlate", table, *options).status == 2
    assert table.read_text() == as_text(COUNTS)


def test_a_full_disk_stops_the_run_before_it_starts(tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    monkeypatch.setattr(tasks, "search_tile", None)
    with pytest.raises(
        GpubioError, match=rf"about {len(expected_pairs(COUNTS)[2]):,} pairs need .* only 1.0 kB is free"
    ):
        gpubio.write_correlations(COUNTS, tmp_path / "p.tsv")
    assert not list(tmp_path.iterdir())


def test_a_dry_run_writes_nothing(cli, table, tmp_path):
    lines = dict(
        line.split("  ", 1) for line in cli("correlate", table, "-o", tmp_path / "p.tsv", "--dry-run").out.splitlines()
    )
    assert {"time", "memory", "output size"} < set(lines) and lines["comparisons"].strip() == "124,750"
    assert list(tmp_path.iterdir()) == [table]


KILLED = """
import os, signal, sys
from gpubio.cli import run
from gpubio.coabundance import tasks, tiles
tiles._SMALLEST_EDGE, outline, saved = 128, tasks.outline, []
def save_four(*args, **named):
    if len(saved) == 4:
        os.kill(os.getpid(), signal.SIGKILL)
    saved.append(args)
    return outline(*args, **named)
tasks.outline = save_four
run(sys.argv[1:])
"""


def test_a_killed_run_resumes(cli, table, tmp_path, monkeypatch):
    command, hidden = ["correlate", str(table), "-o", str(tmp_path / "p.tsv")], tmp_path / ".p.tsv.resume"
    assert subprocess.run([sys.executable, "-c", KILLED, *command, "--threads", "1"]).returncode == -9
    assert not (tmp_path / "p.tsv").exists()
    shutil.copytree(hidden, tmp_path / "kept")
    searched, search = [], tasks.search_tile
    monkeypatch.setattr(tasks, "search_tile", lambda *args: searched.append(args) or search(*args))
    message = cli(*command).err
    assert f"resuming: 4 of {4 + len(searched)} chunks" in message
    assert_written(from_text((tmp_path / "p.tsv").read_text()), expected_pairs(COUNTS))

    shutil.copytree(tmp_path / "kept", hidden)
    assert "resuming" not in cli(*command, "--threshold", 0.8).err
    shutil.copytree(tmp_path / "kept", hidden)
    next(hidden.glob("*/done/*.summary")).with_suffix("").write_bytes(b"damaged")
    assert "resuming: 3 of" in cli(*command).err and not hidden.exists()
    assert_written(from_text((tmp_path / "p.tsv").read_text()), expected_pairs(COUNTS))


def test_the_graph_for_eight_million_genes_is_small():
    tiling = tiles.PairTiling(
        abundances_of(gpubio.read_table(community(1536, 800, species=700)[0])), None, PairOptions()
    )
    tiling.grid, tiling._hits = replace(tiling.grid, shape=(8_000_000, 8_000_000), edge=65_536), tiling._hits[:, :0]
    tiling.grid = replace(tiling.grid, edge=tiling._choose_edge())
    assert len(tiling.grid) < 35_000 and tiling.held_bytes() <= 1_300_000_000


def test_a_cluster_gives_the_same(tmp_path, stock_cluster):  # noqa: F811
    np.save(tmp_path / "t.npy", COUNTS)
    local = gpubio.species(COUNTS).compute().genes
    stock_cluster(a={}, b={})
    assert_pairs(numbers(gpubio.correlate(COUNTS).compute()), expected_pairs(COUNTS))
    gpubio.write_correlations(tmp_path / "t.npy", tmp_path / "p.zarr")
    assert gpubio.species(tmp_path / "t.npy").compute().genes.equals(local)
    store = xr.open_zarr(tmp_path / "p.zarr", consolidated=False, chunks=None)
    assert_pairs((store.gene_a, store.gene_b, store.r), expected_pairs(COUNTS))


def test_warming_reaches_the_search_for_best_partners(monkeypatch):
    asked, search = [], tasks.devices.find_best
    monkeypatch.setattr(tasks.devices, "find_best", lambda *args: asked.append(args[-1]) or search(*args))
    warm()
    assert asked == [1]


def test_a_table_shows_itself_without_being_read(table):
    shown = gpubio.read_table(table).normalise(transform="log")
    table.unlink()
    assert all(text in shown._repr_html_() for text in ("t.tsv", "500", "log"))
    assert "not yet computed" in gpubio.species(shown)._repr_html_()
    assert "CAG1" in gpubio.species(COUNTS).compute()._repr_html_().replace("CAG0", "CAG")
    assert "groups" in gpubio.species(np.eye(3)).compute()._repr_html_()
