"""Every kernel compiles for NVIDIA's and AMD's cards, with no warning and nothing spilled to memory."""

import re
import subprocess

import pytest

from gpubio_kernels.gpu.cuda import driver, nvrtc
from gpubio_kernels.gpu.kernel import SOURCES, entry_points
from gpubio_kernels.gpu.opencl.source import opencl_text
from gpubio_kernels.gpu.startup import all_kernels
from tests.gpu.conftest import ON_CARD
from tests.gpu.emulator import SHARED_MEMORY

# Time on a card is dear, and the other architectures need none.
ARCHITECTURES = [driver.architecture(each.number) for each in driver.survey().usable[:1]] if ON_CARD else SHARED_MEMORY
KERNELS = all_kernels()
BUILDS = sorted({(str(kernel.path.relative_to(SOURCES)), kernel.macros) for kernel in KERNELS})
every_build = pytest.mark.parametrize(
    ("source", "macros"), BUILDS, ids=[" ".join((name, *own)) for name, own in BUILDS]
)


def test_every_kernel_in_every_source_is_declared():
    in_sources = {(path, name) for path in SOURCES.rglob("*.cu") for name in entry_points(path)}

    assert in_sources == {(kernel.path, kernel.name) for kernel in KERNELS}


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@every_build
def test_kernels_compile_for_nvidia_without_spills(source, macros, architecture):
    image, report = nvrtc.compiled(SOURCES / source, macros, architecture)

    assert image.startswith(b"\x7fELF")
    assert "warning" not in report, report
    # Unmangled names show that each is extern "C".
    assert set(re.findall(r"Compiling entry function '(\w+)'", report)) == set(entry_points(SOURCES / source))
    local = re.findall(r"(\d+) bytes stack frame, (\d+) bytes spill stores, (\d+) bytes spill loads", report)
    assert set(local) == {("0", "0", "0")}, report


@pytest.mark.opencl
@pytest.mark.parametrize("processor", ["gfx90a", "gfx1100"])
@every_build
def test_kernels_compile_for_amd_without_scratch(peer, source, macros, processor):
    compiler, library = peer("clang-19"), "/usr/lib/clc/amdgcn--amdhsa.bc"
    target = ["-target", "amdgcn-unknown-amdhsa", f"-mcpu={processor}", "-nogpulib"]
    options = [
        "-xcl",
        "-cl-std=CL1.2",
        "-O3",
        "-Werror",
        "-Wno-psabi",
        "-Xclang",
        "-mlink-builtin-bitcode",
        "-Xclang",
        library,
        *macros,
    ]

    run = subprocess.run(
        [compiler, *target, *options, "-S", "-o-", "-"],
        input=opencl_text(SOURCES / source),
        text=True,
        capture_output=True,
    )

    assert run.returncode == 0, run.stderr
    assert set(re.findall(r"\.amdhsa_kernel (\w+)", run.stdout)) == set(entry_points(SOURCES / source))
    assert set(re.findall(r"\.private_segment_fixed_size: (\d+)", run.stdout)) == {"0"}
    assert "s_swappc" not in run.stdout  # a call to something that the library lacks
