"""From the text of aligned rows to packed rows."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from gpubio_kernels import vector as v
from gpubio_kernels.jit import kernel
from gpubio_kernels.text.strings import WIDTH, translate_ascii

SKIP, REFUSE = 254, 255  # in a table of codes: for blanks, and for what is no letter


def pack_rows(rows: Sequence[bytes], codes: bytes, sites: int, nibbles: bool, packed: NDArray[np.uint8]) -> int:
    """Translate each row through `codes` into `packed`, with two sites to a byte if `nibbles`. Padding is left alone.

    Returns how many rows were packed before one with a refused byte or another number of sites.
    """
    text, ends = np.frombuffer(b"".join(rows), np.uint8), np.cumsum([0, *map(len, rows)])
    scratch = np.empty(int(np.diff(ends).max()) + 2, np.uint8)
    return int(_pack(text, ends, np.frombuffer(codes, np.uint8), sites, nibbles, scratch, packed))


@kernel
def _pack(
    text: NDArray[np.uint8],
    ends: NDArray[np.int64],
    codes: NDArray[np.uint8],
    sites: int,
    nibbles: bool,
    scratch: NDArray[np.uint8],
    packed: NDArray[np.uint8],
) -> int:
    letters, table, coded = v.pointer(text), v.pointer(codes), v.pointer(scratch)
    for row in range(len(ends) - 1):
        count, greatest, out = 0, np.uint8(0), v.pointer(packed) + row * packed.shape[1]
        index = ends[row]
        while index < ends[row + 1]:
            if index + WIDTH < ends[row + 1]:  # a vector is good up to its first blank, or what is not ASCII
                some = v.load(letters + index, WIDTH)
                translated = translate_ascii(table, some)
                v.store(coded + count, translated)
                stops = v.lane_bits((translated == SKIP) | (some > 127))
                good = v.lowest_bit(stops) if stops else WIDTH
                index, count = index + good, count + good
                if not stops:
                    continue
            code = table[letters[index]]
            coded[count] = code
            index, count = index + 1, count + (code != SKIP)
        if count != sites:
            return row
        for site in range(sites):
            greatest = max(greatest, coded[site])
        if greatest == REFUSE:
            return row
        coded[sites] = 0
        if nibbles:
            for index in range((sites + 1) // 2):
                out[index] = coded[2 * index] | coded[2 * index + 1] << 4
        else:
            for site in range(sites):
                out[site] = coded[site]
    return len(ends) - 1
