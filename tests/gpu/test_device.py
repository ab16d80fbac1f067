"""The device interface and the basic behaviour of kernels: the same on every device."""

import math
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from gpubio_kernels.gpu import pinned
from gpubio_kernels.gpu.device import OutOfDeviceMemory
from gpubio_kernels.gpu.kernel import Kernel
from tests.gpu.emulator import Emulator

SCALE, ECHO, COORDINATES, REVERSE, WARP_OPERATIONS, MULTIPLY_THEN_ADD = (
    Kernel(Path(__file__).with_name("samples.cu"), name)
    for name in ("scale", "echo", "coordinates", "reverse", "warp_operations", "multiply_then_add")
)
LOGARITHMS = Kernel(Path(__file__).with_name("logarithms.cu"), "logarithms")


@pytest.mark.parametrize("dtype", ["u1", "i2", "u8", "f2", "f4", "f8"])
def test_arrays_of_any_layout_go_up_and_come_down(device, dtype):
    values = np.arange(60).astype(dtype).reshape(6, 10)

    for layout in (values, values.T, values[::2, ::-1], values[:0]):
        np.testing.assert_array_equal(device.download(device.upload(layout)), layout, strict=True)
    np.testing.assert_array_equal(device.download(device.upload(values)[2:5]), values[2:5], strict=True)
    np.testing.assert_array_equal(device.download(device.zeros((3, 5), dtype)), np.zeros((3, 5), dtype), strict=True)


def test_scalars_arrive_as_the_types_that_the_source_declares(device):
    out = device.empty(5, np.int64)

    device.launch(ECHO, 1, 1, 200, np.int64(-300), -70_000, 2**40, 1.5, out)

    assert device.download(out).tolist() == [200, -300, -70_000, 2**40, 3]


def test_grids_and_blocks_have_three_dimensions(device):
    out = device.empty((24, 30), np.int32)

    device.launch(COORDINATES, (2, 3, 4), (5, 3, 2), out)

    np.testing.assert_array_equal(device.download(out), 1000 * np.arange(24)[:, None] + np.arange(30))


def test_a_block_can_use_nearly_all_of_the_shared_memory(every_device):
    device = every_device
    count = device.specification.shared_memory // 4 - 64
    values = np.random.default_rng(0).integers(-99, 99, (3, count), np.int32)
    out, total = device.empty(values.shape, np.int32), device.zeros(1, np.int32)

    device.launch(REVERSE, 3, 64, device.upload(values), count, out, total, shared=4 * count)

    np.testing.assert_array_equal(device.download(out), values[:, ::-1])
    assert device.download(total) == values.sum()


def test_warp_operations_mean_the_same_everywhere(every_device):
    device, values = every_device, np.random.default_rng(0).integers(-999, 999, 64, np.int32)
    out, warps, t = device.empty((64, 7), np.int32), values.reshape(2, 32), np.arange(64)

    device.launch(WARP_OPERATIONS, 1, 64, device.upload(values), out)

    votes = np.packbits(values > 0, bitorder="little").view(np.int32)
    by_warp = [warps[:, 5], votes, warps.max(axis=1), [1000, 1000], warps.sum(axis=1)]
    expected = [np.roll(warps, 1, axis=1).ravel(), values[np.where(t % 32 >= 3, t - 3, t)], *np.repeat(by_warp, 32, 1)]
    np.testing.assert_array_equal(device.download(out).T, expected)


def test_a_product_is_rounded_before_it_is_added(device):
    a, b = np.random.default_rng(0).random((2, 256), np.float32)
    out = device.empty(256, np.float32)

    device.launch(MULTIPLY_THEN_ADD, 4, 64, device.upload(a), device.upload(b), out)

    np.testing.assert_array_equal(device.download(out), a * b + a)


def test_our_logarithm_rounds_to_the_float_that_the_c_library_gives(exact_device):
    rng, device = np.random.default_rng(0), exact_device
    anywhere = rng.integers(1 << 23, 255 << 23, 50_000, np.int32).view(np.float32)
    values = np.concatenate([anywhere, rng.uniform(0.5, 2, 50_000), [1, 0, np.inf, -1, np.nan]], dtype=np.float32)
    out = device.empty(len(values), np.float64)

    device.launch_threads(LOGARITHMS, len(values), device.upload(values), len(values), out)

    found, expected = device.download(out), np.array([*map(math.log, values[:-4].tolist())])
    np.testing.assert_array_max_ulp(found[:-4], expected, 2)
    np.testing.assert_array_equal(found.astype(np.float32), np.float32([*expected, -np.inf, np.inf, np.nan, np.nan]))


def test_an_array_larger_than_the_pinned_memory_goes_up_and_comes_down(device):
    values = np.arange(5_000_000)

    arrays = [device.upload(values[start:]) for start in range(2)]

    assert all(np.array_equal(device.download(array), values[start:]) for start, array in enumerate(arrays))


def test_the_launcher_refuses_what_the_source_does_not_declare(device):
    x = device.zeros(8, np.float32)

    for arguments, complaint in [
        ((x, 1.0, 8), "takes 4 arguments, not 3"),
        ((np.zeros(8, np.float32), 1.0, 8, x), "x must be this device's array of float32, not ndarray"),
        ((x, 1.0, 8, device.zeros(8, np.float64)), "y must be this device's array of float32, not one of float64"),
        ((x, 1.0, 8.5, x), "count must be a int64"),
        ((x, 1.0, 2**63, x), "count must be a int64"),
    ]:
        with pytest.raises(TypeError, match=complaint):
            device.launch(SCALE, 1, 8, *arguments)
    for grid, block, shared in [((1, 65536), 8, 0), (1, (64, 32), 0), (1, 0, 0), (1, 8, 1 << 30)]:
        with pytest.raises(ValueError, match="scale: "):
            device.launch(SCALE, grid, block, x, 1.0, 8, x, shared=shared)


def test_an_empty_grid_does_nothing(device):
    x = device.upload(np.ones(8, np.float32))

    device.launch(SCALE, 0, 8, x, 2.0, 8, x)

    assert device.download(x).tolist() == [1] * 8


def test_running_out_of_memory_leaves_the_device_usable(device, limit):
    limit(memory=200 << 20, largest_array=150 << 20)
    with pytest.raises(OutOfDeviceMemory):
        device.empty(160 << 20, np.uint8)
    held = device.empty(120 << 20, np.uint8)
    with pytest.raises(OutOfDeviceMemory):
        device.empty(100 << 20, np.uint8)

    del held
    assert device.empty(100 << 20, np.uint8).nbytes == 100 << 20
    assert device.download(device.zeros(1, np.int32)) == 0


def test_blocks_shrink_to_fit_the_shared_memory(device, limit):
    limit(shared_memory=1000)

    assert [device.block_size(SCALE, 64, shared_each=each, shared=100) for each in (0, 14, 15, 900)] == [64, 64, 32, 1]
    with pytest.raises(OutOfDeviceMemory, match="more shared memory"):
        device.block_size(SCALE, 64, shared_each=100, least=32)


def test_threads_share_resident_arrays_from_streams_of_their_own(device):
    values = np.arange(1000, dtype=np.float32)
    first = device.resident("values", lambda: device.upload(values))

    def task(factor):
        with device.stream():
            x = device.resident("values", lambda: pytest.fail("uploaded twice"))
            y = device.empty(1000, np.float32)
            device.launch(SCALE, 8, 128, x, factor, 1000, y)
            return x is first and np.array_equal(device.download(y), factor * values)

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(task, range(40)))
        with pytest.raises(RuntimeError, match="only inside"):
            pool.submit(device.zeros, 1, np.int32).result()


def test_resident_arrays_make_way_least_recently_used_first():
    device, built = Emulator(memory=1000), []

    def use(key):
        with device.stream():
            device.resident(key, lambda: built.append(key) or device.empty(200, np.uint8))

    for key in "abacab":
        use(key)
    assert built == list("abcb")
    with device.stream():
        assert device.empty(1000, np.uint8).nbytes == 1000


def test_a_large_download_keeps_its_pinned_memory_until_its_last_view_is_dropped(device):
    values = np.arange(pinned.LEAST_BYTES // 4 + 5, dtype=np.float32)
    first = device.download(device.upload(values))
    address, view = first.ctypes.data, first[7:][::2]
    del first
    second = device.download(device.upload(-values))

    assert address % 4096 == 0
    np.testing.assert_array_equal(view, values[7::2])
    np.testing.assert_array_equal(second, -values)
    del view
    assert device.download(device.upload(values)).ctypes.data == address


@pytest.mark.parametrize("can_pin", [True, False])
def test_downloads_go_on_without_pinned_memory(device, monkeypatch, can_pin):
    monkeypatch.setattr(pinned, "_MOST_BYTES", 2 * pinned.LEAST_BYTES)
    asked = []
    pool = pinned.PinnedPool(lambda block: asked.append(len(block)) or (can_pin and device._pin(block)))
    monkeypatch.setattr(device, "_pinned", pool)
    held = [device.download(device.upload(np.full(pinned.LEAST_BYTES, value, np.uint8))) for value in range(4)]

    assert [np.unique(each).tolist() for each in held] == [[0], [1], [2], [3]]
    assert len(asked) == 1 + can_pin
