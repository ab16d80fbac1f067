"""Which distance kernels run on which device. None stands for the CPU."""

from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import NDArray

from gpubio_kernels.phylo.cpu import distances as cpu
from gpubio_kernels.phylo.cpu import residues
from gpubio_kernels.phylo.cpu.layout import EMPIRICAL, Chunk, Differences, Formula, Sites
from gpubio_kernels.phylo.cpu.residues import Residues

if TYPE_CHECKING:
    from gpubio_kernels.gpu.device import Device


def distances(
    device: "Device | None", rows: Differences | Residues, columns: Any, sites: Sites, formula: Formula
) -> NDArray[np.float32]:
    """A tile of DNA or protein. `columns` is of the same kind as `rows`, or None for the rows against themselves."""
    on_host = not _finishes(device, formula)
    if isinstance(rows, Residues) and on_host:
        return residues.distances(rows, columns, sites.weights, formula)
    if device is None:
        return cpu.distances(cast(Differences, rows), columns, sites, formula)
    from gpubio_kernels.phylo.gpu import distances as gpu

    if on_host:
        return gpu.finished_on_host(device.proven_for("phylo"), cast(Differences, rows), columns, sites, formula)
    return device.download(gpu.tile(device.proven_for("phylo"), rows, columns, sites, formula))


def chunks(
    device: "Device | None",
    rows: Differences | Residues,
    columns: Any,
    sites: Sites,
    formula: Formula,
    shape: tuple[int, int],
    mirrored: bool,
    to_itself: float | None,
) -> list[Chunk] | None:
    """The tile as a chunk of `shape`, and if `mirrored` its transpose too. None where the CPU would finish the tile."""
    if device is None or not _finishes(device, formula):
        return None
    from gpubio_kernels.phylo.gpu import distances as gpu
    from gpubio_kernels.phylo.gpu.chunks import make_chunk

    tile = gpu.tile(device.proven_for("phylo"), rows, columns, sites, formula)
    return [make_chunk(device, tile, shape, transposed, to_itself) for transposed in (False, True)[: 1 + mirrored]]


def _finishes(device: "Device | None", formula: Formula) -> bool:
    return device is not None and device.specification.exact_floats and formula.form != EMPIRICAL
