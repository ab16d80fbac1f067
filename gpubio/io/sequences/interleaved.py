"""Lines for the readers of interleaved alignments. Python takes the first block and odd ones, and a kernel the rest."""

import io
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpubio.io.files.source import Source
from gpubio.io.sequences.letters import BLANKS, LAYOUT

LEAST_BYTES = 1 << 16  # fewer are not worth loading a kernel for
_LINE_BYTES = 256  # room for a row's line in a block that is cut by the end of what has been read


class Style(NamedTuple):
    """What a format allows in its blocks."""

    letters: bytes
    ignored: bytes = LAYOUT
    between: bytes = BLANKS  # what the lines between blocks are made of
    markup: bool = False  # Stockholm's lines of #=GR and #=GC


class Blocks(NamedTuple):
    letters: NDArray[np.uint8]  # (row, site)
    lines: int
    end: int  # in the text
    may_go_on: bool  # whether only the text's end stopped them


def plain_blocks(text: bytes, at: int, names: Sequence[bytes], style: Style) -> Blocks | None:
    """Those from `at` on, which follows a line between blocks. `text` must end in a line end."""
    if len(text) - at < LEAST_BYTES or not names:
        return None
    from gpubio_kernels.text.interleaved import BETWEEN, IGNORED, LETTER, read_blocks

    kinds = np.zeros(256, np.uint8)
    for kind, members in ((LETTER, style.letters), (IGNORED, style.ignored), (BETWEEN, style.between)):
        kinds[list(members)] |= kind
    labels = np.frombuffer(b"".join([*names, b" "]), np.uint8), np.cumsum([0, *map(len, names)])
    out = np.empty((len(names), (len(text) - at) // len(names) + _LINE_BYTES), np.uint8)
    width, lines, end, seen = read_blocks(np.frombuffer(text, np.uint8), at, *labels, kinds, style.markup, out)
    return Blocks(out[:, :width], lines, end, seen == len(text))


class Lines:
    """Iterating gives each line's number and its text, with its line end. `line` is the last one's number."""

    def __init__(self, source: Source) -> None:
        self._blocks, self._text, self._cursor, self.line = source.blocks(), b"", io.BytesIO(), 0

    def __iter__(self) -> Iterator[tuple[int, bytes]]:
        while text := self._cursor.readline() or (self._extend() and self._cursor.readline()):
            self.line += 1
            yield self.line, text

    def _extend(self) -> bool:
        """Double the text that lies ahead, if there is more."""
        parts = [self._text[self._cursor.tell() :]]
        while sum(map(len, parts[1:])) <= len(parts[0]) and (block := next(self._blocks, None)) is not None:
            parts.append(block)
        if len(parts) > 1:
            self._text = b"".join(filter(None, parts))
            self._cursor = io.BytesIO(self._text)
        return len(parts) > 1

    def plain_blocks(self, names: Sequence[str], style: Style) -> Blocks | None:
        """Those that come next, after a line between blocks. They stay unread until they are given to `skip`."""
        encoded = [name.encode() for name in names]
        while (found := plain_blocks(self._text, self._cursor.tell(), encoded, style)) and found.may_go_on:
            if not self._extend():
                break
        return found if found and found.letters.size else None

    def line_after(self, blocks: Blocks) -> bytes:
        """The start of the next that is not blank."""
        return self._text[blocks.end : blocks.end + 1000].lstrip().partition(b"\n")[0]

    def skip(self, blocks: Blocks) -> None:
        self._cursor.seek(blocks.end)
        self.line += blocks.lines
