"""``python -m tests.guards.planted READ WRITE``: copies one vector between the offsets given."""

import sys
from typing import NamedTuple

import numpy as np

from gpubio_kernels import jit
from gpubio_kernels import vector as v
from tests.guards.fences import fence_kernels

fence_kernels()


class Nested(NamedTuple):
    target: np.ndarray


@jit.kernel
def copy_vector(source, read_at, nested, write_at):
    v.store(v.pointer(nested.target) + write_at, v.load(v.pointer(source) + read_at, 16))


source, target = np.arange(100, dtype=np.uint8)[20:57], np.zeros(37, np.uint8)
copy_vector(source, int(sys.argv[1]), Nested(target), int(sys.argv[2]))
print(*target.tolist())
