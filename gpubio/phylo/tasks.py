"""What workers run on the way from packed rows to a tile of distances."""

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from gpubio.errors import InputError
from gpubio.io.sequences import alignment_store
from gpubio.io.sequences.letters import GIVEN
from gpubio.io.sequences.packing import Packed, Packer
from gpubio.phylo.alignments import records_of
from gpubio.phylo.columns import (
    Block,
    Columns,
    Counts,
    DnaColumns,
    DnaComparison,
    LetterColumns,
    LetterComparison,
    Scheme,
    is_by_letter,
    new_census,
)
from gpubio.phylo.joining import pairs_of
from gpubio.phylo.options import DistanceModel
from gpubio_kernels.phylo import devices
from gpubio_kernels.phylo.cpu.layout import Chunk
from gpubio_kernels.phylo.cpu.transpose import transposed

if TYPE_CHECKING:
    from gpubio_kernels.gpu.device import Device

Tile = NDArray[np.floating]
OnChunks = Callable[..., Any]  # takes packed rows, a chunk at a time, then their sites, and then its own arguments


def on_stored(folder: str, shape: tuple[int, int, str], chunks: range, function: OnChunks, *args: Any) -> Any:
    return function((alignment_store.read_chunk(folder, index, *shape) for index in chunks), shape[1], *args)


def pack_computed(aligned: Any, names: Sequence[str], alphabet: str) -> tuple[Packed, int]:
    """The rows of another analysis's alignment, in the order of `names`, and their sites."""
    packer = Packer(records_of(aligned.items()), GIVEN, alphabet)
    packed = np.concatenate([packer.pack(batch) for batch in packer.batches()])
    rows = {name: row for row, name in enumerate(packer.names())}
    return packed[[rows[name] for name in names]], packer.sites


def on_computed(computed: tuple[Packed, int], rows: range, function: OnChunks, *args: Any) -> Any:
    starts = range(rows.start, rows.stop, 256)
    return function((computed[0][start : min(start + 256, rows.stop)] for start in starts), computed[1], *args)


def count_letters(chunks: Iterable[Packed], sites: int, alphabet: str) -> Counts:
    census = None
    for chunk in chunks:
        (census := census or new_census(chunk[0], alphabet)).add(chunk)
    assert census is not None
    return census.finish(sites)


def survey_columns(parts: list[Counts], sequences: int, model: DistanceModel, alphabet: str) -> Columns:
    """From the census of each part of the rows."""
    if len(sites := sorted({part.shape[1] for part in parts})) > 1:
        raise InputError(f"the alignments have {sites[0]:,} and {sites[1]:,} sites. Both must come from one alignment.")
    census = parts[0]
    if len(parts) > 1:
        census = np.zeros(census.shape, np.uint16 if sequences <= 0xFFFF else np.int32)
        for part in parts:
            for total, counts in zip(census, part, strict=True):
                if counts.any():  # or the row takes no memory
                    np.add(total, counts, out=total, casting="unsafe")
    return LetterColumns(census, model, alphabet) if is_by_letter(model, alphabet) else DnaColumns(census, model)


def comparison_of(columns: Columns) -> DnaComparison | LetterComparison:
    return columns.comparison()


def scheme_of(columns: Columns) -> Scheme:
    return columns.scheme()


def make_block(chunks: Iterable[Packed], _sites: int, comparison: DnaComparison | LetterComparison) -> Block:
    return comparison.block(chunks)


def compute_tile(device: "Device | None", rows: Block, columns: Block | None, scheme: Scheme) -> Tile:
    """`columns` is None for the rows against themselves."""
    tile = devices.distances(device, rows, columns, scheme.sites, scheme.formula)
    if columns is None and scheme.to_itself is not None:
        np.fill_diagonal(tile, scheme.to_itself)
    return tile


def on_tile(
    device: "Device | None",
    rows: Block,
    columns: Block | None,
    scheme: Scheme,
    function: Callable[..., Any],
    *args: Any,
) -> Any:
    return function(compute_tile(device, rows, columns, scheme), *args)


def tile_to_save(
    device: "Device | None",
    rows: Block,
    columns: Block | None,
    scheme: Scheme,
    shape: tuple[int, int],
    mirrored: bool,
    _turn: Any,
) -> Tile | list[Chunk]:
    """From a GPU, the finished chunks of `shape`: the tile's own, and if it is `mirrored`, that across the diagonal."""
    to_itself = scheme.to_itself if columns is None else None
    chunks = devices.chunks(device, rows, columns, scheme.sites, scheme.formula, shape, mirrored, to_itself)
    return chunks or compute_tile(device, rows, columns, scheme)


def whole_tile(tile: Tile) -> Tile:
    return tile


def orient(tile: NDArray[np.float32], mirrored: bool, _: Any) -> Tile:
    """The unused input stops Dask from fusing the tile into this task, where the balancer would not see its cost."""
    return transposed(tile) if mirrored else tile


def count_undefined(tile: Tile, diagonal: bool) -> tuple[int, int]:
    """How many of a tile's pairs are saturated, and how many have no site to compare."""
    if tile.max() < np.inf:
        return 0, 0
    return int(np.isinf(tile).sum()) // (1 + diagonal), int(np.isnan(tile).sum()) // (1 + diagonal)


def describe_undefined(saturated: int, disjoint: int) -> str:
    kinds = [(saturated, "too far apart for the model"), (disjoint, "with no site to compare")]
    return " and ".join(f"{pairs_of(count)} {kind}" for count, kind in kinds if count)
