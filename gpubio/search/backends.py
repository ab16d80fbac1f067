"""Which kernels run on which device. None stands for the CPU."""

from typing import Any

from gpubio_kernels.search.arrays import Candidates, FilterSettings, ProfileSet, Sequences
from gpubio_kernels.search.matrices import MatrixWork

GPU_FILTERS = False
GPU_MATRICES = False


def filter_pairs(device: Any, profiles: ProfileSet, sequences: Sequences, settings: FilterSettings) -> Candidates:
    from gpubio_kernels.cpu.search import filters

    return filters.filter_pairs(profiles, sequences, settings)


def matrix_work(device: Any, profiles: ProfileSet, sequences: Sequences) -> MatrixWork:
    from gpubio_kernels.cpu.search.matrices import CpuMatrixWork

    return CpuMatrixWork(profiles, sequences)
