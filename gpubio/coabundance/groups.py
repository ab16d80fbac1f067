"""Groups of co-abundant genes: the public function, its result, and the files that it is written to."""

import logging
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING, Any

import dask.config
import numpy as np

from gpubio import display
from gpubio.coabundance.canopies import Canopies, Clustering, Rules
from gpubio.coabundance.reading import read_table
from gpubio.coabundance.tables import Table
from gpubio.coabundance.tiles import Method
from gpubio.graph.checkpoint import Steps
from gpubio.graph.work import DeviceChoice, Placement
from gpubio.io.files.delimited import line, separator_of
from gpubio.io.files.output import check_outputs, open_output
from gpubio.io.files.source import PathLike

if TYPE_CHECKING:
    import pandas as pd

log = logging.getLogger(__name__)
_SUMMARY = ("group", "genes", "samples_present", "mean_abundance", "median_r", "nearest_gene")


class Groups:
    """Co-abundance groups, largest first. A gene is in one at most."""

    def __init__(self, table: Table, canopies: Canopies) -> None:
        centre, gene, r = canopies.members
        centres, first, sizes = np.unique(centre, return_index=True, return_counts=True)
        order = np.lexsort((gene[first], -sizes))
        number = np.argsort(order)[np.searchsorted(centres, centre)]
        by_group = np.argsort(number, kind="stable")
        self._names = [f"CAG{index + 1:0{len(str(len(order)))}}" for index in range(len(order))]
        self._number, self._r = number[by_group], r[by_group]
        self._genes = [table.genes[row] for row in gene[by_group].tolist()]
        self._sizes, self._profiles, self._samples = sizes[order], canopies.centres[centres[order]], table.samples
        self._inputs = table._files

    def __len__(self) -> int:
        return len(self._names)

    def __repr__(self) -> str:
        return f"<Groups: {len(self):,} groups of {len(self._genes):,} genes>"

    def _repr_html_(self) -> str:
        facts = {"groups": len(self), "genes in them": len(self._genes), "samples": len(self._samples)}
        largest = zip(*self._summary(display.MAX_ROWS), strict=True)
        return display.card("Co-abundance groups, largest first", facts, dict(zip(_SUMMARY, largest, strict=False)))

    @property
    def genes(self) -> "pd.DataFrame":
        """Each grouped gene's ``group``, name, and ``r`` with the group's profile."""
        import pandas as pd

        groups = pd.Categorical.from_codes(self._number, self._names)
        return pd.DataFrame({"group": groups, "gene": self._genes, "r": self._r})

    @property
    def profiles(self) -> "pd.DataFrame":
        """Each group's abundance in each sample."""
        import pandas as pd

        return pd.DataFrame(self._profiles, pd.Index(self._names, name="group"), pd.Index(self._samples, name="sample"))

    @property
    def summary(self) -> "pd.DataFrame":
        """Each group's size, the samples that have it, its mean abundance, its median r, and its nearest gene."""
        import pandas as pd

        return pd.DataFrame(self._summary(), columns=_SUMMARY).set_index("group")

    def _summary(self, most: int | None = None) -> list[tuple[Any, ...]]:
        rows, ends = [], np.cumsum(self._sizes).tolist()
        groups = zip(self._names, self._sizes.tolist(), ends, self._profiles, strict=True)
        for name, size, end, profile in islice(groups, most):
            r = self._r[end - size : end]
            nearest = self._genes[end - size + int(r.argmax())]
            rows.append((name, size, int((profile > 0).sum()), float(profile.mean()), float(np.median(r)), nearest))
        return rows

    def write(
        self, path: PathLike, *, profiles: PathLike | None = None, summary: PathLike | None = None, canopy: bool = False
    ) -> None:
        """Write `genes`, and the other tables if they are given paths: as TSV, or as CSV if the suffix says so.

        With `canopy`, genes and profiles have canopy's layout: no headers, and no column of r.
        """
        check_outputs([path, profiles, summary], self._inputs)
        columns = [[self._names[number] for number in self._number.tolist()], self._genes, self._r.tolist()]
        abundances = ((name, *profile.tolist()) for name, profile in zip(self._names, self._profiles, strict=True))
        tables: list[tuple[PathLike | None, Sequence[str], Iterable[Sequence[Any]]]] = [
            (path, () if canopy else ("group", "gene", "r"), zip(*columns[: 3 - canopy], strict=True)),
            (profiles, () if canopy else ("group", *self._samples), abundances),
            (summary, _SUMMARY, self._summary() if summary else ()),
        ]
        with ExitStack() as stack:
            for target, header, rows in tables:
                if target is not None:
                    stream, separator = stack.enter_context(open_output(target)), separator_of(target)
                    stream.writelines(line(row, separator) for row in [header] if header)
                    stream.writelines(line(row, separator) for row in rows)
                    stream.flush()  # so that none appears unless all can


@dataclass(frozen=True)
class GroupSearch:
    """Groups that are yet to be found. Each step's graph depends on the step before, so this is not one graph."""

    _table: Table
    _rules: Rules
    _placement: Placement

    def __repr__(self) -> str:
        return f"<Groups, not computed: of {len(self._table):,} genes>"

    def _repr_html_(self) -> str:
        rules = {name.replace("_", " "): value for name, value in vars(self._rules).items()}
        facts = {"source": self._table._source["name"], "genes": len(self._table)}
        return display.card("Co-abundance groups, not yet computed", facts | rules)

    def compute(self, **settings: Any) -> Groups:
        """Run the search. `settings` are Dask's, such as ``scheduler`` and ``num_workers``."""
        with dask.config.set(settings):
            return find_groups(self._table, self._rules, self._placement, Steps())


def species(
    table: Any,
    *,
    method: Method = "pearson",
    threshold: float = 0.9,
    merge: float | None = None,
    recruit: float | None = None,
    min_genes: int = 2,
    root_check: bool = True,
    max_top_share: float = 0.9,
    device: DeviceChoice = "auto",
    workers: Sequence[str] | None = None,
) -> GroupSearch:
    """Group genes whose abundances rise and fall together. In a gene catalogue, the large groups are species.

    Parameters
    ----------
    table, method, device, workers
        As for `correlate`.
    threshold
        The least r between a gene and its group's profile.
    merge
        Groups whose profiles are this correlated become one. By default, `threshold`.
    recruit
        A gene with no group, or with one of under ten genes, joins a much larger one if their r reaches this.
        By default it is 0.1 below `threshold`.
    min_genes
        Smaller groups are dropped.
    root_check
        Also ask that square roots be correlated, within 0.05 of the threshold, so that one abundant sample cannot
        tie genes together. It applies to Pearson's r on tables that are not transformed.
    max_top_share
        Leave out genes with more of their signal than this in three samples. Those seen in under three always are.

    Returns
    -------
    A search whose ``compute()`` gives `Groups`, with the tables ``genes``, ``profiles`` and ``summary``.

    Examples
    --------
    >>> a, b = np.array([9, 0, 4, 7, 0, 5, 8, 6]), np.array([0, 8, 5, 0, 9, 6, 0, 7])
    >>> gpubio.species([a, 2 * b, 3 * a, b, 2 * a]).compute().summary.genes.to_dict()
    {'CAG1': 3, 'CAG2': 2}
    """
    others = {"method": method, "min_genes": min_genes, "root_check": root_check, "max_top_share": max_top_share}
    rules, placement = Rules.of(threshold, merge, recruit, **others), Placement(device, workers)
    return GroupSearch(read_table(table), rules, placement)


def find_groups(table: Table, rules: Rules, placement: Placement, steps: Steps) -> Groups:
    canopies = Clustering(table, rules, placement, steps).run()
    groups = Groups(table, canopies)
    if left_out := len(table) - canopies.eligible:
        log.info(f"left out as constant, or as seen in too few samples: {left_out:,} of {len(table):,} genes")
    log.info(f"found {len(groups):,} group{'s' * (len(groups) != 1)}, with {len(canopies.members.r):,} genes")
    return groups
