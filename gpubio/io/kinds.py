"""Tells which reader an input is for."""

from gpubio.io.hmmfile import holds_profiles
from gpubio.io.records import format_of
from gpubio.io.source import Source
from gpubio.io.table_formats import holds_table


def kind_of(source: Source) -> str:
    """The kind of store that an input would make. Aligned FASTA counts as sequences. Nothing is consumed."""
    if holds_profiles(source):
        return "profiles"
    if (form := format_of(source)) is None:
        return "table" if holds_table(source) else "sequences"
    return "alignment" if form in ("PHYLIP", "NEXUS", "Clustal", "Stockholm", "MSF") else "sequences"
