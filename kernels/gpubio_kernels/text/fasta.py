"""The usual records of FASTA: a named header on a line of its own, and then nothing but residues and line ends."""

from typing import NamedTuple

import numpy as np

from gpubio_kernels import vector as v
from gpubio_kernels.jit import kernel
from gpubio_kernels.text.strings import Offsets, Strings, Text, copy_bytes

_MARK, _NEWLINE, _BLANK, _STOP, _A, _LOWER = b">\n *a "
_UNUSUAL = -1


class Records(NamedTuple):
    headers: Strings
    residues: Strings


def split_records(text: bytes) -> Records | None:
    """The records of a text that starts with ``>`` and ends in a line end; or None if any is not of the usual kind."""
    if not (text.startswith(b">") and text.endswith(b"\n")):
        return None
    data, residues = np.frombuffer(text, np.uint8), np.empty(len(text), np.uint8)
    bounds = np.empty((np.count_nonzero(data == _MARK) + 1, 3), np.int64)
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
