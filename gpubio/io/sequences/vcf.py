"""The samples of a VCF as an alignment. Only substitutions count: the sites of other variants are unknown."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from gpubio import limits
from gpubio.errors import InputError
from gpubio.io.files.source import Source, decode
from gpubio.io.sequences import dna
from gpubio.io.sequences.genome import Contig, Genome
from gpubio.io.sequences.packing import Packed, chunk_rows
from gpubio_kernels.phylo.cpu.genotypes import UNKNOWN, call_bases

_N = 15
_LONGEST_CONTIG = 1 << 40  # how far apart contigs are put when there is no reference
_FIXED = 9  # columns before the samples'
_BASES = re.compile(rb"[ACGTN]+")


def holds_vcf(source: Source) -> bool:
    """Nothing is consumed."""
    return source.first_line().startswith((b"##fileformat=VCF", b"#CHROM\t"))


class Variants:
    """A VCF, held at a byte for each sample and variant site.

    With a `reference`, the rows have all its sites, and its base wherever the file has no record. Without one, they
    have only the sites with a substitution.
    """

    sites: int
    _positions: NDArray[np.int64]
    _usual: NDArray[np.uint8]  # the reference's base at each
    _table: NDArray[np.uint8]  # (position, sample)

    def __init__(self, source: Source, reference: Genome | None) -> None:
        self._source, self._line = source.name, 0
        self.genome, self._has_reference = reference or Genome(source.name, {}), reference is not None
        self._calls: dict[int, tuple[int, NDArray[np.uint8]]] = {}  # by position: REF's base, and what differs from it
        self._substituted: set[int] = set()
        self.names: tuple[str, ...] = ()
        for line, text in enumerate(source.lines(), 1):
            self._line = line
            if text.startswith(b"##contig="):
                self._add_contig(decode(text))
            elif text.startswith(b"#CHROM"):
                self._add_samples(text)
            elif text.strip() and not text.startswith(b"#"):
                self._add_record(text)
        if not self.names:
            raise InputError(f"{source.name}: the VCF has no #CHROM line, which names the samples.")
        if not (self._has_reference or self._substituted):
            raise InputError(f"{source.name}: the VCF has no substitution. Give the reference, to have its sites.")
        self._positions = np.array(sorted(self._calls if self._has_reference else self._substituted), np.int64)
        if not self._has_reference:
            self.genome = replace(self.genome, sites=self._positions)
        self.sites = len(self._positions if self.genome.codes is None else self.genome.codes)
        limits.ALIGNMENT_SITES.check(self.sites, self.genome.source)
        self._usual = np.array([self._calls[position][0] for position in self._positions.tolist()], np.uint8)
        self._table = np.empty((len(self._positions), len(self.names)), np.uint8)
        for row, position in zip(self._table, self._positions.tolist(), strict=True):
            row[:] = self._calls.pop(position)[1]

    def batches(self) -> Iterator[slice]:
        """The samples of each chunk."""
        step = chunk_rows(self.sites)
        return (slice(start, start + step) for start in range(0, len(self.names), step))

    def pack(self, samples: slice) -> Packed:
        """A variant that is called outweighs an unknown from another record at its site."""
        calls = self._table[:, samples].T
        codes = np.where(calls & _N, calls & _N, np.where(calls, np.uint8(_N), self._usual))
        if self.genome.codes is None:
            return dna.pack(codes)
        whole = np.tile(self.genome.codes, (len(codes), 1))
        whole[:, self._positions] = codes
        return dna.pack(whole)

    def _fault(self, cause: str) -> InputError:
        return InputError.at(self._source, self._line, cause)

    def _another_reference(self, cause: str) -> InputError:
        return self._fault(f"{cause} Were the variants called on another reference?")

    def _add_contig(self, text: str) -> None:
        name, length = re.search(r"[<,]ID=([^,>]+)", text), re.search(r"[<,]length=(\d{1,12})[,>]", text)
        if name:
            size, contigs = int(length[1]) if length else None, self.genome.contigs
            if not self._has_reference:
                contigs.setdefault(name[1], Contig(len(contigs) * _LONGEST_CONTIG, size))
            elif size and (known := self._contig(name[1]).length) != size:
                raise self._another_reference(f'"{name[1]}" has {size:,} sites, but {known:,} in {self.genome.source}.')

    def _contig(self, name: str) -> Contig:
        if self._has_reference and name not in self.genome.contigs:
            raise self._another_reference(self.genome.unknown(name))
        return self.genome.contigs.setdefault(name, Contig(len(self.genome.contigs) * _LONGEST_CONTIG, None))

    def _add_samples(self, text: bytes) -> None:
        if self.names:
            raise self._fault(
                "a second VCF starts here. Merge the files, as bcftools merge does, or give them as a list."
            )
        self.names = tuple(map(decode, text.rstrip().split(b"\t")[_FIXED:]))
        if not self.names:
            raise self._fault("the VCF has no samples, and so no genotypes.")
        if (commonest := Counter(self.names).most_common(1)[0])[1] > 1:
            raise self._fault(f'{commonest[1]:,} samples are named "{commonest[0]}".')

    def _add_record(self, text: bytes) -> None:
        if not self.names:
            raise self._fault("a record stands before the #CHROM line, which names the samples.")
        fields = text.rstrip().split(b"\t", _FIXED)
        if len(fields) <= _FIXED or not (fields[1].isdigit() and len(fields[1]) < 13 and int(fields[1])):
            raise self._fault(
                "expected a contig, a position from 1, seven more columns and the samples', between tabs."
            )
        name, place, _, ref, alts, _, verdict, info, keys, genotypes = fields
        if not _BASES.fullmatch(ref := ref.upper()):
            raise self._fault(f"REF is {decode(ref[:40])!r}, but must be of A, C, G, T and N.")
        if keys.partition(b":")[0] != b"GT":
            raise self._fault("FORMAT does not start with GT, so the record has no genotypes.")
        (offset, length), start = self._contig(decode(name)), int(place) - 1
        if length is not None and start + len(ref) > length:
            raise self._another_reference(f'position {start + len(ref):,} is past the {length:,} of "{decode(name)}".')
        alleles, samples = alts.upper().split(b",") * (alts != b"."), np.frombuffer(genotypes + b"\t", np.uint8)
        for index, usual in enumerate(ref.translate(dna.CODES)):
            bases = [_base(allele, ref, index) for allele in alleles]
            if set(bases) - {usual, UNKNOWN}:
                self._substituted.add(offset + start + index)
            if verdict not in (b"PASS", b"."):
                bases = [base if base == usual else UNKNOWN for base in bases]
            calls = self._calls_at(offset + start + index, usual, start + index + 1)
            self._call(samples, [usual, *bases], calls)
        if b"END=" in info and (end := re.search(rb"(?:^|;)END=(\d{1,12})", info)) and int(end[1]) > start + len(ref):
            self._call(samples, [0, *[UNKNOWN] * len(alleles)], calls := np.zeros(len(self.names), np.uint8))
            if calls.any():
                cause = "the record is a block of a gVCF or a structural variant, and the sites up to its END are lost."
                raise self._fault(f"{cause} Call the genotypes, or keep the SNPs, as bcftools view -v snps does.")

    def _calls_at(self, position: int, usual: int, place: int) -> NDArray[np.uint8]:
        if position not in self._calls:
            if not len(self._calls) % (1 << 14):
                limits.check_memory(2 * len(self._calls) * (len(self.names) + 150), f"{self._source}: the VCF")
            known = usual if self.genome.codes is None else int(self.genome.codes[position])
            self._calls[position] = usual if usual & known else known, np.zeros(len(self.names), np.uint8)
        known, calls = self._calls[position]
        if not usual & known:
            other = self.genome.source if self._has_reference else "an earlier record"
            cause = f"REF has {dna.LETTERS[usual]} at position {place:,}, but {other} has {dna.LETTERS[known]}."
            raise self._another_reference(cause)
        return calls

    def _call(self, samples: NDArray[np.uint8], bases: list[int], calls: NDArray[np.uint8]) -> None:
        if (done := call_bases(samples, np.array(bases, np.uint8), calls)) != len(calls):
            columns = samples.tobytes().split(b"\t")[:-1]
            if len(columns) != len(calls):
                raise self._fault(f"the record has {len(columns):,} samples, but the #CHROM line has {len(calls):,}.")
            genotype = decode(columns[done].partition(b":")[0][:40])
            raise self._fault(f'"{self.names[done]}" has the genotype {genotype!r}, of {len(bases):,} alleles.')


def _base(allele: bytes, ref: bytes, index: int) -> int:
    """What an allele has at a site of REF. An insertion or a deletion tells only of the base before it."""
    if _BASES.fullmatch(allele) and (len(allele) == len(ref) or (not index and allele[0] == ref[0])):
        return UNKNOWN if (code := dna.CODES[allele[index]]) == _N else code
    return UNKNOWN
