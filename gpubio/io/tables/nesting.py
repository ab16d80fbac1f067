"""Tables in which some rows sum up others: MetaPhlAn's and Kraken's ranks, and HUMAnN's genes split by species."""

import logging
import re
from collections.abc import Callable
from typing import Any

from gpubio.errors import InputError, UsageError
from gpubio.io.tables.layouts import RANK_PREFIXES

log = logging.getLogger(__name__)
_TAXON = re.compile(r"[a-z]__|unclassified$")


def check_level(level: str | None) -> None:
    if level not in (None, "all", *RANK_PREFIXES) and not re.fullmatch("[1-9][0-9]?", level or ""):
        raise UsageError(f"level must be a depth from 1, all, or one of {', '.join(RANK_PREFIXES)}, not {level!r}.")


def level_test(level: str | None, names: list[str], values: Any, source: str) -> Callable[[str], bool] | None:
    """What tells the names to read, if not all are. `names` and `values` are the first rows."""
    joined = "".join(names)
    mark = "|" if "|" in joined else ";"
    if level is None and mark in joined and (pair := _nested_pair(names, values, mark)):
        whole, part = pair
        if mark == "|" and not _TAXON.match(whole) and _TAXON.match(part.rpartition(mark)[2]):
            log.warning(
                f'{source}: rows are stratified by species, as "{part}" is, and only the totals of genes are read. '
                "Use --level 2 for the stratified rows, or --level all."
            )
            level = "1"
        else:
            last = max(names, key=lambda name: name.count(mark)).rpartition(mark)[2].strip()
            ranks = [rank for rank, letters in RANK_PREFIXES.items() if last.startswith(f"{letters[0]}__")]
            example = "species" if last.startswith("t__") else ranks[0] if ranks else part.count(mark) + 1
            raise InputError(
                f'{source}: the rows are nested, with taxa or clades of several ranks: "{whole}" sums up "{part}". '
                f"Choose one rank or level, as with --level {example}, or read every row with --level all."
            )
    if level in (None, "all"):
        return None
    if level in RANK_PREFIXES:
        starts = tuple(f"{letter}__" for letter in RANK_PREFIXES[level])
        return lambda name: name.rpartition(mark)[2].lstrip().startswith(starts)
    marks = int(level or 1) - 1
    return lambda name: name.count(mark) == marks


def _nested_pair(names: list[str], values: Any, mark: str) -> tuple[str, str] | None:
    """A row and one of its parts. QIIME's short lineages hold only what is left over, and so may be the smaller."""
    places = {name: at for at, name in enumerate(names)}
    pairs = [(whole, name) for name in names if (whole := name.rpartition(mark)[0]) in places]
    if mark == "|" and pairs and all(_TAXON.match(part.rpartition(mark)[2]) for _, part in pairs):
        return pairs[0]
    if len(pairs) >= 3 and not any(
        (values[places[part]] > 1.01 * values[places[whole]]).any() for whole, part in pairs
    ):
        return pairs[0]
    return None
