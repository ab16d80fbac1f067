"""What a heavy task needs, and where the user lets it run.

Graph optimisation drops annotations, so what a scheduler must know of a task travels as its first argument.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import gpubio
from gpubio.errors import UsageError
from gpubio.graph.remote import prepare_clients
from gpubio.runtime import clients, timeline

DeviceChoice = str  # "auto", "cpu", "gpu", "opencl", or "opencl:N" for one OpenCL device


def device_choice(text: str) -> DeviceChoice:
    if not re.fullmatch(r"auto|cpu|gpu|opencl(:(0|[1-9]\d*))?", choice := str(text).lower()):
        choices = "auto, cpu, gpu, opencl, or opencl:N as `gpubio doctor` numbers them"
        raise UsageError(f"device must be one of {choices}, not {text!r}.")
    return choice


@dataclass(frozen=True, init=False)
class Placement:
    """Where the user lets a job run. No workers named means any."""

    device: DeviceChoice
    workers: tuple[str, ...]

    def __init__(self, device: DeviceChoice = "auto", workers: Iterable[str] | None = None) -> None:
        device = device_choice(device)
        names = workers.split(",") if isinstance(workers, str) else workers or ()
        self.__dict__.update(device=device, workers=tuple(filter(None, (str(name).strip() for name in names))))

    @property
    def uses_cpu(self) -> bool:
        """Even for the stages that have GPU kernels."""
        return self.device in ("auto", "cpu")


class Submitted:
    """A client pickles a graph just before it submits it, which is when a plain ``compute()`` prepares the cluster."""

    def __getstate__(self) -> dict[str, Any]:
        if not clients.submitting():
            return self.__dict__
        prepare_clients()
        return self.__dict__ | timeline.for_cluster()


@dataclass(frozen=True)
class Work(Submitted):
    """What one heavy task needs."""

    kind: str  # tasks of one kind run at about one speed, in cost per second, on a given worker
    cost: float  # in a unit of the kind's choosing
    placement: Placement = field(default_factory=Placement)
    memory: int = 0  # bytes at its peak, inputs included
    gpu: bool = False  # whether the function can use a GPU
    cuda_only: bool = False  # whether that must be through CUDA
    unit: str = ""  # of the cost, if it is one that users know: "cells" of a DP matrix, "pairs", "residues"
    # Only for a task that was made large to fill a GPU: about how long a core would take, since trying would cost that.
    cpu_seconds: float = 0
    version: str = field(default_factory=lambda: gpubio.__version__, init=False, repr=False)  # of the submitter


def joined(found: Sequence[Work]) -> Work:
    """What one task needs that does the work of several."""
    if len(found) == 1:
        return found[0]
    first = found[0]
    cost = sum(work.cost for work in found if work.kind == first.kind)
    kind = "+".join(dict.fromkeys(work.kind for work in found))
    memory, gpu = max(work.memory for work in found), any(work.gpu for work in found)
    return replace(first, kind=kind, cost=cost, memory=memory, gpu=gpu, cuda_only=any(work.cuda_only for work in found))
