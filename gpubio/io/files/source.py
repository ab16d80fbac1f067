"""The one way to read an input file: a path, a URL or a pipe, in any compression, with limits and clear errors."""

import codecs
import hashlib
import io
import logging
import os
import re
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import chain
from operator import itemgetter
from typing import IO, Any, Self

import webencodings

from gpubio import limits
from gpubio.errors import InputError
from gpubio.io.files.paths import PathLike as PathLike
from gpubio.io.files.paths import open_bytes, reporting_read_errors, shown
from gpubio.io.files.unpacking import is_cut_bgzip, unpacked

log = logging.getLogger(__name__)
BLOCK_BYTES = 1 << 22
_START_BYTES = 1 << 18
_ENTRY_END = re.compile(rb"\n\0(?=[>#]|\Z)")  # as HH-suite and MMseqs2 leave after each alignment


class _Hashing(io.RawIOBase):
    """Counts and hashes the bytes that are read through it, and keeps the first and the last few."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream
        self.digest, self.size, self.start, self.end = hashlib.sha256(), 0, b"", b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = buffer[: self._stream.readinto(buffer)]
        self.digest.update(data)
        self.size += len(data)
        self.start, self.end = self.start or bytes(data[:32]), (self.end + data[-32:])[-32:]
        return len(data)


class Source:
    """An input opened for one pass, as a context manager. ``-`` is standard input.

    `peek`, `start` and `first_line` look ahead, even on a pipe. Then one of the other methods reads it from its start.
    """

    def __init__(self, path: PathLike) -> None:
        self._path = os.fspath(path)
        self.name = shown(path)
        self._open = ExitStack()
        self._stream: IO[bytes] | None = None
        self._ahead = deque[bytes]()
        self._unpacked, self._ended = 0, False
        self._held_from: int | None = None

    def __enter__(self) -> Self:
        if self._path == "-" and sys.stdin is None:
            raise InputError("standard input: cannot be read: it is closed.")
        with reporting_read_errors(self._path):
            raw = sys.stdin.buffer if self._path == "-" else self._open.enter_context(open_bytes(self._path))
        self._stored = _Hashing(raw)
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self._open.close()
        if isinstance(error, MemoryError):
            raise InputError(f"{self.name}: it does not fit in memory.") from None

    def provenance(self) -> dict[str, str]:
        """The input's name and the SHA-256 of its bytes as stored. Call it after reading to the end."""
        return {"name": self.name, "sha256": self._stored.digest.hexdigest()}

    def peek(self) -> bytes:
        """The first bytes of the content, exactly as written."""
        size = sum(map(len, self._ahead))
        while size < _START_BYTES and (block := self._next_block()):
            self._ahead.append(block)
            size += len(block)
        return b"".join(block[:_START_BYTES] for block in self._ahead)[:_START_BYTES]

    def is_short(self) -> bool:
        """Whether `peek` shows all of it."""
        return len(self.peek()) < _START_BYTES

    def start(self) -> bytes:
        """The start of the text as `blocks` will give it, to tell a format by."""
        return _plain(next(self._as_utf8([self.peek()], "replace"), b""))

    def first_line(self) -> bytes:
        """The start of the first line that is not blank."""
        start = self.start()
        return start[start.rfind(b"\n", 0, len(start) - len(start.lstrip())) + 1 :].partition(b"\n")[0]

    def hold(self) -> None:
        """Say that all that is read from here until the next call stays in memory, so that it is limited."""
        self._held_from = self._unpacked

    def read(self) -> bytes:
        """The next block of the content, exactly as written; empty at the end."""
        return self._ahead.popleft() if self._ahead else self._next_block()

    def whole(self) -> IO[bytes]:
        """All the content, exactly as written."""
        self.hold()
        data = io.BytesIO()
        data.writelines(iter(self.read, b""))
        data.seek(0)
        return data

    def blocks(self) -> Iterator[bytes]:
        """The text in blocks of whole lines that each end in LF, without byte-order marks. UTF-16 becomes UTF-8."""
        unended: list[bytes] = []
        done = blank = length = 0
        for block in self._as_utf8(iter(self.read, b"")):
            if b"\0" in block and (at := (block := _ENTRY_END.sub(b"\n", block)).find(b"\0")) >= 0:
                cause = "so it is binary, damaged, or UTF-16 without a byte-order mark"
                raise InputError(f"{self.name}: expected text, but byte {done + at + 1:,} is zero, {cause}.")
            blank = blank + len(block) if block.isspace() else 0
            limits.BLANK_RUN.check(blank, f"{self.name}: the gap before byte {done:,}")
            end = block.rfind(b"\n") + 1
            end = max(end, block.rfind(b"\r", end, -1) + 1)  # a last CR may be half of a CRLF
            if end:
                yield _plain(b"".join([*unended, memoryview(block)[:end]]))
                unended, length = [], 0
            unended.append(block[end:])
            done, length = done + len(block), length + len(block) - end
            limits.LINE.check(length, f"{self.name}: the line at byte {done - length + 1:,}")
        if length:
            yield _plain(b"".join([*unended, b"\n"]))

    def text(self) -> bytes:
        """All the text."""
        self.hold()
        return b"".join(self.blocks())

    def lines(self) -> Iterator[bytes]:
        """The text's lines, without their line ends."""
        return lines_of(self.blocks())

    def entries(self) -> Iterator[tuple[int, bytes, bool]]:
        """The text between lines of ``//``: for each piece, its first line, its text, and whether it was closed."""
        line, parts = 1, list[bytes]()
        for block in self.blocks():
            start = at = 0
            while (mark := block.find(b"/", at)) >= 0:
                first, at = max(block.rfind(b"\n", 0, mark) + 1, start), block.index(b"\n", mark) + 1
                if block[first:at].strip() == b"//" or block.startswith(b"//", first):
                    entry, parts = b"".join([*parts, block[start:first]]), []
                    yield line, entry, True
                    joined = block[mark + 2 : mark + 3].isalpha()  # to a file that lacked its last line end
                    start = at = mark + 2 if joined else at
                    line += entry.count(b"\n") + (not joined)
            parts.append(block[start:])
            limits.RECORD.check(sum(map(len, parts)), f"{self.name}, line {line:,}: the record")
        yield line, b"".join(parts), False

    def _as_utf8(self, blocks: Iterable[bytes], errors: str = "strict") -> Iterator[bytes]:
        """Text without a UTF-16 mark passes through as it is, for `decode`."""
        _, encoding = webencodings.decode(self.peek()[:3], "utf-8")
        try:
            if encoding.name != "utf-8":
                blocks = map(str.encode, webencodings.iter_decode(blocks, encoding, errors)[0])
            yield from blocks
        except UnicodeError as error:
            raise InputError(f"{self.name}: its UTF-16 text is truncated or damaged.") from error

    def _next_block(self) -> bytes:
        if self._ended:  # a terminal would wait for more
            return b""
        try:
            self._stream = self._stream or self._open.enter_context(unpacked(self._stored, self.name))
            block = self._stream.read(BLOCK_BYTES)
        except (InputError, MemoryError):
            raise
        except Exception as error:  # each decompressor has exception classes of its own
            raise InputError(
                f"{self.name}: the file is truncated or damaged past byte {self._unpacked:,} of its content: {error}"
            ) from error
        self._unpacked, self._ended = self._unpacked + len(block), not block
        if self._unpacked > limits.FREE_EXPANSION:
            limits.EXPANSION.check(self._unpacked // self._stored.size, self.name, "If it is real, unpack it first.")
        if self._held_from is not None:
            limits.check_held(self._unpacked - self._held_from, self.name)
        if self._ended and is_cut_bgzip(self._stored.start, self._stored.end):
            log.warning(f"{self.name}: bgzip's closing block is missing, so the file may be truncated.")
        return block


def lines_of(blocks: Iterable[bytes]) -> Iterator[bytes]:
    """The lines of blocks such as `Source.blocks` gives, without their line ends."""
    return map(itemgetter(slice(-1)), chain.from_iterable(map(io.BytesIO, blocks)))  # faster than split for long ones


def _plain(text: bytes) -> bytes:
    if codecs.BOM_UTF8[:1] in text:  # files that were joined have one each
        text = text.replace(codecs.BOM_UTF8, b"")
    return text.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in text else text


def _as_cp1252(fault: Any) -> tuple[str, int]:
    return fault.object[fault.start : fault.end].decode("cp1252", "replace"), fault.end


codecs.register_error("cp1252", _as_cp1252)


def decode(text: bytes) -> str:
    """A name or description as text. Bytes that are not UTF-8 are read as Windows-1252, so that none is lost."""
    return text.decode(errors="cp1252")
