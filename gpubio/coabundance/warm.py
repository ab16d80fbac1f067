"""Readies a worker for correlations and species."""

from importlib import import_module

import numpy as np

from gpubio.coabundance.correlation import found_pairs, tiling_of
from gpubio.coabundance.tables import in_memory
from gpubio.coabundance.tiles import Question


def warm() -> None:
    """Import what tasks import, and compile or load every CPU kernel that they call."""
    for module in ("numcodecs", "pandas", "gpubio.coabundance.writing", "gpubio.coabundance.canopies"):
        import_module(module)
    table = in_memory(np.arange(12.0).reshape(3, 4), list("abc"), list("wxyz"), {"name": "a sample"})
    for question in (Question("spearman"), Question(top=1)):
        found_pairs(tiling_of(table, None, question, "cpu", None)).compute(scheduler="synchronous")
