"""Transposes tiles. NumPy's copy is several times slower on rows whose length is a power of two."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from gpubio_kernels import vector as v
from gpubio_kernels.jit import inline, kernel
from gpubio_kernels.phylo.cpu.layout import ordinary
from gpubio_kernels.vector import Pointer
from gpubio_kernels.vector.interleave import interleave

_BLOCK = 64


def transposed(tile: NDArray[np.float32]) -> NDArray[np.float32]:
    out = np.empty(tile.shape[::-1], np.float32)
    _transpose(ordinary(tile), out, 0, *tile.shape, np.empty((2, _BLOCK, _BLOCK), np.float32))
    return out


def transposed_bands(tile: NDArray[np.float32]) -> Iterator[NDArray[np.float32]]:
    """The rows of the transpose, a few at a time while they are in cache. Each band overwrites the last."""
    tile, band = ordinary(tile), np.empty((_BLOCK, len(tile)), np.float32)
    scratch = np.empty((2, _BLOCK, _BLOCK), np.float32)
    for left in range(0, tile.shape[1], _BLOCK):
        right = min(left + _BLOCK, tile.shape[1])
        _transpose(tile, band, left, len(tile), right, scratch)
        yield band[: right - left]


def mirror_upper(square: NDArray[np.float32], band: int) -> None:
    """Fill what lies below the diagonal blocks of side `band` from what lies above them."""
    scratch = np.empty((2, _BLOCK, _BLOCK), np.float32)
    for start in range(band, len(square), band):
        _transpose(square, square[start:], start, start, min(start + band, len(square)), scratch)


@inline
def _transpose_four(source: Pointer, target: Pointer) -> None:
    a, b = interleave(v.load(source, 4), v.load(source + 2 * _BLOCK, 4))
    c, d = interleave(v.load(source + _BLOCK, 4), v.load(source + 3 * _BLOCK, 4))
    (first, second), (third, fourth) = interleave(a, c), interleave(b, d)
    v.store(target, first)
    v.store(target + _BLOCK, second)
    v.store(target + 2 * _BLOCK, third)
    v.store(target + 3 * _BLOCK, fourth)


@inline
def _copy(source: Pointer, source_stride: int, target: Pointer, target_stride: int, rows: int, columns: int) -> None:
    for row in range(rows):
        if columns == _BLOCK:
            v.store(target + row * target_stride, v.load(source + row * source_stride, _BLOCK))
        else:
            for column in range(columns):
                target[row * target_stride + column] = source[row * source_stride + column]


@kernel
def _transpose(
    tile: NDArray[np.float32], out: NDArray[np.float32], left: int, rows: int, right: int, scratch: NDArray[np.float32]
) -> None:
    """Put ``tile[:rows, left:right].T`` at the top left of `out`, through blocks whose rows share no cache set."""
    before, after = v.pointer(scratch), v.pointer(scratch) + _BLOCK * _BLOCK
    for column in range(left, right, _BLOCK):
        for row in range(0, rows, _BLOCK):
            height, width = min(_BLOCK, rows - row), min(_BLOCK, right - column)
            _copy(v.pointer(tile) + row * tile.shape[1] + column, tile.shape[1], before, _BLOCK, height, width)
            for i in range(0, _BLOCK, 4):
                for j in range(0, _BLOCK, 4):
                    _transpose_four(before + i * _BLOCK + j, after + j * _BLOCK + i)
            _copy(after, _BLOCK, v.pointer(out) + (column - left) * out.shape[1] + row, out.shape[1], width, height)
