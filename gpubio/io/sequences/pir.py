"""PIR: FASTA with a type before each name, a line of title, and a closing ``*``."""

import re
from collections.abc import Iterator
from itertools import chain, islice

from gpubio.errors import InputError
from gpubio.io.files.source import Source
from gpubio.io.sequences.fasta import read_fasta
from gpubio.io.sequences.letters import Record

_HEADER = re.compile(rb"(?:P1|F1|D[LC1]|R[LC]|N[13]|XX);(.*)")
_SPACED_TITLE = re.compile(rb"[ \t]*+\n(?=[ \t]*+\S.*+\n[ \t]*+\n\s*+\S)")  # in a file with a blank line after each
_ANNOTATION = re.compile(rb"^[A-Z];.*", re.MULTILINE)  # of the database, and MODELLER's comments


def is_pir(start: bytes) -> bool:
    """Whether a text that starts with ``>`` is PIR. FASTA can have names such as ``P1;size=9``, and end in a stop."""
    header, second, rest = (*start[1:].partition(b"\n>")[0].split(b"\n", 2), b"", b"")[:3]
    title, third = second.strip(), rest.lstrip().partition(b"\n")[0].strip()
    if not _HEADER.match(header) or re.fullmatch(rb"[A-Za-z-]{40,}|[A-Za-z-]*\*", title):
        return False
    if rest.rstrip().endswith(b"*") or not title.replace(b"-", b"A").isalpha():
        return True
    # No FASTA record has a first line that is shorter than its second, or of another case.
    return bool(third) and (len(title) < len(third) or (third.isupper() and not title.isupper()))


def read_pir(source: Source) -> Iterator[Record]:
    """The stars may be left out only if all are, since a lone record without one may be cut."""
    first = list(islice(records := read_fasta(source), 2))
    needs_stars = len(first) < 2 or _parts(first[0])[1].endswith(b"*")
    for record in chain(first, records):
        title, body, line = _parts(record)
        if not ((name := _HEADER.match(record.header)) and body and (body.endswith(b"*") or not needs_stars)):
            cause = 'the file starts as PIR does, so a record needs a type such as "P1;", a title, and a closing "*".'
            raise InputError.at(source.name, record.line, cause)
        header = b" ".join([b"_".join(name[1].split()), title]).rstrip()
        yield Record(header, body.removesuffix(b"*").replace(b"/", b"-"), line)  # MODELLER's break between chains


def _parts(record: Record) -> tuple[bytes, bytes, int]:
    """The title, the letters, and the title's line."""
    spaced = _SPACED_TITLE.match(record.body)
    title, _, body = record.body[spaced.end() if spaced else 0 :].partition(b"\n")
    return (
        title.strip(),
        (_ANNOTATION.sub(b"", body) if b";" in body else body).rstrip(),
        record.line + 1 + bool(spaced),
    )
