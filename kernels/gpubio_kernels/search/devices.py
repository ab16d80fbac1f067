"""Which search kernels run on which device. None stands for the CPU."""

from typing import TYPE_CHECKING

from gpubio_kernels.search.arrays import Candidates, FilterSettings, ProfileSet, Sequences
from gpubio_kernels.search.matrices import MatrixWork

if TYPE_CHECKING:
    from gpubio_kernels.gpu.device import Device


def filter_pairs(
    device: "Device | None", profiles: ProfileSet, sequences: Sequences, settings: FilterSettings
) -> Candidates:
    if device is None:
        from gpubio_kernels.search.cpu.filters import filter_pairs as on_cpu

        return on_cpu(profiles, sequences, settings)
    from gpubio_kernels.search.gpu.filters import filter_pairs as on_gpu

    return on_gpu(device.proven_for("search"), profiles, sequences, settings)


def matrix_work(device: "Device | None", profiles: ProfileSet, sequences: Sequences) -> MatrixWork:
    if device is None or not device.specification.exact_floats:
        from gpubio_kernels.search.cpu.matrices import CpuMatrixWork

        return CpuMatrixWork(profiles, sequences)
    from gpubio_kernels.search.gpu.matrices import GpuMatrixWork

    return GpuMatrixWork(device.proven_for("search"), profiles, sequences)
