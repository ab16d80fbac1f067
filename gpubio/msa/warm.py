"""Readies a worker for alignments."""

from importlib import import_module

from gpubio.msa.api import align
from gpubio.msa.presets import PRESETS


def warm() -> None:
    """Import what tasks import, and compile or load every CPU kernel that they call."""
    import_module("gpubio.msa.clustalw.command")
    sample = {"a": "MKVLWAAGHE", "b": "MKVLAAGHE", "c": "MRVLWAAGHD", "d": "MRILWGHD"}
    for preset in PRESETS:
        align(sample, preset=preset, device="cpu").compute(scheduler="synchronous")
