"""Chooses, on the worker, the device that runs a task."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from gpubio.errors import GpubioError

if TYPE_CHECKING:
    from gpubio.cluster.work import Work


def gpu_names() -> list[str]:
    """The GPUs that this process can use."""
    return []


def run_on_device(work: "Work", function: Callable[..., Any], *args: Any) -> Any:
    """Call ``function(device, *args)`` on a device that `work` allows. None stands for the CPU."""
    if work.placement.device == "gpu":
        raise GpubioError("no GPU is usable: this build has no GPU kernels.")
    return function(None, *args)
