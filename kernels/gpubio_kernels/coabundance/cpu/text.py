"""Tables from text, and pairs to text."""

import functools
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpubio_kernels import vector as v
from gpubio_kernels.jit import inline, kernel
from gpubio_kernels.vector.products import prefetch

_ZERO, _MINUS, _PLUS, _BLANK, _QUOTE, _NEWLINE, _E, _N, _A = b'0-+ "\neNA'
_MOST_POWER = 64
# The first five characters of a number from 0 to 1, and the other three.
_THOUSANDTHS = np.frombuffer(b"".join(b"%d.%03d\0\0\0" % divmod(number, 1000) for number in range(1001)), np.uint64)
_LAST_DIGITS = np.frombuffer(b"".join(b"\0\0\0\0\0%03d" % number for number in range(1000)), np.uint64)
NAME_PADDING = 32
_AHEAD = 24  # pairs


@functools.cache
def _powers() -> NDArray[np.float64]:
    """Each power of ten as a float64, and what that falls short by."""
    exact = [Fraction(10) ** power for power in range(-_MOST_POWER, _MOST_POWER + 1)]
    return np.array([(float(power), float(power - Fraction(float(power)))) for power in exact])


def parse_lines(
    text: bytes, start: int, separator: int, point: int, targets: NDArray[np.int64], values: Any, spans: Any
) -> tuple[int, int]:
    """Read lines from `start` on, each into a row of `values`, with the bounds of its first field in `spans`.

    Field ``i`` goes to column ``targets[i]``, or nowhere if that is -1. An empty field and NA become NaN.
    Stops before any line that is not plain, and returns the number of lines read and where it stopped.
    `text` must end with a line end.
    """
    return _parse(np.frombuffer(text, np.uint8), start, separator, point, targets, _powers(), values, spans)


@inline
def _scaled(digits: int, high: float, low: float) -> float:
    """``digits * (high + low)``, with twice the precision of a float64 before the last rounding."""
    most = np.float64(digits)
    product = most * high
    error = v.lane(v.multiply_add(v.splat(most, 2), high, -product), 0)
    return float(product + (error + (most * low + np.float64(digits - np.int64(most)) * high)))


@inline
def _is_digit(text: v.Pointer, at: int) -> bool:
    return bool(_ZERO <= text[at] <= _ZERO + 9)


@inline
def _digit_at(text: v.Pointer, at: int) -> Any:
    return np.int64(text[at]) - _ZERO


@inline
def _number(text: v.Pointer, at: int, point: int, powers: Any) -> tuple[float, int]:
    """The number at `at`, and where it ends. If it is not a plain decimal, the end is not that of its field."""
    start, sign = at, -1.0 if text[at] == _MINUS else 1.0
    at += text[at] == _MINUS
    digits = count = power = 0
    while _is_digit(text, at) and digits < 10**17:
        digits, count, at = digits * 10 + _digit_at(text, at), count + 1, at + 1
    if text[at] == point:
        at += 1
        while _is_digit(text, at) and digits < 9 * 10**17:
            digits, count, power, at = digits * 10 + _digit_at(text, at), count + 1, power - 1, at + 1
    if not count:
        return np.nan, start + 2 * (text[start] == _N and text[start + 1] == _A)
    if text[at] | 32 == _E:
        negative, exponent = text[at + 1] == _MINUS, 0
        at += 1 + (negative or text[at + 1] == _PLUS)
        if not _is_digit(text, at):
            return np.nan, start
        while _is_digit(text, at) and exponent < 1000:
            exponent, at = exponent * 10 + _digit_at(text, at), at + 1
        power += -exponent if negative else exponent
    if abs(power) > _MOST_POWER:
        return np.nan, start
    if power:
        return sign * _scaled(digits, powers[power + _MOST_POWER, 0], powers[power + _MOST_POWER, 1]), at
    return sign * np.float64(digits), at


@inline
def _field_end(text: v.Pointer, at: int, separator: int) -> int:
    """Where a field of any text ends, or -1 if its quotes are not plain."""
    if text[at] == _QUOTE:
        at += 1
        while text[at] != _QUOTE and text[at] != _NEWLINE:
            at += 1
        return at + 1 if text[at] == _QUOTE else -1
    while text[at] != separator and text[at] != _NEWLINE:
        at += 1
    return at


@kernel
def _parse(
    data: Any, start: int, separator: int, point: int, targets: Any, powers: Any, values: Any, spans: Any
) -> tuple[int, int]:
    text, last = v.pointer(data), len(targets) - 1
    for line in range(len(values)):
        if start == len(data) or text[start] == separator:
            return line, start
        at, row = start, v.pointer(values) + line * values.shape[1]
        for field in range(last + 1):
            target, expected = v.pointer(targets)[field], separator if field < last else _NEWLINE
            if target < 0:
                at = _field_end(text, at, separator)
            elif _is_digit(text, at) and text[at + 1] == expected:
                row[target], at = _digit_at(text, at), at + 1
            else:
                quoted = text[at] == _QUOTE
                row[target], at = _number(text, at + quoted, point if quoted or point != separator else -1, powers)
                if quoted:
                    at = at + 1 if text[at] == _QUOTE else -1
            if at < 0 or text[at] != expected:
                return line, start
            if not field:
                spans[line, 0], spans[line, 1] = start + (text[start] == _QUOTE), at - (text[start] == _QUOTE)
            at += 1
        start = at
    return len(values), start


@inline
def _copy_name(names: v.Pointer, bounds: v.Pointer, out: v.Pointer) -> int:
    name, size, at = names + bounds[0], bounds[1] - bounds[0], NAME_PADDING
    v.store(out, v.load(name, NAME_PADDING))
    while at < size:
        v.store(out + at, v.load(name + at, NAME_PADDING))
        at += NAME_PADDING
    return size


@kernel
def format_pairs(a: Any, b: Any, r: Any, row_names: Any, column_names: Any, text: Any) -> int:
    """A line for each pair, with r as ``%.6f`` gives it. Returns the length of the text.

    Names are their bytes, each ending in the separator and then `NAME_PADDING` more, and where each starts.
    """
    names, starts, out, size = v.pointer(column_names[0]), v.pointer(column_names[1]), v.pointer(text), 0
    for index in range(len(r)):
        if index + 2 * _AHEAD < len(r):  # a gene's partners lie anywhere among millions of names
            bounds, name = starts + b[index + 2 * _AHEAD], names + starts[b[index + _AHEAD]]
            prefetch(bounds)
            prefetch(bounds + 1)
            prefetch(name)
            prefetch(name + (NAME_PADDING - 1))
        size += _copy_name(v.pointer(row_names[0]), v.pointer(row_names[1]) + a[index], out + size)
        size += _copy_name(names, starts + b[index], out + size)
        out[size] = _MINUS
        size += r[index] < 0
        number = min(np.uint32(np.rint(abs(np.float64(r[index])) * 1e6)), np.uint32(10**6))
        thousands = np.uint32(number // np.uint32(1000))
        digits = _THOUSANDTHS[thousands] | _LAST_DIGITS[number - thousands * np.uint32(1000)]
        v.store(out + size, v.reinterpret(v.splat(digits, 1), np.uint8))
        out[size + 8] = _NEWLINE
        size += 9
    return size


@kernel
def extend_lines(lines: Any, ends: Any, endings: Any, text: Any) -> int:
    """Copies lines, which stop at `ends`, with a row of `endings`, less its zero bytes, before each line end."""
    size, source, out = 0, v.pointer(lines), v.pointer(text)
    for index in range(len(ends)):
        for at in range(ends[index - 1] if index else 0, ends[index] - 1):
            out[size] = source[at]
            size += 1
        for at in range(endings.shape[1]):
            out[size] = endings[index, at]
            size += endings[index, at] != 0
        out[size] = _NEWLINE
        size += 1
    return size
