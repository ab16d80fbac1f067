import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from gpubio.io.tables.pair_files import NumberedPairs, text_formatter
from gpubio_kernels.coabundance.cpu import pairs
from gpubio_kernels.coabundance.cpu.flat import narrow_rows
from gpubio_kernels.coabundance.cpu.narrow import GROUP, LARGEST, SEGMENT, WHOLE_SUMS
from gpubio_kernels.coabundance.cpu.rows import CELL_SCALE, HEAD, ONE, make_heads, make_rows, rank
from gpubio_kernels.coabundance.cpu.text import parse_lines
from gpubio_kernels.coabundance.reference import correlations, ranks, unit_rows
from tests.coabundance.samples import assert_pairs, community, expected_pairs, mixed


def block(table, threshold):
    return pairs.Block(make_rows(np.array_split(table, min(3, len(table))), *table.shape), threshold)


def find(rows, columns, threshold, absolute=False):
    found = pairs.find_pairs(block(rows, threshold), None if columns is None else block(columns, threshold), absolute)
    return found.rows, found.columns, found.r


@pytest.mark.parametrize("samples", [3, 4, 15, 16, 17, 33, 100, 801])  # around the widths of vectors
@pytest.mark.parametrize(("threshold", "absolute"), [(1, False), (0.9, False), (0.8, True), (0.2, True), (-0.3, False)])
def test_pairs_equal_the_reference(samples, threshold, absolute):
    a, b = np.split(mixed(600, samples, seed=samples), [380])
    for columns in (None, b):
        assert_pairs(find(a, columns, threshold, absolute), expected_pairs(a, columns, "pearson", threshold, absolute))


def test_the_mixed_table_reaches_every_tier():
    tiers = {tier for threshold in (0.9, 0.2) for tier in block(mixed(380, 801, 801), threshold).plan.panel_tiers}
    assert tiers == set(range(pairs.FLAT_TIER + 1))


@pytest.mark.parametrize("genes", [1, 2, 16, 17, 127, 128, 129, 257])  # around the edges of strips and panels
def test_every_pair_is_found_once_at_any_size(genes, monkeypatch):
    monkeypatch.setattr(pairs, "_BATCH", 100)
    table = np.random.default_rng(genes).lognormal(0, 0.05, (genes, 30)) * 2.0 ** -np.arange(30)
    for threshold in (0.9, -1):
        found = find(table, None, threshold)
        assert len(found[2]) == genes * (genes - 1) // 2
        assert_pairs(found, expected_pairs(table, threshold=threshold))


def test_the_largest_block_numbers_its_rows_rightly():
    table = np.zeros((1 << 16, 3))
    table[[0, 40_000, -1]] = 1, 2, 4
    assert [part.tolist() for part in find(table, None, 0.9)[:2]] == [[0, 0, 40_000], [40_000, 65_535, 65_535]]


@pytest.mark.parametrize("samples", [8, 300, 3000])
def test_a_hair_either_side_of_the_threshold_decides(samples):
    table = mixed(60, samples, seed=1)
    a, b, r = expected_pairs(table, threshold=0.05)
    for at in range(0, len(r), len(r) // 25):
        for shift in (-1e-10, 1e-10):
            found = find(table[[a[at], b[at]]], None, min(r[at] + shift, 1 + 1e-10))
            assert len(found[2]) == (shift < 0)


def test_r_has_the_same_bits_from_either_side_and_at_any_threshold():
    table = mixed(300, 90)
    whole = find(table, table, -1)
    matrix = np.zeros((300, 300), np.float32)
    matrix[whole[0], whole[1]] = whole[2]
    assert np.array_equal(matrix, matrix.T)
    a, b, r = find(table, None, 0.7)
    assert np.array_equal(matrix[a, b], r)


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_extreme_magnitudes_change_nothing(scale):
    table = community(100, 30)[0].astype(float)
    assert_pairs(find(table * scale, None, 0.8), expected_pairs(table, threshold=0.8))


@pytest.mark.parametrize("samples", [5, 64, 2500])
def test_slack_bounds_every_partial_sum(samples):
    table = mixed(40, samples, seed=2)
    table = table[np.ptp(table, axis=1) > 0]
    heads, units = make_heads(make_rows([table], *table.shape)), unit_rows(table)
    cells, r = np.rint(np.pad(units, [(0, 0), (0, 16)]) * CELL_SCALE).astype(int), units @ units.T
    for row in range(len(table)):
        sample, weight, slack = heads.fields.reshape(-1, HEAD)[heads.starts[row] : heads.starts[row + 1]].astype(int).T
        sums = np.cumsum(cells[:, sample] * weight >> 16, axis=1)
        assert (np.abs(r[row, :, None] * ONE - sums) <= slack).all()


def hard_for_bytes(samples):
    """Rows that fill the sums or round badly, each with its opposite: even, smooth, heavy-tailed, and in one place."""
    rng, place = np.random.default_rng(samples), np.arange(samples)
    even = [np.sign(rng.normal(size=samples)), place % 2, place % 4 // 2, place < samples // 2]
    rows = np.array([*even, *rng.normal(size=(8, samples)), *rng.lognormal(0, 2, (8, samples)), place == 1, place < 3])
    return np.concatenate([rows, -rows, rows + rng.normal(size=rows.shape) * 0.3])


@pytest.mark.parametrize("samples", [5, 64, 65, 700])
def test_reserves_bound_every_partial_product_of_bytes(samples):
    table = hard_for_bytes(samples)
    count = len(table)
    narrow = narrow_rows(make_rows([table], *table.shape), np.arange(count, dtype=np.int32), np.zeros(count, np.int32))
    cells, units, reserves = (
        part.swapaxes(1, 2).reshape(len(part) * GROUP, *part.shape[1:2], *part.shape[3:])[:count].astype(float)
        for part in (narrow.bytes, narrow.units, narrow.reserves)
    )
    halves = (cells.reshape(count, -1, SEGMENT // 4, 2, 2) ** 2).sum(axis=(2, 4))
    assert np.abs(cells).max() <= LARGEST and (WHOLE_SUMS or halves.max() < 2**15) and reserves[:, -1].max() < 0.06
    sums = np.einsum("isk,jsk,is,js->ijs", cells, cells, units, units).cumsum(axis=2)
    exact = narrow.cells / CELL_SCALE @ narrow.cells.T / CELL_SCALE
    assert (np.abs(exact[:, :, None] - sums) <= reserves[:, None] + reserves).all()


@pytest.mark.parametrize("samples", [63, 130, 3300])
@pytest.mark.parametrize(("threshold", "absolute"), [(1, True), (0.6, False), (0.02, True), (-1, False)])
def test_dense_rows_equal_the_reference(samples, threshold, absolute):
    table = hard_for_bytes(samples)
    assert_pairs(find(table, None, threshold, absolute), expected_pairs(table, None, "pearson", threshold, absolute))


WITH_BYTE_DOTS = """
import numpy as np
from gpubio_kernels import vector as v
from gpubio_kernels.jit import inline
from gpubio_kernels.vector import host, products

@inline
def add_byte_products(sums, a, b):
    for byte in range(4):
        own = (a >> 8 * byte) & 255 if host.X86 else (a << 24 - 8 * byte) >> 24
        sums += own * ((b << 24 - 8 * byte) >> 24)
    return sums

host.byte_dots, products.add_byte_products = lambda: True, add_byte_products
from tests.coabundance import test_kernels as tests
assert tests.LARGEST == 127
for samples in (63, 700):
    tests.test_reserves_bound_every_partial_product_of_bytes(samples)
    for threshold, absolute in [(1, True), (0.6, False), (0.02, True)]:
        tests.test_dense_rows_equal_the_reference(samples, threshold, absolute)
"""


def test_dense_rows_on_a_cpu_with_wide_registers_and_byte_dots(tmp_path, request):
    """Plain arithmetic stands in for the one instruction, so the code must not reach the shared cache."""
    environment = os.environ | {"GPUBIO_VECTOR_BYTES": "64", "GPUBIO_CACHE_DIR": str(tmp_path)}
    (tmp_path / "script.py").write_text(WITH_BYTE_DOTS)
    command = [sys.executable, tmp_path / "script.py"]
    subprocess.run(command, check=True, env=environment | {"PYTHONPATH": str(request.config.rootpath)})


@pytest.mark.parametrize("absolute", [False, True])
def test_peaks_lose_no_pair_in_any_panel_of_a_span(absolute, monkeypatch):
    """Skewed rows and their opposites, in enough panels for several spans, which small batches cut anywhere."""
    monkeypatch.setattr(pairs, "_BATCH", 3000)
    rng = np.random.default_rng(0)
    table = rng.lognormal(0, 2, (4500, 40)) * (rng.random((4500, 40)) < 0.5) * rng.choice([1, 1, -1], (4500, 1))
    rows = table[::15] * rng.uniform(0.8, 1.2, (300, 40))
    assert_pairs(find(rows, table, 0.9, absolute), expected_pairs(rows, table, "pearson", 0.9, absolute))


def test_rows_that_a_scan_could_not_rule_out_are_multiplied():
    rng = np.random.default_rng(0)
    for table in (rng.normal(size=(9, 5000)), rng.poisson(0.3, (9, 3000)).astype(float)):
        assert len(block(table, 0.05).plan.flat) == 9


@pytest.mark.parametrize("absolute", [False, True])
@pytest.mark.parametrize("k", [1, 7, 1000])
def test_best_partners_equal_the_reference(k, absolute):
    table, least = mixed(700, 40, seed=k), 0 if absolute else -1
    found = pairs.find_best(block(table, least), None, absolute, k)
    matrix = correlations(table)
    np.testing.assert_allclose(found.r, matrix[found.rows, found.columns], rtol=0, atol=4e-8)
    for row, scores in enumerate(np.abs(matrix) if absolute else matrix):
        chosen = found.columns[found.starts[row] : found.starts[row + 1]]
        assert len(set(chosen)) == len(chosen)
        np.testing.assert_allclose(scores[chosen], np.sort(scores[~np.isnan(scores)])[::-1][:k], rtol=0, atol=1e-7)


@given(arrays.arrays(float, st.tuples(st.just(2), st.integers(3, 70)), elements=st.integers(-3, 6).map(float)))
def test_ranks_are_the_reference_ranks_shifted_and_doubled(table):
    expected = np.array([ranks(row) for row in table])
    rank(table)
    np.testing.assert_array_equal(table, 2 * (expected - expected.min(axis=1, keepdims=True)))


def parse(text):
    values = np.zeros((1, 1))
    count, _ = parse_lines(f"g\t{text}\n".encode(), 0, 9, 46, np.array([-1, 0]), values, np.zeros((1, 2), np.int64))
    return values[0, 0] if count else None


def test_numbers_are_read_as_python_reads_them():
    rng = np.random.default_rng(0)
    for value in (rng.normal(size=1500) * 10.0 ** rng.integers(-40, 15, 1500)).tolist():
        for text in (repr(value), f"{value:.3f}", f"{value:.6E}", f"{value:.0f}"):
            assert parse(text) == float(text) or (parse(text) is None and len(text) > 18)


@given(st.text('0123456789.eE+-NA" ,x', max_size=8))
def test_the_parser_takes_nothing_that_is_not_a_number(text):
    value, bare = parse(text), text[1:-1] if text.startswith('"') else text
    assert value is None or (bare in ("", "NA") if np.isnan(value) else value == float(bare))


def test_pairs_are_written_as_python_writes_them():
    r = np.r_[1, -1, 0, 0.9999996, -0.0000004, np.random.default_rng(0).uniform(-1, 1, 500)].astype(np.float32)
    names, a = ["g", "é" * 16, "x" * 300], np.arange(len(r), dtype=np.uint32) % 3
    lines = bytes(text_formatter(names, names[::-1], b"\t")(NumberedPairs(a, a, r))).decode().splitlines()
    assert lines == [f"{names[i]}\t{names[2 - i]}\t{value:.6f}" for i, value in zip(a, r.tolist(), strict=True)]


@pytest.mark.parametrize("dtype", ["?", "u1", "<u2", ">u2", "i4", "u8", "f2", "f4"])
@pytest.mark.parametrize("samples", [5, 32, 77])
def test_rows_of_any_type_and_order_are_those_of_their_float64_values(dtype, samples):
    rng = np.random.default_rng(samples)
    table = (rng.integers(60_000, size=(30, samples)) * (rng.random((30, samples)) < rng.random((30, 1)))).astype(dtype)
    if dtype in ("i4", "f4"):
        table[0, :2] = 2**31 - 128, -(2**31)
    expected = make_rows([table.astype(float)], *table.shape)
    for layout in (table, np.asfortranarray(table)):
        assert [np.array(x).tobytes() for x in make_rows([layout], *table.shape)] == [
            np.array(x).tobytes() for x in expected
        ]
