"""BLAST databases in version 4 of their format, which is the one that HMMER reads."""

from collections.abc import Iterator
from pathlib import Path

from gpubio.errors import InputError
from gpubio.io.files.paths import PathLike, expanded, is_url
from gpubio.io.sequences.letters import Record


def is_blast_database(path: PathLike) -> bool:
    """Such a database goes by the name that its files have before their suffixes."""
    if is_url(path) or Path(name := expanded(path)).exists():
        return False
    return any(Path(name + suffix).is_file() for suffix in (".pin", ".nin", ".pal", ".nal"))


def read_blast_database(path: PathLike) -> Iterator[Record]:
    from pyhmmer.easel import SequenceFile

    try:
        with SequenceFile(expanded(path), format="ncbi") as file:
            for each in file:
                header = f"{each.name} {each.description}".strip().encode()
                yield Record(header, each.sequence.encode(), 0, None, each.accession.encode())
    except (OSError, ValueError, RuntimeError, EOFError) as error:
        advice = "Make it with makeblastdb -blastdb_version 4, or give its sequences as FASTA."
        raise InputError(f"{path}: this BLAST database is damaged, or is not of version 4. {advice}") from error
