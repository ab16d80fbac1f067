"""What is known of a device before it is opened. Importing this module loads no driver."""

import os
from typing import Literal, NamedTuple


class Adapter(NamedTuple):
    """A device as its driver lists it."""

    api: Literal["cuda", "opencl"]
    number: int  # as that interface counts them
    name: str
    memory: int  # bytes that gpubio may use
    details: str = ""
    is_gpu: bool = True  # and not a runtime on the CPU
    shares_memory: bool = False  # with the host
    uuid: str = ""  # in CUDA

    @property
    def label(self) -> str:
        return f"{self.api}:{self.number}"

    @property
    def title(self) -> str:
        return self.name if self.api == "cuda" else f"{self.name} [{self.label}]"

    @property
    def choices(self) -> list[str]:
        """The choices of device that ask for this one."""
        return [*["gpu"] * self.is_gpu, self.api, self.label]


class Survey(NamedTuple):
    usable: tuple[Adapter, ...]
    problems: tuple[str, ...] = ()  # why there is none, or why one was left out


def memory_budget(reported: int, shares_memory: bool) -> int:
    """A device that shares the host's memory reports most of it, and gets a quarter."""
    return min(reported, os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") // 4) if shares_memory else reported
