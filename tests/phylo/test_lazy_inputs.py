"""Other programs' lazy inputs: Dask's collections, and Zarr that xarray wrote. And looking up a name in a result."""

import shutil

import dask
import dask.array
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import gpubio
from gpubio.phylo import matrices, writing

ROWS = {"human": "AAAAAAAA", "chimp": "AAAAAAAC", "gorilla": "AAAAACCC", "gibbon": "GGGGAAAA"}
LINE = np.abs(np.subtract.outer(np.arange(7), np.arange(7)))


def write_zarr(path, values, **options):
    xr.Dataset({"distance": (("a", "b"), values)}).chunk({"a": 2, "b": 3}).to_zarr(path, consolidated=False, **options)


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_a_plain_zarr_that_is_gone_or_replaced_gives_no_distances(tmp_path, monkeypatch, zarr_format):
    monkeypatch.setattr(matrices, "_EDGE", 4)
    write_zarr(path := tmp_path / "d.zarr", LINE, zarr_format=zarr_format)
    planned = gpubio.tree(path), gpubio.close_pairs(path, 1), gpubio.read_distances(path).distance
    assert planned[0].compute().to_newick() == gpubio.tree(LINE).compute().to_newick()
    np.testing.assert_array_equal(planned[2], LINE)
    shutil.rmtree(path)
    for fate in ("removed", "changed"):
        for lazy in planned:
            with pytest.raises(gpubio.GpubioError, match=rf"d\.zarr.*{fate} after the job was planned"):
                lazy.compute()
        write_zarr(path, 2 * LINE, zarr_format=zarr_format, mode="w")


def test_a_plain_zarr_at_a_url_that_is_gone_gives_no_distances(tmp_path):
    import fsspec

    write_zarr(url := f"memory://{tmp_path.name}.zarr", LINE)
    lazy = gpubio.close_pairs(url, 1)
    assert len(lazy.compute()) == 6
    fsspec.filesystem("memory").rm(url, recursive=True)
    with pytest.raises(gpubio.InputError, match="cannot be read"):
        lazy.compute()


def test_a_rerun_on_a_dask_array_of_the_same_name_reads_it_again(tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    output = tmp_path / "pairs.tsv"
    with monkeypatch.context() as patch:
        patch.setattr(writing, "_cells", interrupt)  # once the pairs are saved
        with pytest.raises(KeyboardInterrupt):
            gpubio.write_distances(dask.array.from_array(LINE, name="same"), output, max_distance=2)
    gpubio.write_distances(dask.array.from_array(2 * LINE, name="same"), output, max_distance=2)
    assert pd.read_csv(output, sep="\t").distance.tolist() == [2] * 6


@pytest.mark.parametrize("chunks", [3, (2, 7)])
@pytest.mark.parametrize(
    ("cell", "cause"), [((0, 6), "not symmetric"), ((6, 0), "not symmetric"), ((4, 3), "not sym"), ((5, 5), "itself")]
)
def test_a_dask_matrix_is_checked_as_a_numpy_one_is(chunks, cell, cause):
    values = LINE.copy()
    values[cell] = 9
    for source in (values, dask.array.from_array(values, chunks)):
        for plan in (gpubio.tree, gpubio.spanning_tree, lambda x: gpubio.close_pairs(x, 1)):
            with pytest.raises(gpubio.InputError, match=cause) as caught:
                plan(source).compute()
            assert all(f'"{name}"' in str(caught.value) for name in cell)


@pytest.mark.parametrize("model", ["logdet", "f84", "tn93", "snp-all"])
def test_our_own_lazy_distances_pass_those_checks(model):
    rows = {"a": "ACGTACGTACGTRN-A", "b": "ACGTACGTACGAAAAA", "c": "ACGTACGTTCGTYCCA", "d": "N" * 16}
    found = gpubio.close_pairs(gpubio.distance(rows, model=model), 9).compute()
    pd.testing.assert_frame_equal(found, gpubio.close_pairs(rows, 9, model=model).compute())


@pytest.mark.parametrize("names", [list(ROWS), [30, 0, 200, 7]])
def test_a_dask_series_is_named_by_its_index(names):
    series = pd.Series(list(ROWS.values()), names)
    lazy = pytest.importorskip("dask.dataframe").from_pandas(series, 2, sort=False)
    xr.testing.assert_identical(gpubio.distance(lazy, model="snp"), gpubio.distance(series, model="snp"))
    for source in (series, lazy):
        assert gpubio.clusters(source, 1, model="snp").compute().index.tolist() == names
    with pytest.raises(gpubio.UsageError, match="Give its column of sequences"):
        gpubio.distance(lazy.to_frame())


def test_a_dask_frame_of_pairs_gives_a_spanning_tree():
    pairs = gpubio.close_pairs(ROWS, 9, model="snp").compute()
    frame = pytest.importorskip("dask.dataframe").from_pandas(pairs, 2)
    pd.testing.assert_frame_equal(gpubio.spanning_tree(frame).compute(), gpubio.spanning_tree(pairs).compute())
    assert gpubio.clusters(frame, 2)["gorilla"].compute()[2].tolist() == ["human"]


@pytest.mark.parametrize("function", ["alignment", "distance", "tree", "spanning_tree"])
def test_a_delayed_is_refused(function):
    with pytest.raises(gpubio.UsageError, match=r"Delayed .* compute\(\) first"):
        getattr(gpubio, function)(dask.delayed(ROWS))


def test_pairs_and_clusters_are_looked_up_by_name():
    pairs, clusters = gpubio.close_pairs(ROWS, 3, model="snp"), gpubio.clusters(ROWS, [1, 2], model="snp")
    assert pairs["chimp"].compute().to_numpy().tolist() == [["human", "chimp", 1], ["chimp", "gorilla", 2]]
    assert pairs.query("distance > 1")["chimp"][["distance"]].compute().distance.tolist() == [2]
    assert pairs["gibbon"].compute().empty
    assert clusters["gorilla"].compute().to_dict("index") == {"gorilla": {1: "gorilla", 2: "human"}}
    assert clusters[[2]]["gibbon"].compute().to_dict("index") == {"gibbon": {2: "gibbon"}}
    assert gpubio.close_pairs(LINE, 1)[3].compute().sequence_a.tolist() == [2, 3]
    for table, key in [(pairs, "yeti"), (clusters, 2), (pairs[["distance"]], "chimp")]:
        with pytest.raises(KeyError, match="list"):
            table[key]
