"""Reads what a search needs of a profile. Against one proteome, pyhmmer's parser would take a quarter of the time."""

import re

import numpy as np
from pyhmmer import plan7

from gpubio.errors import InputError
from gpubio.io.profiles import hmmfile
from gpubio.io.profiles.hmmfile import ProfileHeader

_FIRST_NODE = re.compile(rb"\n( +1 .*\n.*\n.*\n)")
_LENGTH = re.compile(rb"\nLENG +\d+\n")
# What the letters at the end of a match line are, in the two versions that libraries come in.
_MARKS = {
    b"HMMER3/b": ("reference", "consensus_structure"),
    b"HMMER3/f": ("consensus", "reference", "model_mask", "consensus_structure"),
}


def parse_for_search(record: bytes, header: ProfileHeader, source: str) -> plan7.HMM:
    """As `hmmfile.parse`, which takes whatever is unusual; but perhaps without the parts that no search reads."""
    return _parse_usual(record, header.length) or hmmfile.parse(record, header.place(source))


def _parse_usual(record: bytes, length: int) -> plan7.HMM | None:
    if not (kinds := _MARKS.get(record[:8])) or not (first := _FIRST_NODE.search(record)):
        return None
    from gpubio_kernels.text import nodes

    # pyhmmer reads the header, as that of a profile of one node.
    text, lengths = _LENGTH.subn(b"\nLENG 1\n", record[: first.end()])
    if lengths != 1 or not text.count(b"CONS") == text.count(b"\nCONS  yes\n") == ("consensus" in kinds):
        return None
    try:
        stub = hmmfile.parse(text + b"//\n", "")
    except InputError:
        return None

    hmm, marks = plan7.HMM(stub.alphabet, length, stub.name), np.empty((len(kinds), length), np.uint8)
    if stub.composition is not None:
        hmm.set_composition()
        np.asarray(hmm.composition)[:] = stub.composition
    np.asarray(hmm.evalue_parameters.as_vector())[:] = stub.evalue_parameters.as_vector()
    arrays = []
    for name in ("match_emissions", "insert_emissions", "transition_probabilities"):
        array = np.asarray(getattr(hmm, name))
        array[0] = np.asarray(getattr(stub, name))[0]
        arrays.append(array[1:])
    if not nodes.read_nodes(record, first.start(1), nodes.Nodes(*arrays, marks)):  # type: ignore[call-arg]
        return None
    for kind, letters in zip(kinds, marks, strict=True):
        if getattr(stub, kind) is not None:
            setattr(hmm, kind, letters.tobytes().decode())
    if "consensus" not in kinds:
        hmm.set_consensus(None)
    return hmm
