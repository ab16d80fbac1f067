"""Aligned DNA or protein, from files, stores and Python objects."""

import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import chain, islice
from typing import Any

import numpy as np

from gpubio.alphabet import PROTEIN
from gpubio.errors import InputError, UsageError
from gpubio.graph.lazy import Lazy, plan_of
from gpubio.graph.nodes import parts_of
from gpubio.graph.tasks import Location
from gpubio.graph.tokens import digest
from gpubio.io.files.output import check_outputs
from gpubio.io.files.paths import PathLike, shown
from gpubio.io.files.source import Source
from gpubio.io.sequences import dna
from gpubio.io.sequences.genome import Genome, masked_sites, read_genome
from gpubio.io.sequences.letters import ALIGNED, BLANKS, GIVEN, Record, checked_line, letters_of
from gpubio.io.sequences.packing import Packed, Packer, alphabet_named, chunk_rows
from gpubio.io.sequences.records import read_data_sets
from gpubio.io.sequences.vcf import Variants, holds_vcf
from gpubio.io.stores.store import is_store, read_stamp
from gpubio.phylo.chunks import Chunks, Origin, Stream, collect, open_store
from gpubio.phylo.results import Alignment, are_integers, chunks_of

_PATH = re.compile(r"[/\d]|\.(fa|fas|fasta|f[an]a|afa|aln|phy|nex|sto|vcf|zarr|gz|bz2|xz|zst)$")  # and not letters


def alignment(
    source: Any,
    alphabet: str | None = None,
    *,
    mask: PathLike | None = None,
    reference: PathLike | None = None,
    store: PathLike | None = None,
) -> Alignment:
    """Read aligned DNA, RNA or protein.

    Parameters
    ----------
    source
        The path of a store, of a VCF, or of a file in FASTA, PHYLIP, NEXUS, Clustal, Stockholm, MSF or PIR, which may
        be compressed. A list of paths or alignments, whose rows are put together. Or a mapping, or a pandas or Dask
        Series, from names to sequences, a Biopython alignment, Biopython records, or a NumPy, Dask or xarray array of
        sequences or letters, whose rows are named by their index.
    alphabet
        ``"DNA"``, ``"RNA"`` or ``"protein"``, if it is not to be told from the letters of the first rows.
    mask
        A BED file. The sites in its ranges become unknown in every sequence.
    reference
        The genome that the sequences are aligned to, as FASTA. The samples of a VCF then have all its sites, and not
        only those that vary, and a mask can name several contigs.
    store
        Where to keep the alignment as a Zarr store. Without it, one of over 16 MB when packed goes to a temporary one.

    Raises
    ------
    InputError
        For unequal lengths, letters outside the alphabet, repeated names, or a file with several data sets.

    Examples
    --------
    >>> gpubio.alignment({"human": "ACGTACGT", "chimp": "ACGTACGA"}).names
    ('human', 'chimp')
    """
    check_outputs([store], [*paths_in(source), mask, reference], also=[".zarr"])
    genome = None if reference is None else read_genome(reference)
    with ExitStack() as stack:
        if _is_list(source):
            rows: Chunks | Stream = _together(source, alphabet, genome, stack)
        else:
            rows = _only_data_set(source, alphabet, genome, stack, "a store holds one" if store else None)
        found = _finished(rows, mask, genome, store)
    return source if isinstance(source, Alignment) and found is chunks_of(source) else Alignment(found)


def read_alignments(
    path: PathLike, alphabet: str | None = None, *, mask: PathLike | None = None, reference: PathLike | None = None
) -> Iterator[Alignment]:
    """Each data set in a file, such as the replicates that PHYLIP's seqboot writes. The options are `alignment`'s."""
    if is_store(path):
        yield alignment(path, alphabet, mask=mask, reference=reference)
    else:
        with Source(path) as source:
            yield from alignments_in(source, alphabet, mask, reference)


def alignments_in(
    source: Source, alphabet: str | None, mask: PathLike | None, reference: PathLike | None
) -> Iterator[Alignment]:
    genome = None if reference is None else read_genome(reference)
    return (Alignment(_finished(stream, mask, genome)) for stream in _streams_in(source, alphabet, genome))


def paths_in(source: Any) -> list[str]:
    """The files and stores that an input is read from."""
    if _is_list(source):
        return [path for each in source for path in paths_in(each)]
    if isinstance(source, Alignment):
        chunks = chunks_of(source)
        return [*(file["name"] for file in chunks.origin.files), *[str(chunks.content)] * chunks.has_census]
    if isinstance(source, Lazy):
        parts = chain.from_iterable(map(parts_of, plan_of(source)[0].values()))
        return list(dict.fromkeys(part.path for part in parts if isinstance(part, Location)))
    return [os.fspath(source)] if isinstance(source, str | os.PathLike) else []


def refuse_delayed(source: Any) -> None:
    """It seems to have every attribute, and so would pass for any kind of input."""
    if (module := sys.modules.get("dask.delayed")) and isinstance(source, module.Delayed):
        raise UsageError("a Dask Delayed does not tell its names or its shape. Call its compute() first.")


def _is_list(source: Any) -> bool:
    """Of inputs, and not of sequences."""
    if not isinstance(source, list | tuple) or not source:
        return False
    if not all(isinstance(each, str | os.PathLike | Alignment | Mapping) for each in source):
        return False
    return any(not isinstance(each, str) or _PATH.search(each[-100:]) or os.path.lexists(each) for each in source)


def _only_data_set(
    source: Any, alphabet: str | None, genome: Genome | None, stack: ExitStack, limit: str | None = None
) -> Chunks | Stream:
    if isinstance(source, Alignment):
        return _of_alphabet(chunks_of(source), alphabet)
    if not isinstance(source, str | os.PathLike):
        own = getattr(source, "alphabet", None)  # as `gpubio.align` gives
        return _given(source, alphabet or (own if isinstance(own, str) else None))
    if is_store(source):
        return _stored(source, alphabet)
    streams = _streams_in(file := stack.enter_context(Source(source)), alphabet, genome)
    first = next(streams)

    def names() -> tuple[str, ...]:
        if next(streams, None) is not None:
            advice = f", and {limit}." if limit else ". Read them with gpubio.read_alignments."
            raise InputError(f"{file.name}: the file holds several data sets{advice}")
        return first.names()

    return replace(first, names=names)


def _streams_in(source: Source, alphabet: str | None, genome: Genome | None) -> Iterator[Stream]:
    """Each must be collected before the next is taken."""
    provenance, found = {"name": source.name}, False
    origin = Origin(source.name, [provenance])
    if holds_vcf(source):
        if alphabet and alphabet_named(alphabet) != "DNA":
            raise InputError(f"{source.name}: a VCF holds DNA, but {alphabet} is needed.")
        variants = Variants(source, genome)
        provenance |= source.provenance()
        origin = origin if genome else replace(origin, variant_sites=digest(variants.genome.sites))
        yield Stream(
            variants.sites, "DNA", variants.batches(), variants.pack, lambda: variants.names, origin, variants.genome
        )
        return
    for rows in read_data_sets(source):
        found, stream = True, _packing(rows, alphabet, origin)

        def names(stream: Stream = stream, streamed: bool = not isinstance(rows, list)) -> tuple[str, ...]:
            provenance.update(source.provenance() if streamed else {})  # to the end of the file
            return stream.names()

        yield replace(stream, names=names)
    if not found:
        raise InputError(f"{source.name}: expected an alignment, but it is empty.")
    provenance |= source.provenance()


def _packing(rows: Iterable[Record], alphabet: str | None, origin: Origin) -> Stream:
    packer = Packer(rows, origin.name, alphabet)
    return Stream(packer.sites, packer.alphabet, packer.batches(), packer.pack, packer.names, origin)


def _stored(path: PathLike, alphabet: str | None) -> Chunks | Stream:
    from gpubio.io.sequences.sets import chunked

    if (stamp := read_stamp(path))["kind"] != "sequences":
        return _of_alphabet(open_store(path), alphabet)
    if gapped := stamp["summary"].get("first_with_gaps"):
        raise InputError(
            f"{path}: this store of sequences has lost the gaps of {gapped}. Ingest the file with --kind alignment."
        )
    return _packing(chunked(path).records(), alphabet, Origin(shown(path), [{"name": shown(path)}]))


def _of_alphabet(found: Chunks, alphabet: str | None) -> Chunks:
    if alphabet is not None and alphabet_named(alphabet) != found.alphabet:
        raise InputError(f"{found.origin.name}: this was read as {found.alphabet}, but {alphabet} is needed.")
    return found


def _given(source: Any, alphabet: str | None) -> Stream:
    names: Sequence[Any] = ()
    named: Iterable[tuple[Any, Any]]
    refuse_delayed(source)
    if hasattr(source, "data_vars") or getattr(getattr(source, "dtype", None), "kind", "") == "f":
        raise UsageError("an alignment is needed here, but this is a matrix of numbers.")
    if not (
        isinstance(source, Iterable) or any(hasattr(source, name) for name in ("items", "numblocks", "coordinates"))
    ):
        advice = " If it gives one, call its compute() first." * isinstance(source, Lazy)
        raise UsageError(f"an alignment is needed here, but this is {source!r:.70}.{advice}")
    if hasattr(source, "to_dask_array"):
        if source.ndim != 1:
            raise UsageError("a Dask DataFrame is no alignment. Give its column of sequences, with the names as index.")
        named = chain.from_iterable(part.compute().items() for part in source.to_delayed())
        return _packing(records_of(named), alphabet, Origin(GIVEN, numbered=source.index.dtype.kind in "iu"))
    if hasattr(source, "dims"):  # of xarray
        names = source[source.dims[0]].values.tolist()
        named = zip(names, _rows_of_array(source.data), strict=True)
    elif hasattr(source, "numblocks"):  # of Dask
        named = enumerate(_rows_of_array(source))
    elif hasattr(source, "items"):
        named, names = (
            source.items(),
            list(source.keys()) if isinstance(source, Mapping) or hasattr(source, "iloc") else (),
        )
    elif hasattr(source, "coordinates"):  # a Bio.Align.Alignment
        named = ((getattr(record, "id", row), source[row]) for row, record in enumerate(source.sequences))
    else:
        named = ((getattr(record, "id", row), record) for row, record in enumerate(source))
    return _packing(records_of(named), alphabet, Origin(GIVEN, numbered=are_integers(names)))


def _rows_of_array(values: Any) -> Iterator[Any]:
    """A Dask array is read once, a band of rows at a time."""
    if not hasattr(values, "numblocks"):
        return iter(values)
    return chain.from_iterable(values.blocks[band].compute() for band in range(values.numblocks[0]))


def records_of(named: Iterable[tuple[Any, Any]]) -> Iterator[Record]:
    for name, sequence in named:
        if isinstance(sequence, np.ndarray):  # of single letters
            sequence = sequence.astype("S").tobytes()
        text = checked_line(letters_of(name, sequence), ALIGNED, GIVEN, 0, str(name), BLANKS)
        yield Record.row(str(name), text, 0)


def _together(sources: Sequence[Any], alphabet: str | None, genome: Genome | None, stack: ExitStack) -> Stream:
    """The rows of several inputs. Only one file is open at a time."""
    homes, files, reading = dict[str, str](), list[Any](), stack.enter_context(ExitStack())

    def opened(source: Any, alphabet: str | None) -> Stream:
        reading.close()
        rows = _only_data_set(source, alphabet, genome, reading)
        return rows.stream() if isinstance(rows, Chunks) else rows

    def rows() -> Iterator[Packed]:
        for stream in chain([first], (opened(source, first.alphabet) for source in sources[1:])):
            require_same_sites(stream, first)
            yield from chain.from_iterable(map(stream.pack, stream.parts))
            for name in stream.names():
                if name in homes:
                    raise InputError(f'{stream.origin.name}: the name "{name}" is already used in {homes[name]}.')
                homes[name] = stream.origin.name
            files.extend(stream.origin.files)

    def batches() -> Iterator[list[Packed]]:
        each, height = rows(), chunk_rows(first.sites, first.alphabet)
        while batch := list(islice(each, height)):
            yield batch

    first = opened(sources[0], alphabet)
    name = first.origin.name + f" and {len(sources) - 1:,} more" * (len(sources) > 1)
    numbered = all(isinstance(each, Alignment) and chunks_of(each).origin.numbered for each in sources)
    origin = Origin(name, files, numbered, first.origin.variant_sites)
    return replace(first, parts=batches(), pack=np.stack, names=lambda: tuple(homes), origin=origin)


def require_same_sites(one: Chunks | Stream, other: Chunks | Stream) -> None:
    names = one.origin.name, other.origin.name
    if one.alphabet != other.alphabet:
        raise InputError(f"{names[0]} is {one.alphabet}, but {names[1]} is {other.alphabet}.")
    if one.origin.variant_sites != other.origin.variant_sites:
        cause = "do not have the same sites, since a VCF has only those that vary. Give the reference."
        raise InputError(f"{names[0]} and {names[1]} {cause}")
    if one.sites != other.sites:
        cause = f"has {one.sites:,} sites, but {names[1]} has {other.sites:,}. Both must come from one alignment."
        raise InputError(f"{names[0]} {cause}")


def _finished(
    rows: Chunks | Stream, mask: PathLike | None, genome: Genome | None, store: PathLike | None = None
) -> Chunks:
    if genome and genome.codes is not None and len(genome.codes) != rows.sites:
        cause = f"has {rows.sites:,} sites, but the reference, {genome.source}, has {len(genome.codes):,}."
        raise InputError(f"{rows.origin.name} {cause}")
    if isinstance(rows, Chunks) and mask is None and store is None:
        return rows
    stream = rows.stream() if isinstance(rows, Chunks) else rows
    return collect(stream if mask is None else _masked(stream, mask, genome or stream.genome), store)


def _masked(stream: Stream, mask: PathLike, genome: Genome | None) -> Stream:
    if stream.origin.variant_sites and genome is None:
        raise UsageError(f"{stream.origin.name}: the positions of its sites are not kept. Give the mask with the VCF.")
    masked = masked_sites(mask, stream.sites, genome)
    bits = dna.pack(masked[None] * np.uint8(dna.LETTERS.index("N")))

    def pack(part: Any) -> Packed:
        if stream.alphabet == "DNA":
            return stream.pack(part) | bits
        packed = stream.pack(part).copy()
        packed[:, np.flatnonzero(masked)] = PROTEIN.symbols.index("X")
        return packed

    return replace(stream, pack=pack)
