"""Finds DNA and RNA that was read from the other strand, and reverse-complements it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from gpubio.msa.family import Family, with_rest
from gpubio.msa.inputs import warn
from gpubio_kernels.msa.cpu.strands import are_reversed, no_words

MARK = "(reverse complement)"  # ends the description of a sequence that has been turned round


def minority_strand(family: Family) -> NDArray[np.bool_]:
    """Which sequences run against most of their relatives. If as many run each way, the first one is right."""
    bases = family.coded()
    backward = are_reversed(bases, np.argsort(-bases.lengths, kind="stable"), no_words(len(bases.codes)), learn=True)
    surplus = 2 * int(backward.sum()) - len(family)
    return ~backward if surplus > 0 or (surplus == 0 and backward[0]) else backward


def turned_round(family: Family, backward: NDArray[np.bool_]) -> Family:
    if not backward.any():
        return family
    (letters, offsets), descriptions = family.letters, list(family.descriptions)
    letters, bases, paired = letters.copy(), "ACGTURYKMBVDH", f"{'U' if family.alphabet == 'RNA' else 'T'}GCAAYRMKVBHD"
    table = bytes.maketrans(f"{bases}{bases.lower()}".encode(), f"{paired}{paired.lower()}".encode())
    for n in np.flatnonzero(backward).tolist():
        own = letters[offsets[n] : offsets[n + 1]]
        own[:] = np.frombuffer(own.tobytes().translate(table), np.uint8)[::-1]
        descriptions[n] = f"{descriptions[n]} {MARK}".strip()
    changed = family.letters._replace(codes=letters)
    return replace(family, letters=changed, descriptions=tuple(descriptions), reversed=names_of(family, backward))


def names_of(family: Family, chosen: NDArray[np.bool_]) -> tuple[str, ...]:
    return tuple(family.names[n] for n in np.flatnonzero(chosen).tolist())


def warn_of(source: str, names: Sequence[str]) -> None:
    if names:
        listed = with_rest([f'"{name}"' for name in names], len(names))
        warn(
            f"{source}: these look reverse-complemented, and so will be misaligned: {listed}. "
            "gpubio align --adjust-direction (adjust_direction=True) turns them round."
        )


def oriented(family: Family, adjust: bool) -> Family:
    """With the sequences of the other strand turned round, or else with a warning of them."""
    if family.alphabet == "protein":
        return family
    backward = minority_strand(family)
    if adjust:
        return turned_round(family, backward)
    warn_of(family.source, names_of(family, backward))
    return family
