"""Which distance kernels run on which device. None stands for the CPU."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from gpubio_kernels.phylo.cpu import distances as cpu
from gpubio_kernels.phylo.cpu import residues
from gpubio_kernels.phylo.cpu.layout import EMPIRICAL, Differences, Formula, Sites
from gpubio_kernels.phylo.cpu.residues import Residues

if TYPE_CHECKING:
    from gpubio_kernels.gpu.device import Device


def distances(
    device: "Device | None", rows: Differences | Residues, columns: Any, sites: Sites, formula: Formula
) -> NDArray[np.float32]:
    """A tile of DNA or protein. `columns` is of the same kind as `rows`, or None for the rows against themselves."""
    if isinstance(rows, Residues):
        if device is None or not device.specification.exact_floats or formula.form == EMPIRICAL:
            return residues.distances(rows, columns, sites.weights, formula)
        from gpubio_kernels.phylo.gpu.distances import residue_distances

        return residue_distances(device.proven_for("phylo"), rows, columns, sites.weights, formula)
    if device is None:
        return cpu.distances(rows, columns, sites, formula)
    from gpubio_kernels.phylo.gpu import distances as gpu

    return gpu.distances(device.proven_for("phylo"), rows, columns, sites, formula)
