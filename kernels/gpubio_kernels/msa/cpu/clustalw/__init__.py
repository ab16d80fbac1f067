"""ClustalW 2.1's stages, with its integer rounding and its choice among equal alignments."""
