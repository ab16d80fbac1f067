"""What a process makes of the driver that it finds, and what it tells the user."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.gpu.conftest import ON_CARD, beside_fake_driver

HERE = Path(__file__).parent
SCRIPT = """
import logging, sys
from gpubio.runtime import devices
from gpubio.graph.work import Placement, Work
from gpubio.errors import GpubioError
logging.basicConfig(level=logging.INFO, stream=sys.stdout, format="%(message)s")
devices.startup.opencl.may_have_gpu = lambda: False
{before}
devices.announce("auto")
print(devices.gpu_names(), sum(each.memory for each in devices.this_machine().usable()))
try:
    devices.run_on_device(Work("kind", 1, Placement("gpu"), gpu=True), print)
except GpubioError as error:
    print(error)
"""


@pytest.fixture
def process(tmp_path):
    """Runs SCRIPT beside a stand-in driver, and returns its lines."""

    def run(before="", **setting):
        command = [sys.executable, "-c", SCRIPT.format(before=before)]
        return subprocess.check_output(command, env=beside_fake_driver(tmp_path, **setting), text=True).splitlines()

    return run


@pytest.mark.parametrize(
    ("setting", "reason"),
    [
        ({"before": "devices.startup.cuda.installed = lambda: None"}, "no NVIDIA driver is installed"),
        ({"status": 100}, "the NVIDIA driver finds no GPU"),
        ({"status": 100, "CUDA_VISIBLE_DEVICES": "7"}, "CUDA_VISIBLE_DEVICES='7' shows no GPU"),
        ({"CUDA_VISIBLE_DEVICES": ""}, "CUDA_VISIBLE_DEVICES='' shows no GPU"),
        ({"status": 100, "CUDA_VISIBLE_DEVICES": "-1"}, "CUDA_VISIBLE_DEVICES='-1' shows no GPU"),
        ({"status": 803}, "the NVIDIA driver failed: driver mismatch (status 803)"),
        ({"version": 11040}, "the NVIDIA driver supports only CUDA 11, and 12 is needed"),
        ({"capabilities": "53"}, "Card 0 has compute capability 5.3, and 7.5 is needed"),
        (
            {"version": 12060, "before": "sys.modules['cuda'] = None"},
            "Card 0 needs NVRTC. In gpubio's folder, run: pip install '.[cuda12]'",
        ),
        (
            {"before": "sys.modules['cuda'] = None; devices.startup.cuda.JETSON = __import__('pathlib').Path()"},
            "Card 0 needs NVRTC. In gpubio's folder, run: pip install '.[jetson]'",
        ),
        ({"before": "devices.dedicate('cpu')"}, "this worker uses only its CPU"),
    ],
)
def test_without_a_usable_gpu_auto_and_gpu_both_say_why(process, setting, reason):
    assert process(**setting) == [f"computing on the CPU: {reason}", "[] 0", f"no GPU is usable: {reason}"]


def test_gpus_are_listed_and_one_that_cannot_be_opened_is_reported(process):
    lines = process(capabilities="61,90")

    assert lines[0] == "computing on the CPU, joined by Card 1 if the job is long enough to gain"
    assert lines[1] == f"['Card 1'] {80 << 30}"
    assert lines[2].startswith(
        "no GPU is usable: Card 0 has compute capability 6.1, and 7.5 is needed; Card 1 failed: "
    )


def test_a_gpu_worker_keeps_only_the_first_card(process):
    assert process(capabilities="90,86", before="devices.dedicate('cuda:0')")[1].startswith("['Card 0']")


def test_a_gpu_that_shares_the_hosts_memory_gets_a_quarter(process):
    assert process(integrated=1)[1] == f"['Card 0'] {os.sysconf('SC_PAGE_SIZE') * os.sysconf('SC_PHYS_PAGES') // 4}"


@pytest.mark.skipif(ON_CARD, reason="the real driver is tested")
def test_the_card_works_over_a_mock_of_the_driver(tmp_path):
    tests = [HERE / "test_device.py"]  # test_worker.py runs a whole search over it
    options = ["-q", "-m", "cuda", "-p", "tests.gpu.mock_driver"]
    environment = beside_fake_driver(tmp_path, GPUBIO_TEST_DEVICE="card")

    run = subprocess.run(
        [sys.executable, "-m", "pytest", *options, *tests],
        env=environment,
        cwd=HERE.parents[1],
        text=True,
        capture_output=True,
    )

    assert run.returncode == 0, run.stdout + run.stderr
