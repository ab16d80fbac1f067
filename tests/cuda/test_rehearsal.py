"""The measuring half of ``make gpu-check`` still runs, so that it is not found broken on a card."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.cuda.conftest import ON_CARD


@pytest.mark.skipif(ON_CARD, reason="the real one is next")
def test_the_benchmark_runs_on_the_emulator():
    command = [sys.executable, "-m", "benchmarks.gpu", "--emulate"]

    run = subprocess.run(command, cwd=Path(__file__).parents[2], text=True, capture_output=True)

    assert run.returncode == 0, run.stdout + run.stderr
    assert run.stdout.count("same as pyhmmer, same as the CPU") == 2, run.stdout
