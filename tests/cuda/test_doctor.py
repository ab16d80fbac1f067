import re

from gpubio.runtime import devices
from gpubio.runtime.devices import Machine
from gpubio_kernels.gpu.device import DeviceError
from gpubio_kernels.gpu.driver import Found
from gpubio_kernels.search.gpu.matrices import GpuMatrixWork


def verdicts(outcome):
    return re.findall(r"^  (?:search|distances) +(ok|FAILED)", outcome.out, re.MULTILINE)


def test_without_a_gpu_it_checks_the_cpu_and_says_why(cli):
    with devices.using(Machine([], ["no NVIDIA driver is installed"])):
        outcome = cli("doctor")

    assert (outcome.status, verdicts(outcome)) == (0, ["ok"] * 2)
    assert "none is usable: no NVIDIA driver is installed" in outcome.out


def test_it_checks_a_gpu(cli, gpu):
    outcome = cli("doctor")

    assert (outcome.status, verdicts(outcome)) == (0, ["ok"] * 4), outcome
    assert gpu.specification.name in outcome.out
    assert {"ssv", "msv", "bias", "viterbi", "forward", "align"} <= set(gpu.launches)


def test_it_fails_a_gpu_that_computes_wrongly(cli, gpu, monkeypatch):
    def slightly_off(self, jobs, forward=GpuMatrixWork.forward):
        scores, rows = forward(self, jobs)
        return scores + 0.5, rows

    monkeypatch.setattr(GpuMatrixWork, "forward", slightly_off)

    outcome = cli("doctor")

    assert (outcome.status, verdicts(outcome)) == (1, ["ok", "ok", "FAILED", "ok"])
    assert "1 of 4 checks failed" in outcome.err


def test_it_fails_a_gpu_that_cannot_be_opened(cli):
    def refuse(_):
        raise DeviceError("libnvrtc.so is missing")

    with devices.using(Machine([Found(0, "Card", 86, 1 << 30)], open_card=refuse)):
        outcome = cli("doctor")

    assert (outcome.status, verdicts(outcome)) == (1, ["ok", "ok", "FAILED", "FAILED"])
    assert "Card failed: libnvrtc.so is missing" in outcome.out
