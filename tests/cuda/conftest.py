"""Tests in this folder carry the `cuda` marker. They run on the emulator, or on a card if GPUBIO_TEST_DEVICE=card."""

import functools
import os
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from gpubio.runtime import devices
from gpubio_kernels.gpu.startup import open_card
from tests.cuda.emulator import Emulator, machine_of

ON_CARD = os.environ.get("GPUBIO_TEST_DEVICE") == "card"


def beside_fake_driver(folder, capabilities="90", version=13000, status=0, **environment):
    """The environment of a process that finds a stand-in for the driver."""
    macros = [f"-DCAPABILITIES={capabilities}", f"-DVERSION={version}", f"-DSTATUS={status}"]
    subprocess.run(
        ["gcc", "-shared", "-fPIC", *macros, Path(__file__).with_name("fake_driver.c"), "-o", folder / "libcuda.so.1"],
        check=True,
    )
    inherited = {name: value for name, value in os.environ.items() if name != "CUDA_VISIBLE_DEVICES"}
    return {**inherited, "LD_LIBRARY_PATH": f"{folder}:{os.environ.get('LD_LIBRARY_PATH', folder)}", **environment}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if Path(__file__).parent in item.path.parents:
            item.add_marker(pytest.mark.cuda)


_card = functools.cache(lambda: open_card(0))


def _in_stream(architecture):
    device = _card() if ON_CARD else Emulator(architecture)
    with device.stream():
        yield device
    device.evict()


@pytest.fixture
def device():
    """The card, or an emulated sm_90, with a stream open on the test's thread."""
    yield from _in_stream(90)


@pytest.fixture(params=["card"] if ON_CARD else [75, 86, 90])
def every_device(request):
    """Like `device`, for code that differs by architecture: the emulator plays each generation in turn."""
    yield from _in_stream(request.param)


@pytest.fixture
def gpu(device, monkeypatch):
    """`device`, as this process's GPU for whole workloads. Its `launches` counts kernels by name."""
    launch, launches = device.launch, Counter()

    def counted(kernel, *arguments, **options):
        launches[kernel.name] += 1
        launch(kernel, *arguments, **options)

    monkeypatch.setattr(device, "launch", counted)
    monkeypatch.setattr(device, "launches", launches, raising=False)
    with devices.using(machine_of(device)):
        yield device
