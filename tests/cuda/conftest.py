"""Tests in this folder carry the `cuda` marker. They run on the emulator, or on a card if GPUBIO_TEST_DEVICE=card."""

import functools
import os
from pathlib import Path

import pytest

from tests.cuda.emulator import Emulator

ON_CARD = os.environ.get("GPUBIO_TEST_DEVICE") == "card"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if Path(__file__).parent in item.path.parents:
            item.add_marker(pytest.mark.cuda)


@functools.cache
def _card():
    from gpubio_kernels.cuda.card import Card

    return Card(0)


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
