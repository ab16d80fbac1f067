"""Pairwise alignments in blocks of a fixed width, as HMMER's report shows them."""

import numpy as np
from numpy.typing import NDArray

from gpubio_kernels.jit import kernel, routine
from gpubio_kernels.text.printf import digit_count, put_digits
from gpubio_kernels.text.strings import Offsets, Strings, Text, read_only

STRUCTURE, REFERENCE, PROFILE, AGREEMENT, SEQUENCE, POSTERIOR = range(6)
_NARROWEST = 40
_BLANK, _NEWLINE, _INSERTED, _DELETED = b" \n.-"
_TAGS = np.frombuffer(b" CS" + b" RF" + b"   " * 3 + b" PP", np.uint8).reshape(6, 3)


def wrap(lines: Text, counts: Offsets, shown: NDArray[np.bool_], ends: Offsets, names: Strings, width: int) -> Strings:
    """Each alignment's text.

    `lines` (6, columns) has the alignments end to end, with `counts` columns each. `shown` (alignments, 6) says which
    lines each has. `ends` (alignments, 2, 2) and `names` give the profile's span and name, then the sequence's.
    A `width` of 0 wraps nothing.
    """
    letters, sizes = names.widths().reshape(-1, 2), names.lengths.reshape(-1, 2)
    digits = np.log10(ends.max(axis=(1, 2))).astype(np.int64) + 1
    steps = np.maximum(width - letters.max(axis=1) - 2 * digits - 5, _NARROWEST) if width else counts
    room = 6 * (counts + -(-counts // steps) * (sizes.sum(axis=1) + 2 * digits + 10))
    text, bounds = np.empty(room.sum(), np.uint8), np.zeros(len(counts) + 1, np.int64)
    layout = np.stack([counts, steps, digits], axis=1)
    _wrap(lines, layout, shown, ends, read_only(names.text()), letters, sizes, text, bounds)
    return Strings.between(text[: bounds[-1]], bounds)


@kernel
def _wrap(
    lines: Text,
    layout: Offsets,
    shown: NDArray[np.bool_],
    ends: Offsets,
    names: Text,
    letters: Offsets,
    sizes: Offsets,
    text: Text,
    bounds: Offsets,
) -> None:
    at = column = name = 0
    for index in range(len(layout)):
        last, step, digits = column + layout[index, 0], layout[index, 1], layout[index, 2]
        name_width = max(letters[index, 0], letters[index, 1]) + 2
        node, residue = ends[index, 0, 0], ends[index, 1, 0]
        while column < last:
            count = min(step, last - column)
            for row in range(6):
                if not shown[index, row]:
                    continue
                line, side = lines[row, column : column + count], int(row == SEQUENCE)
                if row != PROFILE and row != SEQUENCE:
                    at = _copy(text, _blanks(text, at, name_width + digits + 2), line)
                    if row != AGREEMENT:
                        at = _copy(text, at, _TAGS[row])
                else:
                    first, gap, covered = residue if side else node, _DELETED if side else _INSERTED, 0
                    for letter in line:
                        covered += letter != gap
                    own, known = name + side * sizes[index, 0], covered > 0 or not side
                    at = _blanks(text, at, name_width - letters[index, side])
                    at = _copy(text, at, names[own : own + sizes[index, side]])
                    at = _copy(text, _blanks(text, _position(text, at, digits, first, known, False), 1), line)
                    at = _position(text, at, digits, first + covered - 1, known, True)
                    node, residue = node + covered * (1 - side), residue + covered * side
                text[at] = _NEWLINE
                at += 1
            text[at] = _NEWLINE
            at, column = at + 1, column + count
        name, bounds[index + 1] = name + sizes[index, 0] + sizes[index, 1], at


@routine
def _blanks(text: Text, at: int, count: int) -> int:
    text[at : at + count] = _BLANK
    return at + count


@routine
def _copy(text: Text, at: int, part: Text) -> int:
    for index in range(len(part)):
        text[at + index] = part[index]
    return at + len(part)


@routine
def _position(text: Text, at: int, digits: int, number: int, known: bool, to_left: bool) -> int:
    """A blank, then a number in a field of `digits`. A block with no residue has a dash at the right instead."""
    end, count = _blanks(text, at, 1 + digits), digit_count(number)
    if known:
        put_digits(text, at + 1 if to_left else end - count, count, number)
    else:
        text[end - 1] = _DELETED
    return end
