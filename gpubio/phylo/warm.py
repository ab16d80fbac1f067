"""Readies a worker for distances and trees."""

from importlib import import_module

import numpy as np

from gpubio.graph.work import Placement
from gpubio.phylo.alignments import alignment
from gpubio.phylo.inference import plan_tree
from gpubio.phylo.joining import Recipe
from gpubio.phylo.models import DistanceModel
from gpubio_kernels.phylo.cpu.transpose import transposed


def warm() -> None:
    """Import what tasks import, and compile or load every CPU kernel that they call."""
    for module in ("zarr", "gpubio.phylo.writing"):
        import_module(module)
    sample = alignment({"a": "ACGTAC", "b": "ACGTAR", "c": "ACGTCC", "d": "ACGAAC"})
    for model in ("f84", "snp"):
        plan_tree(sample, DistanceModel(model), Recipe(), Placement("cpu")).compute(scheduler="synchronous")
    protein = alignment({"a": "MKLE", "b": "MKLQ", "c": "MRLE"})
    plan_tree(protein, None, Recipe(), Placement("cpu")).compute(scheduler="synchronous")
    transposed(np.zeros((1, 1), np.float32))
