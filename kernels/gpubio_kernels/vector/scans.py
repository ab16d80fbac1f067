"""The lane moves of a running sum or maximum over eight lanes, in steps 1, 2 and 4.

Steps 1 and 2 stay within each half of the vector, where moves are cheap. Step 4 hands one half's result to the other.
"""

from typing import Any

from gpubio_kernels.vector.core import as_vector, constant, operation, pick

_FILL = 8
_SOURCES = {
    1: (_FILL, 0, 1, 2, _FILL, 4, 5, 6),
    2: (_FILL, _FILL, 0, 1, _FILL, _FILL, 4, 5),
    4: (_FILL,) * 4 + (3,) * 4,
}


def _move(vector: Any, fill: Any, step: Any, sources: list[int]) -> Any:
    lanes = [_FILL + lane if source == _FILL else source for lane, source in enumerate(sources)]

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return pick(builder, args[0], as_vector(context, builder, args[1], fill, vector), lanes)

    return (vector(vector, fill, step), emit) if vector.count == _FILL else None


@operation
def from_earlier(_: Any, vector: Any, fill: Any, step: Any) -> Any:
    """What each lane takes in at this step of a scan from the first lane to the last, or `fill`."""
    return _move(vector, fill, step, list(_SOURCES[constant(step)]))


@operation
def from_later(_: Any, vector: Any, fill: Any, step: Any) -> Any:
    """The same for a scan from the last lane to the first."""
    return _move(vector, fill, step, [lane if lane == _FILL else 7 - lane for lane in _SOURCES[constant(step)][::-1]])
