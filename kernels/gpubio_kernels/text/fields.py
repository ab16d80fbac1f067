"""Loops over the lines of a table that would hold the GIL in Python."""

from typing import Any

import numpy as np

from gpubio_kernels.jit import kernel

_BLANK, _TAB, _NEWLINE, _RETURN, _QUOTE = b' \t\n\r"'


def squeeze_blanks(text: bytes) -> bytes:
    """Whole lines, with one blank between words and none around them."""
    out = np.empty(len(text), np.uint8)
    return out[: _squeeze(np.frombuffer(text, np.uint8), out)].tobytes()


@kernel
def _squeeze(text: Any, out: Any) -> int:
    size, in_line, after_blank = 0, False, False
    for at in range(len(text)):
        byte = text[at]
        if byte == _BLANK or (_TAB <= byte <= _RETURN and byte != _NEWLINE):
            after_blank = True
            continue
        if after_blank and in_line and byte != _NEWLINE:
            out[size] = _BLANK
            size += 1
        out[size] = byte
        size, in_line, after_blank = size + 1, byte != _NEWLINE, False
    return size


def gather_field(text: bytes, starts: Any, end: int, separator: int, field: int) -> bytes:
    """One field of each line, without its quotes and followed by a line end.

    The lines lie before `end`, and their quotes are plain. `starts` are where their first fields' contents start.
    """
    out = np.empty(end - starts[0] + 1, np.uint8)
    return out[: _gather(np.frombuffer(text, np.uint8), np.ascontiguousarray(starts), separator, field, out)].tobytes()


@kernel
def _gather(text: Any, starts: Any, separator: int, field: int, out: Any) -> int:
    size = 0
    for line in range(len(starts)):
        at = starts[line] - (starts[line] > 0 and text[starts[line] - 1] == _QUOTE)
        for index in range(field + 1):
            quoted = text[at] == _QUOTE
            at += quoted
            while text[at] != (_QUOTE if quoted else separator) and text[at] != _NEWLINE:
                if index == field:
                    out[size] = text[at]
                    size += 1
                at += 1
            at += 1 + quoted
        out[size] = _NEWLINE
        size += 1
    return size
