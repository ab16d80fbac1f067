import gzip
import io
import json
import logging
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import gpubio
from gpubio import InputError, UsageError
from gpubio.coabundance import inputs
from gpubio.io.tables import stream as table_stream
from tests.coabundance.samples import as_text, community

VALUES = np.array([[1.5, 0, 3, 4], [0, 2.25, 7, 1e-7], [10, 20, 30, 45]])
GENES, SAMPLES = ["g0", "g1", "g2"], ["s0", "s1", "s2", "s3"]
FRAME, CLEAN = pd.DataFrame(VALUES, GENES, SAMPLES), as_text(VALUES)
BODY = CLEAN.split("\n", 1)[1]
STORES = Path(__file__).parent / "stores"


@pytest.fixture
def read(tmp_path):
    def from_content(content, **options):
        (tmp_path / "table").write_bytes(content.encode() if isinstance(content, str) else content)
        return gpubio.read_table(tmp_path / "table", **options)

    return from_content


def assert_table(table, values=VALUES, genes=GENES, samples=SAMPLES):
    assert (table.genes, table.samples) == (genes, samples)
    np.testing.assert_array_equal(table.to_pandas(), values)


def saved(save):
    save(stream := io.BytesIO())
    return stream.getvalue()


def biom(**changes):
    names = {"rows": [{"id": gene} for gene in GENES], "columns": [{"id": sample} for sample in SAMPLES]}
    cells = [[i, j, VALUES[i, j]] for j, i in np.argwhere(VALUES.T).tolist()]
    return json.dumps(names | {"matrix_type": "sparse", "data": cells} | changes)


SAME = {
    "tsv": CLEAN,
    "csv": as_text(VALUES, ","),
    "blanks": as_text(VALUES, "   "),
    "decimal commas": as_text(VALUES, ";").replace(".", ","),
    "tabs and decimal commas": CLEAN.replace(".", ","),
    "quoted decimal commas": FRAME.to_csv(decimal=","),
    "all quoted": FRAME.to_csv(quoting=1),
    "R": CLEAN.removeprefix("gene\t"),
    "R with blanks": '"s0" "s1" "s2" "s3"\n' + BODY.replace("\t", " "),
    "empty corner": CLEAN.removeprefix("gene"),
    "QIIME": "# Constructed from biom file\n#OTU ID" + CLEAN.removeprefix("gene"),
    "title": "Counts, 2024\n\n" + CLEAN,
    "padded title": "Counts,,,,\n,,,,\n" + as_text(VALUES, ",") + ",,,,\n",
    "separator at each end": CLEAN.replace("\n", "\t\n"),
    "blanks around cells": as_text(VALUES, " , "),
    "CONCOCT": FRAME.assign(length=900)[["length", *SAMPLES]].to_csv(sep="\t", index_label="contig"),
    "MetaBAT": FRAME.assign(contigLen=9, totalAvgDepth=1, **{f"{s}-var": 2 for s in SAMPLES}).to_csv(sep="\t"),
    "taxonomy": FRAME.assign(taxonomy="k__Bacteria; p__Firmicutes").to_csv(sep="\t"),
    "sparse BIOM": biom(),
    "dense BIOM": biom(matrix_type="dense", data=VALUES.tolist()),
}


@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_every_way_to_save_a_table_gives_the_same(read, content):
    assert_table(read(content))


def test_workbooks_and_biom_2(read):
    import h5py

    def write_biom(stream):
        with h5py.File(stream, "w") as file:
            file["observation/ids"], file["sample/ids"] = GENES, SAMPLES
            parts = {"indptr": [0, 3, 6, 10], "indices": np.nonzero(VALUES)[1], "data": VALUES[VALUES > 0]}
            file.create_group("observation/matrix").update(parts)

    assert_table(read(gzip.compress(saved(write_biom))))
    assert_table(read(saved(FRAME.to_excel)))


def test_what_has_no_names_is_numbered(read):
    genes, samples = [f"gene{i}" for i in range(3)], [f"sample{j}" for j in range(4)]
    assert_table(read(BODY), samples=samples)
    assert_table(read(FRAME.to_csv(index=False)), genes=genes)
    npy, fortran = (saved(lambda stream, x=x: np.save(stream, x)) for x in (VALUES, np.asfortranarray(VALUES)))
    for content in (npy, fortran, gzip.compress(npy), saved(lambda stream: np.savetxt(stream, VALUES))):
        assert_table(read(content), genes=genes, samples=samples)
    assert_table(
        read(saved(lambda stream: np.save(stream, VALUES.T.copy())), samples_in_rows=True), VALUES, genes, samples
    )


def test_names_that_are_numbers(read):
    days = ["1", "2", "3", "4"]
    assert_table(read("gene\t1\t2\t3\t4\n" + BODY), samples=days)
    assert_table(read("day\t1\t2\t3\t4\n" + BODY, header=True), samples=days)
    assert_table(read(CLEAN.removeprefix("gene\t").replace("g", "")), genes=["0", "1", "2"])


def test_samples_in_rows_with_metadata(read):
    text = FRAME.T.assign(age=[30, None, 41, 50], sex=list("ffmm"))[["sex", "age", *GENES]].to_csv()
    assert_table(read(text, samples_in_rows=True))
    with pytest.raises(InputError, match=r'line 2 \("s0"\), column 2 \("arm"\): "f" is not .* --skip-columns 2-3'):
        read(text.replace("sex,age", "arm,dose").replace(",41,", ",none,"), samples_in_rows=True)
    for skipped in ("2-3", ["sex", 3]):
        assert_table(read(text, samples_in_rows=True, skip_columns=skipped))
    with pytest.raises(UsageError, match="no column 'height'"):
        read(text, skip_columns=["height"])


def test_objects():
    array = xr.DataArray(VALUES, {"gene": GENES, "sample": SAMPLES})
    for source in (FRAME, array, array.T, array.chunk(2).to_dataset(name="counts")):
        assert_table(gpubio.read_table(source))
    with pytest.raises(InputError, match='row "g0", column "kind": "core" is not a number'):
        gpubio.read_table(FRAME.assign(kind="core"))


def test_what_was_understood_is_said(read, caplog):
    with caplog.at_level(logging.INFO):
        read(SAME["CONCOCT"])
    assert "3 genes in 4 samples (tab-separated; a header; not read as abundances: length)" in caplog.text


BAD = {
    CLEAN.replace("2.25", "2.2x"): r'line 3 \("g1"\), column 3 \("s1"\): "2.2x" is not a number',
    BODY.replace("1.5", "oops"): r'line 1 \("g0"\), column 2: "oops" is not a number',
    CLEAN.replace("\t7.0", ""): r'line 3 \("g1"\), column 5 \("s3"\): the row has 4 fields, but the table has 5',
    CLEAN.replace("\t7.0", "\t7\t7"): r"line 3 .* the row has 6 fields",
    BODY.replace("\t3.0", ""): r"line [12].* fields",
    CLEAN.replace("2.25", "NA"): r'line 3 \("g1"\), column 3 \("s1"\): the value is missing',
    CLEAN.replace("2.25", "inf"): r"line 3 .* column 3 .* infinite",
    CLEAN.replace("20.0", "1,234"): '"1,234" is not a number',
    CLEAN.replace("g1", ""): "line 3: the row has values but no name",
    as_text(VALUES[:, :2]): "each row has 2 sample columns, but a correlation needs at least 3",
    CLEAN.split("\n")[0]: "no genes",
    "": "there is no table here",
    ">gene\nACGT\n": "there is no table here",
    b"\0\1\2": "expected text, but byte 1 is zero",
    biom(data=[[0, 9, 1]]): "cells lie outside the table",
    biom()[:-9]: "cannot be read as a BIOM table",
    gzip.compress(CLEAN.encode())[:-9]: "truncated",
    saved(lambda stream: np.save(stream, VALUES))[:-9]: "truncated",
    saved(lambda stream: np.save(stream, VALUES[0])): r"shape \(4,\)",
    saved(lambda stream: np.save(stream, np.where(VALUES == 7, np.nan, 1))): "row 2, column 3: the value is missing",
}


@pytest.mark.parametrize(("content", "message"), BAD.items(), ids=range(len(BAD)))
def test_bad_input_names_the_place_and_the_cause(read, content, message):
    with pytest.raises(InputError, match=f"table.*{message}"):
        read(content).to_pandas()


def test_lines_are_counted_far_into_a_file(read):
    lines = as_text(np.ones((150_000, 6))).split("\n")
    lines[70], lines[140_000] = "", "late\t1\t1\t1\t?\t1\t1"
    with pytest.raises(InputError, match=r'line 140,001 \("late"\), column 5'):
        read("\n".join(lines))


def test_missing_values_and_repeated_names(read, caplog):
    gappy = CLEAN.replace("2.25", "").replace("7.0", "NaN")
    assert_table(read(gappy, missing="drop"), VALUES[::2], GENES[::2])
    assert read(gappy, missing="zero").to_pandas().loc["g1"].tolist() == [0, 0, 0, 1e-7]
    assert_table(read(CLEAN.replace("g1", "g0").replace("g2", "g0#2")), genes=["g0", "g0#2", "g0#2#2"])
    assert "left out: 1" in caplog.text and "gene names are repeated" in caplog.text


@pytest.mark.parametrize("last", [1, 0.1])
def test_a_store_loses_nothing_and_opens_in_xarray(read, tmp_path, monkeypatch, last):
    monkeypatch.setattr(table_stream, "PIECE_CELLS", 70)
    values = community(53, 10)[0].astype(float)
    values[-1, -1] = last
    table = read(as_text(values), store=tmp_path / "t.zarr")
    opened = xr.open_zarr(tmp_path / "t.zarr", consolidated=False)
    assert opened.abundance.dtype == (np.float32 if last == 1 else np.float64)
    assert_table(table, values, list(opened.gene.values), list(opened["sample"].values))
    np.testing.assert_array_equal(opened.abundance, values)
    monkeypatch.setattr(inputs, "_FILE_BYTES", 500)
    spilled = read(as_text(values))
    assert "on disk" in spilled._repr_html_() and spilled.to_pandas().equals(table.to_pandas())


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_bytes(path.read_bytes()[:-2] + b"xx")])
def test_a_damaged_store_is_refused(tmp_path, damage):
    shutil.copytree(STORES / "table-1.zarr", tmp_path / "t.zarr")
    damage(tmp_path / "t.zarr/abundance/c/0/0")
    with pytest.raises(InputError, match="the store is damaged"):
        gpubio.correlate(tmp_path / "t.zarr")


def test_stores_of_format_1_stay_readable():
    table = gpubio.read_table(STORES / "table-1.zarr")
    assert_table(table)
    np.testing.assert_allclose(table.normalise(gene_lengths=True).to_pandas(), VALUES / 0.9)
    pairs = xr.open_zarr(STORES / "pairs-1.zarr", consolidated=False)
    assert pairs.gene.values[[pairs.gene_a[0], pairs.gene_b[0]]].tolist() == ["g0", "g2"]
    assert pairs.r.values == pytest.approx([np.corrcoef(VALUES)[0, 2]])
    with pytest.raises(InputError, match="a store of pairs"):
        gpubio.read_table(STORES / "pairs-1.zarr")


def test_normalisation():
    counts, lengths = community(200, 12)[0], np.arange(200) + 100
    table, seen = gpubio.read_table(counts), (counts > 0).sum(axis=1, keepdims=True)
    rates = counts / lengths[:, None]
    logs = np.log(counts + 0.5)
    for steps, expected in [
        (
            {"gene_lengths": dict(zip(table.genes, lengths, strict=True)), "depth": True},
            1e6 * rates / rates.sum(axis=0),
        ),
        ({"transform": "log"}, np.log1p(counts)),
        ({"transform": "clr", "pseudocount": 0.5}, (logs - logs.mean(axis=0)) * (seen > 0)),
        ({"min_prevalence": 0.25, "depth": True}, 1e6 * counts / counts.sum(axis=0) * (seen >= 3)),
    ]:
        np.testing.assert_allclose(table.normalise(**steps).to_pandas(), expected, atol=1e-12)
    with pytest.raises(InputError, match='gene "gene1" has no length'):
        table.normalise(gene_lengths={"gene0": 5})
    with pytest.raises(InputError, match=r"gene 1, sample 1: -1\.5 is negative"):
        gpubio.read_table(-VALUES).normalise(depth=True)
