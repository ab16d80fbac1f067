"""No CPU kernel reads or writes outside the arrays that it is given. See `fences` for how that is checked."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest

import gpubio_kernels

WORKLOADS = ["text", "tables", *sorted(cpu.parent.name for cpu in Path(gpubio_kernels.__file__).parent.glob("*/cpu"))]


def run(module, *arguments):
    command = [sys.executable, "-m", module, *map(str, arguments)]
    return subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)


@pytest.mark.parametrize("workload", WORKLOADS)
def test_kernels_stay_within_their_arrays(workload):
    ended = run("tests.guards", workload)
    last = ended.stdout.rstrip().rpartition("\n")[2]
    assert ended.returncode == 0, f"in the case of {last}:\n{ended.stderr}"
    assert last.endswith("within bounds")


def test_a_vector_may_touch_either_end_and_what_it_stores_comes_back():
    assert run("tests.guards.planted", 21, 0).stdout.split() == [*map(str, range(41, 57)), *"0" * 21]


@pytest.mark.parametrize(("read_at", "write_at"), [(-1, 0), (22, 0), (0, -1), (0, 22)])
def test_an_overrun_of_one_byte_is_caught(read_at, write_at):
    ended = run("tests.guards.planted", read_at, write_at)
    assert ended.returncode == -signal.SIGSEGV
    assert "planted.py" in ended.stderr
