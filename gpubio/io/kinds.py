"""Tells which reader an input is for."""

from gpubio.errors import InputError
from gpubio.io.files.source import Source
from gpubio.io.profiles.hmmfile import holds_profiles
from gpubio.io.sequences.letters import GAPS, LAYOUT
from gpubio.io.sequences.records import ALIGNMENT_FORMATS, format_of, holds_matrix, read_records
from gpubio.io.tables.formats import holds_table

_TELLING_ROWS = 64


def kind_of(source: Source) -> str:
    """The kind of store that loses least of an input. This consumes some of the source."""
    from gpubio.io.sequences.vcf import holds_vcf  # which loads kernels

    if holds_profiles(source):
        return "profiles"
    if holds_vcf(source):
        return "alignment"
    if (form := format_of(source)) is None:
        if holds_matrix(source):
            raise InputError(
                f"{source.name}: this is a distance matrix, which is not ingested. gpubio tree reads it as it "
                "is, and gpubio dnadist -o NAME.zarr writes distances as a store."
            )
        return "table" if holds_table(source) else "sequences"
    if form in ("FASTA", "A3M", "PIR"):
        return "alignment" if _has_aligned_gaps(source) else "sequences"
    return "alignment" if form in ALIGNMENT_FORMATS else "sequences"


def _has_aligned_gaps(source: Source) -> bool:
    """Whether rows are equally long and have gaps. Without gaps, a store of sequences serves as an alignment too."""
    lengths, gapped, count = set(), False, 0
    for count, record in enumerate(read_records(source), 1):
        row = record.body.translate(None, LAYOUT)
        lengths.add(len(row))
        gapped = gapped or len(row.translate(None, GAPS)) < len(row)
        if len(lengths) > 1 or (gapped and count >= _TELLING_ROWS):
            break
    return gapped and count > 1 and len(lengths) == 1
