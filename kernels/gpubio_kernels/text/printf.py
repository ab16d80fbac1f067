"""Rows of numbers as ``printf`` gives them."""

import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpubio_kernels.jit import kernel, routine

Text = NDArray[np.uint8]

_FIELD = re.compile(r"%(\d*)(?:\.(\d))?([cdfg])")
_CHARACTER, _GENERAL = b"cg"
_ZERO, _POINT, _MINUS, _PLUS, _BLANK, _EXPONENT = b"0.-+ e"
_LONGEST = 24  # of a number that the kernel writes
_MOST_SCALED = 1e9  # below this, a product's rounding error is far less than _NEAR_TIE
_NEAR_TIE = 1e-5


def format_rows(template: str, columns: Sequence[NDArray[Any]]) -> list[str]:
    """``template % row`` for each row of `columns`. The fields are ``%c``, ``%Wd``, ``%W.Pf`` and ``%W.Pg``."""
    pieces = _FIELD.split(template)
    literals, ends = "".join(pieces[::4]).encode("ascii"), np.cumsum([len(piece) for piece in pieces[::4]])
    fields = [(ord(kind), int(width or 0), int(precision or 0)) for width, precision, kind in _FIELD.findall(template)]
    values = np.stack(columns, axis=1, dtype=np.float64)
    if values.shape[1] != len(fields):
        raise ValueError(f"{template!r} has {len(fields)} fields, but there are {values.shape[1]} columns")
    text = np.empty(len(values) * (len(literals) + 1 + sum(width + _LONGEST for _, width, _ in fields)), np.uint8)
    sure = np.ones(len(values), np.bool_)
    size = _format(np.array(fields), np.frombuffer(literals, np.uint8), ends, values, text, sure)
    rows = str(text[:size].data, "ascii").split("\0")[:-1]
    for row in np.flatnonzero(~sure).tolist():
        rows[row] = template % tuple(column.item(row) for column in columns)
    return rows


@kernel
def _format(
    fields: NDArray[np.int64],
    literals: Text,
    literal_ends: NDArray[np.int64],
    values: NDArray[np.float64],
    text: Text,
    sure: NDArray[np.bool_],
) -> int:
    """Ends each row with a zero byte, and returns the length. Rows that are not `sure` are left to Python."""
    size = 0
    for row in range(len(values)):
        literal = 0
        for field in range(len(fields) + 1):
            while literal < literal_ends[field]:
                text[size] = literals[literal]
                size, literal = size + 1, literal + 1
            if field == len(fields):
                break
            kind, width, precision, value = fields[field, 0], fields[field, 1], fields[field, 2], values[row, field]
            if kind == _CHARACTER:
                text[size], end = np.uint8(value), size + 1
            else:
                end = _number(text, size, width, precision, kind == _GENERAL, value)
            sure[row] &= end > size
            size = end
        text[size] = 0
        size += 1
    return size


@routine
def _number(text: Text, start: int, width: int, precision: int, general: bool, value: float) -> int:
    """Returns where it ends; `start` if it is too large, too small or too near a tie to round in floating point."""
    magnitude, exponent = abs(value), 0
    if general and magnitude != 0:
        if not 1e-290 < magnitude < 1e290:
            return start
        exponent = math.floor(math.log10(magnitude))
    decimals = precision - 1 - exponent if general else precision
    scaled = magnitude * math.pow(10.0, decimals) if general else magnitude * 10.0**decimals
    if not scaled < _MOST_SCALED or abs(scaled - math.floor(scaled) - 0.5) < _NEAR_TIE:
        return start
    number, scientific = int(scaled + 0.5), False
    if general:
        if number == 10**precision:
            number, exponent = number // 10, exponent + 1
        scientific = not -4 <= exponent < precision
        decimals = precision - 1 - (0 if scientific else exponent)
        while decimals and number % 10 == 0:
            number, decimals = number // 10, decimals - 1

    negative, digits = math.copysign(1, value) < 0, max(digit_count(number), decimals + 1)
    suffix = 2 + max(digit_count(abs(exponent)), 2) if scientific else 0
    end = at = start + max(width, negative + digits + (decimals > 0) + suffix)
    if scientific:
        at -= suffix
        text[at], text[at + 1] = _EXPONENT, _MINUS if exponent < 0 else _PLUS
        put_digits(text, at + 2, suffix - 2, abs(exponent))
    if decimals:
        at -= decimals + 1
        text[at], number = _POINT, put_digits(text, at + 1, decimals, number)
    at -= digits - decimals
    put_digits(text, at, digits - decimals, number)
    for place in range(start, at):
        text[place] = _MINUS if negative and place == at - 1 else _BLANK
    return end


@routine
def digit_count(number: int) -> int:
    count, bound = 1, 10
    while number >= bound:
        count, bound = count + 1, bound * 10
    return count


@routine
def put_digits(text: Text, start: int, count: int, number: int) -> int:
    """Writes the last `count` digits of `number`, and returns the number that the others make."""
    for place in range(start + count - 1, start - 1, -1):
        text[place], number = _ZERO + number % 10, number // 10
    return number
