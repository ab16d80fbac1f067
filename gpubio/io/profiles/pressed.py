"""Cuts HMMER's binary ``.h3m`` file into profiles.

HMMER's own reader trusts every size in the file, and crashes on a false one, so each is checked here first.
"""

import io
from collections.abc import Iterator

from gpubio import limits
from gpubio.errors import InputError
from gpubio.io.files.source import Source

_MAGIC = b"\xed\xed\xe8"
_VERSIONS = dict(zip(b"\xb6\xb7\xb8\xb9\xb0\xba", "abcdef", strict=True))  # by the byte before the magic
_LETTERS = {1: 4, 2: 4, 3: 20}  # of RNA, DNA and protein
# Bits of a profile's flags that say which parts it has
_DESCRIPTION, _MAP, _ACCESSION, _COMPOSITION = 1, 8, 9, 14
_ANNOTATION_LINES = (2, 17, 16, 3, 13)


def is_pressed(source: Source) -> bool:
    return source.peek()[1:4] == _MAGIC


def split(source: Source) -> Iterator[tuple[str, bytes]]:
    """Each profile's place, for messages, and its bytes."""
    reader = _Reader(source)
    while reader.has_more():
        record = reader.profile()
        yield reader.place, record


class _Reader:
    def __init__(self, source: Source) -> None:
        self._source, self._block, self._ahead = source, io.BytesIO(), b""
        self._count, self._parts = 0, list[bytes]()
        self.place = source.name

    def has_more(self) -> bool:
        self._ahead = self._read(4)
        return bool(self._ahead)

    def profile(self) -> bytes:
        self._count, self._parts = self._count + 1, [self._ahead]
        self.place = f"{self._source.name}: profile {self._count:,}"
        self._require(self._ahead[1:] == _MAGIC and self._ahead[0] in _VERSIONS, "its first bytes")
        version, (flags, nodes, alphabet) = _VERSIONS[self._ahead[0]], (self._number() for _ in range(3))
        self._require(nodes > 0 and alphabet in _LETTERS, "its length or its alphabet")
        limits.PROFILE_NODES.check(nodes, self.place)
        letters = _LETTERS[alphabet]
        self._take(4 * (nodes * letters + (nodes + 1) * (letters + 7)))
        self._require(bool(self._text()), "its name")
        for bit in (_ACCESSION, _DESCRIPTION):
            if flags >> bit & 1:
                self._require(self._text() is not None, "its accession or description")
        for bit in _ANNOTATION_LINES:
            if flags >> bit & 1:
                line = self._take(nodes + 2)[1:]
                self._require(line.isascii() and line.find(b"\0") == nodes, "a line of its annotation")
        self._text()  # the commands that made it
        self._take(8 if version < "c" else 12)
        self._text()  # the date
        numbers = (flags >> _MAP & 1) * (nodes + 1) + 1 + (3 if version == "a" else 6) + 6
        self._take(4 * (numbers + (flags >> _COMPOSITION & 1) * letters))
        return b"".join(self._parts)

    def _require(self, holds: bool, what: str) -> None:
        if not holds:
            raise InputError(f"{self.place} is damaged in {what}.")

    def _number(self) -> int:
        return int.from_bytes(self._take(4), "little", signed=True)

    def _text(self) -> bytes | None:
        self._require(0 <= (size := self._number()) <= limits.LINE.most, "the size of a text")
        text = self._take(size)
        self._require(not text or text.endswith(b"\0"), "the end of a text")
        return text.partition(b"\0")[0] if text else None

    def _take(self, size: int) -> bytes:
        self._parts.append(self._read(size))
        if len(self._parts[-1]) < size:
            raise InputError(f"{self.place} is truncated.")
        return self._parts[-1]

    def _read(self, size: int) -> bytes:
        parts = [self._block.read(size)]
        while (size := size - len(parts[-1])) and (block := self._source.read()):
            self._block = io.BytesIO(block)
            parts.append(self._block.read(size))
        return b"".join(parts)
