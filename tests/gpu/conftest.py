"""A test that takes `device`, `every_device` or `gpu` runs for CUDA and for OpenCL, under the marker of each.

CUDA is the emulator, or a card if GPUBIO_TEST_DEVICE=card. OpenCL is its first device, or GPUBIO_TEST_OPENCL.
A test that carries one of the markers runs only under that one. Any other test here counts as `cuda`.
"""

import dataclasses
import functools
import os
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from gpubio.runtime import devices
from gpubio_kernels.gpu import startup
from tests.gpu.emulator import Emulator, machine_of

ON_CARD = os.environ.get("GPUBIO_TEST_DEVICE") == "card"
OPENCL = os.environ.get("GPUBIO_TEST_OPENCL", "opencl:0")
APIS = ("cuda", "opencl")


def beside_fake_driver(folder, capabilities="90", version=13000, status=0, integrated=0, **environment):
    """The environment of a process that finds a stand-in for NVIDIA's driver."""
    macros = [
        f"-DCAPABILITIES={capabilities}",
        f"-DVERSION={version}",
        f"-DSTATUS={status}",
        f"-DINTEGRATED={integrated}",
    ]
    subprocess.run(
        ["gcc", "-shared", "-fPIC", *macros, Path(__file__).with_name("fake_driver.c"), "-o", folder / "libcuda.so.1"],
        check=True,
    )
    inherited = {name: value for name, value in os.environ.items() if name != "CUDA_VISIBLE_DEVICES"}
    return {**inherited, "LD_LIBRARY_PATH": f"{folder}:{os.environ.get('LD_LIBRARY_PATH', folder)}", **environment}


def pytest_generate_tests(metafunc):
    apis = [api for api in APIS if metafunc.definition.get_closest_marker(api)] or APIS
    for fixture, architectures in (("device", [90]), ("every_device", [75, 86, 90])):
        if fixture in metafunc.fixturenames:
            places = {"cuda": ["cuda:0"] if ON_CARD else architectures, "opencl": [OPENCL]}
            cases = [pytest.param(place, marks=getattr(pytest.mark, api)) for api in apis for place in places[api]]
            metafunc.parametrize(fixture, cases, indirect=True)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if Path(__file__).parent in item.path.parents and not item.get_closest_marker("opencl"):
            item.add_marker(pytest.mark.cuda)


def pytest_runtest_logreport(report):
    """On a card, tests run under a time limit, and the summary may never come."""
    if ON_CARD and report.failed:
        print(f"\nFAILED {report.nodeid}\n{report.longreprtext}", flush=True)


@functools.cache
def opened(label):
    usable, problems = startup.survey(label)
    assert usable, problems
    return startup.open_device(usable[0])


def _in_stream(place):
    device = Emulator(place) if isinstance(place, int) else opened(place)
    with device.stream():
        yield device
    device.evict()


@pytest.fixture
def device(request):
    """With a stream open on the test's thread."""
    yield from _in_stream(request.param)


@pytest.fixture
def every_device(request):
    """Like `device`, for code that differs by architecture: the emulator plays each generation in turn."""
    yield from _in_stream(request.param)


@pytest.fixture
def exact_device(device):
    if not device.specification.exact_floats:
        pytest.skip("the device runs only integer stages")
    return device


@pytest.fixture
def limit(device, monkeypatch):
    """Makes `device` seem smaller, by fields of its specification."""
    return lambda **fields: monkeypatch.setattr(
        device, "specification", dataclasses.replace(device.specification, **fields)
    )


@pytest.fixture
def gpu(device, monkeypatch):
    """`device`, as this process's GPU for whole workloads. Its `launches` counts kernels by name."""
    launch, launches = device.launch, Counter()

    def counted(kernel, *arguments, **options):
        launches[kernel.name] += 1
        launch(kernel, *arguments, **options)

    monkeypatch.setattr(device, "proven_for", lambda _: device)  # test_self_test.py runs these once
    monkeypatch.setattr(device, "launch", counted)
    monkeypatch.setattr(device, "launches", launches, raising=False)
    with devices.using(machine_of(device)):
        yield device
