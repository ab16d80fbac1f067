"""Real data that every installation has: pyhmmer ships Pfam profiles and a bacterial proteome."""

from collections.abc import Iterator
from pathlib import Path

import pyhmmer
from pyhmmer.plan7 import HMM, HMMFile

DATA = Path(pyhmmer.__file__).parent / "tests" / "data"
PROTEOME = DATA / "seqs" / "938293.PRJEB85.HG003687.faa"
PROFILE_FILES = [DATA / "hmms" / "txt" / f"{name}.hmm" for name in ("PF02826", "Thioesterase", "KR", "LuxC", "RREFam")]


def profiles() -> Iterator[HMM]:
    for path in PROFILE_FILES:
        with HMMFile(path) as file:
            yield from file
