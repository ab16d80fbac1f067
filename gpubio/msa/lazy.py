"""An alignment that is still to be computed."""

import operator
from collections.abc import Callable, ItemsView, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from gpubio.graph.lazy import Lazy, compute_in_turn, plan_of, then
from gpubio.graph.nodes import DataNode, Graph, Key, Task, needed_for, parts_of
from gpubio.graph.tokens import digest
from gpubio.graph.work import Work
from gpubio.io.files.output import check_outputs
from gpubio.io.files.source import PathLike
from gpubio.io.sequences.alignment_writers import alignment_format
from gpubio.msa.inputs import Size
from gpubio.msa.options import AlignmentFormat
from gpubio.msa.results import MultipleAlignment, is_one_row, split_key
from gpubio.msa.writing import write_in_parts
from gpubio.phylo.selection import positions
from gpubio.phylo.trees import require_newick

if TYPE_CHECKING:
    from Bio.Align import MultipleSeqAlignment

Outline = tuple[tuple[str, ...], str]  # the names and the alphabet
Writer = Callable[[PathLike, str, PathLike | None, bool], None]  # takes the path, the format, a tree's path, and force


class LazyAlignment(Lazy[MultipleAlignment]):
    """What `align` and `add_to_alignment` return. Each method computes it anew: ``compute()`` it to use it twice.

    It is sliced as a `MultipleAlignment` is, and stays lazy.
    """

    __iter__ = None  # or Python would iterate by indexing, without end

    def __init__(
        self,
        graph: Graph,
        key: Key,
        outline: Lazy[Outline],
        size: Size,
        inputs: list[PathLike],
        writer: Writer | None = None,
        in_order: bool = True,
    ) -> None:
        super().__init__(graph, key)
        self._planned_outline, self._inputs, self._writer, self._in_order = outline, inputs, writer, in_order
        self._size = size

    @cached_property
    def _outline(self) -> Outline:
        """Reading it is a part of planning what follows, so it stays off the scheduler unless it takes real work."""
        graph, outline = plan_of(self._planned_outline)
        steps = needed_for(graph, outline.key)
        are_own = all(isinstance(graph[key], Task | DataNode) for key in steps)
        if not are_own or any(isinstance(part, Work) for key in steps for part in parts_of(graph[key])):
            return self._planned_outline.compute()
        return compute_in_turn(graph, outline.key)

    @property
    def names(self) -> tuple[str, ...]:
        """In the order of the input, which is read for them. Nothing is aligned."""
        return self._outline[0]

    @property
    def alphabet(self) -> str:
        """``"protein"``, ``"DNA"`` or ``"RNA"``."""
        return self._outline[1]

    @property
    def columns_estimate(self) -> int:
        """About how long a sequence is, for planning what follows."""
        return max(self._size.length, 1)

    def __getitem__(self, key: Any) -> Any:
        rows, columns = split_key(key)
        picked = (_Picked(rows), _Picked(columns))
        graph, last = then(self, "slice", _sliced, *picked)
        if is_one_row(rows):
            return Lazy(graph, last)
        if self._in_order or (isinstance(rows, slice) and rows == slice(None)):
            outline = then(self._planned_outline, "names", _sliced_outline, picked[0])
        else:  # which rows they are depends on the tree
            outline = then(Lazy(graph, last), "names", outline_of)
        return LazyAlignment(graph, last, Lazy(*outline), self._size, self._inputs, in_order=self._in_order)

    def head(self, n: int = 5) -> "LazyAlignment":
        """The first rows, with all the columns."""
        head: LazyAlignment = self[:n]
        return head

    def items(self) -> ItemsView[str, str]:
        return self.compute().items()

    def write(
        self,
        path: PathLike,
        format: AlignmentFormat | None = None,
        *,
        guide_tree: PathLike | None = None,
        force: bool = False,
    ) -> None:
        """Compute it and write it. If this is killed, the same call goes on from what was finished.

        Parameters
        ----------
        format
            By default the suffix names it.
        guide_tree
            A Newick file to write as well.
        force
            Start again, whatever a killed call has left.
        """
        check_outputs([path, guide_tree], self._inputs)
        form = alignment_format(path, format)
        if guide_tree is not None:
            require_newick(guide_tree)
        if self._writer:
            self._writer(path, form, guide_tree, force)
        else:
            write_in_parts(*plan_of(self), self._size, path, form, guide_tree)

    def to_biopython(self) -> "MultipleSeqAlignment":
        return self.compute().to_biopython()

    def _with_graph(self, graph: Mapping[Key, Any], *, rename: Mapping[Key, Key] | None = None) -> Self:
        twin: Any = super()._with_graph(graph, rename=rename)
        twin._writer = None  # which would plan it again
        return twin


class _Picked:
    """An index whose repr is complete, however long it is."""

    def __init__(self, key: Any) -> None:
        self.key = key

    def __repr__(self) -> str:
        return digest(self.key.tolist() if hasattr(self.key, "tolist") else self.key)


def planned_outline(lazy: LazyAlignment) -> tuple[Lazy[Outline], bool]:
    """Its names and alphabet, which need no aligning; and whether its rows will be in that order."""
    return lazy._planned_outline, lazy._in_order


def outline_of(value: Any) -> Outline:
    return operator.attrgetter("names", "alphabet")(value)


def _sliced(aligned: MultipleAlignment, rows: _Picked, columns: _Picked) -> Any:
    return aligned[rows.key, columns.key]


def _sliced_outline(outline: Outline, rows: _Picked) -> Outline:
    return tuple(outline[0][n] for n in positions(rows.key, outline[0], "row")), outline[1]
