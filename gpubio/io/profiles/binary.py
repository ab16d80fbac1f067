"""HMMER's binary format for profiles, which ``.h3m`` files and stores hold.

HMMER's own reader trusts every size in it, and crashes on a false one, so each is checked here.
"""

import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from gpubio import limits
from gpubio.errors import InputError
from gpubio.io.files.source import Source, decode
from gpubio.io.profiles.profile import (
    Annotation,
    Profile,
    ProfileHeader,
    ProfileRecord,
    check_numbers,
)

_MAGIC = b"\xed\xed\xe8"
_VERSIONS = dict(zip(b"\xb6\xb7\xb8\xb9\xb0\xba", "abcdef", strict=True))  # by the byte before the magic
_ALPHABETS = {1: ("RNA", 4), 2: ("DNA", 4), 3: ("protein", 20)}
# Bits of a profile's flags that say which parts it has
_DESCRIPTION, _MAP, _ACCESSION, _COMPOSITION = (1 << bit for bit in (1, 8, 9, 14))
_LINES = {"reference": 1 << 2, "mask": 1 << 17, "consensus": 1 << 16, "structure": 1 << 3, "surface": 1 << 13}
_UNSET = -99999.0
_START, _SIZE, _SIX = struct.Struct("<B3s3i"), struct.Struct("<i"), struct.Struct("<6f")


class Truncated(InputError):
    """The bytes end within a profile."""


class Fields(NamedTuple):
    """All of a record but the probabilities of its nodes."""

    header: ProfileHeader
    name_bytes: int
    lines: dict[str, bytes]
    statistics: tuple[float, ...]
    composition_at: int  # or 0 if it has none
    end: int


def is_binary(start: bytes) -> bool:
    return start[1:4] == _MAGIC


def split(source: Source) -> Iterator[ProfileRecord]:
    data, at, number = b"", 0, 1
    for block in iter(source.read, b""):
        data, at = data[at:] + block, 0
        with suppress(Truncated):
            while at < len(data):
                fields = read_fields(data, at, source.name, number)
                yield fields.header, data[at : fields.end]
                at, number = fields.end, number + 1
    if at < len(data):
        read_fields(data, at, source.name, number)


def read_fields(data: Any, at: int, source: str, number: int) -> Fields:
    """The record that starts `at` a byte of `data`, and is the `number`th of its `source`."""

    def damaged(what: str) -> InputError:
        return InputError(f"{source}: profile {number:,} is damaged in {what}.")

    def text(at: int) -> tuple[bytes | None, int]:
        (size,) = _SIZE.unpack_from(data, at)
        if not 0 <= size <= limits.LINE.most:
            raise damaged("the size of a text")
        if size and data[at + 3 + size]:
            raise damaged("the end of a text")
        return data[at + 4 : at + 4 + size].partition(b"\0")[0] if size else None, at + 4 + size

    try:
        mark, magic, flags, nodes, code = _START.unpack_from(data, at)
        if magic != _MAGIC or mark not in _VERSIONS:
            raise damaged("its first bytes")
        if nodes <= 0 or code not in _ALPHABETS:
            raise damaged("its length or its alphabet")
        limits.PROFILE_NODES.check(nodes, f"{source}: profile {number:,}")
        version, (alphabet, letters) = _VERSIONS[mark], _ALPHABETS[code]
        name, at = text(at + _START.size + 4 * (nodes * letters + (nodes + 1) * (letters + 7)))
        accession, at = text(at) if flags & _ACCESSION else (b"", at)
        description, at = text(at) if flags & _DESCRIPTION else (b"", at)
        if not name or accession is None or description is None:
            raise damaged("its name, accession or description")
        lines = {}
        for kind, bit in _LINES.items():
            if flags & bit:
                lines[kind], at = (line := data[at + 1 : at + 1 + nodes]), at + nodes + 2
                if data[at - 1] or not line.isascii() or 0 in line:
                    raise damaged("a line of its annotation")
        at = text(at)[1] + (8 if version < "c" else 12)  # the commands that made it, and its counts
        at = text(at)[1] + 4 * (nodes + 1) * bool(flags & _MAP) + 4  # the date, the map and the checksum
        if version == "a":
            slope, location, tau = struct.unpack_from("<3f", data, at)
            statistics, at = (location, slope, location, slope, tau, slope), at + 12
        else:
            statistics, at = _SIX.unpack_from(data, at), at + _SIX.size
        six, at = _SIX.unpack_from(data, at), at + _SIX.size
        end = at + 4 * letters * bool(flags & _COMPOSITION)
        data[end - 1]
    except (struct.error, IndexError):
        raise Truncated(f"{source}: profile {number:,} is truncated.") from None
    cutoffs = {key: [six[i], six[i + 1]] for key, i in (("ga", 0), ("tc", 2), ("nc", 4)) if six[i] != _UNSET}
    header = ProfileHeader(decode(name), decode(accession), decode(description), nodes, alphabet, cutoffs, 0)
    header.check_usable(source, calibrated=statistics[5] != _UNSET)
    return Fields(header, len(name), lines, statistics, at if end > at else 0, end)


def read_profile(record: bytes, place: str) -> Profile:
    """Its consensus is empty if the record has none."""
    fields = read_fields(record, 0, place, 1)
    nodes, letters = fields.header.length, 20 if fields.header.alphabet == "protein" else 4
    numbers = np.frombuffer(record, "<f4", nodes * letters + (nodes + 1) * (letters + 7), _START.size)
    emissions = numbers[: (2 * nodes + 1) * letters].reshape(-1, letters)
    matches, inserts, transitions = emissions[:nodes], emissions[nodes:], numbers[emissions.size :].reshape(-1, 7)
    statistics = np.array(fields.statistics, np.float32)
    check_numbers(
        place, statistics, match_emissions=matches, insert_emissions=inserts, transition_probabilities=transitions
    )
    composition = np.zeros(letters, np.float32)
    if fields.composition_at:
        composition = np.frombuffer(record, "<f4", letters, fields.composition_at)
    annotation = Annotation(*(fields.lines.get(kind, b"") for kind in Annotation._fields))
    return Profile(matches, transitions, composition, statistics, annotation)
