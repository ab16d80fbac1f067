"""The genotypes on a line of VCF."""

import numpy as np
from numpy.typing import NDArray

from gpubio_kernels.jit import kernel

UNKNOWN = 16  # beside the four bits of the bases
_ZERO, _NINE, _DOT, _TAB, _COLON, _SLASH, _BAR = b"09.\t:/|"


@kernel
def call_bases(text: NDArray[np.uint8], alleles: NDArray[np.uint8], calls: NDArray[np.uint8]) -> int:
    """Add each sample's bases at one site to `calls`, unless they are the reference's alone.

    `text` is the samples' columns, each ended by a tab, and `alleles` has the base of each allele, or UNKNOWN.
    Returns how many samples were read before a fault, or one more than there are calls if there are more columns.
    """
    index = 0
    for sample in range(len(calls)):
        bases, byte = 0, _SLASH
        if index < len(text) and text[index] in (_SLASH, _BAR):  # since VCF 4.4, the first allele may have a phase
            index += 1
        while byte in (_SLASH, _BAR):
            if index == len(text):
                return sample
            start, allele = index, 0
            while _ZERO <= text[index] <= _NINE and allele < len(alleles):
                allele, index = 10 * allele + text[index] - _ZERO, index + 1
            if index > start and allele < len(alleles):
                bases |= alleles[allele]
            elif index == start and text[index] == _DOT:
                bases, index = bases | UNKNOWN, index + 1
            else:
                return sample
            byte, index = text[index], index + 1
        if byte == _COLON:
            while byte != _TAB:
                byte, index = text[index], index + 1
        if byte != _TAB:
            return sample
        calls[sample] |= UNKNOWN if bases & UNKNOWN else 0 if bases == alleles[0] else bases
    return len(calls) + (index < len(text))
