"""The one way to read an input file: any compression, standard input, any line ending, and clear errors."""

import codecs
import hashlib
import io
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any, Self

from xopen import xopen

from gpubio.errors import InputError

PathLike = str | os.PathLike[str]
BLOCK_BYTES = 1 << 22
_UTF16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


class _Hashing(io.RawIOBase):
    """Hashes what is read through it. It has no name, so that compression is found by content alone."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self.digest = hashlib.sha256()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._stream.read(len(buffer))
        buffer[: len(data)] = data
        self.digest.update(data)
        return len(data)


class Source:
    """An input opened for one pass, as a context manager. ``-`` is standard input."""

    def __init__(self, path: PathLike) -> None:
        self._path = os.fspath(path)
        self.name = "standard input" if self._path == "-" else self._path
        self._open = ExitStack()

    def __enter__(self) -> Self:
        if self._path == "-" and sys.stdin is None:
            raise InputError("standard input: cannot be read: it is closed.")
        try:
            raw = sys.stdin.buffer if self._path == "-" else self._open.enter_context(Path(self._path).open("rb"))
        except OSError as error:
            raise InputError(f"{self.name}: cannot be read: {error.strerror}.") from error
        self._hashing = _Hashing(raw)
        self._stream = self._open.enter_context(xopen(io.BufferedReader(self._hashing), "rb", threads=0))
        self._delivered = 0
        return self

    def __exit__(self, *_: object) -> None:
        self._open.close()

    def provenance(self) -> dict[str, str]:
        """The input's name and the SHA-256 of its bytes as stored. Call it after reading to the end."""
        return {"name": self.name, "sha256": self._hashing.digest.hexdigest()}

    def read(self, size: int = BLOCK_BYTES) -> bytes:
        """Up to `size` decompressed bytes, exactly as written; empty at the end."""
        try:
            block = self._stream.read(size)
        except Exception as error:  # each decompressor has exception classes of its own
            raise InputError(
                f"{self.name}: the file is truncated or damaged past byte {self._delivered:,} of its content: {error}"
            ) from error
        self._delivered += len(block)
        return block

    def blocks(self, first: bytes | None = None) -> Iterator[bytes]:
        """The text as UTF-8 with LF line ends and no byte-order mark, in blocks that end anywhere.

        `first` is the block that the caller has already taken with `read`, if any.
        """
        block = self.read() if first is None else first
        wide = block.startswith(_UTF16_MARKS)
        decoder = codecs.getincrementaldecoder("utf-16")("replace") if wide else None
        block, after_return = block.removeprefix(codecs.BOM_UTF8), False
        while block:
            if decoder:
                block = decoder.decode(block).encode()
            if after_return:
                block = block.removeprefix(b"\n")
            after_return = block.endswith(b"\r")
            yield block.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in block else block
            block = self.read()

    def split(self, mark: bytes, first: bytes | None = None) -> Iterator[bytes]:
        """The text cut at each `mark`, as `bytes.split` would cut it, one piece at a time."""
        started: list[bytes] = []
        held = b""  # the end of a block, which may be the start of a mark
        for block in self.blocks(first):
            *whole, rest = (held + block).split(mark)
            if whole:
                whole[0], started = b"".join([*started, whole[0]]), []
                yield from whole
            safe = max(len(rest) - len(mark) + 1, 0)
            held = rest[safe:]
            started.append(rest[:safe])
        yield b"".join([*started, held])

    def lines(self) -> Iterator[bytes]:
        """The text's lines, without their line ends."""
        pieces = self.split(b"\n")
        line = next(pieces)
        for following in pieces:
            yield line
            line = following
        if line:
            yield line


def as_text(start: bytes) -> bytes:
    """The start of a file as `Source.blocks` would give it, to tell its format by."""
    text = start.decode("utf-16", "replace").encode() if start.startswith(_UTF16_MARKS) else start
    return text.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n").replace(b"\r", b"\n")


def decode(text: bytes) -> str:
    """A name or description as text. Bytes that are not UTF-8 are read as Latin-1, so none is lost."""
    try:
        return text.decode()
    except UnicodeDecodeError:
        return text.decode("latin-1")
