"""How a text table writes its numbers: with a decimal point or comma, and perhaps with marks between thousands."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

_MISSING = {"", "na", "n/a", "nan", "#n/a", "null", "none"}
_PLAIN = re.compile(r"[+-]?((\d++\.?\d*+|\.\d++)(e[+-]?\d++)?|inf|infinity)", re.IGNORECASE | re.ASCII)
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([, '\u2019\xa0\u202f])\d{3}(\1\d{3})*(\.\d+)?", re.ASCII)
_AMBIGUOUS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}", re.ASCII)  # a thousand and more, or about one
_SWAPPED = str.maketrans(",.\u2212", ".,-")


@dataclass(frozen=True)
class Notation:
    point: str = "."
    grouped: bool = False  # whether other cells show that a lone mark can stand between thousands

    @classmethod
    def of(cls, cells: Sequence[str], separator: str) -> "Notation":
        """The notation of a sample of cells. An ambiguous one is no evidence, and is refused unless others decide."""
        marked = [cell for cell in map(str.strip, cells) if "," in cell or ("." in cell and separator == ";")]
        telling = [cell for cell in marked if not _AMBIGUOUS.fullmatch(cell)]
        for notation in (cls(","), cls(".")):
            if own := [cell for cell in telling if notation.value(cell) is not None]:
                return cls(notation.point, any(notation.other() in cell for cell in own))
        if separator != ";":
            return cls(".")
        # Where semicolons separate, the comma is the usual point, and 1.234 may be a thousand and more.
        return cls(",")

    def other(self) -> str:
        return "," if self.point == "." else "."

    def value(self, cell: str) -> float | None:
        """A cell's value, NaN if it is missing, or None if it is text."""
        cell = cell.strip()
        if cell.lower() in _MISSING:
            return math.nan
        text = cell.translate(_SWAPPED) if self.point == "," else cell.replace("\u2212", "-")
        if _PLAIN.fullmatch(text):
            return float(text)
        if (groups := _GROUPED.fullmatch(text)) and (self.grouped or not _AMBIGUOUS.fullmatch(text)):
            return float(text.replace(groups[1], ""))
        return None

    def is_value(self, cell: str) -> bool:
        value = self.value(cell)
        return value is not None and not math.isnan(value)

    def doubt(self, cell: str) -> str:
        """Why a cell that looks like a number is not read as one, if it does."""
        if _AMBIGUOUS.fullmatch(cell.strip()):
            return f'Its "{self.other()}" may mark decimals or thousands. Save the table without marks for thousands.'
        if Notation(self.other()).value(cell) is not None:
            return f'Going by the first rows, decimals are marked with "{self.point}". Use one mark throughout.'
        return ""
