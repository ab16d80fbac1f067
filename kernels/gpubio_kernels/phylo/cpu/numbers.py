"""Matrices to and from decimal text, tens of times faster than Python's own conversions."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpubio_kernels import vector as v
from gpubio_kernels.jit import kernel
from gpubio_kernels.phylo.cpu.layout import ordinary

MAX_DECIMALS = 12  # up to here, a float32 times the power of ten is exact in float64
_POWERS = 10 ** np.arange(19, dtype=np.uint64)
_TRIPLES = np.frombuffer(b"".join(b"%03d " % number for number in range(1000)), np.uint32)
_ZERO, _POINT, _MINUS, _BLANK, _TAB = b"0.- \t"


def format_numbers(values: NDArray[np.float32], separator: bytes, decimals: int) -> bytes:
    """Each value after a separator, as ``%.*f`` gives it."""
    values, text = ordinary(values), np.empty(24 * len(values) + 4, np.uint8)
    size = _format(values, separator[0], decimals, text)
    if size < 0:
        return b"".join(separator + b"%.*f" % (decimals, value) for value in values.tolist())
    return text[:size].tobytes()


@kernel
def _format(values: NDArray[np.float32], separator: int, decimals: int, text: NDArray[np.uint8]) -> int:
    """Returns the length of the text, or -1 if a value is too large."""
    out, size, one = v.pointer(text), 0, _POWERS[decimals]
    triples, ten, thousand = (decimals + 2) // 3, np.uint64(10), np.uint64(1000)
    for index in range(len(values)):
        out[size], out[size + 1] = separator, _MINUS
        size += 1 + (values[index] < 0)
        scaled = np.rint(abs(np.float64(values[index])) * np.float64(one))
        if not scaled < 1e18:
            if scaled < np.inf:
                return -1
            out[size], out[size + 1], out[size + 2] = (105, 110, 102) if scaled > 0 else (110, 97, 110)  # inf, nan
            size += 3
            continue
        number = np.uint64(np.int64(scaled))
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
        size += decimals + (decimals > 0)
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
