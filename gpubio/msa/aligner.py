"""The stages that every way of aligning has. A plan knows only roughly how large a family is, so it asks for a number
of parts of each stage, and the aligner, which has the family, decides what is in them."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpubio.phylo.trees import Tree

if TYPE_CHECKING:
    from gpubio_kernels.gpu.device import Device


class Guides(NamedTuple):
    tree: Tree
    details: Any  # what the merges need


class Placed(NamedTuple):
    columns: NDArray[np.int32]  # of each residue of the family
    order: NDArray[np.int64]  # of the sequences, with similar ones together


class Aligner(ABC):
    """Each stage takes the results of all parts of earlier ones. What it gives does not depend on their number."""

    @abstractmethod
    def compare(self, device: "Device | None", part: int, parts: int) -> Any:
        """Similarities of pairs."""

    def arrange(self, compared: Sequence[Any]) -> Any:
        """Which pairs a second round needs."""
        return None

    def compare_neighbours(self, device: "Device | None", arranged: Any, part: int, parts: int) -> Any:
        return None

    @abstractmethod
    def guides(self, compared: Sequence[Any], neighbours: Sequence[Any]) -> Guides: ...

    def merge_subtrees(self, guides: Guides, trunk: int, trunks: int, part: int, parts: int) -> Any:
        """Merges that do not depend on each other."""
        return None

    @abstractmethod
    def merge_trunk(self, guides: Guides, subtrees: Sequence[Any], trunk: int, trunks: int) -> Any:
        """The other merges. If there are several alignments to make, each of `trunks` makes some."""

    @abstractmethod
    def finish(self, guides: Guides, trunks: Sequence[Any]) -> Placed: ...
