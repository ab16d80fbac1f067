"""A device proves itself on a workload, against the CPU, before it computes any of it.

Each workload's ``gpu/selftest.py`` has ``checks(device)``, which yields the name of a kernel and whether it was right,
in an order that blames the first to go wrong. A pass is remembered for that device, driver and kernel version.
"""

import functools
import hashlib
import importlib
import logging
from typing import TYPE_CHECKING, Any

import numpy as np

from gpubio_kernels.cache import kept
from gpubio_kernels.gpu.kernel import SOURCES

if TYPE_CHECKING:
    from gpubio_kernels.gpu.device import Device

log = logging.getLogger(__name__)


class _Mismatch(Exception):
    """Keeps a failure out of the cache."""


def failed_kernel(device: "Device", workload: str) -> str | None:
    def test() -> bytes:
        log.info("testing %s against the CPU; later runs remember that it passed", device.specification.name)
        for kernel, right in importlib.import_module(f"gpubio_kernels.{workload}.gpu.selftest").checks(device):
            if not right:
                raise _Mismatch(kernel)
        return b"passed"

    key = hashlib.sha256(repr((device.specification, _version(workload))).encode()).hexdigest()
    try:
        kept(f"self-tests/{workload}-{key[:24]}", test)
    except _Mismatch as mismatch:
        return str(mismatch)
    return None


def same_bits(found: Any, expected: Any) -> bool:
    """Of arrays, or of tuples of them."""
    if isinstance(expected, tuple):
        return all(same_bits(*pair) for pair in zip(found, expected, strict=True))
    return np.shape(found) == np.shape(expected) and found.tobytes() == expected.tobytes()


@functools.cache
def _version(workload: str) -> str:
    folders = SOURCES / "gpu", SOURCES / workload / "gpu"
    paths = sorted(path for folder in folders for path in folder.rglob("*") if path.suffix in (".py", ".cu", ".cuh"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()
