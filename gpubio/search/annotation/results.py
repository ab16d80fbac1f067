"""The annotation of one set of proteins."""

from typing import TYPE_CHECKING, Any

from gpubio.display import card
from gpubio.errors import InputError, UsageError
from gpubio.io.files.output import check_outputs, choose_format
from gpubio.io.files.paths import PathLike
from gpubio.io.sequences.letters import split_header
from gpubio.io.sequences.sets import SequenceInput, chunked
from gpubio.search.annotation.choosing import MAX_OVERLAP, best_hits, resolve_overlaps
from gpubio.search.annotation.genes import FASTA_SUFFIXES, Location, Protein
from gpubio.search.annotation.gff import gff_lines
from gpubio.search.programs.outputs import check_tables, table_text, write_all

if TYPE_CHECKING:
    import pandas as pd


class Annotation:
    """What `annotate` gives. It can also be made of any search's `hits` and `domains`, and the `proteins` searched.

    Attributes
    ----------
    best
        The `best_hits`. If proteins have Prodigal's headers, with their ``contig``, ``start``, ``end`` and ``strand``.
    domains
        Those that `resolve_overlaps` leaves, with the same columns for the bases that encode them.
    """

    def __init__(
        self, hits: "pd.DataFrame", domains: "pd.DataFrame", proteins: SequenceInput, max_overlap: float = MAX_OVERLAP
    ) -> None:
        self.best, self.domains = best_hits(hits), resolve_overlaps(domains, max_overlap)
        given, found = chunked(proteins), dict(zip(self.best.sequence, self.best.profile, strict=True))
        self._paths, self._locations, self._found = given.paths, dict[str, Location | None](), list[Protein]()
        for record in given.records():
            name, description = split_header(record.header)
            if name in self._locations:
                raise InputError(f'{given.name}: several proteins are named "{name}". Give each its own name.')
            self._locations[name] = Location.of(name, description)
            if name in found:
                self._found.append(Protein(name, f"{description} profile={found[name]}".strip(), record.body.decode()))
        if missing := found.keys() - self._locations.keys():
            raise InputError(f'{given.name}: "{min(missing)}" has a hit, but is not among these proteins.')
        if any(self._locations.values()):
            self.best, self.domains = self._located(self.best, False), self._located(self.domains, True)

    def _located(self, table: "pd.DataFrame", of_domains: bool) -> "pd.DataFrame":
        import pandas as pd

        def place(row: Any) -> tuple[Any, ...]:
            if (at := self._locations[row.sequence]) is None:
                return "", None, None, ""
            return at.contig, *(at.bases(row.ali_from, row.ali_to) if of_domains else at[1:3]), at.strand

        places = pd.DataFrame(map(place, table.itertuples()), columns=Location._fields[:4])
        return table.join(places.astype({"start": "Int64", "end": "Int64"}))

    def __repr__(self) -> str:
        return f"<Annotation: {len(self.best):,} of {len(self._locations):,} proteins, {len(self.domains):,} domains>"

    def _repr_html_(self) -> str:
        facts = {"proteins": len(self._locations), "annotated": len(self.best), "domains": len(self.domains)}
        return card("Annotation", facts, self.best[["sequence", "profile", "evalue", "score"]])

    def write(
        self,
        *,
        best: PathLike | None = None,
        domains: PathLike | None = None,
        fasta: PathLike | None = None,
        gff: PathLike | None = None,
    ) -> None:
        """Write the two tables as TSV or CSV, the proteins with a hit as FASTA, and GFF3. All appear, or none."""
        check_annotation_outputs(best, domains, fasta, gff, inputs=[*self._paths])
        tables = [(path, table) for path, table in ((best, self.best), (domains, self.domains)) if path]
        lines = (fasta, map(Protein.fasta, self._found)), (gff, gff_lines(self._locations, self.best, self.domains))
        texts = [(path, "".join(text).encode(errors="replace")) for path, text in lines if path]
        write_all([*((path, table_text(table, path)) for path, table in tables), *texts])


def check_annotation_outputs(
    best: PathLike | None,
    domains: PathLike | None,
    fasta: PathLike | None,
    gff: PathLike | None,
    inputs: list[PathLike],
) -> None:
    if not any(paths := [best, domains, fasta, gff]):
        raise UsageError("there is nothing to write. Name an output, as in gff=path.")
    check_outputs(paths, inputs)
    check_tables(best, domains)
    if fasta:
        choose_format(fasta, FASTA_SUFFIXES, "FASTA")
    if gff:
        choose_format(gff, {".gff3": "GFF3", ".gff": "GFF3"}, "GFF3")
