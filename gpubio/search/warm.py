"""Gets a worker ready for searches."""

from gpubio.search import examples
from gpubio.search.api import hmmsearch


def warm() -> None:
    """Import what search tasks need, and compile or load the CPU kernels, by running tiny searches.

    Their variants for very large matrices are left until one is needed.
    """
    import numcodecs  # noqa: F401

    hmm = next(examples.profiles())  # that of the first file
    # Two overlapping parts of the consensus need sampling to tell apart, and so reach every stage.
    repeat = str(hmm.consensus)[:120] + str(hmm.consensus)[60:]
    hmmsearch(examples.PROFILE_FILES[0], {"repeat": repeat}, device="cpu").compute(scheduler="sync")
    # Viterbi's bound is used only where many sequences of like length wait for that filter.
    pieces = {str(start): repeat[start : start + 5] for start in range(128)}
    hmmsearch(examples.PROFILE_FILES[0], pieces, F1=1, F2=1e-30, device="cpu").compute(scheduler="sync")
