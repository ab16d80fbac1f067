"""Readies a worker for distances and trees."""

from importlib import import_module

import numpy as np

from gpubio.phylo.api import spanning_tree, tree
from gpubio_kernels.phylo.cpu.numbers import Labels, format_lines
from gpubio_kernels.phylo.cpu.transpose import transposed


def warm() -> None:
    """Import what tasks import, and compile or load every CPU kernel that they call."""
    import_module("numcodecs")
    dna, protein = {"a": "ACGTAC", "b": "ACGTAR", "c": "ACGTCC", "d": "ACGAAC"}, {"a": "MKLE", "b": "MKLQ", "c": "MRLE"}
    for sample, model in ((dna, "f84"), (protein, "poisson"), (protein, "lg")):
        tree(sample, model=model, device="cpu").compute(scheduler="synchronous")
    spanning_tree(dna, model="snp", device="cpu").compute(scheduler="synchronous")
    format_lines(Labels.of([b"a"]), np.zeros((1, 1), int), transposed(np.zeros((1, 1), np.float32)), b" ", 6)
