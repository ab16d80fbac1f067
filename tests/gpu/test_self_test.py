"""A device proves itself before it computes, and one that cannot is left out."""

import importlib
import shutil

import pytest

import gpubio
from gpubio.errors import GpubioError
from gpubio.runtime import devices
from gpubio_kernels.gpu import kernel, proof, startup
from gpubio_kernels.gpu.device import Device
from gpubio_kernels.msa.gpu import pairs
from tests.gpu.emulator import machine_of

FAMILY = {"a": "MKVLWAAGHEQR", "b": "MKVLAAGHEQK", "c": "MRVLWAAGHDQR", "d": "MRILWGHDQR"}


@pytest.mark.parametrize("workload", startup.WORKLOADS)
def test_a_self_test_passes_and_runs_every_kernel(gpu, workload):
    checks = list(importlib.import_module(f"gpubio_kernels.{workload}.gpu.selftest").checks(gpu))

    assert [name for name, right in checks if not right] == []
    own = {each.name for each in startup.all_kernels() if each.path.parts[-3] == workload} - {"collect_scores"}
    if gpu.specification.exact_floats:
        assert set(gpu.launches) == own - ({"forward"} if gpu.specification.api == "opencl" else set())


@pytest.fixture
def unproven(device, monkeypatch):
    """`device` as this process's GPU, with no memory of a self-test."""
    monkeypatch.setattr(proof, "kept", lambda name, make: remembered.get(name) or remembered.setdefault(name, make()))
    monkeypatch.setattr(device, "proven_for", Device.proven_for.__get__(device))
    monkeypatch.setattr(device, "_proven", set())
    remembered = {}
    with devices.using(machine_of(device, dedicated=True)):
        yield device


@pytest.fixture
def miscompile(tmp_path, monkeypatch):
    def edit(before, after):
        copy = shutil.copy(pairs.COMMON_LENGTHS.path, tmp_path / "pairs.cu")
        copy.write_text(copy.read_text().replace(before, after))
        monkeypatch.setattr(pairs, "COMMON_LENGTHS", kernel.Kernel(copy, "common_lengths"))

    return edit


def test_a_pass_is_remembered_until_the_driver_changes(unproven, limit, caplog):
    caplog.set_level("INFO")
    for _ in range(2):
        assert proof.failed_kernel(unproven, "msa") is None
    assert caplog.text.count("against the CPU") == 1

    limit(driver="a newer one")
    proof.failed_kernel(unproven, "msa")
    assert caplog.text.count("against the CPU") == 2


def test_auto_leaves_out_a_device_with_wrong_results(unproven, miscompile, caplog):
    miscompile("carries >> 1 |", "carries >> 2 |")
    [name] = devices.gpu_names()

    assert dict(gpubio.align(FAMILY).compute()) == dict(gpubio.align(FAMILY, device="cpu").compute())
    assert [record.message for record in caplog.records if record.levelname == "WARNING"] == [
        f"{name} failed: in its self-test, kernel common_lengths gave other results than the "
        "CPU. Continuing without it."
    ]


@pytest.mark.parametrize(
    ("mistake", "complaint"),
    [
        ("carries >> 2 |", "self-test, kernel common_lengths"),
        ("no_such_name |", "did not (build|compile).*no_such_name"),
    ],
)
def test_with_no_device_left_the_job_fails(unproven, miscompile, mistake, complaint):
    miscompile("carries >> 1 |", mistake)

    with pytest.raises(GpubioError, match=f"(?s)no OpenCL device is usable: .*{complaint}"):
        gpubio.align(FAMILY, device="opencl").compute()
