"""ClustalW's command line: which flags there are, and what values they take."""

import math
from collections.abc import Callable, Iterable
from typing import Any

from gpubio.errors import UsageError

Flags = dict[str, Any]  # by full name in upper case
Reader = Callable[[str], Any]  # raises ValueError with what it expects


def _text(value: str) -> str:
    if not value:
        raise ValueError("a value")
    return value


def _one_of(*names: str) -> Reader:
    def read(value: str) -> str:
        found = _completions(value, names)
        if len(found) != 1:
            raise ValueError(f"one of {', '.join(names)}")
        return found[0].lower()

    return read


def _number(kind: type, most: float, least: float = 0) -> Reader:
    def read(value: str) -> Any:
        try:
            number = kind(value)
        except ValueError:
            number = math.nan
        if not least <= number <= most:
            raise ValueError(f"{'a whole number' if kind is int else 'a number'} from {least:,} to {most:,}")
        return number

    return read


def _range(value: str) -> tuple[int, int]:
    first, _, last = value.replace(":", ",").replace("-", ",").partition(",")
    if not (first.isdecimal() and last.isdecimal() and 1 <= int(first) <= int(last)):
        raise ValueError("a first and a last column, as in 5,20")
    return int(first), int(last)


_SWITCHES = (
    "ALIGN PROFILE SEQUENCES CONVERT TREE PIM QUICKTREE KIMURA TOSSGAPS NEGATIVE NOWEIGHTS NOPGAP NOHGAP QUIET "
    "ENDGAPS NOVGAP"  # these two have no effect
)
_TEXTS = (
    "INFILE PROFILE1 PROFILE2 OUTFILE NEWTREE USETREE NEWTREE1 NEWTREE2 USETREE1 USETREE2 "
    "MATRIX DNAMATRIX PWMATRIX PWDNAMATRIX HGAPRESIDUES"
)
_READERS: dict[str, Reader | None] = {
    **dict.fromkeys(_SWITCHES.split()),
    **dict.fromkeys(_TEXTS.split(), _text),
    **dict.fromkeys(("GAPOPEN", "GAPEXT", "PWGAPOPEN", "PWGAPEXT"), _number(float, 1000)),
    **dict.fromkeys(("SEQNOS", "SEQNO_RANGE"), _one_of("ON", "OFF")),
    "TYPE": _one_of("PROTEIN", "DNA"),
    "OUTPUT": _one_of("CLUSTAL", "FASTA", "PHYLIP", "NEXUS", "GCG", "MSF", "PIR", "STOCKHOLM"),
    "OUTORDER": _one_of("ALIGNED", "INPUT"),
    "OUTPUTTREE": _one_of("PHYLIP", "NJ", "DIST", "NEXUS"),
    "CLUSTERING": _one_of("NJ", "UPGMA"),
    "BOOTLABELS": _one_of("BRANCH", "NODE"),
    "ITERATION": _one_of("NONE"),
    "NUMITER": _number(int, 1000),  # of no effect without iteration
    "RANGE": _range,
    "BOOTSTRAP": lambda value: _number(int, 1_000_000, 1)(value or "1000"),
    "SEED": _number(int, 2**32),
    "KTUPLE": _number(int, 4, 1),
    **dict.fromkeys(("TOPDIAGS", "WINDOW", "PAIRGAP"), _number(int, 500, 1)),
    "SCORE": _one_of("PERCENT", "ABSOLUTE"),
    "GAPDIST": _number(int, 100),
    "MAXDIV": _number(int, 100),
    "TRANSWEIGHT": _number(float, 1),
}
_UNSUPPORTED = (
    "INTERACTIVE CASE MAXSEQLEN STATS NOSECSTR1 NOSECSTR2 "
    "SECSTROUT HELIXGAP STRANDGAP LOOPGAP TERMINALGAP HELIXENDIN HELIXENDOUT STRANDENDIN "
    "STRANDENDOUT"
)


def _completions(start: str, names: Iterable[str]) -> list[str]:
    found = [name for name in names if start and name.startswith(start.upper())]
    return [start.upper()] if start.upper() in found else found


def parse_flags(arguments: Iterable[str]) -> Flags:
    """A flag may have any letter case, and be cut to a start that no other has.

    A bare word is the input, unless a flag names that: BioPerl puts ``align`` or ``both`` before its flags.
    """
    flags: Flags = {}
    bare = []
    for argument in arguments:
        if not argument.startswith("-"):
            bare.append(argument)
            continue
        word, equals, value = argument[1:].partition("=")
        found = _completions(word, [*_READERS, *_UNSUPPORTED.split()])
        if len(found) > 1:
            raise UsageError(f"-{word} could be any of -{', -'.join(found)}.")
        if not found or found[0] not in _READERS:
            cause = f"ClustalW's flag -{found[0]} is not supported" if found else f"there is no flag -{word}"
            raise UsageError(f"{cause}. See: gpubio clustalw -help")
        name, reader = found[0], _READERS[found[0]]
        if reader is None and equals:
            raise UsageError(f"-{name} takes no value.")
        try:
            read = reader(value) if reader else True
        except ValueError as error:
            raise UsageError(f"-{name} needs {error}" + (f", not {value!r}." if value else ".")) from None
        if flags.setdefault(name, read) != read:
            raise UsageError(f"-{name} is given twice, with different values.")
    if "INFILE" in flags:
        bare = [word for word in bare if word.lower() not in ("align", "both")]
    for word in bare:
        if flags.setdefault("INFILE", word) != word:
            raise UsageError(f"there are two inputs, {flags['INFILE']} and {word}. ClustalW takes one.")
    return flags
