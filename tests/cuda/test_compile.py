"""Every kernel compiles with NVRTC for every supported card, with no warning and nothing spilled to local memory."""

import re

import pytest

from gpubio_kernels.gpu.driver import survey
from gpubio_kernels.gpu.kernel import SOURCES, entry_points
from gpubio_kernels.gpu.startup import all_kernels
from tests.cuda.conftest import ON_CARD
from tests.cuda.emulator import SHARED_MEMORY

# Time on a card is dear, and the other architectures need none.
ARCHITECTURES = [found.architecture for found in survey().usable[:1]] if ON_CARD else list(SHARED_MEMORY)
KERNELS = all_kernels()
BUILDS = sorted({(str(kernel.path.relative_to(SOURCES)), kernel.macros) for kernel in KERNELS})


def test_every_kernel_in_every_source_is_declared():
    in_sources = {(path, name) for path in SOURCES.rglob("*.cu") for name in entry_points(path)}

    assert in_sources == {(kernel.path, kernel.name) for kernel in KERNELS}


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize(("source", "macros"), BUILDS, ids=[" ".join((source, *macros)) for source, macros in BUILDS])
def test_kernels_compile_without_spills(source, macros, architecture):
    from gpubio_kernels.gpu.nvrtc import compiled

    image, report = compiled(SOURCES / source, macros, architecture)

    assert image.startswith(b"\x7fELF")
    assert "warning" not in report, report
    # Unmangled names show that each is extern "C".
    assert set(re.findall(r"Compiling entry function '(\w+)'", report)) == set(entry_points(SOURCES / source))
    local = re.findall(r"(\d+) bytes stack frame, (\d+) bytes spill stores, (\d+) bytes spill loads", report)
    assert set(local) == {("0", "0", "0")}, report
