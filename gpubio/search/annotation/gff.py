"""Genes and their domains as GFF3."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from gpubio.search.annotation.genes import Location

if TYPE_CHECKING:
    import pandas as pd

_IN_NAMES, _IN_VALUES = re.compile(r"[^a-zA-Z0-9.:^*$@!+_?|-]"), re.compile(r"[;=&,%\x00-\x1f\x7f]")


def _escaped(text: str, reserved: re.Pattern[str]) -> str:
    return reserved.sub(lambda found: "".join(f"%{byte:02X}" for byte in found[0].encode(errors="replace")), text)


def _line(on: str, kind: str, span: tuple[int, int], score: str, strand: str, **attributes: str) -> str:
    listed = ";".join(f"{tag}={_escaped(value, _IN_VALUES)}" for tag, value in attributes.items() if value)
    phase = "0" if kind == "CDS" else "."
    return "\t".join([_escaped(on, _IN_NAMES), "gpubio", kind, *map(str, span), score, strand, phase, listed]) + "\n"


def gff_lines(proteins: Mapping[str, Location | None], best: "pd.DataFrame", domains: "pd.DataFrame") -> Iterator[str]:
    """A CDS for each protein that has a location, and its domains there. Other proteins' domains count residues."""
    hits, by_protein = {hit.sequence: hit for hit in best.itertuples()}, defaultdict[str, list[Any]](list)
    for domain in domains.itertuples():
        by_protein[domain.sequence].append(domain)
    yield "##gff-version 3\n"
    for name, location in proteins.items():
        on, strand, parent = (location.contig, location.strand, name) if location else (name, ".", "")
        if location:
            about = _about(hits[name]) if name in hits else {}
            yield _line(on, "CDS", location[1:3], ".", strand, ID=name, **about, partial=location.partial)
        for number, domain in enumerate(by_protein.get(name, ()), 1):
            span = location.bases(domain.ali_from, domain.ali_to) if location else (domain.ali_from, domain.ali_to)
            more = _about(domain) | {"Target": f"{domain.profile} {domain.hmm_from} {domain.hmm_to}"}
            names = {"ID": f"{name}.domain{number}", "Parent": parent}
            yield _line(on, "protein_match", span, f"{domain.i_evalue:.2g}", strand, **names, **more)


def _about(row: Any) -> dict[str, str]:
    return {
        "Name": row.profile,
        "Note": row.profile_description,
        "accession": row.accession,
        "bits": f"{row.score:.1f}",
    }
