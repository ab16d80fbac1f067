"""What workers do to find correlated pairs: ready a block of genes, search a tile, and merge a band of tiles."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpubio.coabundance.cells import Chunk
from gpubio.coabundance.options import PairOptions
from gpubio.coabundance.significance import Tally, Tests, tallied
from gpubio.errors import InputError
from gpubio.io.tables.pair_files import NO_PAIRS, Columns, NumberedPairs
from gpubio_kernels.coabundance import devices
from gpubio_kernels.coabundance.arrays import MAX_ROWS, Pairs, Rows, floor_of
from gpubio_kernels.coabundance.cpu.order import Best, interleave
from gpubio_kernels.coabundance.cpu.pairs import Block
from gpubio_kernels.coabundance.cpu.rows import make_rows, rank

if TYPE_CHECKING:
    from gpubio_kernels.gpu.device import Device

_MARKS = 1024  # at which a tile's rows can be cut


@dataclass(frozen=True)
class GeneBlock:
    """A block of a table's rows, ready to be compared."""

    block: Block | None  # None if there are no rows
    spreads: NDArray[np.float64] | None  # for rho: each row's standard deviation

    def __len__(self) -> int:
        return 0 if self.block is None else len(self.block)

    def __sizeof__(self) -> int:
        return self.block.__sizeof__()

    def varying(self, device: "Device | None") -> int:
        return 0 if self.block is None else devices.count_varying(device, self.block)


class Tile(NamedTuple):
    pairs: Pairs
    varying: tuple[int, int]  # how many of its rows, and of its columns, are neither constant nor left out


class Outline(NamedTuple):
    """What is known of a tile, or of a band of them, without its pairs."""

    height: int
    marks: NDArray[np.int64]  # how many pairs come before evenly spaced rows, and before the end
    varying: tuple[int, int]
    counts: NDArray[np.int64]  # of its pairs: in all, or with `top` for each row


def load_genes(chunk: Chunk, options: PairOptions, key: str = "", for_cpu: bool = True) -> GeneBlock:
    """`key` and `for_cpu` are as for `Block`."""
    if len(chunk.rows) > MAX_ROWS:
        raise InputError(f"{chunk.name}: there are over {MAX_ROWS:,} rows. Compute them first.")
    spreads = []

    def pieces() -> Iterator[Any]:
        for piece in chunk.pieces(as_stored=options.method == "pearson"):
            if options.method == "spearman":
                rank(piece)
            elif options.method == "rho":
                spreads.append(piece.std(axis=1))
            yield piece

    if not len(chunk.rows):
        return GeneBlock(None, None)
    width = chunk.width if chunk.scaling.order is None else len(chunk.scaling.order)
    block = Block(make_rows(pieces(), len(chunk.rows), width), options.threshold, key, for_cpu)
    return GeneBlock(block, np.concatenate(spreads) if spreads else None)


def unread_genes(parts: Sequence[Callable[[], GeneBlock]], options: PairOptions, key: str) -> GeneBlock:
    """Rows that the host does not hold. A GPU that lacks them has the `parts` read."""
    return GeneBlock(Block(partial(_read_parts, parts), options.threshold, key, for_cpu=False), None)


def _read_parts(parts: Sequence[Callable[[], Any]]) -> Iterator[Rows]:
    return (read().block.rows for read in parts)


def search_tile(device: "Device | None", rows: GeneBlock, columns: GeneBlock | None, options: PairOptions) -> Tile:
    """Without `columns`, the rows are compared with each other."""
    other, against = (rows, None) if columns is None else (columns, columns.block)
    if rows.block is None or other.block is None:
        pairs = Pairs(np.zeros(len(rows) + 1, np.int64), np.zeros(0, np.uint16), np.zeros(0, np.float32))
    elif options.top:
        pairs = devices.find_best(device, rows.block, against, options.absolute, options.top)
    else:
        pairs = devices.find_pairs(device, rows.block, against, options.absolute)
    if rows.spreads is not None and other.spreads is not None:
        pairs = _proportional(pairs, rows.spreads, other.spreads, options)
    return Tile(pairs, (rows.varying(device), other.varying(device)))


def _proportional(pairs: Pairs, rows: NDArray[np.float64], columns: NDArray[np.float64], options: PairOptions) -> Pairs:
    """rho is r times a factor of at most 1, so its pairs are among those of r."""
    ratios = rows[pairs.rows] / columns[pairs.columns]
    rho = (pairs.r * 2 / (ratios + 1 / ratios)).astype(np.float32)
    kept = (np.abs(rho) if options.absolute else rho) >= np.float32(floor_of(options.threshold))
    return Pairs(np.concatenate([[0], np.cumsum(kept)])[pairs.starts], pairs.columns[kept], rho[kept])


def _marked_rows(height: int) -> NDArray[np.int64]:
    return np.arange(_MARKS + 1) * height // _MARKS


def outline(tile: Tile, options: PairOptions) -> Outline:
    starts = tile.pairs.starts
    counts = np.diff(starts).astype(np.min_scalar_type(options.top)) if options.top else starts[-1:].copy()
    return Outline(len(starts) - 1, starts[_marked_rows(len(starts) - 1)], tile.varying, counts)


def band_outline(tiles: Sequence[Outline], options: PairOptions) -> Outline:
    varying = tiles[0].varying[0], sum(tile.varying[1] for tile in tiles)
    marks = np.stack([tile.marks for tile in tiles]).sum(axis=0)
    counts = np.stack([tile.counts for tile in tiles]).sum(axis=0, dtype=np.int64)
    return Outline(tiles[0].height, marks, varying, np.minimum(counts, options.top or counts).sum(keepdims=True))


def count_pairs(bands: Sequence[Outline]) -> int:
    return sum(int(band.counts[0]) for band in bands)


def part_rows(band: Outline, part: int, parts: int) -> range:
    """The rows of one of a band's `parts`, which have about equally many pairs."""
    cuts = np.searchsorted(band.marks, np.arange(parts + 1) * band.marks[-1] // parts)
    return range(*_marked_rows(band.height)[cuts[part : part + 2]].tolist())


def rows_of(tile: Tile, rows: range) -> Pairs:
    """A copy of the pairs of some of its rows."""
    starts, columns, r = tile.pairs
    span = slice(starts[rows.start], starts[rows.stop])
    return Pairs(starts[rows.start : rows.stop + 1] - span.start, np.array(columns[span]), np.array(r[span]))


def merge(
    tiles: Sequence[Pairs], rows: range, corner: tuple[int, int], edge: int, options: PairOptions
) -> NumberedPairs:
    """These `rows` of tiles that stand side by side from `corner` on: by row and column, or each row's best first."""
    starts = np.sum([pairs.starts for pairs in tiles], axis=0)
    if not starts[-1]:
        return NO_PAIRS
    b, r, places = np.empty(starts[-1], np.uint32), np.empty(starts[-1], np.float32), starts[:-1].copy()
    for index, pairs in enumerate(tiles):
        interleave(*pairs, corner[1] + index * edge, places, b, r)
    if options.top:
        best = Best(len(rows), min(options.top, int(np.diff(starts).max())), options.absolute)
        best.offer(np.repeat(np.arange(len(rows)), np.diff(starts)), b, r)
        starts, columns, r = best.result()
        b = columns.astype(np.uint32)
    return NumberedPairs(
        np.repeat(np.arange(corner[0] + rows.start, corner[0] + rows.stop, dtype=np.uint32), np.diff(starts)), b, r
    )


def merge_whole(tiles: Sequence[Tile], corner: tuple[int, int], edge: int, options: PairOptions) -> NumberedPairs:
    return merge([tile.pairs for tile in tiles], range(len(tiles[0].pairs.starts) - 1), corner, edge, options)


def count_varying(bands: Sequence[Outline]) -> tuple[int, int]:
    """Among all the rows, and all the columns, which the first band meets."""
    return sum(band.varying[0] for band in bands), bands[0].varying[1]


def plain_tests(varying: tuple[int, int], samples: int, alone: bool, options: PairOptions) -> Tests:
    rows, columns = varying
    return Tests(samples, rows * (rows - 1) // 2 if alone else rows * columns, options.absolute)


def with_scores(tally: Tally, batch: NumberedPairs, options: PairOptions) -> Tally:
    return tallied(tally, batch.r, options.absolute)


def with_genes(linked: Sequence[NDArray[np.uint32]], batch: NumberedPairs) -> list[NDArray[np.uint32]]:
    """The rows, and the columns, that are in some pair."""
    return [np.union1d(known, side) for known, side in zip(linked, batch[:2], strict=True)]


def with_p_values(batch: NumberedPairs, tests: Tests | None) -> Columns:
    return batch if tests is None else [*batch, *tests(batch.r)]


def as_matrix(tile: Tile) -> NDArray[np.float32]:
    return tile.pairs.r.reshape(len(tile.pairs.starts) - 1, -1)
