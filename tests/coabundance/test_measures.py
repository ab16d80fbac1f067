"""rho, p-values and networks, against plain references."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import gpubio
from gpubio.coabundance import plan, tiles
from gpubio.io.tables import pair_files
from tests.coabundance.samples import as_text, community, expected_pairs, numbers

VALUES = np.vstack([np.random.default_rng(0).normal(size=(150, 25)), np.ones(25)])
VALUES[:20] += 1.5 * VALUES[20]


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(tiles, "_SMALLEST_EDGE", 64)
    monkeypatch.setattr(plan, "_PART_PAIRS", 100)


@pytest.mark.parametrize("absolute", [False, True])
def test_rho_is_one_less_the_scaled_variance_of_a_log_ratio(absolute):
    counts = community(200, 30)[0] + 1
    logs = np.log(counts + 1) - np.log(counts + 1).mean(axis=0)
    rho = 1 - (logs[:, None] - logs).var(axis=2) / (logs.var(axis=1)[:, None] + logs.var(axis=1))
    a, b = np.nonzero(np.triu((np.abs(rho) if absolute else rho) >= 0.5, 1))
    found = gpubio.correlate(counts, method="rho", threshold=0.5, absolute=absolute).compute()
    assert (found.gene_a.cat.codes.tolist(), found.gene_b.cat.codes.tolist()) == (a.tolist(), b.tolist())
    np.testing.assert_allclose(found.rho, rho[a, b], atol=2e-7)
    assert 100 < len(a) < len(expected_pairs(logs, threshold=0.5, absolute=absolute)[0])


@pytest.mark.parametrize(("method", "absolute"), [("pearson", False), ("spearman", True)])
def test_p_values_equal_scipy_s(method, absolute):
    from scipy import stats

    test, side = getattr(stats, f"{method}r"), "two-sided" if absolute else "greater"
    options = {"method": method, "absolute": absolute}
    every = gpubio.correlate(VALUES, threshold=0 if absolute else -1, adjust="bh", **options).compute()
    a, b, _ = numbers(some := every[::150])
    expected = [test(VALUES[i], VALUES[j], alternative=side).pvalue for i, j in zip(a, b, strict=True)]
    np.testing.assert_allclose(some.p, expected, rtol=1e-4)
    np.testing.assert_allclose(every.p_adjusted, stats.false_discovery_control(every.p), rtol=1e-9)

    strong = every[(every.r.abs() if absolute else every.r) >= 0.5]
    found = gpubio.correlate(VALUES, threshold=0.5, adjust="bh", **options).compute()
    padded = stats.false_discovery_control(np.r_[strong.p, np.ones(len(every) - len(strong))])
    np.testing.assert_allclose(found.p_adjusted, padded[: len(strong)], rtol=1e-9)
    found = gpubio.correlate(VALUES, threshold=0.5, adjust="bonferroni", **options).compute()
    np.testing.assert_allclose(found.p_adjusted, np.minimum(strong.p * 150 * 149 / 2, 1))


def test_comparisons_with_profiles_are_counted():
    found = gpubio.correlate(VALUES, against=VALUES[-9:], top=1, adjust="bonferroni").compute()
    np.testing.assert_allclose(found.p_adjusted, np.minimum(found.p * 150 * 8, 1))


def test_every_format_has_the_p_values(tmp_path, monkeypatch):
    import networkx

    monkeypatch.setattr(pair_files, "_CHUNK_PAIRS", 128)
    frame = pd.DataFrame(VALUES, [f'<g&"{index}>é' for index in range(len(VALUES))])
    options = {"threshold": 0.5, "absolute": True, "adjust": "bh"}
    expected = gpubio.correlate(frame, **options).compute()
    for suffix in ("csv", "parquet", "zarr", "graphml"):
        assert gpubio.write_correlations(frame, tmp_path / f"p.{suffix}", **options) == len(expected) > 300
    network = networkx.read_graphml(tmp_path / "p.graphml")
    assert set(network) == {*expected.gene_a, *expected.gene_b} and len(network.edges) == len(expected)
    edges = pd.DataFrame([network.edges[pair] for pair in zip(expected.gene_a, expected.gene_b, strict=True)])
    store = xr.open_zarr(tmp_path / "p.zarr", consolidated=False)
    for found in (pd.read_csv(tmp_path / "p.csv"), pd.read_parquet(tmp_path / "p.parquet"), store, edges):
        for column in ("r", "p", "p_adjusted"):
            np.testing.assert_allclose(found[column], expected[column], rtol=6e-4)


def test_p_values_are_printed_as_printf_does():
    p = np.array([0, 1, 0.99996, 9.99996e-100, 1.2344e-7, 0.05, 3e-250])
    zeros = np.zeros(len(p), np.uint32)
    text = pair_files.text_formatter(["a"], ["b"], b",", 1)([zeros, zeros, np.full(len(p), -1, np.float32), p])
    assert text.tobytes().decode() == "".join(f"a,b,-1.000000,{each:.3e}\n" for each in p)


def test_options_that_contradict_each_other(cli, tmp_path):
    np.save(tmp_path / "t.npy", VALUES)
    for options in ("--method rho --top 2", "--method rho --adjust bh", "--adjust bh --top 2"):
        assert cli("correlate", tmp_path / "t.npy", *options.split()).status == 2


def test_pairs_are_looked_up_and_filtered_lazily():
    pairs = gpubio.correlate(VALUES, threshold=0.5)
    whole, some = pairs.compute(), pairs["gene7"].query("r > 0.7")
    expected = whole[((whole.gene_a == "gene7") | (whole.gene_b == "gene7")) & (whole.r > 0.7)]
    assert isinstance(some, gpubio.Correlations) and len(expected) > 4 and some.head(4).equals(expected[:4])
    with pytest.raises(KeyError, match="no gene 'x'"):
        pairs["x"].compute()


def test_pairs_are_a_lazy_table_like_any_other(tmp_path):
    (table := tmp_path / "t.tsv").write_text(text := as_text(VALUES))
    pairs = gpubio.correlate(table, threshold=0.5)
    whole = pairs.compute()
    assert isinstance(pairs, gpubio.LazyTable) and pairs[["r"]].compute().equals(whole[["r"]])
    pairs.query("r > 0.7")["g7"].write(tmp_path / "p.csv")
    expected = whole[((whole.gene_a == "g7") | (whole.gene_b == "g7")) & (whole.r > 0.7)]
    written = pd.read_csv(tmp_path / "p.csv")
    assert len(written) > 4 and written.iloc[:, :2].values.tolist() == expected.iloc[:, :2].values.tolist()
    np.testing.assert_allclose(written.r, expected.r, atol=1e-7)
    with pytest.raises(gpubio.UsageError):
        pairs["g7"].write(table)
    assert table.read_text() == text
