"""The one rule by which names and other free text are written to CSV and TSV, and read back.

Text that a spreadsheet would not leave alone gets an apostrophe in front, which `restored` takes off. CSV is what
spreadsheets open, so there this covers all that they would run or convert. TSV is what programs read, so there it
covers only what would run.
"""

import re
from collections.abc import Iterable, Sequence
from typing import IO, TYPE_CHECKING, Any

from gpubio.io.files.output import format_suffix
from gpubio.io.files.source import PathLike

if TYPE_CHECKING:
    import pandas as pd

TAB, COMMA = b"\t", b","
_MONTH = "(?i:jan|feb|mar|march|apr|april|may|jun|june|jul|july|aug|sep|sept|oct|nov|dec)"
_RUNS = r"=|[-+@].*[(|!]"  # a formula, or a call of a function or a program
_CONVERTS = "|".join(
    [
        r"[-+@].",
        r"(?:0\d+|\d{12,}|[\d.]+[eE][-+]?\d+|\d*\.\d*0|0\d+\.\d+|(?=[\d.]{13})\d*\.\d+)$",  # 007, 2310009E13, 1.10
        rf"(?:\d{{1,4}}(?:[-/:]\d{{1,4}}){{1,2}}|{_MONTH}[- ]?\d{{1,2}}|\d{{1,2}}[- ]?{_MONTH})$",  # 3-4, SEPT2
    ]
)
# Text that already looks marked is marked again, so that reading gives it back.
_MARKED = {TAB: rf"'*[ \t\r]*(?:{_RUNS})", COMMA: rf"'*[ \t\r]*(?:=|{_CONVERTS})"}
_NEEDS_MARK = {separator: re.compile(rule, re.DOTALL).match for separator, rule in _MARKED.items()}
_QUOTED = {TAB: '"\t\r\n', COMMA: '",;\t\r\n'}  # in some countries, spreadsheets split CSV at semicolons
_NEEDS_QUOTES = {separator: re.compile(f"[{marks}]").search for separator, marks in _QUOTED.items()}


def separator_of(path: PathLike) -> bytes:
    """A comma if the suffix of `path` says CSV, and otherwise a tab."""
    return COMMA if format_suffix(path) == ".csv" else TAB


def text_cell(text: str, separator: bytes) -> bytes:
    """`text` as one cell that a spreadsheet keeps as text."""
    if _NEEDS_MARK[separator](text):
        text = f"'{text}"
    if _NEEDS_QUOTES[separator](text):
        text = '"' + text.replace('"', '""') + '"'
    return text.encode(errors="backslashreplace")


def restored(cell: str, separator: bytes | str) -> str:
    """The text that `text_cell` was given, from a cell whose quotes have been taken off."""
    rule = COMMA if separator in (COMMA, ",", ";") else TAB
    return cell[1:] if cell[:1] == "'" and _NEEDS_MARK[rule](cell) else cell


def are_plain(texts: Sequence[str], separator: bytes) -> bool:
    """Whether `text_cell` changes none of them. For millions, it is much faster than asking of each."""
    joined = "\n".join(["", *texts])
    if joined.count("\n") != len(texts) or any(mark in joined for mark in _QUOTED[separator][:-1]):
        return False
    return not re.search(f"\n{_MARKED[separator]}", joined, re.MULTILINE)


def line(cells: Iterable[Any], separator: bytes, digits: int = 7) -> bytes:
    """A row of text, whole numbers, floats of so many significant digits, and None or NaN for empty cells."""

    def written(cell: Any) -> bytes:
        if isinstance(cell, str):
            return text_cell(cell, separator)
        if cell is None or cell != cell:
            return b""
        return b"%.*g" % (digits, cell + 0.0) if isinstance(cell, float) else str(cell).encode()

    return separator.join(map(written, cells)) + b"\n"


def write_frame(
    frame: "pd.DataFrame", stream: IO[bytes], separator: bytes, digits: int = 7, header: bool = True
) -> None:
    """A `line` for each row, without the index."""
    if header:
        stream.write(line(map(str, frame.columns), separator))
    columns = (frame.iloc[:, at].tolist() for at in range(frame.shape[1]))
    stream.writelines(line(row, separator, digits) for row in zip(*columns, strict=True))
