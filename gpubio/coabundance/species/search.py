"""A search for species as a Dask collection."""

import functools
import logging
import os
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from gpubio import display
from gpubio.coabundance.abundances import Abundances
from gpubio.coabundance.cells import InResult
from gpubio.coabundance.options import PairOptions, SpeciesOptions
from gpubio.coabundance.significance import warn_of_chance
from gpubio.coabundance.species.plan import plan_species
from gpubio.coabundance.species.results import Groups, grouping_of
from gpubio.coabundance.species.writing import GroupFiles
from gpubio.graph.lazy import Lazy, plan_of, then
from gpubio.graph.nodes import DataNode, Graph, Key, Task, TaskRef
from gpubio.graph.postponed import planned_later
from gpubio.graph.resume import Checkpoint, resuming
from gpubio.graph.tasks import file_task
from gpubio.graph.work import Placement
from gpubio.io.files.paths import PathLike, expanded
from gpubio.io.files.source import Source

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class UnreadTable:
    """One whose genes are not known until it is computed, which happens once, when the search is."""

    read: Callable[[], Abundances]

    @functools.cached_property
    def table(self) -> Abundances:
        return self.read()


@dataclass(frozen=True)
class Recipe:
    """What is needed to plan a search again, with a checkpoint."""

    source: Abundances | UnreadTable
    options: SpeciesOptions
    placement: Placement
    steps: tuple[tuple[Callable[..., Groups], tuple[Any, ...]], ...] = ()  # methods of `Groups`, with their arguments
    inputs: tuple[PathLike, ...] = ()  # besides the table's
    found: tuple[Graph, Key] | None = None  # if the groups have been persisted

    @property
    def table(self) -> Abundances:
        return self.source.table if isinstance(self.source, UnreadTable) else self.source

    def plan(self, saved: Checkpoint | None = None) -> Lazy[Groups]:
        graph, key = self.found or plan_species(self.table, self.options, self.placement, saved)
        graph = dict(graph)
        for method, arguments in self.steps:
            name, nodes = f"{method.__name__.strip('_')}-{os.urandom(16).hex()}", []
            for argument in arguments:
                more, node = plan_of(argument) if isinstance(argument, Lazy) else ({}, DataNode(None, argument))
                graph |= more
                nodes.append(node)
            if method is _with_taxonomy_file:
                graph[name] = file_task(name, arguments[0], method, TaskRef(key))
            else:
                graph[name] = Task(name, method, TaskRef(key), *nodes)
            key = name
        return Lazy(graph, key)


def _with_taxonomy_file(path: str, groups: Groups) -> Groups:
    return groups.with_taxonomy(path)


class GroupSearch(Lazy[Groups]):
    """Groups that are yet to be found. ``compute()`` gives `Groups`.

    It has their methods. Those that give groups stay lazy. The tables, and what else needs them, compute it, once.
    """

    def __init__(self, recipe: Recipe) -> None:
        self._recipe = recipe
        if waits_for_table(self):
            super().__init__(*planned_later("groups", recipe.plan))
        else:
            graph, value = plan_of(recipe.plan())
            super().__init__(graph, value.key)

    def __repr__(self) -> str:
        of = "a lazy table" if waits_for_table(self) else f"{len(self._recipe.table):,} genes"
        return f"<Groups, not computed: of {of}>"

    def _repr_html_(self) -> str:
        options = {name.replace("_", " "): value for name, value in vars(self._recipe.options).items()}
        table = None if waits_for_table(self) else self._recipe.table
        facts = {} if table is None else {"source": table.name, "genes": len(table)}
        return display.card("Co-abundance groups, not yet computed", facts | options)

    def __dask_postpersist__(self) -> tuple[Callable[..., "GroupSearch"], tuple[()]]:
        def rebuild(graph: Graph, *, rename: dict[Key, Key] | None = None) -> GroupSearch:
            key = self.__dask_keys__()[0]
            return GroupSearch(replace(self._recipe, steps=(), found=(graph, (rename or {}).get(key, key))))

        return rebuild, ()

    def compute(self, **options: Any) -> Groups:
        """Run the search. The `options` are those of ``dask.compute``."""
        return _reported(super().compute(**options), self._recipe.options)

    def _followed_by(
        self, method: Callable[..., Groups], *arguments: Any, inputs: tuple[PathLike, ...] = ()
    ) -> "GroupSearch":
        recipe = self._recipe
        return GroupSearch(replace(recipe, steps=(*recipe.steps, (method, arguments)), inputs=recipe.inputs + inputs))

    def head(self, n: int = 5) -> "GroupSearch":
        """As `Groups.head`."""
        return self._followed_by(Groups.head, n)

    def query(self, expression: str) -> "GroupSearch":
        """As `Groups.query`."""
        return self._followed_by(Groups.query, expression)

    def with_markers(self, hits: Any, markers: int | None = None) -> "GroupSearch":
        """As `Groups.with_markers`. A search that is not computed yet becomes part of the same job."""
        return self._followed_by(
            Groups.with_markers, hits.hits if isinstance(hits, Lazy) and hasattr(hits, "hits") else hits, markers
        )

    def with_taxonomy(self, taxonomy: Any) -> "GroupSearch":
        """As `Groups.with_taxonomy`."""
        if not isinstance(taxonomy, str | os.PathLike):
            return self._followed_by(Groups.with_taxonomy, taxonomy)
        with Source(taxonomy):  # so that one that cannot be read is refused before any work
            pass
        is_local = os.path.exists(path := expanded(taxonomy))  # noqa: PTH110
        path = os.path.abspath(path) if is_local else os.fspath(taxonomy)  # noqa: PTH100
        return self._followed_by(_with_taxonomy_file if is_local else Groups.with_taxonomy, path, inputs=(taxonomy,))

    def write(
        self,
        path: PathLike,
        *,
        profiles: PathLike | None = None,
        summary: PathLike | None = None,
        classes: PathLike | None = None,
        abundance: PathLike | None = None,
        canopy: bool = False,
    ) -> Groups:
        """Find the groups, write them as `Groups.write` does, and return them. After a kill, the same call resumes."""
        recipe, others = (
            self._recipe,
            {"profiles": profiles, "summary": summary, "classes": classes, "abundance": abundance},
        )
        GroupFiles.of({"genes": path, **others}, canopy, [*recipe.table.inputs, *recipe.inputs])
        job = "species", recipe.table.lasting_identity(), recipe.options
        with resuming(path, *job, repeatable=not recipe.table.is_foreign) as saved:
            if "_groups" not in self.__dict__:
                self._groups = _reported(recipe.plan(saved).compute(), recipe.options)
            self._groups.write(path, canopy=canopy, **others)
        return self._groups

    @functools.cached_property
    def _groups(self) -> Groups:
        return self.compute()

    def __bool__(self) -> bool:
        return True

    def __len__(self) -> int:
        return len(self._groups)

    def __iter__(self) -> Iterator[str]:
        return iter(self._groups)

    def __getitem__(self, group: str) -> "pd.DataFrame":
        return self._groups[group]

    def group_of(self, gene: Hashable) -> str | None:
        """As `Groups.group_of`."""
        return self._groups.group_of(gene)

    def to_xarray(self) -> "xr.Dataset":
        """As `Groups.to_xarray`."""
        return self._groups.to_xarray()

    genes = property(lambda self: self._groups.genes, doc="As `Groups.genes`.")
    classes = property(lambda self: self._groups.classes, doc="As `Groups.classes`.")
    profiles = property(lambda self: self._groups.profiles, doc="As `Groups.profiles`.")
    abundance = property(lambda self: self._groups.abundance, doc="As `Groups.abundance`.")
    summary = property(lambda self: self._groups.summary, doc="As `Groups.summary`.")


def waits_for_table(search: GroupSearch) -> bool:
    return isinstance(search._recipe.source, UnreadTable)


def profiles_of(search: GroupSearch) -> Abundances:
    """The groups' profiles, as a table that tasks can read once they are found."""
    graph, key = then(search, "profiles", getattr, "profiles")
    table = search._recipe.table
    samples, source = table.names("sample"), {"name": "the groups' profiles"}
    names = {"sample": samples, "gene": []}.__getitem__
    return Abundances(
        (1, len(samples)), source, str(key), InResult(key), names, graph=graph, is_foreign=table.is_foreign
    )


def _reported(groups: Groups, options: SpeciesOptions) -> Groups:
    found = grouping_of(groups)
    left_out, genes = found.left_out
    warn_of_chance(PairOptions(threshold=options.threshold), len(found.samples), (genes - left_out) ** 2 // 2, 10)
    if left_out:
        log.info(f"left out as constant, or as seen in too few samples: {left_out:,} of {genes:,} genes")
    log.info(f"found {len(groups):,} group{'s' * (len(groups) != 1)}, with {len(found.r):,} genes")
    return groups
