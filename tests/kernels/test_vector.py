"""The vector module against NumPy. These tests need only NumPy, Numba and pytest, so they also run on ARM."""

import numpy as np
import pytest

from gpubio_kernels import vector as v
from gpubio_kernels.jit import kernel
from gpubio_kernels.vector import host, products, quads, rows

N = 32
BACKWARDS = np.arange(N)[::-1].copy()


def random_lanes(dtype, seed):
    rng = np.random.default_rng(seed)
    if dtype == np.float32:
        return rng.normal(size=N).astype(dtype)
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, N, dtype=dtype, endpoint=True)


@kernel
def shared_operations(first, second, out, scalars):
    a, b, rows = v.load(v.pointer(first), N), v.load(v.pointer(second), N), v.pointer(out)
    v.store(rows, a + b)
    v.store(rows + N, a * b - 3)
    v.store(rows + 2 * N, v.maximum(a, b))
    v.store(rows + 3 * N, v.minimum(a, 5))
    v.store(rows + 4 * N, v.where(a > b, a, 7))
    v.store(rows + 5 * N, v.shift_up(a, b, 3))
    v.store(rows + 6 * N, v.shift_down(a, 9, 1))
    v.store(rows + 7 * N, v.gather(v.pointer(first), v.load(v.pointer(BACKWARDS), N)))
    v.store(rows + 8 * N, v.splat(v.lane(a, 5), N))
    v.store(rows + 9 * N, v.part(a, 4, 8))
    scalars[0], scalars[1], scalars[2] = v.greatest(a), v.least(a), v.lane_bits(a <= b)
    scalars[3], scalars[4] = v.any_lane(a != a), v.any_lane(a == v.lane(a, N - 1))


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16, np.float32])
def test_operations_equal_numpy(dtype):
    a, b = random_lanes(dtype, 1), random_lanes(dtype, 2)
    out, scalars = np.zeros((10, N), dtype), np.zeros(5)

    shared_operations(a, b, out, scalars)

    expected = [a + b, a * b - 3, np.maximum(a, b), np.minimum(a, 5), np.where(a > b, a, 7), np.r_[b[-3:], a[:-3]]]
    expected += [np.r_[a[1:], 9], a[::-1], np.full(N, a[5]), np.r_[a[4:12], [0] * 24]]
    np.testing.assert_array_equal(out, expected)
    assert scalars.tolist() == [a.max(), a.min(), sum(1 << i for i in range(N) if a[i] <= b[i]), 0, 1]


@kernel
def integer_operations(first, second, out, floats):
    a, b, rows = v.load(v.pointer(first), N), v.load(v.pointer(second), N), v.pointer(out)
    v.store(rows, v.add_saturating(a, b))
    v.store(rows + N, v.subtract_saturating(a, b))
    v.store(rows + 2 * N, ((a >> 2) ^ (b << 1)) | (a & b))
    v.store(v.recast(rows + 3 * N, np.uint32), v.reinterpret(a, np.uint32))
    v.store(v.pointer(floats), v.convert(a, np.float32))
    return v.total(v.convert(a, np.int32))


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16])
def test_integer_operations_respect_sign_and_range(dtype):
    a, b = random_lanes(dtype, 3), random_lanes(dtype, 4)
    out, floats, limits = np.zeros((4, N), dtype), np.zeros(N, np.float32), np.iinfo(dtype)

    assert integer_operations(a, b, out, floats) == a.sum(dtype=int)

    saturated = np.clip([a.astype(int) + b, a.astype(int) - b], limits.min, limits.max)
    np.testing.assert_array_equal(out, [*saturated, ((a >> 2) ^ (b << 1)) | (a & b), a])
    np.testing.assert_array_equal(floats, a)


@kernel
def fused(values):
    a = v.load(v.pointer(values), 8)
    return v.total(v.multiply_add(a, a, -1.0) / 2)


def test_multiply_add_rounds_once():
    value = np.float32(1 + 2**-12)
    assert fused(np.full(8, value)) == 4 * (float(value) ** 2 - 1) != 4 * (value * value - 1)


@kernel
def halve_while_flushing(values):
    mode = v.flush_denormals()
    v.store(v.pointer(values), v.load(v.pointer(values), 8) * 0.5)
    v.restore_float_mode(mode)


def test_denormals_are_flushed_only_while_asked():
    smallest = np.finfo(np.float32).tiny
    values = np.full(8, smallest)
    halve_while_flushing(values)
    assert not values.any()
    assert smallest * np.float32(0.5) > 0


def test_aligned_copies_start_on_a_cache_line():
    values = np.arange(30, dtype=np.int16).reshape(5, 6).T
    copy = v.aligned(values)
    assert copy.ctypes.data % 64 == 0
    np.testing.assert_array_equal(copy, values, strict=True)


@kernel
def row_operations(first, gains, out):
    a = v.load(v.pointer(first), N)
    row = rows.add_saturating_from(rows.push(rows.repeat(a, 3), a + 1), v.pointer(gains))
    for index in range(len(row)):
        v.store(v.pointer(out) + index * N, row[index])
    v.store(v.pointer(out) + 3 * N, rows.maximum(row))
    return v.lowest_bit(v.lane_bits(a > 100))


def test_rows_equal_numpy():
    a, gains, out = (
        random_lanes(np.int8, 5),
        np.array([random_lanes(np.int8, seed) for seed in range(3)]),
        np.zeros((4, N), np.int8),
    )
    assert row_operations(a, gains, out) == np.argmax(a > 100)
    sums = (np.array([a + np.int8(1), a, a], int) + gains).clip(-128, 127)
    np.testing.assert_array_equal(out, [*sums, sums.max(axis=0)])


@kernel
def quad_operations(lanes, values, out):
    a, at, width = quads.from_tuple(lanes), v.pointer(out), len(lanes)
    backwards = width - 4 - 4 * quads.numbers(a, np.int64)
    v.store(at, quads.up(a, 7))
    v.store(at + width, quads.down(a, 7))
    v.store(at + 2 * width, quads.total(a))
    v.store(at + 3 * width, quads.greatest(a))
    v.store(at + 4 * width, quads.unpack(a, 2))
    v.store(at + 5 * width, quads.pack(a, a + 1, a + 2, a + 3))
    v.store(at + 6 * width, quads.spread(quads.numbers(a, np.float32)))
    v.store(at + 7 * width, quads.load_same(v.pointer(values), a))
    v.store(at + 8 * width, quads.load_each(v.pointer(values), backwards))
    quads.store_each(at + 9 * width, backwards, a)


@pytest.mark.parametrize("count", [1, 2, 4])
def test_quads_equal_numpy(count):
    a, out = random_lanes(np.float32, 6)[: 4 * count].reshape(count, 4), np.zeros((10, count, 4), np.float32)

    quad_operations(tuple(a.ravel()), a, out)

    seven, sums = np.full((count, 1), 7), (a[:, :1] + a[:, 1:2]) + (a[:, 2:3] + a[:, 3:])
    expected = [np.c_[seven, a[:, :3]], np.c_[a[:, 1:], seven], sums, a.max(axis=1, keepdims=True), a[:, 2:3]]
    expected += [a + np.float32([0, 1, 2, 3]), np.arange(count)[:, None], a[0], a[::-1], a[::-1]]
    np.testing.assert_array_equal(out, np.broadcast_arrays(*expected))


@kernel
def product_operations(first, second, table, shorts, words, found):
    a, b = v.load(v.pointer(first), N), v.load(v.pointer(second), N)
    v.store(v.pointer(shorts), products.multiply_high(a, b))
    pairs = products.multiply_pairs(a, b)
    v.store(v.pointer(words), pairs)
    small, signed = v.reinterpret(a, np.int32) & 0x7F7F7F7F, v.reinterpret(b, np.int32)
    v.store(v.pointer(words) + N // 2, products.add_byte_products(pairs, small, signed))
    v.store(v.pointer(found), products.look_up(v.pointer(table), v.reinterpret(a, np.uint8) & 31))


def test_products_and_look_ups_equal_numpy():
    a, b, table = random_lanes(np.int16, 7), random_lanes(np.int16, 8), random_lanes(np.int8, 9)
    shorts, words, found = np.zeros(N, np.int16), np.zeros((2, N // 2), np.int32), np.zeros(2 * N, np.int8)

    product_operations(a, b, table, shorts, words, found)

    np.testing.assert_array_equal(shorts, a.astype(int) * b >> 16)
    np.testing.assert_array_equal(words[0], (a.astype(int) * b).reshape(-1, 2).sum(axis=1))
    kind = np.dtype(np.int32 if host.byte_dots() else np.int16)
    sums = ((a.view(np.uint8) & 127).astype(int) * b.view(np.int8)).reshape(-1, kind.itemsize).sum(axis=1)
    np.testing.assert_array_equal(words[1].view(kind), words[0].view(kind) + sums.astype(kind))
    np.testing.assert_array_equal(found, table[a.view(np.uint8) & 31])
