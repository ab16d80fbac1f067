"""Every alignment kernel on made-up sequences. See `gpubio_kernels.gpu.proof`."""

from collections.abc import Iterator

import numpy as np

from gpubio_kernels.gpu.device import Device
from gpubio_kernels.gpu.proof import same_bits
from gpubio_kernels.msa.cpu import pairs as cpu
from gpubio_kernels.msa.cpu.clustalw import pairs as clustalw
from gpubio_kernels.msa.cpu.clustalw.layout import CODES, PairCosts
from gpubio_kernels.msa.cpu.layout import PairScoring, Sequences
from gpubio_kernels.msa.gpu import pairs as gpu


def checks(device: Device) -> Iterator[tuple[str, bool]]:
    rng = np.random.default_rng(0)
    ancestor = rng.integers(20, size=100)
    arrays = [
        np.where(rng.random(100) < 0.3, ancestor[::-1], ancestor)[rng.random(100) < kept]
        for kept in np.linspace(0.2, 1, 14)
    ]
    rows = Sequences(np.concatenate(arrays).astype(np.uint8), np.cumsum([0, *map(len, arrays)]))
    matrix = (7 * np.eye(CODES) - 2).astype(np.int32)
    scoring = PairScoring(matrix.astype(np.int16), 4, 1)
    yield "common_lengths", same_bits(gpu.common_lengths(device, rows, None), cpu.common_lengths(rows, None))
    yield (
        "local_scores",
        same_bits(gpu.local_scores(device, rows, None, scoring), cpu.local_scores(rows, None, scoring)),
    )
    ranks = rng.permutation(len(arrays))
    arguments = rows, None, PairCosts(matrix, np.full(101, 4, np.int32), 1), ranks, ranks
    yield "clustalw_identities", same_bits(gpu.clustalw_identities(device, *arguments), clustalw.identities(*arguments))
