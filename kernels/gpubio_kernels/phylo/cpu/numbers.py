"""Matrices to and from decimal text, tens of times faster than Python's own conversions."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpubio_kernels import vector as v
from gpubio_kernels.jit import inline, kernel
from gpubio_kernels.phylo.cpu.layout import ordinary
from gpubio_kernels.vector import Pointer, Vec
from gpubio_kernels.vector.interleave import interleave

MAX_DECIMALS = 12  # up to here, a float32 times the power of ten is exact in float64
_LANES = 8
_POWERS = 10 ** np.arange(19, dtype=np.uint64)
_TRIPLES = np.frombuffer(b"".join(b"%03d " % number for number in range(1000)), np.uint32)
_ZERO, _POINT, _MINUS, _BLANK, _TAB, _LINE_END = b"0.- \t\n"


class Labels(NamedTuple):
    """Label i is ``text[starts[i]:starts[i + 1]]``."""

    text: NDArray[np.uint8]
    starts: NDArray[np.int64]

    @classmethod
    def of(cls, labels: Sequence[bytes]) -> "Labels":
        return cls(np.frombuffer(bytearray().join(labels), np.uint8), np.cumsum([0, *map(len, labels)]))


def format_lines(
    labels: Labels,
    chosen: NDArray[np.integer],
    values: NDArray[np.floating],
    separator: bytes,
    decimals: int,
    shortest: int | None = None,
) -> NDArray[np.uint8]:
    """A line for each row of `values`: the labels in that row of `chosen`, then each value after a separator.

    Values are as ``%.*f`` gives them. With `shortest`, the first line has that many, and each later one has one more.
    """
    labels, chosen = Labels(ordinary(labels.text), ordinary(labels.starts)), np.ascontiguousarray(chosen, np.int64)
    shortest = values.shape[1] if shortest is None else shortest
    room = int((labels.starts[chosen + 1] - labels.starts[chosen]).sum()) + len(values) + 32
    for width in (decimals + 6, 24) if values.dtype == np.float32 else ():
        text = np.empty(room + width * values.size, np.uint8)
        if (size := _format(*labels, chosen, ordinary(values), separator[0], decimals, shortest, text)) >= 0:
            return text[:size]
    parts = []
    for line, (own, row) in enumerate(zip(chosen, values, strict=True)):
        parts += [labels.text[labels.starts[label] : labels.starts[label + 1]].tobytes() for label in own]
        parts += [*(b"%s%.*f" % (separator, decimals, value) for value in row[: shortest + line].tolist()), b"\n"]
    return np.frombuffer(b"".join(parts), np.uint8)


@inline
def _put(out: Pointer, value: float, decimals: int) -> int:
    """Returns the length of the text, or -1 if the value is too large. A few bytes after it are overwritten."""
    one, ten, thousand = _POWERS[decimals], np.uint64(10), np.uint64(1000)
    out[0], size = _MINUS, int(value < 0)
    scaled = np.rint(abs(value) * np.float64(one))
    if not scaled < 1e18:
        out[size], out[size + 1], out[size + 2] = (105, 110, 102) if scaled > 0 else (110, 97, 110)  # inf, nan
        return -1 if scaled < np.inf else size + 3
    number, triples = np.uint64(np.int64(scaled)), (decimals + 2) // 3
    units = number // one if number >= one else np.uint64(0)
    fraction, digits = (number - units * one) * _POWERS[3 * triples - decimals], 1
    while units >= _POWERS[digits]:
        digits += 1
    for place in range(digits - 1, -1, -1):
        out[size + place], units = np.uint64(_ZERO) + units % ten, units // ten
    size += digits
    for place in range(triples - 1, -1, -1):
        triple, fraction = _TRIPLES[fraction % thousand], fraction // thousand
        at = out + size + 1 + 3 * place
        at[0], at[1], at[2] = triple, triple >> 8, triple >> 16
    out[size] = _POINT
    return size + decimals + (decimals > 0)


@inline
def _put_six_decimals(out: Pointer, value: float) -> None:
    """The usual case, for a value from 0 to under 9.9. It overwrites one byte after its eight."""
    number, thousand = np.uint64(np.int64(np.rint(value * 1e6))), np.uint64(1000)
    upper = number // thousand
    out[0], out[1] = np.uint64(_ZERO) + upper // thousand, _POINT
    v.store(out + 2, v.load(v.recast(v.pointer(_TRIPLES) + np.int64(upper % thousand), np.uint8), 4))
    v.store(out + 5, v.load(v.recast(v.pointer(_TRIPLES) + np.int64(number - upper * thousand), np.uint8), 4))


@inline
def _three_digits(numbers: Vec) -> Vec:
    """As text, in the low bytes of each lane. The products stand for divisions by 100 and by 10."""
    hundreds = numbers * 41 >> 12
    rest = numbers - hundreds * 100
    tens = rest * 103 >> 10
    return (hundreds | tens << 8 | (rest - tens * 10) << 16) | 0x303030


@inline
def _put_vector(out: Pointer, values: Vec, separator: int) -> None:
    """As `_put_six_decimals` for each value, after a separator."""
    scaled = (v.convert(values, np.float64) * 1e6 + 2.0**52) - 2.0**52  # which rounds it
    upper = v.convert((scaled + 0.5) * 1e-3, np.int32)
    units = upper * 8389 >> 23
    first, last = _three_digits(upper - units * 1000), _three_digits(v.convert(scaled, np.int32) - upper * 1000)
    words = interleave(units | (_ZERO | _POINT << 8) | first << 16, first >> 16 | last << 8)
    for index in range(_LANES):
        word = v.lane(v.reinterpret(words[2 * index // _LANES], np.uint64), index % (_LANES // 2))
        out[9 * index] = separator
        v.store(out + (9 * index + 1), v.reinterpret(v.splat(word, 1), np.uint8))


@kernel
def _format(
    labels: NDArray[np.uint8],
    starts: NDArray[np.int64],
    chosen: NDArray[np.int64],
    values: NDArray[np.float32],
    separator: int,
    decimals: int,
    shortest: int,
    text: NDArray[np.uint8],
) -> int:
    """Returns the length of the text, or -1 if a value is too large or there is no room."""
    out, size = v.pointer(text), 0
    for line in range(len(values)):
        for place in range(chosen.shape[1]):
            start, end = starts[chosen[line, place]], starts[chosen[line, place] + 1]
            if size + end - start + 32 > len(text):
                return -1
            for index in range(start, end):
                out[size + index - start] = v.pointer(labels)[index]
            size += end - start
        row, full = v.pointer(values) + line * values.shape[1], len(text) - 32
        count = min(shortest + line, values.shape[1])
        for first in range(0, count, _LANES):
            if decimals == 6 and first + _LANES <= count and size + 9 * _LANES <= full:
                some = v.load(row + first, _LANES)
                if v.lane_bits((some >= 0.0) & (some < 9.9)) == (1 << _LANES) - 1:
                    _put_vector(out + size, some, separator)
                    size += 9 * _LANES
                    continue
            for index in range(first, min(first + _LANES, count)):
                if size > full:
                    return -1
                out[size], value = separator, np.float64(row[index])
                if decimals == 6 and 0 <= value < 9.9:
                    _put_six_decimals(out + size + 1, value)
                    size += 9
                else:
                    length = _put(out + size + 1, value, decimals)
                    if length < 0:
                        return -1
                    size += 1 + length
        out[size] = _LINE_END
        size += 1
    return size


def parse_numbers(text: bytes) -> NDArray[np.float64]:
    """The numbers between blanks, exactly as ``float`` reads them. Raises ValueError for anything else."""
    values = np.empty(len(text) // 2 + 1)
    count = _parse(np.frombuffer(text + b" ", np.uint8), values)
    return values[:count] if count >= 0 else np.array([float(word) for word in text.split()])


@kernel
def _parse(text: NDArray[np.uint8], values: NDArray[np.float64]) -> int:
    """Reads unsigned decimals of up to 15 digits, for which one division is exact. Returns -1 on meeting others."""
    count = number = digits = 0
    point = -1
    for index in range(len(text)):
        byte: Any = np.int64(text[index])
        if _ZERO <= byte <= _ZERO + 9:
            number, digits = number * 10 + byte - _ZERO, digits + 1
        elif byte == _POINT and point < 0:
            point = digits
        elif (byte != _BLANK and byte != _TAB) or digits > 15 or (point == 0 and not digits):
            return -1
        elif digits:
            values[count] = number / np.int64(_POWERS[digits - point if point >= 0 else 0])
            count, number, digits, point = count + 1, 0, 0, -1
    return count
