"""Genomes that encode known proteins."""

from Bio.Data.CodonTable import standard_dna_table
from Bio.Seq import Seq

_CODONS = {residue: codon for codon, residue in sorted(standard_dna_table.forward_table.items(), reverse=True)}
_STOPS = "TAATTAATTAATTAA" * 3  # in every frame of both strands


def contigs_with_domains(hmms):
    """One gene that has each profile's consensus in turn: on one contig's forward strand, and another's reverse."""
    protein = "M" + "GSGSEK".join(["", *(hmm.consensus.upper() for hmm in hmms), ""])
    contig = f"{_STOPS}AGGAGGTAAAAC{''.join(_CODONS[residue] for residue in protein)}{_STOPS}A"
    return {"forward": contig, "the_reverse": str(Seq(contig).reverse_complement())}
