"""Gets a worker ready for searches."""

from gpubio.search import examples
from gpubio.search.api import hmmsearch


def warm() -> None:
    """Import what search tasks need, and compile or load every CPU kernel, by running a tiny search."""
    import zarr  # noqa: F401

    hmm = next(examples.profiles())
    # Two copies of the consensus, back to back, reach every stage.
    hmmsearch(hmm, {"twice": str(hmm.consensus) * 2}, device="cpu").compute(scheduler="sync")
