"""Choosing OpenCL devices, and jobs on several of them. These need PoCL, which `make test-opencl` gives two devices."""

import os
import subprocess
import sys
import threading
from collections import Counter
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

import gpubio
from benchmarks.cluster_rig import Rig
from gpubio.errors import GpubioError
from gpubio.runtime import devices
from gpubio_kernels.gpu import startup
from gpubio_kernels.gpu.adapters import Adapter, Survey
from gpubio_kernels.phylo import devices as table
from tests.phylo.samples import fasta, related

pytestmark = pytest.mark.opencl


@pytest.fixture(autouse=True)
def fresh_survey(monkeypatch):
    monkeypatch.setattr(devices, "_machines", {})
    monkeypatch.setattr(devices, "_imposed", None)


@pytest.fixture
def two():
    adapters = [each for each in startup.survey("opencl").usable if "Portable Computing Language" in each.details]
    if len(adapters) < 2:
        (pytest.fail if os.environ.get("GPUBIO_REQUIRE_PEERS") else pytest.skip)("PoCL does not offer two devices")
    return adapters[:2]


@pytest.fixture
def source(tmp_path):
    return fasta(tmp_path / "in.fa", related(1300, 30))


@pytest.fixture
def tiles_by_device(monkeypatch):
    """Counts tiles by the name of their device. Until `together` devices have had one, each lingers."""
    counts, everyone = Counter(), threading.Event()

    def counted(kernel, device, *arguments):
        counts[device and device.specification.name] += 1
        if len(counts) >= counted.together:
            everyone.set()
        everyone.wait(0.3)
        return kernel(device, *arguments)

    counted.counts, counted.together = counts, 1
    for name in ("distances", "chunks"):
        monkeypatch.setattr(table, name, partial(counted, getattr(table, name)))
    return counted


def test_every_device_shares_a_job_and_one_can_be_picked(cli, two, source, tiles_by_device):
    expected = cli("dnadist", source, "--device", "cpu").out
    for choice, adapters in (("opencl", two), (two[1].label, two[1:])):
        tiles_by_device.counts.clear()

        outcome = cli("dnadist", source, "--device", choice, "--threads", 4)

        assert (outcome.status, outcome.out) == (0, expected), outcome.err
        assert set(tiles_by_device.counts) >= {each.title for each in adapters}
        assert None not in tiles_by_device.counts and (two[0].title in tiles_by_device.counts) == (choice == "opencl")


def test_cpu_threads_work_beside_two_devices(two, tiles_by_device, monkeypatch):
    monkeypatch.setattr("gpubio.runtime.sharing.START_SECONDS", 0)
    sequences, tiles_by_device.together = related(2600, 20), 3

    with devices.using(devices.Machine(two)):
        found = gpubio.distance(sequences).distance.compute(num_workers=4)

    assert set(tiles_by_device.counts) == {None, two[0].title, two[1].title}
    np.testing.assert_array_equal(found, gpubio.distance(sequences, device="cpu").distance)


def test_a_runtime_on_the_cpu_is_no_gpu(two, monkeypatch):
    monkeypatch.setattr(startup.opencl, "may_have_gpu", lambda: True)

    assert not set(two) & set(startup.survey("gpu").usable)


def test_an_nvidia_card_is_taken_only_through_cuda(monkeypatch):
    card = Adapter("cuda", 0, "Card", 1)
    others = tuple(Adapter("opencl", number, name, 1) for number, name in enumerate(["Card", "Radeon"]))
    monkeypatch.setattr(startup.cuda, "survey", lambda: Survey((card,)))
    monkeypatch.setattr(startup.opencl, "survey", lambda: Survey(others))
    monkeypatch.setattr(startup.opencl, "may_have_gpu", lambda: True)
    monkeypatch.setattr(
        startup.opencl, "devices", lambda: [SimpleNamespace(vendor_id=each) for each in (0x10DE, 0x1002)]
    )

    assert startup.survey("gpu").usable == (card, others[1])
    assert startup.survey("opencl").usable == others


def test_a_function_for_cupy_is_kept_from_opencl(two):
    with devices.using(devices.Machine(two, dedicated=True)):
        assert gpubio.map_chunks(str, [1, 2], gpu_function=float).compute() == ["1", "2"]
        with pytest.raises(GpubioError, match="no GPU is usable: this job needs CUDA"):
            gpubio.map_chunks(str, [1], gpu_function=float, device="gpu").compute()


@pytest.mark.parametrize(
    ("before", "choice", "reason"),
    [
        (
            "sys.modules['pyopencl'] = None",
            "opencl",
            "OpenCL needs pyopencl. In gpubio's folder, run: pip install '.[opencl]'",
        ),
        ("os.environ['OCL_ICD_VENDORS'] = os.getcwd()", "opencl", "no OpenCL platform has a device"),
        ("", "opencl:99", "there is no opencl:99, only "),
    ],
)
def test_without_the_device_the_job_says_why_and_writes_nothing(source, before, choice, reason):
    program = f"import os, sys\n{before}\nfrom gpubio.cli import main\nmain()"
    command = [sys.executable, "-c", program, "dnadist", source, "-o", "out.phy", "--device", choice]

    run = subprocess.run(command, cwd=source.parent, text=True, capture_output=True)

    assert run.returncode == 1
    assert f"gpubio: error: no OpenCL device is usable: {reason}" in run.stderr
    assert list(source.parent.iterdir()) == [source]


def test_each_device_gets_a_worker_that_the_balancer_knows(cli, two, source):
    with Rig() as rig:
        rig.start_scheduler()
        environment = {"CUDA_VISIBLE_DEVICES": "-1"}
        rig.start_worker("box", 1, "--device", two[1].label, "--no-warm", environment=environment)
        rig.wait_for_workers("box-gpu0", seconds=300)
        [worker] = rig.status()["workers"]
        found = cli("dnadist", source, "--scheduler", rig.address, "--device", "opencl")

    assert worker["device"] == two[1].title
    assert (found.status, found.out) == (0, cli("dnadist", source, "--device", "cpu").out), found.err
    assert "opencl" not in found.err  # as a warning would say
