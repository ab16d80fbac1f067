"""Readies a worker for correlations and species."""

import logging
from importlib import import_module

import numpy as np

from gpubio.coabundance.api import correlate, species
from gpubio.io.tables.pair_files import NO_PAIRS, text_formatter
from gpubio_kernels.coabundance.cpu.rows import READ_AS_THEY_ARE, make_rows


def warm() -> None:
    """Import what tasks import, and compile or load every CPU kernel that they call."""
    import_module("numcodecs")
    profiles = np.arange(1, 25).reshape(2, 12) ** 2 % 23
    table = np.repeat(profiles, 12, axis=0) * np.arange(10, 34)[:, None]
    log = logging.getLogger(__package__)
    level = log.level
    log.setLevel(logging.WARNING)  # what these jobs find is of no interest
    try:
        pairs = [correlate(table, method="spearman", device="cpu"), correlate(table, top=1, device="cpu")]
        for job in (*pairs, species(table, device="cpu")):
            job.compute(scheduler="synchronous")
    finally:
        log.setLevel(level)
    for dtype in READ_AS_THEY_ARE:
        make_rows([table.astype(dtype)], *table.shape)
    text_formatter(["a"], ["b"], b"\t")(NO_PAIRS)
