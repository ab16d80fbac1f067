"""How kernels are called, and their cache as fresh processes see it."""

import math
import os
import subprocess
import sys
import threading
from typing import NamedTuple

import numpy as np
import pytest

from gpubio_kernels.jit import kernel

KERNEL = """
import logging, sys
from gpubio_kernels.jit import kernel
from helper import value
logging.basicConfig(level=logging.INFO)
print(kernel(lambda: value())(), "numba" in sys.modules)
"""
# Numba must know `len` of a vector before it starts on the first function.
HELPER = """
from gpubio_kernels import jit, vector
value = jit.routine(lambda: len(vector.splat(0.5, {})))
"""


def test_one_process_compiles_and_the_rest_need_no_numba_until_a_helper_changes_or_the_cache_is_damaged(tmp_path):
    def run(processes=1):
        environment = os.environ | {"GPUBIO_CACHE_DIR": str(tmp_path / "cache"), "PYTHONDONTWRITEBYTECODE": "1"}
        command, pipes = [sys.executable, tmp_path / "main.py"], {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        started = [subprocess.Popen(command, text=True, env=environment, **pipes) for _ in range(processes)]
        return sorted((out.strip(), "compiling kernels" in err) for out, err in (p.communicate() for p in started))

    (tmp_path / "main.py").write_text(KERNEL)
    (tmp_path / "helper.py").write_text(HELPER.format(1))
    assert run(3) == [("1 False", False), ("1 False", False), ("1 True", True)]
    (tmp_path / "helper.py").write_text(HELPER.format(2))
    assert run() == [("2 True", True)]
    for file in (tmp_path / "cache").glob("kernels/*/*"):
        file.write_bytes(file.read_bytes()[:-9] + b"damaged!!")
    assert run(2) == [("2 False", False), ("2 True", True)]


class Parts(NamedTuple):
    values: np.ndarray
    place: tuple


@kernel
def pick(parts, nothing, scale=2):
    return parts.values[parts.place] * scale, parts.values.shape[1], nothing is None


@kernel
def echo(a, b, c, d, e, f):
    return a, b, c, d, e, f


def test_numbers_keep_their_values_both_ways():
    numbers = (-(2**63), 2**64 - 1, np.int8(-3), np.uint32(2**32 - 1), np.float32(0.1), np.True_)
    assert echo(*numbers) == numbers
    assert [type(number) for number in echo(*numbers)] == [int, int, int, int, float, bool]


def test_each_layout_and_type_of_array_gets_its_own_variant():
    grid = np.arange(20).reshape(4, 5)
    for values in (grid, grid.T, grid[::-1, ::2], grid.astype(np.float32), grid + 1):
        assert pick(Parts(values, (1, 2)), None) == (values[1, 2] * 2, values.shape[1], True)
    assert len(pick.signatures) == 4
    assert pick(Parts(grid, (1, 2)), scale=3, nothing=None)[0] == 21
    with pytest.raises(TypeError, match="not list"):
        pick([1], None)


def test_kernels_of_one_factory_are_told_apart():
    def constant(value):
        return kernel(lambda: value)

    assert [constant(1)(), constant(2)()] == [1, 2]


@kernel
def power_of_two(exponent):
    if exponent < 0:
        raise ValueError("negative")
    return math.ldexp(math.gamma(2.0 + (exponent > 9)), exponent)


def test_exceptions_and_numbas_own_library_work():
    assert power_of_two(3) == 8
    with pytest.raises(ValueError, match="negative"):
        power_of_two(-1)


@kernel
def wait_for(flags, watched):
    for _ in range(10**10):
        flags[int(flags[0] < 0)] += 1  # which might be the watched one, so that is read again
        if flags[watched]:
            return True
    return False


def test_python_runs_while_a_kernel_does():
    flags, seen = np.zeros(2), []
    (thread := threading.Thread(target=lambda: seen.append(wait_for(flags, 1)))).start()
    while thread.is_alive() and not flags[0]:
        thread.join(0.01)
    flags[1] = 1
    thread.join()
    assert seen == [True]
