import re

import pytest

from gpubio.runtime import devices
from gpubio.runtime.devices import Machine
from gpubio_kernels.gpu.adapters import Adapter
from gpubio_kernels.gpu.device import DeviceError
from gpubio_kernels.search.gpu.matrices import GpuMatrixWork
from tests.gpu.conftest import OPENCL


def verdicts(outcome):
    return re.findall(r"^  \w+ +(ok|FAILED)", outcome.out, re.MULTILINE)


def test_without_a_gpu_it_checks_the_cpu_and_says_why(cli):
    with devices.using(Machine([], ["no NVIDIA driver is installed"])):
        outcome = cli("doctor")

    assert (outcome.status, verdicts(outcome)) == (0, ["ok"] * 2)
    assert "none is usable: no NVIDIA driver is installed" in outcome.out


@pytest.mark.opencl
def test_it_lists_opencl_devices_and_checks_one_that_is_named(cli):
    listing, checking = cli("doctor"), cli("doctor", "--device", OPENCL)

    assert re.search(f"^{OPENCL} .*, driver ", listing.out, re.MULTILINE)
    assert (checking.status, verdicts(checking)) == (0, ["ok"] * 6), checking


def test_it_checks_a_gpu(cli, gpu):
    outcome = cli("doctor")

    assert (outcome.status, verdicts(outcome)) == (0, ["ok"] * 6), outcome
    assert gpu.specification.name in outcome.out
    assert {"ssv", "msv", "viterbi", "sum_planes", "screen", "common_lengths"} <= set(gpu.launches)


def test_it_fails_a_gpu_that_computes_wrongly(cli, gpu, exact_device, monkeypatch):
    def slightly_off(self, jobs, forward=GpuMatrixWork.forward):
        scores, rows = forward(self, jobs)
        return scores + 0.5, rows

    monkeypatch.setattr(GpuMatrixWork, "forward", slightly_off)

    outcome = cli("doctor")

    assert (outcome.status, verdicts(outcome)) == (1, ["ok", "ok", "FAILED", "ok", "ok", "ok"])
    assert "1 of 6 checks failed" in outcome.err


def test_it_fails_a_gpu_that_cannot_be_opened(cli):
    def refuse(_):
        raise DeviceError("libnvrtc.so is missing")

    with devices.using(Machine([Adapter("cuda", 0, "Card", 1 << 30)], open_device=refuse)):
        outcome = cli("doctor")

    assert (outcome.status, verdicts(outcome)) == (1, ["ok"] * 2 + ["FAILED"] * 4)
    assert "Card failed: libnvrtc.so is missing" in outcome.out
