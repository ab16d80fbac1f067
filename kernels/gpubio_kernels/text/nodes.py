"""The numbers in a HMMER3 profile's nodes, with the very bits that HMMER reads."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpubio_kernels import vector as v
from gpubio_kernels.jit import inline, kernel, routine
from gpubio_kernels.text.strings import Text

_BLANK, _NEWLINE, _ZERO, _POINT, _NEVER, _TILDE = b" \n0.*~"
_COMPOSITION = b"  COMPO"
_DECIMALS = 5
_LEEWAY = 1.01  # on a sum of probabilities
_FAILED = -1


class Nodes(NamedTuple):
    composition: NDArray[np.float32]  # (letters,) which is left as it is if the profile has none
    matches: NDArray[np.float32]  # (nodes, letters) emission probabilities
    transitions: NDArray[np.float32]  # (nodes + 1, 7)
    marks: Text  # (kinds, nodes) the letters that end a match line


def read_nodes(text: bytes, start: int, nodes: Nodes) -> bool:
    """Fill `nodes` from the lines after the two of headings. False if anything is not just as hmmbuild writes it."""
    composition = start + len(_COMPOSITION) if text.startswith(_COMPOSITION, start) else 0
    data, inserts = np.frombuffer(text, np.uint8), np.empty_like(nodes.composition)
    return text.endswith(b"\n//\n") and _read(data, start, composition, inserts, *nodes) == len(text) - 3


@kernel
def _read(
    text: Text,
    at: int,
    composition_at: int,
    inserts: NDArray[np.float32],
    composition: NDArray[np.float32],
    matches: NDArray[np.float32],
    transitions: NDArray[np.float32],
    marks: Text,
) -> int:
    """Returns where the nodes end. Every scan stops at a newline, and no line may start with the closing slash."""
    data, letters, checked = v.pointer(text), matches.shape[1], 0
    if composition_at:
        at = _line(data, composition_at, v.pointer(composition), letters, 1)
    for node in range(len(matches) + 1):
        if node and at != _FAILED:
            at = _match_line(data, at, node, v.pointer(matches) + (node - 1) * letters, letters, marks)
        if at == _FAILED:
            return _FAILED
        # No search uses the insert emissions, which are only checked. Most repeat those of the node before.
        same = 0
        while checked and data[at + same] == data[checked + same] and data[at + same] != _NEWLINE:
            same += 1
        if checked and data[at + same] == data[checked + same]:
            at += same + 1
        else:
            checked, at = at, _line(data, at, v.pointer(inserts), letters, 1)
        if at != _FAILED:
            at = _line(data, at, v.pointer(transitions) + node * 7, 7, 3)
    return at


@routine
def _match_line(data: v.Pointer, at: int, node: int, out: v.Pointer, letters: int, marks: Text) -> int:
    at, number = _integer(data, _skip(data, at))
    if number != node:
        return _FAILED
    at = _probabilities(data, at, out, letters, 1)
    if at == _FAILED or data[at] != _BLANK:
        return _FAILED
    at = _skip(data, at)
    while data[at] > _BLANK:  # the alignment's column, which searches do not use
        at += 1
    for mark in range(len(marks)):
        at = _skip(data, at)
        if not (_BLANK < data[at] <= _TILDE and data[at - 1] == _BLANK):
            return _FAILED
        marks[mark, node - 1], at = data[at], at + 1
    return at + 1 if data[at] == _NEWLINE else _FAILED


@routine
def _line(data: v.Pointer, at: int, out: v.Pointer, count: int, most: int) -> int:
    at = _probabilities(data, at, out, count, most)
    return at + 1 if at != _FAILED and data[at] == _NEWLINE else _FAILED


@routine
def _probabilities(data: v.Pointer, at: int, out: v.Pointer, count: int, most: int) -> int:
    """Negative logarithms, each after a blank, whose probabilities sum to at most `most`."""
    total = 0.0
    for index in range(count):
        if data[at] != _BLANK:
            return _FAILED
        at = _skip(data, at)
        if data[at] == _NEVER:
            out[index], at = 0, at + 1
            continue
        point, units = _integer(data, at)
        if not 0 < point - at < 4 or data[point] != _POINT:
            return _FAILED
        at, fraction = _integer(data, point + 1)
        if at - point != 1 + _DECIMALS:
            return _FAILED
        out[index] = math.exp(np.float32((units * 10**_DECIMALS + fraction) / -(10.0**_DECIMALS)))
        total += out[index]
    return at if total <= most * _LEEWAY else _FAILED


@inline
def _skip(data: v.Pointer, at: int) -> int:
    while data[at] == _BLANK:
        at += 1
    return at


@inline
def _integer(data: v.Pointer, at: int) -> tuple[int, int]:
    """Where the digits end, and their value."""
    value = 0
    while _ZERO <= data[at] <= _ZERO + 9:
        value, at = 10 * value + int(data[at] - _ZERO), at + 1
    return at, value
