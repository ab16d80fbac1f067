"""Finds the lines and the records of FASTA."""

from typing import NamedTuple

import numpy as np

from gpubio_kernels import vector as v
from gpubio_kernels.jit import kernel
from gpubio_kernels.text.strings import WIDTH, Offsets, Strings, Text, copy_bytes

_MARK, _NEWLINE, _BLANK, _STOP, _A, _LOWER = b">\n *a "
_UNUSUAL = -1


class Records(NamedTuple):
    headers: Strings
    residues: Strings


def count_lines(text: bytes) -> int:
    return int(_count(np.frombuffer(text, np.uint8), _NEWLINE))


def marked_lines(text: bytes) -> Offsets:
    """For each line that holds a ``>``: where the first one is, where the line ends, and its number from 0."""
    data = np.frombuffer(text, np.uint8)
    found = np.empty((3, _count(data, _MARK) + 1), np.int64)
    return found[:, : _find_marks(data, found)]


@kernel
def _count(data: Text, byte: int) -> int:
    count, run = 0, 255 * WIDTH
    for start in range(0, len(data) - run + 1, run):
        counts = v.splat(np.uint8(0), WIDTH)
        for at in range(start, start + run, WIDTH):
            counts = v.where(v.load(v.pointer(data) + at, WIDTH) == np.uint8(byte), counts + 1, counts)
        count += v.total(v.convert(counts, np.uint16))
    for at in range(len(data) // run * run, len(data)):
        count += v.pointer(data)[at] == byte
    return count


@kernel
def _find_marks(data: Text, found: Offsets) -> int:
    text, count, line, is_marked = v.pointer(data), 0, 0, False
    for start in range(0, len(data), WIDTH):
        if start + WIDTH <= len(data):
            some = v.load(text + start, WIDTH)
            bits = v.lane_bits((some == _MARK) | (some == _NEWLINE))
        else:
            bits = (np.uint64(1) << np.uint64(len(data) - start)) - np.uint64(1)
        while bits:
            at = start + v.lowest_bit(bits)
            bits &= bits - np.uint64(1)
            if text[at] == _NEWLINE:
                found[1, count], found[2, count] = at, line
                count, line, is_marked = count + is_marked, line + 1, False
            elif text[at] == _MARK and not is_marked:
                found[0, count], is_marked = at, True
    return count


def split_records(text: bytes) -> Records | None:
    """The records of a text that starts with ``>`` and ends in a line end; or None if any is not of the usual kind.

    That is a named header on a line of its own, and then nothing but residues and line ends.
    """
    if not (text.startswith(b">") and text.endswith(b"\n")):
        return None
    data, residues = np.frombuffer(text, np.uint8), np.empty(len(text), np.uint8)
    bounds = np.empty((_count(data, _MARK) + 1, 3), np.int64)
    if (count := _split(data, residues, bounds)) == _UNUSUAL:
        return None
    starts, ends, offsets = bounds[: count + 1].T.copy()
    return Records(Strings(data, starts[:-1], ends[:-1]).copy(), Strings.between(residues[: offsets[-1]], offsets))


@kernel
def _split(data: Text, residues: Text, bounds: Offsets) -> int:
    """Give each record a row of `bounds`: where its header starts and ends, and its residues start. Counts them."""
    text, at, size, count = v.pointer(data), 0, 0, 0
    while at < len(data):
        end = at
        while end + 16 <= len(data) and not v.any_lane(v.load(text + end, 16) == np.uint8(_NEWLINE)):
            end += 16
        while text[end] != _NEWLINE:
            end += 1
        if text[at] == _MARK:
            if text[at + 1] <= _BLANK:
                return _UNUSUAL
            bounds[count, 0], bounds[count, 1], bounds[count, 2] = at + 1, end, size
            count += 1
        else:
            line, strange = text + at, False
            for index in range(end - at):
                strange |= (np.uint8((line[index] | _LOWER) - _A) >= 26) & (line[index] != _STOP)
            if strange:
                return _UNUSUAL
            copy_bytes(line, v.pointer(residues) + size, end - at)
            size += end - at
        at = end + 1
    bounds[count, 2] = size
    return count
