"""Readies a worker for alignments."""

from importlib import import_module

from gpubio.msa.api import add_to_alignment, align
from gpubio.msa.options import PRESETS


def warm() -> None:
    """Import what tasks import, and compile or load every CPU kernel that they call."""
    import_module("gpubio.msa.clustalw_jobs.command")
    sample = {"a": "MKVLWAAGHE", "b": "MKVLAAGHE", "c": "MRVLWAAGHD", "d": "MRILWGHD"}
    for preset in PRESETS:
        align(sample, preset=preset, device="cpu").compute(scheduler="synchronous")
    add_to_alignment({"a": "ACGTTGCA"}, {"b": "ACGTGCA"}, device="cpu").compute(scheduler="synchronous").to_numpy()
