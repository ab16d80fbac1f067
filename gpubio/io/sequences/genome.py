"""Where an alignment's sites lie on a reference genome, and the sites that a BED file names."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpubio.errors import InputError
from gpubio.io.files.paths import PathLike
from gpubio.io.files.source import Source, decode
from gpubio.io.sequences import dna
from gpubio.io.sequences.letters import ALIGNED_DNA, checked
from gpubio.io.sequences.records import read_records


class Contig(NamedTuple):
    start: int  # among the positions of the whole genome
    length: int | None  # None if not known


@dataclass(frozen=True, eq=False)
class Genome:
    """Contigs that stand end to end."""

    source: str
    contigs: dict[str, Contig]
    codes: NDArray[np.uint8] | None = None  # of every position, if the sequence is known
    sites: NDArray[np.int64] | None = None  # the positions that the alignment has, in order, if not all

    def unknown(self, contig: str) -> str:
        known = ", ".join(f'"{name}"' for name in list(self.contigs)[:3]) + ", ..." * (len(self.contigs) > 3)
        return f'"{contig}" is not a contig of {self.source}, which has {known}.'


def read_genome(path: PathLike) -> Genome:
    contigs, parts, start = dict[str, Contig](), [], 0
    with Source(path) as source:
        source.hold()
        for record in read_records(source):
            if record.name() in contigs:
                raise InputError.at(source.name, record.line, f'the name "{record.name()}" is already used.')
            parts.append(checked(record, ALIGNED_DNA, source.name).translate(dna.CODES))
            contigs[record.name()], start = Contig(start, len(parts[-1])), start + len(parts[-1])
    if not start:
        raise InputError(f"{source.name}: expected a reference genome, but it is empty.")
    return Genome(source.name, contigs, np.frombuffer(b"".join(parts), np.uint8))


def masked_sites(path: PathLike, sites: int, genome: Genome | None) -> NDArray[np.bool_]:
    """Which sites of an alignment lie in the ranges of a BED file. Without a `genome`, the alignment is one contig."""
    masked, first, strays, matches = np.zeros(sites, bool), None, list[InputError](), 0
    with Source(path) as source:
        for line, text in enumerate(source.lines(), 1):
            if not (words := text.split()) or words[0] in (b"track", b"browser") or words[0].startswith(b"#"):
                continue
            name, start, end = _range(words, source.name, line)
            if genome is None and (first := first or name) != name:
                cause = (
                    f'"{name}" is a second contig, after "{first}". Give the reference, which says where each starts.'
                )
                raise InputError.at(source.name, line, cause)
            if genome and name not in genome.contigs:
                strays.append(InputError.at(source.name, line, genome.unknown(name)))
                continue
            (offset, length), matches = genome.contigs[name] if genome else Contig(0, sites), matches + 1
            if length is not None and end > length:
                whole = f'"{name}" in {genome.source}' if genome else "the alignment"
                raise InputError.at(source.name, line, f"the range ends at {end:,}, but {whole} has {length:,} sites.")
            ends = offset + start, offset + end
            masked[slice(*(ends if not genome or genome.sites is None else genome.sites.searchsorted(ends)))] = True
    # A VCF that does not list its contigs names only those with variants.
    if genome and strays and (not matches or any(contig.length for contig in genome.contigs.values())):
        raise strays[0]
    return masked


def _range(words: list[bytes], source: str, line: int) -> tuple[str, int, int]:
    if len(words) < 3 or not all(word.isdigit() and len(word) < 13 for word in words[1:3]):
        found = decode(b" ".join(words[:3])[:60])
        raise InputError.at(source, line, f"expected BED: a contig, a start from 0, and an end. Found {found!r}.")
    if (start := int(words[1])) > (end := int(words[2])):
        raise InputError.at(source, line, f"the range starts at {start:,}, after its end at {end:,}.")
    return decode(words[0]), start, end
