"""From a search to an annotation: gene calls, best hits, domains that do not overlap, FASTA and GFF3."""
