"""Gets a worker ready for searches."""

from gpubio.search import examples
from gpubio.search.api import hmmsearch


def warm() -> None:
    """Import what search tasks need, and compile or load the CPU kernels, by running a tiny search.

    Their variants for very large matrices are left until one is needed.
    """
    import zarr  # noqa: F401

    hmm = next(examples.profiles())  # that of the first file
    # Two overlapping parts of the consensus need sampling to tell apart, and so reach every stage.
    repeat = str(hmm.consensus)[:120] + str(hmm.consensus)[60:]
    hmmsearch(examples.PROFILE_FILES[0], {"repeat": repeat}, device="cpu").compute(scheduler="sync")
