"""Heavy sequence analyses as lazy Dask graphs, on all of a lab's GPUs, CPUs and ARM boards at once."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# The whole public API. Each name is imported on first use, because the scientific stack takes seconds to load.
_HOME = {
    "GpubioError": "errors",
    "InputError": "errors",
    "UsageError": "errors",
    "read_profiles": "io.profiles",
    "read_sequences": "io.sequences",
    "hmmscan": "search.api",
    "hmmsearch": "search.api",
    "alignment": "phylo.alignments",
    "read_alignments": "phylo.alignments",
    "Alignment": "phylo.alignments",
    "DistanceModel": "phylo.models",
    "distance": "phylo.distances",
    "read_distances": "phylo.distances",
    "close_pairs": "phylo.pairs",
    "write_distances": "phylo.writing",
    "tree": "phylo.inference",
    "Tree": "phylo.trees",
    "read_table": "coabundance.reading",
    "Table": "coabundance.tables",
    "correlate": "coabundance.correlation",
    "correlation_matrix": "coabundance.correlation",
    "write_correlations": "coabundance.writing",
    "species": "coabundance.groups",
    "Groups": "coabundance.groups",
    "align": "msa.api",
    "align_batch": "msa.api",
    "MultipleAlignment": "msa.result",
    "connect": "cluster.connection",
    "map_chunks": "cluster.chunks",
}
__all__ = sorted(_HOME)


def __getattr__(name: str) -> Any:
    if name == "plot":
        return import_module("gpubio.plot")
    if name not in _HOME:
        raise AttributeError(f"module 'gpubio' has no attribute {name!r}")
    return getattr(import_module(f"gpubio.{_HOME[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
