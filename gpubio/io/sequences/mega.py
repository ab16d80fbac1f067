"""MEGA's files: commands from ``!`` to ``;``, comments in brackets, and a ``#`` before each name."""

import re
from collections.abc import Iterator
from itertools import pairwise

from gpubio import limits
from gpubio.errors import InputError
from gpubio.io.files.source import Source, decode
from gpubio.io.sequences.letters import ALIGNED, Pieces, Record, checked_line
from gpubio.io.sequences.marks import matched

_NOT_DATA = re.compile(
    rb'\[(?:[^\[\]]++|\[[^\[\]]*+\])*+\]|"[^"]*+"|^[ \t]*+(?:![A-Za-z][^;]*+;|#mega\s*?$|title\s*?:.*)',
    re.IGNORECASE | re.MULTILINE,
)
_SETTING = re.compile(rb"(\w+)\s*=\s*([^\s;]+)")
_GROUP = re.compile(rb"_?\{[^{}]*\}$")


def read_parts(source: Source) -> tuple[dict[bytes, bytes], list[tuple[int, bytes]]]:
    """The settings of the Format command, with their keys in lower case, and each line of data with its number."""
    settings: dict[bytes, bytes] = {}

    def blanked(found: re.Match[bytes]) -> bytes:
        if found[0].lstrip()[:7].lower() == b"!format":
            settings.update((key.lower(), value) for key, value in _SETTING.findall(found[0]))
        return b" " + b"\n" * found[0].count(b"\n")

    lines = map(bytes.strip, _NOT_DATA.sub(blanked, source.text().replace("\xa0".encode(), b" ")).split(b"\n"))
    return settings, [(line, text) for line, text in enumerate(lines, 1) if text]


def name_of(word: bytes) -> str:
    """Without its ``#``, and without the group that may follow it in braces."""
    return decode(_GROUP.sub(b"", word[1:].strip()))


def check_count(settings: dict[bytes, bytes], keys: tuple[bytes, ...], found: int, what: str, source: str) -> None:
    for stated in (settings[key] for key in keys if key in settings):
        if stated.lstrip(b"0") != b"%d" % found:
            raise InputError(f"{source}: its Format promises {decode(stated)} {what}, but there are {found:,}.")


def read_mega(source: Source) -> Iterator[list[Record]]:
    """The rows of an alignment, interleaved or not."""
    settings, lines = read_parts(source)
    match = settings.get(b"identical", settings.get(b"matchchar", b"."))[:1]
    symbols = {b"-": settings.get(b"indel", settings.get(b"gap", b"-")), b"?": settings.get(b"missing", b"?")}
    table = bytes.maketrans(b"".join(symbol[:1] for symbol in symbols.values()), b"".join(symbols))
    rows, row = dict[str, Pieces](), None
    for (line, text), (_, following) in pairwise([*lines, (0, b"#")]):
        if text.startswith(b"#"):
            word, *rest = text.split(None, 1)
            if rest and rest[0] != rest[0].upper() and following.isupper() and not following.startswith(b"#"):
                word, rest = text, []  # a name with blanks, on a line of its own
            row, text = rows.setdefault(name := name_of(word), Pieces(name, line)), b"".join(rest)
            limits.ALIGNMENT_ROWS.check(len(rows), source.name)
        if row is None:
            raise InputError.at(source.name, line, f'expected "#" and a name, found {decode(text[:40])!r}.')
        row.letters += checked_line(text.translate(table), ALIGNED + match, source.name, line, row.name)
    if not rows:
        raise InputError(f"{source.name}: this MEGA file has no sequences.")
    first, *others = (row.record() for row in rows.values())
    check_count(settings, (b"nseqs", b"ntaxa"), len(rows), "sequences", source.name)
    check_count(settings, (b"nsites", b"nchar"), len(first.body), "sites", source.name)
    for other in others:
        if len(other.body) != len(first.body):
            cause = f'"{other.name()}" has {len(other.body):,} sites, but "{first.name()}" has {len(first.body):,}.'
            raise InputError.at(source.name, other.line, cause)
    yield [first, *(matched(other, first.body, match[0]) for other in others)]
