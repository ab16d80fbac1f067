"""Cuts all pairs of two sets into square tiles."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from gpubio.runtime.threads import parallelism

_TILES_PER_THREAD = 5
_MOST_TILES = 40_000


@dataclass(frozen=True)
class Grid:
    """Tiles of side `edge` over a matrix of `shape`, or over its upper `triangle`."""

    shape: tuple[int, int]
    edge: int
    triangle: bool

    @property
    def blocks(self) -> tuple[int, int]:
        """How many blocks the rows and the columns are cut into."""
        return -(-self.shape[0] // self.edge), -(-self.shape[1] // self.edge)

    def __len__(self) -> int:
        return self.blocks[0] * (self.blocks[1] + self.triangle) // (1 + self.triangle)

    def __iter__(self) -> Iterator[tuple[int, int]]:
        return ((i, j) for i in range(self.blocks[0]) for j in self.partners(i))

    def span(self, axis: int, block: int) -> range:
        """The rows (axis 0) or columns (axis 1) of a block."""
        return range(block * self.edge, min((block + 1) * self.edge, self.shape[axis]))

    def partners(self, i: int) -> range:
        """The blocks of columns that the rows of block `i` meet."""
        return range(i if self.triangle else 0, self.blocks[1])

    def pairs(self, i: int, j: int) -> float:
        """About how many pairs a tile computes."""
        return len(self.span(0, i)) * len(self.span(1, j)) / (1 + (self.triangle and i == j))

    def halved(self, smallest: int, fits: Callable[[int], bool] = lambda edge: True) -> "Grid":
        """With the edge halved, but not below `smallest`, until it `fits` and each thread has several tiles."""
        grid, wanted = self, _TILES_PER_THREAD * parallelism()
        while grid.edge // 2 >= smallest and not (len(grid) >= wanted and fits(grid.edge)):
            if len(finer := replace(grid, edge=grid.edge // 2)) > _MOST_TILES:
                break
            grid = finer
        return grid
