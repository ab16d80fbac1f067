"""Which alignment kernels run on which device. None stands for the CPU."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from gpubio_kernels.msa.cpu import pairs as cpu
from gpubio_kernels.msa.cpu.clustalw import pairs as clustalw
from gpubio_kernels.msa.cpu.clustalw.layout import PairCosts
from gpubio_kernels.msa.cpu.layout import PairScoring, Sequences

if TYPE_CHECKING:
    from gpubio_kernels.gpu.device import Device


def local_scores(
    device: "Device | None", rows: Sequences, columns: Sequences | None, scoring: PairScoring
) -> NDArray[np.int32]:
    if device is None:
        return cpu.local_scores(rows, columns, scoring)
    from gpubio_kernels.msa.gpu import pairs as gpu

    return gpu.local_scores(device.proven_for("msa"), rows, columns, scoring)


def common_lengths(device: "Device | None", rows: Sequences, columns: Sequences | None) -> NDArray[np.int32]:
    if device is None:
        return cpu.common_lengths(rows, columns)
    from gpubio_kernels.msa.gpu import pairs as gpu

    return gpu.common_lengths(device.proven_for("msa"), rows, columns)


def clustalw_identities(
    device: "Device | None",
    rows: Sequences,
    columns: Sequences | None,
    costs: PairCosts,
    row_ranks: NDArray[np.int64],
    column_ranks: NDArray[np.int64],
) -> NDArray[np.int32]:
    if device is None:
        return clustalw.identities(rows, columns, costs, row_ranks, column_ranks)
    from gpubio_kernels.msa.gpu import pairs as gpu

    return gpu.clustalw_identities(device.proven_for("msa"), rows, columns, costs, row_ranks, column_ranks)
