"""Sequences and alignments as pyhmmer takes them."""

import os
import tempfile
from collections.abc import Iterator
from pathlib import PurePath
from typing import TYPE_CHECKING, Any, NamedTuple

from gpubio.errors import InputError, UsageError
from gpubio.io.files.output import compression_of, format_suffix
from gpubio.io.files.paths import PathLike
from gpubio.io.files.source import Source, decode
from gpubio.io.sequences.letters import letters_of, split_header
from gpubio.io.sequences.sets import ChunkedSequences
from gpubio.search.programs.alignments import FORMATS, ProfileAlignment, checked_format

if TYPE_CHECKING:
    from pyhmmer.easel import Alphabet, DigitalMSA, DigitalSequence

_GIVEN = "the given alignment"


def alphabet_named(name: str) -> "Alphabet":
    from pyhmmer.easel import Alphabet

    known = {"protein": Alphabet.amino, "amino": Alphabet.amino, "dna": Alphabet.dna, "rna": Alphabet.rna}
    if name.lower() not in known:
        raise UsageError(f"alphabet must be protein, DNA or RNA, not {name!r}.")
    return known[name.lower()]()


class PlainSequence(NamedTuple):
    """What a task is sent. cloudpickle cannot send pyhmmer's own objects."""

    name: str
    description: str
    accession: str
    residues: str

    def digital(self, alphabet: "Alphabet") -> "DigitalSequence":
        from pyhmmer.easel import TextSequence

        labels = {"name": self.name, "description": self.description, "accession": self.accession}
        return TextSequence(**labels, sequence=self.residues).digitize(alphabet)  # type: ignore[arg-type]


def plain_sequences(sequences: ChunkedSequences) -> Iterator[PlainSequence]:
    for record in sequences.records():
        yield PlainSequence(*split_header(record.header), decode(record.accession), record.body.decode().upper())


class AlignmentText(NamedTuple):
    """One alignment, for Easel to parse: only its parser keeps the annotation that a profile inherits."""

    text: bytes
    place: str
    format: str | None

    def parse(self, alphabet: str | None) -> "DigitalMSA":
        from pyhmmer.easel import MSAFile

        known = alphabet_named(alphabet) if alphabet else None
        try:
            with tempfile.NamedTemporaryFile() as copy:  # pyhmmer crashes on a file object of no known format
                copy.write(self.text)
                copy.flush()
                with MSAFile(copy.name, self.format, digital=True, alphabet=known) as file:  # type: ignore[call-overload]
                    msa: DigitalMSA | None = file.read()
        except (ValueError, EOFError) as error:
            cause = {
                "Could not determine alphabet": "its letters do not tell protein from DNA or RNA. Give the alphabet",
                "Could not determine format": f"expected an alignment in one of {', '.join(FORMATS)}",
            }.get(str(error).partition(" of file")[0], f"it is not a valid alignment: {error}")
            raise InputError(f"{self.place}: {cause}.") from error
        if msa is None or not msa.names:
            raise InputError(f"{self.place}: there is no alignment in it.")
        return msa


def read_alignment_texts(source: Any, format: str | None = None) -> list[AlignmentText]:
    """Each alignment of a file, or the one that is given."""
    format = format and checked_format(format)
    if isinstance(source, ProfileAlignment):
        return [AlignmentText(source.to_text("pfam").encode(), _GIVEN, "pfam")]
    if not isinstance(source, str | os.PathLike):
        rows = source.items() if hasattr(source, "items") else ((record.id, record) for record in source)
        fasta = b"".join(b">%s\n%s\n" % (str(name).encode(), letters_of(name, row)) for name, row in rows)
        return [AlignmentText(fasta, _GIVEN, "afa")]
    with Source(source) as file:
        if not file.first_line().startswith(b"# STOCKHOLM"):
            return [
                AlignmentText(file.text(), file.name, format or ("a2m" if format_suffix(source) == ".a2m" else None))
            ]
        return [
            AlignmentText(
                text + b"//\n" * closed, f"{file.name}, line {line:,}" if line > 1 else file.name, "stockholm"
            )
            for line, text, closed in file.entries()
            if text.strip()
        ]


def stem_of(path: PathLike) -> str:
    """A file's name without its suffix, or that of its compression."""
    return PurePath(PurePath(path).stem if compression_of(path) else path).stem
