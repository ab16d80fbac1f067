"""Moved to `gpubio_kernels.search.devices`."""

from gpubio_kernels.search.devices import filter_pairs, matrix_work

__all__ = ["filter_pairs", "matrix_work"]
