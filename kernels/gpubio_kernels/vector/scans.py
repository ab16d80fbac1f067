"""The lane moves of running sums and maxima.

A sum's result depends on its grouping, so it runs over each eight lanes, in steps 1, 2 and 4. Steps 1 and 2 stay within
four lanes, where moves are cheap. Step 4 hands the result of the first four to the others.
"""

from typing import Any

from gpubio_kernels.vector.arithmetic import emit_maximum
from gpubio_kernels.vector.core import as_vector, constant, operation, pick


def _sources(count: int, step: int, backwards: bool) -> list[int | None]:
    """The lane that each one takes in at this step of a scan, if any."""

    def source(lane: int) -> int | None:
        if step < 4:
            return lane - step if lane % 4 >= step else None
        return (lane & -step) - 1 if lane & step else None

    sources = [source(lane) for lane in range(count)]
    return [None if lane is None else count - 1 - lane for lane in sources[::-1]] if backwards else sources


def _move(vector: Any, fill: Any, step: Any, backwards: bool) -> Any:
    sources = _sources(vector.count, constant(step), backwards)
    lanes = [vector.count + lane if source is None else source for lane, source in enumerate(sources)]

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return pick(builder, args[0], as_vector(context, builder, args[1], fill, vector), lanes)

    return vector(vector, fill, step), emit


@operation
def from_earlier(_: Any, vector: Any, fill: Any, step: Any) -> Any:
    """What each lane takes in at this step of a scan from the first lane to the last, or `fill`."""
    return _move(vector, fill, step, False)


@operation
def from_later(_: Any, vector: Any, fill: Any, step: Any) -> Any:
    """The same for a scan from the last lane to the first."""
    return _move(vector, fill, step, True)


def _maxima(vector: Any, backwards: bool) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        value = args[0]
        for power in range(vector.count.bit_length() - 1):
            sources = enumerate(_sources(vector.count, 1 << power, backwards))
            moved = pick(builder, value, value, [lane if source is None else source for lane, source in sources])
            value = emit_maximum(builder, vector, value, moved)
        return value

    return vector(vector), emit


@operation
def greatest_up_to(_: Any, vector: Any) -> Any:
    """In each lane, the greatest of it and all earlier ones."""
    return _maxima(vector, False)


@operation
def greatest_from(_: Any, vector: Any) -> Any:
    """In each lane, the greatest of it and all later ones."""
    return _maxima(vector, True)
