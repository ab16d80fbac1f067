"""Turns profiles into the kernels' tables."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from gpubio.alphabet import Alphabet
from gpubio.io.profiles import hmmfile
from gpubio.io.profiles.parsing import read_profile
from gpubio.io.profiles.profile import Profile
from gpubio_kernels.search.arrays import ProfileSet
from gpubio_kernels.search.tables.configure import Probabilities, configure
from gpubio_kernels.text.strings import offsets_of

if TYPE_CHECKING:
    from pyhmmer import plan7

# HMMER's null model of protein: the frequencies of the amino acids in Swiss-Prot 50.8.
_AMINO_ACIDS = [
    *(0.0787945, 0.0151600, 0.0535222, 0.0668298, 0.0397062, 0.0695071, 0.0229198, 0.0590092, 0.0594422, 0.0963728),
    *(0.0237718, 0.0414386, 0.0482904, 0.0395639, 0.0540978, 0.0683364, 0.0540687, 0.0673417, 0.0114135, 0.0304133),
]


def tables_of(profiles: Sequence[Profile], alphabet: Alphabet) -> ProfileSet:
    """The tables of one or more profiles, as hmmsearch configures them: local and multi-hit."""
    probabilities = Probabilities(
        offsets_of([len(profile.matches) for profile in profiles]),
        np.concatenate([profile.matches for profile in profiles]),
        np.concatenate([profile.transitions[:-1] for profile in profiles]),
        np.stack([profile.composition for profile in profiles]),
        np.stack([profile.statistics for profile in profiles]),
    )
    background = np.array(_AMINO_ACIDS if alphabet.name == "protein" else [0.25] * 4, np.float32)
    return configure(probabilities, background, alphabet.meanings)


def profile_set(hmms: Sequence["plan7.HMM"], alphabet: Alphabet) -> ProfileSet:
    """The same, of pyhmmer's calibrated profiles."""
    records = (hmmfile.record_of(hmm, "the given profiles") for hmm in hmms)
    return tables_of([read_profile(record, header, "the given profiles") for header, record in records], alphabet)


def optimise(hmm: "plan7.HMM") -> "plan7.OptimizedProfile":
    """pyhmmer's own tables, for comparison."""
    from pyhmmer import plan7

    profile = plan7.Profile(hmm.M, hmm.alphabet)
    profile.configure(hmm, plan7.Background(hmm.alphabet), 100)
    return profile.to_optimized()
