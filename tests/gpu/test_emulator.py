"""The emulator catches the mistakes that it promises to."""

from pathlib import Path

import numpy as np
import pytest

from gpubio_kernels.gpu.device import DeviceError
from gpubio_kernels.gpu.kernel import Kernel
from tests.gpu.emulator import Emulator

FAULTY = Kernel(Path(__file__).with_name("faulty.cu"), "faulty")


def run(fault, blocks=1):
    emulator = Emulator()
    with emulator.stream():
        out = emulator.empty(64, np.int32)
        emulator.launch(FAULTY, blocks, 64, fault, emulator.upload(np.arange(64, dtype=np.int32)), out, shared=256)
        return emulator.download(out)


@pytest.mark.parametrize(
    ("fault", "complaint"),
    [
        (1, "which nothing wrote"),
        (2, "race on shared memory|which nothing wrote"),
        (3, "race on shared memory"),
        (4, "read of 4 bytes at byte 256 of const in, which has 256"),
        (5, "write of 4 bytes at byte -4 of out"),
        (6, "write of 4 bytes at byte .* of const in"),
        (7, "outside every array and the shared memory"),
        (8, "past a local or shared array"),
        (9, "misaligned"),
        (10, "deadlock"),
        (11, "lane outside its mask"),
        (12, "write of 4 bytes at byte 256 of out"),
        (13, "race on out"),
    ],
)
def test_a_mistake_fails_the_launch_and_the_next_one_works(fault, complaint):
    with pytest.raises(DeviceError, match=f"({complaint}).*last kernel launched: faulty"):
        run(fault)

    np.testing.assert_array_equal(run(0), np.arange(64)[::-1])


def test_blocks_that_write_the_same_place_race():
    with pytest.raises(DeviceError, match="race on out"):
        run(0, blocks=2)
