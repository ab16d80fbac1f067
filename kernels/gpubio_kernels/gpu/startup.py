"""Finds and opens devices. Importing this module loads no driver."""

import importlib
import pkgutil
from typing import TYPE_CHECKING

from gpubio_kernels.gpu.adapters import Adapter, Survey
from gpubio_kernels.gpu.cuda import driver as cuda
from gpubio_kernels.gpu.opencl import driver as opencl

if TYPE_CHECKING:
    from gpubio_kernels.gpu.device import Device
    from gpubio_kernels.gpu.kernel import Kernel

WORKLOADS = ("search", "phylo", "coabundance", "msa")


def survey(choice: str = "gpu") -> Survey:
    """The devices that a choice asks for: ``gpu``, an interface such as ``opencl``, or one device's label."""
    if choice == "gpu":
        return _gpus()
    usable, problems = (cuda if choice.startswith("cuda") else opencl).survey()
    chosen = tuple(adapter for adapter in usable if choice in adapter.choices)
    if usable and not chosen:
        problems += (f"there is no {choice}, only {', '.join(adapter.title for adapter in usable)}",)
    return Survey(chosen, problems)


def _gpus() -> Survey:
    """NVIDIA's cards are CUDA's alone, so none is taken twice, nor one that ``CUDA_VISIBLE_DEVICES`` hides."""
    cards, problems = cuda.survey()
    others = opencl.survey() if opencl.may_have_gpu() else Survey(())
    gpus = [each for each in others.usable if each.is_gpu and opencl.devices()[each.number].vendor_id != opencl.NVIDIA]
    problems = () if gpus and not cuda.installed() else problems
    return Survey((*cards, *gpus), problems + (others.problems if others.usable or not cuda.installed() else ()))


def open_device(adapter: Adapter) -> "Device":
    """Raises `DeviceError` if it cannot."""
    if adapter.api == "cuda":
        from gpubio_kernels.gpu.cuda.card import Card

        return Card(adapter)
    from gpubio_kernels.gpu.opencl.device import OpenClDevice

    return OpenClDevice(adapter)


def all_kernels() -> list["Kernel"]:
    """The kernels of every workload, each of which has a folder ``gpu``."""
    from gpubio_kernels.gpu.kernel import SOURCES, Kernel

    for workload in WORKLOADS:
        for module in pkgutil.iter_modules([str(SOURCES / workload / "gpu")], f"gpubio_kernels.{workload}.gpu."):
            importlib.import_module(module.name)
    return [kernel for kernel in Kernel.declared if SOURCES in kernel.path.parents]
