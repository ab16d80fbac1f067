"""What the distance kernels take for one tile, for timing and testing them without a graph."""

from typing import Any

import gpubio
from gpubio.graph.work import Placement
from gpubio.phylo.columns import Scheme
from gpubio.phylo.tiles import Tiling
from gpubio_kernels.phylo.cpu.differences import concatenate, find_differences


def tile_inputs(model: gpubio.DistanceModel, *parts: Any) -> tuple[list[Any], Scheme]:
    """A block for each part of an alignment, and the scheme of the whole."""
    whole = gpubio.alignment({name: row for part in parts for name, row in part.items()})
    tiling = Tiling(whole, None, model, Placement())
    chunks = [gpubio.alignment(part)._chunks for part in parts]
    comparison = tiling.sites.comparison()
    return [concatenate([find_differences(chunk, *comparison) for chunk in own]) for own in chunks], tiling.scheme
