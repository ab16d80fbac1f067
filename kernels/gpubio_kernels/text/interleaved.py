"""The later blocks of an interleaved alignment, in which each row has one line."""

from typing import Any

from gpubio_kernels.jit import inline, kernel

LETTER, IGNORED, BETWEEN = 1, 2, 4  # bits for each byte: in a row, skipped in a row, in a line between blocks
_BLANK, _TAB, _NEWLINE, _HASH, _EQUALS, _G, _R, _C = b" \t\n#=GRC"


@inline
def _is_markup(text: Any, at: int) -> bool:
    """Stockholm's, of residues or of columns."""
    is_tag = text[at] == _HASH and text[at + 1] == _EQUALS and text[at + 2] == _G
    return bool(is_tag and (text[at + 3] == _R or text[at + 3] == _C))


@inline
def _after_name(text: Any, at: int, names: Any, start: int, stop: int) -> int:
    """Where the line goes on after this name, or -1 if it has another."""
    while text[at] == _BLANK:
        at += 1
    for place in range(start, stop):
        if text[at] != names[place]:
            return -1
        at += 1
    return at if start == stop or text[at] == _BLANK or text[at] == _TAB else -1


@kernel
def read_blocks(
    text: Any, at: int, names: Any, starts: Any, kinds: Any, markup: bool, out: Any
) -> tuple[int, int, int, int]:
    """Read whole blocks from `at` on, while they are plain and each follows a line between blocks.

    `text` ends in a line end, which no name holds. Row ``i`` is named ``names[starts[i] : starts[i + 1]]``, which may
    be empty, and its letters go to ``out[i]``. Returns the letters in each row, the lines read, where they end, and
    how far the text was looked at.
    """
    width = done = lines = row = size = 0
    end, is_parted = at, True
    while at < len(text):
        lines, stop = lines + 1, at
        while text[stop] != _NEWLINE and kinds[text[stop]] & BETWEEN:
            stop += 1
        if text[stop] == _NEWLINE:
            if row:
                break
            is_parted = True
        elif markup and _is_markup(text, at):
            while text[stop] != _NEWLINE:
                stop += 1
        else:
            stop, filled = _after_name(text, at, names, starts[row], starts[row + 1]), width
            if stop < 0 or not is_parted:
                break
            while text[stop] != _NEWLINE and kinds[text[stop]] & (LETTER | IGNORED) and filled < out.shape[1]:
                out[row, filled] = text[stop]
                filled, stop = filled + (kinds[text[stop]] & LETTER), stop + 1
            if text[stop] != _NEWLINE or (row and filled != size):
                break
            row, size = row + 1, filled
            if row == len(out):
                width, done, end, row, is_parted = size, lines, stop + 1, 0, False
        at = stop + 1
    return width, done, end, at
