"""Lets idle threads take parts of the short steps within one kernel, which last too little to wake a thread for.

The leader posts a step, and takes parts itself until none is left. It waits only for parts that a helper has begun,
so a helper that has no core costs little. Counters only ever rise, so a late helper cannot take a part twice.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpubio_kernels import vector as v
from gpubio_kernels.jit import inline
from gpubio_kernels.vector import Pointer
from gpubio_kernels.vector.compiling import cgutils, ir, operation, types
from gpubio_kernels.vector.host import X86

# Places on the board. The counters have a cache line each, and the words from STEP on are the leader's to use.
_TAKEN, _DONE, _POSTED, _FIRST, STEP = 0, 8, 16, 17, 18


def new_board() -> NDArray[np.int64]:
    return v.aligned(np.zeros(24, np.int64))


@operation
def _read(_: Any, address: Any) -> Any:
    return types.int64(address), lambda _, builder, __, args: builder.load_atomic(
        args[0], "acquire", 8, typ=ir.IntType(64)
    )


@operation
def _add(_: Any, address: Any, amount: Any) -> Any:
    return types.int64(address, types.int64), lambda _, builder, __, args: builder.atomic_rmw("add", *args, "acq_rel")


@operation
def _advance_from(_: Any, address: Any, expected: Any) -> Any:
    """Add 1 if the value is still the `expected` one. Returns whether it was."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        following = builder.add(args[1], args[1].type(1))
        return builder.extract_value(builder.cmpxchg(*args, following, "acq_rel", "acquire"), 1)

    return types.boolean(address, types.int64), emit


@operation
def pause(_: Any) -> Any:
    """Leave the core to its other hardware thread for a moment."""

    def emit(_: Any, builder: Any, *__: Any) -> None:
        name, arguments = ("llvm.x86.sse2.pause", []) if X86 else ("llvm.aarch64.hint", [ir.IntType(32)(1)])
        kind = ir.FunctionType(ir.VoidType(), [each.type for each in arguments])
        builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)

    return types.void(), emit


@inline
def post(board: Pointer, parts: int) -> None:
    """For the leader, once the last step is finished and this one is described."""
    board[_FIRST] = _read(board + _POSTED)
    _add(board + _POSTED, parts)


@inline
def take(board: Pointer) -> int:
    """The number of a part of the current step, or -1 if all are taken. Report it with `finish`."""
    while True:
        ticket = _read(board + _TAKEN)
        if ticket >= _read(board + _POSTED):
            return -1
        if _advance_from(board + _TAKEN, ticket):
            return int(ticket - board[_FIRST])


@inline
def finish(board: Pointer) -> None:
    _add(board + _DONE, 1)


@inline
def wait(board: Pointer) -> None:
    """For the leader: until every part is finished."""
    while _read(board + _DONE) < _read(board + _POSTED):
        pause()
