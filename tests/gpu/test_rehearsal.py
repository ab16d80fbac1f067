"""``make gpu-check`` and ``make bench-host`` still run, so that neither is found broken when it is needed."""

import io
import os
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks import gpu_check, gpu_host, jobs
from tests.gpu.conftest import ON_CARD

pytestmark = pytest.mark.skipif(ON_CARD, reason="the real one is running")


def test_the_check_runs_on_the_emulator(tmp_path):
    command = [sys.executable, "-m", "benchmarks.gpu_check", "--emulate", "--out", tmp_path]

    run = subprocess.run(command, cwd=Path(__file__).parents[2], text=True, capture_output=True)

    assert run.returncode == 0, run.stdout + run.stderr
    assert (tmp_path / "gpu-check.txt").read_text().count("same results") == 4 + 5, run.stdout


def test_a_step_that_is_stopped_keeps_what_it_had_said():
    check = gpu_check.Check(log := io.StringIO(), dict(os.environ), emulate=False)

    check.run("slow", 5, "-c", "import time; print('a failure'); time.sleep(600)")

    assert "a failure" in log.getvalue() and "stopped after 5 s" in log.getvalue()
    assert check.failed == ["slow"]


def test_the_pack_has_what_requirements_need_in_turn():
    names = {each.partition("==")[0] for each in gpu_check.needed_wheels("3.12")}

    assert {"zarr", "donfig", "lazy-importer", "pytools"} <= names and not {"numpy", "llvmlite"} & names


@pytest.mark.parametrize("job", ["search", "dnadist", "correlate", "clustalw"])
def test_replayed_answers_give_the_cpus_result(job, capsys):
    assert gpu_host.host_share(job, None, 10 * jobs.TINY[job])
    assert "launches): none" not in capsys.readouterr().out
