"""The sequences in GenBank, EMBL and UniProt text, under the names and descriptions that HMMER gives them.

Biopython's readers spend most of their time on the features, give no line numbers, and only warn of a cut record.
"""

import re
from collections.abc import Iterator

from gpubio.errors import InputError
from gpubio.io.files.source import Source, decode
from gpubio.io.sequences.letters import LAYOUT, Record

_FIRST_LINE = re.compile(rb"\s*+(LOCUS|ID)[ \t]+([^\s;]+)(.*)")
_LENGTH = re.compile(rb"\s(\d{1,12}) (?:bp|aa)\b", re.IGNORECASE)
_SEQUENCE = {b"LOCUS": re.compile(rb"\nORIGIN.*\n"), b"ID": re.compile(rb"\nSQ[ \t].*\n")}
_DESCRIPTION = {b"LOCUS": re.compile(rb"\nDEFINITION(.*)"), b"ID": re.compile(rb"\nDE[ \t](.*)")}
_ACCESSION = {b"LOCUS": re.compile(rb"\nVERSION[ \t]+(\S+)"), b"ID": re.compile(rb"\nAC[ \t]+([^\s;]+)")}


def read_flat_file(source: Source) -> Iterator[Record]:
    for line, text, closed in source.entries():
        if not text.strip():
            continue
        first_line = line + text.count(b"\n", 0, len(text) - len(text.lstrip()))
        if not (first := _FIRST_LINE.match(text)):
            found = decode(text.lstrip()[:40].partition(b"\n")[0])
            raise InputError.at(source.name, first_line, f'expected a record from "LOCUS" or "ID" on, found {found!r}.')
        kind, name, start = first[1], decode(first[2]), _SEQUENCE[first[1]].search(text)
        if not closed or b"\n%s   " % kind in text[first.end() :]:
            raise InputError.at(source.name, first_line, f'"{name}" has no closing "//". Is the file truncated?')
        if not start:
            raise InputError.at(source.name, first_line, f'"{name}" has only annotation, and no sequence.')
        body = text[start.end() :]
        if (promised := _LENGTH.search(first[3])) and (count := len(body.translate(None, LAYOUT))) != int(promised[1]):
            cause = f'"{name}" has {count:,} residues, but this line promises {int(promised[1]):,}.'
            raise InputError.at(source.name, first_line, cause)
        pieces = _DESCRIPTION[kind].findall(text, 0, start.start())
        header = b" ".join([first[2], *filter(None, map(bytes.strip, pieces))])
        accession = _ACCESSION[kind].search(text, 0, start.start())
        line += text.count(b"\n", 0, start.end() - 1)
        yield Record(header, body, line, accession=accession[1] if accession else b"")
