"""What a process makes of the driver that it finds, and what it tells the user."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = """
import logging, sys
from gpubio.cluster import devices
from gpubio.cluster.work import Placement, Work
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

    def run(capabilities="90", version=13000, status=0, before="", **environment):
        macros = [f"-DCAPABILITIES={capabilities}", f"-DVERSION={version}", f"-DSTATUS={status}"]
        source = Path(__file__).with_name("fake_driver.c")
        subprocess.run(["gcc", "-shared", "-fPIC", *macros, source, "-o", tmp_path / "libcuda.so.1"], check=True)
        inherited = {name: value for name, value in os.environ.items() if name != "CUDA_VISIBLE_DEVICES"}
        environment = {**inherited, "LD_LIBRARY_PATH": str(tmp_path), **environment}
        command = [sys.executable, "-c", SCRIPT.format(before=before)]
        return subprocess.run(
            command, env=environment, text=True, stdout=subprocess.PIPE, check=True
        ).stdout.splitlines()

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
    lines = process("61,90")

    assert lines[0] == "computing on the CPU, joined by Card 1 if the job is long enough to gain"
    assert lines[1] == f"['Card 1'] {40 << 30} False"
    assert lines[2].startswith(
        "no GPU is usable: Card 0 has compute capability 6.1, and 7.5 is needed; Card 1 failed: "
    )


def test_a_gpu_worker_keeps_only_the_first_card(process):
    assert process("90,86", before="devices.dedicate('gpu')")[1].startswith("['Card 0']")
