"""Rows of numbers and text as ``printf`` gives them."""

import functools
import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpubio_kernels import vector as v
from gpubio_kernels.jit import kernel, routine
from gpubio_kernels.text.strings import Offsets, Strings, Text, copy_bytes, offsets_of, read_only

Column = NDArray[Any] | Strings | str | float  # one text or number serves for all rows

_FIELD = re.compile(r"%(-?)(\d*|\*)(?:\.(\d|\*))?([cdfgs])")
_CHARACTER, _GENERAL, _STRING = b"cgs"
_ZERO, _POINT, _MINUS, _PLUS, _BLANK, _EXPONENT = b"0.-+ e"
_FROM_COLUMN, _WHOLE = -1, 1 << 62
_LONGEST = 24  # of a number that the kernel writes
_MOST_SCALED = 1e9  # below this, a product's rounding error is far less than _NEAR_TIE
_NEAR_TIE = 1e-5


def format_rows(template: str, columns: Sequence[Column]) -> Strings:
    """``template % row`` for each row of `columns`.

    The fields are ``%c``, ``%Wd``, ``%W.Pf``, ``%W.Pg``, ``%W.Ps`` and ``%-W.Ps``. In the last two, W and P count
    characters of UTF-8, and either may be ``*``, for a column before that of the text.
    """
    fields, literals, literal_ends, arguments = _parse(template)
    if len(columns) != arguments:
        raise ValueError(f"{template!r} has {arguments} fields, but there are {len(columns)} columns")
    count = next((len(column) for column in columns if isinstance(column, Strings | np.ndarray)), 1)
    numbers: list[Any] = []
    texts, held, room = [np.empty(0, np.uint8)], 0, 0
    for column in columns:
        if isinstance(column, Strings | str):
            own = column if isinstance(column, Strings) else Strings.of([column.encode(errors="surrogateescape")])
            bounds = held + offsets_of(own.lengths)
            texts.append(own.text())
            numbers += [bounds[:-1], bounds[1:]]
            held, room = held + len(texts[-1]), room + len(texts[-1]) * (count if isinstance(column, str) else 1)
        else:
            numbers.append(column)
    values = np.empty((count, len(numbers)))
    for index, column in enumerate(numbers):
        values[:, index] = column
    widths = [values[:, at].sum() if width == _FROM_COLUMN else width * count for _, width, _, _, at in fields.tolist()]
    text = np.empty(room + int(sum(widths)) + count * (len(literals) + _LONGEST * len(fields)), np.uint8)
    offsets, sure = np.zeros(count + 1, np.int64), np.ones(count, np.bool_)
    _format(fields, literals, literal_ends, values, read_only(np.concatenate(texts)), text, offsets, sure)
    rows = Strings.between(text[: offsets[-1]], offsets)
    if sure.all():
        return rows
    unsure, order = np.flatnonzero(~sure), np.arange(count)
    again = [(template % tuple(_item(column, row) for column in columns)) for row in unsure.tolist()]
    order[unsure] = count + np.arange(len(unsure))
    return Strings.join([rows, Strings.of([row.encode(errors="surrogateescape") for row in again])])[order]


def _item(column: Column, row: int) -> Any:
    if isinstance(column, Strings):
        return column.item(row).decode(errors="surrogateescape")
    return column.item(row) if isinstance(column, np.ndarray) else column


@functools.lru_cache(256)
def _parse(template: str) -> tuple[Offsets, Text, Offsets, int]:
    """The fields, the text around them and where each piece of it ends, and how many columns they take.

    A field is its kind, width, precision, whether it is flush left, and the first of its values. A text has two values.
    """
    fields, arguments, at = [], 0, 0
    for left, width, precision, kind in _FIELD.findall(template):
        sizes = width or 0, precision or (_WHOLE if kind == "s" else 0)
        fields.append((ord(kind), *(_FROM_COLUMN if size == "*" else int(size) for size in sizes), bool(left), at))
        arguments, at = arguments + 1 + sizes.count("*"), at + 1 + sizes.count("*") + (kind == "s")
    literals = Strings.of([piece.encode() for piece in _FIELD.split(template)[::5]])
    return np.array(fields, np.int64).reshape(-1, 5), literals.data, literals.ends, arguments


@kernel
def _format(
    fields: Offsets,
    literals: Text,
    literal_ends: Offsets,
    values: NDArray[np.float64],
    strings: Text,
    text: Text,
    offsets: Offsets,
    sure: NDArray[np.bool_],
) -> None:
    """Rows that are not `sure` are left to Python."""
    size = 0
    for row in range(len(values)):
        literal = 0
        for field in range(len(fields) + 1):
            while literal < literal_ends[field]:
                text[size] = literals[literal]
                size, literal = size + 1, literal + 1
            if field == len(fields):
                break
            kind, width, precision, at = fields[field, 0], fields[field, 1], fields[field, 2], fields[field, 4]
            if width == _FROM_COLUMN:
                width, at = int(values[row, at]), at + 1
            if precision == _FROM_COLUMN:
                precision, at = int(values[row, at]), at + 1
            if kind == _STRING:
                own, length = v.pointer(strings) + int(values[row, at]), int(values[row, at + 1] - values[row, at])
                size += _string(v.pointer(text) + size, own, length, width, precision, fields[field, 3] != 0)
            elif kind == _CHARACTER:
                text[size] = np.uint8(values[row, at])
                size += 1
            else:
                end = _number(text, size, width, precision, kind == _GENERAL, values[row, at])
                sure[row] &= end > size
                size = end
        offsets[row + 1] = size


@routine
def _string(text: v.Pointer, own: v.Pointer, length: int, width: int, most: int, flush_left: bool) -> int:
    """Returns how many bytes it wrote."""
    used = characters = 0
    while used < length and (characters < most or own[used] & 0xC0 == 0x80):
        used, characters = used + 1, characters + (own[used] & 0xC0 != 0x80)
    padding = max(width - characters, 0)
    for index in range(padding):
        text[index + used * flush_left] = _BLANK
    copy_bytes(own, text + padding * (not flush_left), used)
    return used + padding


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
