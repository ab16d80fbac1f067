"""The device interface and the basic behaviour of kernels: the same on the emulator and on a card."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from gpubio_kernels.gpu.device import OutOfDeviceMemory
from gpubio_kernels.gpu.kernel import Kernel
from tests.cuda.emulator import Emulator

SCALE, ECHO, COORDINATES, REVERSE, WARP_OPERATIONS = (
    Kernel(Path(__file__).with_name("samples.cu"), name)
    for name in ("scale", "echo", "coordinates", "reverse", "warp_operations")
)


@pytest.mark.parametrize("dtype", ["u1", "i2", "u8", "f2", "f4", "f8"])
def test_arrays_of_any_layout_go_up_and_come_down(device, dtype):
    values = np.arange(60).astype(dtype).reshape(6, 10)

    for layout in (values, values.T, values[::2, ::-1], values[:0]):
        np.testing.assert_array_equal(device.download(device.upload(layout)), layout, strict=True)
    np.testing.assert_array_equal(device.download(device.upload(values)[2:5]), values[2:5], strict=True)
    np.testing.assert_array_equal(device.download(device.zeros((3, 5), dtype)), np.zeros((3, 5), dtype), strict=True)


def test_scalars_arrive_as_the_types_that_the_source_declares(device):
    out = device.empty(6, np.float64)

    device.launch(ECHO, 1, 1, 200, np.int64(-300), -70_000, 2**40, 1.5, 0.1, out)

    assert device.download(out).tolist() == [200, -300, -70_000, 2**40, 1.5, 0.1]


def test_grids_and_blocks_have_three_dimensions(device):
    out = device.empty((24, 30), np.int32)

    device.launch(COORDINATES, (2, 3, 4), (5, 3, 2), out)

    np.testing.assert_array_equal(device.download(out), 1000 * np.arange(24)[:, None] + np.arange(30))


def test_a_block_can_use_nearly_all_of_the_shared_memory(every_device):
    device = every_device
    count = device.specification.shared_memory // 4 - 64
    values = np.random.default_rng(0).integers(-99, 99, (3, count), np.int32)
    out, total = device.empty(values.shape, np.int32), device.zeros(1, np.int32)

    device.launch(REVERSE, 3, 96, device.upload(values), count, out, total, shared=4 * count)

    np.testing.assert_array_equal(device.download(out), values[:, ::-1])
    assert device.download(total) == values.sum()


@pytest.mark.parametrize("width", [4, 8, 32])
def test_warp_operations_move_values_as_cuda_defines(device, width):
    values = np.random.default_rng(width).integers(-999, 999, 64, np.int32)
    out = device.empty((64, 6), np.int32)

    device.launch(WARP_OPERATIONS, 1, 64, device.upload(values), width, out)

    t = np.arange(64)
    expected = [
        np.roll(values.reshape(-1, width), 1, axis=1).ravel(),
        values[np.where(t % width >= 3, t - 3, t)],
        values[np.where(t % width + 3 < width, t + 3, t)],
        values[t ^ 2],
        np.packbits(values > 0, bitorder="little").view(np.int32).repeat(32),
        values[t // 16 * 16 + 5],
    ]
    np.testing.assert_array_equal(device.download(out).T, expected)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_matrix_product_pairs_rows(device, dtype):
    rng = np.random.default_rng(1)
    a, b = rng.normal(size=(37, 50)).astype(dtype), rng.normal(size=(21, 50)).astype(dtype)

    product = device.download(device.matmul(device.upload(a)[4:], device.upload(b)))

    assert product.dtype == dtype
    np.testing.assert_allclose(product, np.einsum("ik,jk->ij", a[4:], b, dtype=float), atol=500 * np.finfo(dtype).eps)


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
    for grid, block, shared in [((1, 65536), 8, 0), (1, (64, 32), 0), (1, 0, 0), (1, 8, 1 << 20)]:
        with pytest.raises(ValueError, match="scale: "):
            device.launch(SCALE, grid, block, x, 1.0, 8, x, shared=shared)


def test_an_empty_grid_does_nothing(device):
    x = device.upload(np.ones(8, np.float32))

    device.launch(SCALE, 0, 8, x, 2.0, 8, x)

    assert device.download(x).tolist() == [1] * 8


def test_running_out_of_memory_leaves_the_device_usable(device):
    with pytest.raises(OutOfDeviceMemory):
        device.empty(2 * device.specification.memory, np.uint8)

    assert 0 < device.free_memory() <= device.specification.memory
    assert device.download(device.zeros(1, np.int32)) == 0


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
        assert device.free_memory() == 1000
        assert device.empty(1000, np.uint8).nbytes == 1000
