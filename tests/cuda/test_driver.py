"""What a process makes of the driver that it finds, and what it tells the user."""

import platform
import subprocess
import sys
from pathlib import Path

import pytest

from tests.cuda.conftest import ON_CARD, beside_fake_driver

HERE = Path(__file__).parent
SCRIPT = """
import logging, sys
from gpubio.cluster import devices
from gpubio.graph.work import Placement, Work
from gpubio.errors import GpubioError
logging.basicConfig(level=logging.INFO, stream=sys.stdout, format="%(message)s")
{before}
devices.announce("auto")
print(devices.gpu_names(), devices.gpu_memory(), "cupy" in sys.modules and bool(sys.modules["cupy"]))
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
        ({"before": "devices.driver.installed = lambda: None"}, "no NVIDIA driver is installed"),
        ({"status": 100}, "the NVIDIA driver finds no GPU"),
        ({"status": 100, "CUDA_VISIBLE_DEVICES": "7"}, "CUDA_VISIBLE_DEVICES='7' shows no GPU"),
        ({"CUDA_VISIBLE_DEVICES": ""}, "CUDA_VISIBLE_DEVICES='' shows no GPU"),
        ({"status": 803}, "the NVIDIA driver failed: driver mismatch (status 803)"),
        ({"version": 11040}, "the NVIDIA driver supports only CUDA 11, and 12 is needed"),
        ({"capabilities": "53"}, "Card 0 has compute capability 5.3, and 7.5 is needed"),
        (
            {"version": 12060, "before": "sys.modules['cupy'] = None"},
            "Card 0 needs CuPy. In gpubio's folder, run: pip install '.[cuda12]'",
        ),
        ({"before": "devices.dedicate('cpu')"}, "this worker uses only its CPU"),
    ],
)
def test_without_a_usable_gpu_auto_and_gpu_both_say_why(process, setting, reason):
    assert process(**setting) == [f"computing on the CPU: {reason}", "[] 0 False", f"no GPU is usable: {reason}"]


def test_gpus_are_listed_without_cupy_and_one_that_cupy_cannot_open_is_reported(process):
    lines = process(capabilities="61,90")

    assert lines[0] == "computing on the CPU, joined by Card 1 if the job is long enough to gain"
    assert lines[1] == f"['Card 1'] {40 << 30} False"
    assert lines[2].startswith(
        "no GPU is usable: Card 0 has compute capability 6.1, and 7.5 is needed; Card 1 failed: "
    )


def test_a_gpu_worker_keeps_only_the_first_card(process):
    assert process(capabilities="90,86", before="devices.dedicate('gpu')")[1].startswith("['Card 0']")


@pytest.mark.skipif(ON_CARD or platform.machine() != "x86_64", reason="the mock is for x86-64 machines with no card")
def test_the_cupy_backend_works_over_a_mock_of_cuda(tmp_path):
    tests = [HERE / "test_device.py", f"{HERE}/test_search.py::test_the_python_api_uses_the_gpu"]
    options = ["-q", "-m", "cuda", "-p", "tests.cuda.mock_cuda", "-k", "not matrix_product"]  # that needs cuBLAS
    environment = beside_fake_driver(tmp_path, GPUBIO_TEST_DEVICE="card")

    run = subprocess.run(
        [sys.executable, "-m", "pytest", *options, *tests],
        env=environment,
        cwd=HERE.parents[1],
        text=True,
        capture_output=True,
    )

    assert run.returncode == 0, run.stdout + run.stderr
