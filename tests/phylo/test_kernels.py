"""The CPU kernels against the plain reference."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gpubio
from benchmarks.phylo_tiles import tile_inputs
from gpubio.phylo.tasks import compute_tile
from gpubio_kernels.phylo import reference
from gpubio_kernels.phylo.cpu.numbers import Labels, format_lines, parse_numbers
from gpubio_kernels.phylo.cpu.transpose import transposed
from tests.phylo.samples import case_name, every_option, matrix, related


def format_numbers(values, separator, decimals):
    return format_lines(Labels.of([b""]), np.zeros((1, 1), int), values[None], separator, decimals).tobytes()[:-1]


def assert_equals_reference(sequences, name, **options):
    expected = reference.distances(list(sequences.values()), name, **options)
    np.testing.assert_allclose(matrix(sequences, name, **options), expected, rtol=2e-7, atol=3e-7)


@pytest.mark.parametrize(("name", "options"), every_option(300), ids=case_name)
def test_every_model_and_option_equals_the_reference(name, options):
    assert_equals_reference(related(9, 300), name, **options)


@pytest.mark.parametrize("name", ["f84", "snp", "k80", "tn93", "logdet"])
def test_complete_deletion_equals_the_reference(name):
    assert_equals_reference(related(6, 400, unknown=0.03), name, deletion="complete")


@pytest.mark.parametrize("sites", [1, 2, 15, 16, 17, 33])  # around the edge of a packed word
@pytest.mark.parametrize("name", ["snp", "overlap", "k80"])
def test_short_alignments_equal_the_reference(name, sites):
    assert_equals_reference(related(7, sites, seed=sites, change=0.3), name)


@pytest.mark.parametrize("name", ["f84", "kimura", "jukes-cantor"])
@pytest.mark.parametrize(("change", "partial"), [(0.0, 0.05), (0.002, 0.0), (0.1, 0.6), (0.45, 0.02)])
def test_likelihoods_from_identical_to_saturated_equal_the_reference(name, change, partial):
    sequences = related(10, 250, seed=3, change=change, partial=partial)
    expected, found = reference.distances(list(sequences.values()), name), matrix(sequences, name)
    settled = ~(expected > 2.5)  # beyond, dnadist's search may run out of steps, and so do we
    np.testing.assert_allclose(found[settled], expected[settled], atol=5e-7)
    np.testing.assert_allclose(found, expected, atol=0.06)


def direct_counts(sequences, weights=1):
    letters = np.array([list(row.encode()) for row in sequences.values()], np.uint8)
    bases = [(letters == base).astype(float) for base in b"ACGT"]
    compared = (sum(bases) * weights) @ sum(bases).T
    return compared - sum((base * weights) @ base.T for base in bases), compared


@pytest.mark.parametrize("count", [15, 16, 17, 511, 512, 513, 1100])  # around a vector of pairs and a strip
def test_counts_are_right_at_every_edge_of_a_tile(count):
    sequences = related(count, 90, seed=count)
    snp, compared = direct_counts(sequences)
    np.testing.assert_array_equal(matrix(sequences, "snp"), snp)
    np.testing.assert_array_equal(matrix(sequences, "overlap"), compared)


@pytest.mark.parametrize(("sites", "weight"), [(80_000, 1), (300, 10_000), (3, 10_000)])
def test_counts_beyond_sixteen_bits_do_not_overflow(sites, weight):
    sequences = related(5, sites, change=0.7, unknown=0.02) | {"as": "A" * sites, "more": "A" * sites}
    snp, compared = direct_counts(sequences, weight)
    compared[compared == 0] = snp[compared == 0] = np.nan
    np.testing.assert_array_equal(matrix(sequences, "overlap", weights=[weight] * sites), compared)
    np.testing.assert_array_equal(matrix(sequences, "snp", weights=[weight] * sites), snp)


def test_several_segments_and_several_strips_together():
    sequences, weights = related(600, 40), [3000] * 40
    np.testing.assert_array_equal(matrix(sequences, "snp", weights=weights), direct_counts(sequences, 3000)[0])


@pytest.mark.parametrize("name", ["f84", "kimura", "jukes-cantor", "logdet", "tn93"])
def test_a_pair_has_the_same_bits_in_any_tile_and_either_way_round(name):
    sequences = related(600, 120, change=0.15)
    items, whole = list(sequences.items()), matrix(sequences, name)
    parts = (dict(part) for part in (items[563:], items[562:30:-1], items[:31]))
    (rows, columns, _), scheme = tile_inputs(gpubio.DistanceModel(name), *parts)

    tile = compute_tile(None, rows, columns, scheme)

    np.testing.assert_array_equal(tile, whole[563:, 562:30:-1], strict=True)
    np.testing.assert_array_equal(whole, whole.T)


@pytest.mark.parametrize("shape", [(1, 1), (3, 130), (64, 64), (65, 127)])
def test_transposes(shape):
    tile = np.random.default_rng(0).random(shape, np.float32)
    np.testing.assert_array_equal(transposed(tile), tile.T)


@given(st.lists(st.floats(width=32).filter(lambda x: x != 0 or str(x) == "0.0"), max_size=20), st.integers(0, 12))
def test_numbers_are_written_as_printf_writes_them(values, decimals):
    expected = b"".join(b"\t%.*f" % (decimals, value) for value in values)
    assert format_numbers(np.array(values, np.float32), b"\t", decimals) == expected


@pytest.mark.parametrize("decimals", [0, 1, 6, 8, 12])
def test_ordinary_distances_are_written_and_read_exactly(decimals):
    values = np.random.default_rng(decimals).lognormal(-2, 2, 2000).astype(np.float32)
    text = format_numbers(values, b" ", decimals)
    assert text == b"".join(b" %.*f" % (decimals, value) for value in values.tolist())
    assert parse_numbers(text).tolist() == [float(word) for word in text.split()]


@given(st.text("0123456789.. \t-e", max_size=30))
def test_numbers_are_read_as_float_reads_them(text):
    try:
        expected = [float(word) for word in text.split()]
    except ValueError:
        with pytest.raises(ValueError, match="could not convert"):
            parse_numbers(text.encode())
    else:
        assert parse_numbers(text.encode()).tolist() == expected


def test_long_rows_of_six_decimals_print_as_in_python():
    rng = np.random.default_rng(0)
    edges = np.arange(9901) / 1000 + rng.choice([-1e-6, -5e-7, 0, 5e-7], 9901)
    values = np.concatenate([edges.clip(0), np.arange(1280) / 128, np.arange(1000) / 1e6]).astype(np.float32)
    values[rng.integers(len(values), size=40)] = np.resize([-1, np.inf, np.nan, 123.5], 40)
    assert format_numbers(values, b"\t", 6) == b"".join(b"\t%.6f" % value for value in values.tolist())
