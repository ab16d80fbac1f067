"""PHYLIP's weights and categories files: one character for each site."""

from gpubio.errors import InputError
from gpubio.io.files.source import PathLike, Source, decode

_VALUES = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"


def read_site_values(path: PathLike) -> list[int]:
    """0 to 9, then A for 10 up to Z for 35. Blanks and line ends are skipped."""
    values = []
    with Source(path) as source:
        source.hold()
        for line, text in enumerate(source.lines(), 1):
            found = [_VALUES.find(character) for character in "".join(decode(text).upper().split())]
            if -1 in found:
                character = "".join(decode(text).split())[found.index(-1)]
                raise InputError.at(source.name, line, f"expected 0 to 9 or A to Z for each site, found {character!r}.")
            values += found
    return values
