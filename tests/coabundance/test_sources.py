"""Tables from other libraries' objects, and from several files."""

from collections import Counter

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import gpubio
from gpubio import InputError, UsageError
from gpubio.coabundance import tiles
from tests.coabundance.samples import assert_pairs, community, expected_pairs, numbers

COUNTS = community(300, 40, species=3)[0]
FRAME = pd.DataFrame(COUNTS).rename(index="g{}".format, columns="s{}".format)
ARRAY = xr.DataArray(FRAME.rename_axis(index="gene", columns="sample"), name="counts")


def assert_table(table, frame=FRAME):
    assert (table.genes, table.samples) == (list(frame.index), list(frame.columns))
    np.testing.assert_array_equal(table.to_pandas(), frame)


def refuse(*_, **__):
    raise AssertionError("something was computed")


@pytest.mark.parametrize("analysis", [gpubio.correlate, gpubio.species])
def test_a_lazy_array_is_read_once_and_only_when_computed(monkeypatch, analysis):
    def read(block, block_id=None):
        reads[block_id] += 1
        return block

    monkeypatch.setattr(tiles, "_SMALLEST_EDGE", 64)
    reads, steps = Counter(), {"depth": True, "transform": "clr", "min_prevalence": 3}
    lazy = ARRAY.T.copy(data=da.from_array(COUNTS.T, (25, 70)).map_blocks(read, meta=COUNTS[:0, :0]))
    with dask.config.set(scheduler=refuse):
        planned = analysis(gpubio.read_table(lazy).normalise(**steps))
    assert dask.is_dask_collection(planned) and not reads
    found, expected = planned.compute(), analysis(gpubio.read_table(FRAME).normalise(**steps)).compute()
    assert len(reads) == 10 and set(reads.values()) == {1}
    pd.testing.assert_frame_equal(getattr(found, "genes", found), getattr(expected, "genes", expected))


def test_a_missing_value_in_a_lazy_array_is_placed():
    values = COUNTS.astype(float)
    values[200, 4] = np.nan
    with pytest.raises(InputError, match="gene 201, sample 5: the value is missing"):
        gpubio.correlate(da.from_array(values, 70)).compute()
    assert len(gpubio.read_table(da.from_array(values, 70), missing="drop")) == 299


def test_sparse_matrices_anndata_and_dask_frames():
    import anndata
    import dask.dataframe as dd
    from scipy import sparse

    for matrix in (sparse.csr_array(COUNTS), sparse.coo_matrix(COUNTS)):
        np.testing.assert_array_equal(gpubio.read_table(matrix).to_pandas(), COUNTS)
    labels = {"obs": pd.DataFrame(index=FRAME.columns), "var": pd.DataFrame(index=FRAME.index)}
    for values in (COUNTS.T, sparse.csr_matrix(COUNTS.T)):
        assert_table(gpubio.read_table(anndata.AnnData(values, **labels)))
    assert_table(gpubio.read_table(dd.from_pandas(FRAME, 7, sort=False)))


@pytest.mark.parametrize("analysis", [gpubio.correlate, gpubio.species])
def test_a_dask_frame_has_its_names_in_a_column_and_waits(tmp_path, analysis):
    import dask.dataframe as dd

    FRAME.assign(taxonomy="a;b").to_csv(tmp_path / "t.csv", index_label="orf")
    with dask.config.set(scheduler=refuse):
        planned = analysis(dd.read_csv(tmp_path / "t.csv", blocksize=5000)).query(
            "r > 0" if analysis is gpubio.correlate else "genes > 0"
        )
        assert "not computed" in repr(planned) and planned._repr_html_()
    expected = analysis(FRAME).compute()
    for found in (planned.compute(), dask.compute(planned)[0], planned.persist().compute()):
        pd.testing.assert_frame_equal(getattr(found, "genes", found), getattr(expected, "genes", expected))


def test_species_of_a_search_waits():
    with dask.config.set(scheduler=refuse):
        again = gpubio.species(gpubio.species(da.from_array(COUNTS)))
        pairs = gpubio.correlate(FRAME, against=again)
    assert dask.is_dask_collection(again) and pairs.columns == ("gene_a", "gene_b", "r")
    assert list(again) == list(gpubio.species(gpubio.species(COUNTS).compute()))


def test_frames_are_understood_as_text_is():
    numbered = FRAME.rename(index=lambda name: int(name[1:]) + 1000)
    assert_table(gpubio.read_table(numbered.rename_axis("gene_id").reset_index()), numbered)
    otus = FRAME.rename(index="OTU{0[1]}{0[1]}".format)[:10]
    assert_table(table := gpubio.read_table(otus.T), otus)
    assert list(table) == list(otus.index)
    with pytest.raises(InputError, match="all of one length"):
        gpubio.read_table([[1, 2, 3], [1]])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("version", [2, 3])
def test_a_zarr_that_xarray_wrote(tmp_path, cli, version):
    ARRAY.T.to_dataset().assign(other=2 * ARRAY).to_zarr(path := tmp_path / "t.zarr", zarr_format=version)
    assert "counts, other. Choose one with --measure" in cli("correlate", path).err
    assert_table(gpubio.read_table(path, measure="counts"))
    assert cli("correlate", path, "--measure", "other").out.count("\n") == 1 + len(expected_pairs(COUNTS)[2])


def test_integer_labels_stay_integers(tmp_path):
    frame, (a, b, _) = pd.DataFrame(COUNTS, np.arange(300) * 7 + 1000), expected_pairs(COUNTS)
    assert_table(gpubio.read_table(frame), frame)
    for source in (frame, xr.DataArray(frame).chunk(100)):
        assert gpubio.correlate(source).compute().gene_b.tolist() == (b * 7 + 1000).tolist()
    assert gpubio.species(frame).genes.gene.dtype == np.int64 == gpubio.correlation_matrix(frame).gene_a.dtype
    for name, read in (("p.parquet", pd.read_parquet), ("p.tsv", pd.read_table)):
        gpubio.write_correlations(frame, tmp_path / name)
        assert read(tmp_path / name).gene_a.tolist() == (a * 7 + 1000).tolist()
    gpubio.write_correlations(frame, tmp_path / "p.zarr")
    assert xr.open_zarr(tmp_path / "p.zarr", consolidated=False).gene.values.tolist() == list(frame.index)


def test_integer_labels_are_kept_in_a_store(tmp_path):
    digits = FRAME.rename(index=lambda name: name[1:])  # text that only looks like integers
    for frame in (digits.rename(index=int), digits.set_axis(np.arange(40) - 5, axis=1), digits):
        assert_table(gpubio.read_table(frame, store=tmp_path / "t.zarr"), frame)
        assert_table(gpubio.read_table(tmp_path / "t.zarr"), frame)


def test_a_frame_s_column_of_lengths_is_no_sample():
    table = gpubio.read_table(FRAME.assign(length=500))
    assert_table(table)
    np.testing.assert_array_equal(table.normalise(gene_lengths=True).to_pandas(), 2 * COUNTS)


def test_several_files(tmp_path, cli):
    def saved(*frames):
        for index, frame in enumerate(frames):
            frame.to_csv(tmp_path / f"{index}.csv", index_label="gene")
        return [tmp_path / f"{index}.csv" for index in range(len(frames))]

    paths = saved(FRAME[:100], FRAME.iloc[100:250, ::-1], FRAME[250:])
    gpubio.read_table(paths[2], store=tmp_path / "2.zarr")
    assert_table(gpubio.read_table([*paths[:2], tmp_path / "2.zarr"]))
    assert_pairs(numbers(gpubio.correlate(paths).compute()), expected_pairs(COUNTS))
    assert cli("correlate", *paths, "-o", paths[1]).status == 2
    one = FRAME[["s39"]]
    assert_table(gpubio.read_table(saved(FRAME.iloc[:, :20], FRAME.iloc[::-1, 20:39], one[one.s39 > 0])))
    with pytest.raises(InputError, match=r'1\.csv and .*0\.csv both have the sample "s19"'):
        gpubio.read_table(saved(FRAME.iloc[:, :20], FRAME.iloc[:, 19:]))
    with pytest.raises(InputError, match=r'2\.csv and .*0\.csv differ in the sample "s0"'):
        gpubio.read_table(saved(FRAME[:9], FRAME[9:20], FRAME.iloc[20:, 1:]))


def test_looking_into_a_table():
    table = gpubio.read_table(FRAME)
    assert table["g7"].tolist() == COUNTS[7].tolist() and "g7" in table and "s7" not in table
    assert list(table.head(2).index) == ["g0", "g1"] and table.head(0).shape == (0, 40)
    assert table.to_xarray().equals(ARRAY)
    with pytest.raises(KeyError, match="no gene 'x'"):
        table["x"]


@pytest.mark.parametrize("name", ["x.h5ad", "x.gff3", "x.biom"])
def test_unknown_suffixes_are_refused(tmp_path, name):
    for write in (lambda path: gpubio.write_correlations(FRAME, path), gpubio.species(FRAME).write):
        with pytest.raises(UsageError, match="cannot be written as"):
            write(tmp_path / name)
    assert not list(tmp_path.iterdir())
