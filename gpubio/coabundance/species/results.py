"""Groups of co-abundant genes, once they are found."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpubio import display
from gpubio.coabundance.abundances import Names
from gpubio.coabundance.species.annotation import marker_columns, taxonomy_columns
from gpubio.coabundance.species.membership import CLASSES
from gpubio.coabundance.species.writing import GroupFiles, write_groups
from gpubio.io.files.paths import PathLike

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr


class Provenance(NamedTuple):
    source: Mapping[str, str]
    parameters: Mapping[str, Any]
    inputs: Sequence[PathLike]  # which no output may replace


@dataclass(frozen=True)
class Grouping:
    """Arrays over the groups, and over their genes, which stand group after group."""

    names: list[str]
    sizes: NDArray[np.int64]
    profiles: NDArray[np.float64]
    abundance: NDArray[np.float64]
    genes: NDArray[np.object_]
    r: NDArray[np.float32]
    classes: NDArray[np.uint8]
    samples: Names
    left_out: tuple[int, int]  # the genes that were constant or in too few samples, and all the table's
    notes: Mapping[str, NDArray[Any]] = field(default_factory=dict)  # further columns of the summary

    def take(self, chosen: NDArray[np.bool_]) -> "Grouping":
        members = np.repeat(chosen, self.sizes)
        parts = {name: getattr(self, name)[chosen] for name in ("sizes", "profiles", "abundance")}
        parts |= {name: getattr(self, name)[members] for name in ("genes", "r", "classes")}
        notes = {name: column[chosen] for name, column in self.notes.items()}
        return replace(self, names=np.array(self.names, object)[chosen].tolist(), notes=notes, **parts)

    def numbers(self) -> NDArray[np.int64]:
        """Each gene's group."""
        return np.repeat(np.arange(len(self.names)), self.sizes)

    def class_names(self) -> NDArray[np.object_]:
        return np.array(CLASSES, object)[self.classes]

    def summary(self) -> dict[str, Any]:
        order, starts = np.lexsort((-self.r, self.numbers())), np.cumsum(self.sizes) - self.sizes
        middle = [self.r[order[starts + (self.sizes - side) // 2]] for side in (0, 1)]
        return {
            "group": self.names,
            "genes": self.sizes,
            "samples_present": (self.profiles > 0).sum(axis=1),
            "mean_abundance": self.profiles.mean(axis=1),
            "median_r": ((middle[0] + middle[1]) / 2).astype(np.float64),
            "nearest_gene": self.genes[order[starts]].tolist(),
            **self.notes,
        }


class Groups:
    """Co-abundance groups, largest first. A gene is in one at most."""

    def __init__(self, grouping: Grouping, provenance: Provenance) -> None:
        self._grouping, self._provenance = grouping, provenance

    def __len__(self) -> int:
        return len(self._grouping.names)

    def __iter__(self) -> Iterator[str]:
        """The groups' names."""
        return iter(self._grouping.names)

    def __repr__(self) -> str:
        return f"<Groups: {len(self):,} groups of {len(self._grouping.r):,} genes>"

    def _repr_html_(self) -> str:
        facts = {"groups": len(self), "genes in them": len(self._grouping.r), "samples": len(self._grouping.samples)}
        largest = self.head(display.MAX_ROWS)._grouping.summary()
        return display.card("Co-abundance groups, largest first", facts, largest)

    def _members(self, **columns: Any) -> "pd.DataFrame":
        import pandas as pd

        groups = pd.Categorical.from_codes(self._grouping.numbers(), self._grouping.names)
        return pd.DataFrame({"group": groups, "gene": self._grouping.genes.tolist(), **columns})

    def _by_sample(self, values: NDArray[np.float64]) -> "pd.DataFrame":
        import pandas as pd

        names, samples = self._grouping.names, self._grouping.samples
        return pd.DataFrame(values, pd.Index(names, name="group"), pd.Index(samples, name="sample"))

    @property
    def genes(self) -> "pd.DataFrame":
        """Each grouped gene's ``group``, name, and ``r`` with the group's profile."""
        return self._members(r=self._grouping.r)

    @property
    def classes(self) -> "pd.DataFrame":
        """Each grouped gene's ``group``, name, and ``class``: core, accessory or shared."""
        import pandas as pd

        return self._members(**{"class": pd.Categorical.from_codes(self._grouping.classes, CLASSES)})

    @property
    def profiles(self) -> "pd.DataFrame":
        """What each group's genes are correlated with: their upper quartile in each sample, normalised as they are."""
        return self._by_sample(self._grouping.profiles)

    @property
    def abundance(self) -> "pd.DataFrame":
        """The mean of each group's core genes in each sample, in the units that the table was read in."""
        return self._by_sample(self._grouping.abundance)

    @property
    def summary(self) -> "pd.DataFrame":
        """Each group's size, the samples that have it, its mean abundance, its median r, and its nearest gene."""
        import pandas as pd

        return pd.DataFrame(self._grouping.summary()).set_index("group")

    def __getitem__(self, group: str) -> "pd.DataFrame":
        """One group's genes, with their ``r`` and ``class``."""
        if group not in self._grouping.names:
            raise KeyError(f"there is no group {group!r}.")
        one = self._with(self._grouping.take(np.array(self._grouping.names) == group))
        return one.genes.assign(**{"class": one.classes["class"]}).drop(columns="group").set_index("gene")

    def group_of(self, gene: Hashable) -> str | None:
        """The name of a gene's group, or None if it has none."""
        found = self._grouping.numbers()[self._grouping.genes == gene]
        return self._grouping.names[found[0]] if len(found) else None

    def _with(self, grouping: Grouping) -> "Groups":
        return Groups(grouping, self._provenance)

    def head(self, n: int = 5) -> "Groups":
        """The `n` largest groups."""
        return self._with(self._grouping.take(np.arange(len(self)) < len(self._grouping.names[:n])))

    def query(self, expression: str) -> "Groups":
        """The groups of whose `summary` a pandas expression, such as ``"genes >= 500"``, is true."""
        summary = self.summary
        return self._with(self._grouping.take(summary.index.isin(summary.query(expression).index)))

    def with_markers(self, hits: Any, markers: int | None = None) -> "Groups":
        """With ``markers``, ``completeness`` and ``contamination`` in the summary.

        Parameters
        ----------
        hits
            The result of `hmmsearch` with single-copy markers, in proteins that are named as the table's genes are.
            Or any table with the columns ``profile`` and ``sequence``.
        markers
            How many markers were searched for. By default, as many as have a hit.
        """
        return self._noting(marker_columns(self._members(), _computed(hits), markers))

    def with_taxonomy(self, taxonomy: Any) -> "Groups":
        """With ``taxonomy``, ``taxonomy_support`` and ``genes_classified`` in the summary.

        `taxonomy` gives genes' lineages, with ``;`` between ranks or with a column for each. It is a file that has the
        gene first on each line, a mapping, or a data frame whose index is the genes.
        """
        return self._noting(taxonomy_columns(self._members(), _computed(taxonomy)))

    def _noting(self, columns: "pd.DataFrame") -> "Groups":
        notes = {str(name): column.to_numpy() for name, column in columns.items()}
        return self._with(replace(self._grouping, notes={**self._grouping.notes, **notes}))

    def to_xarray(self) -> "xr.Dataset":
        """``abundance`` and ``profile`` over ``(group, sample)``, the summary over ``group``, and the genes' tables."""
        import xarray as xr

        found, summary = self._grouping, self._grouping.summary()
        members = {"gene_group": np.array(found.names, object)[found.numbers()], "gene_class": found.class_names()}
        variables: dict[str, Any] = {"abundance": (("group", "sample"), found.abundance)}
        variables["profile"] = (("group", "sample"), found.profiles)
        variables |= {name: ("group", _labels(column)) for name, column in summary.items()}
        variables |= {name: ("gene", column) for name, column in (members | {"r": found.r}).items()}
        return xr.Dataset(variables, {"sample": _labels(found.samples), "gene": _labels(found.genes.tolist())})

    def write(
        self,
        path: PathLike | None,
        *,
        profiles: PathLike | None = None,
        summary: PathLike | None = None,
        classes: PathLike | None = None,
        abundance: PathLike | None = None,
        canopy: bool = False,
    ) -> None:
        """Write `genes`, and the other tables, where they are given paths: as TSV, or as CSV if the suffix says so.

        A `path` that ends in ``.zarr`` gets all of `to_xarray`, and `abundance` may end in ``.biom``.
        With `canopy`, genes and profiles have canopy's layout: no headers, and no column of r.
        """
        paths = {"genes": path, "profiles": profiles, "summary": summary, "classes": classes, "abundance": abundance}
        write_groups(self, self._grouping, self._provenance, GroupFiles.of(paths, canopy, self._provenance.inputs))


def grouping_of(groups: Groups) -> Grouping:
    return groups._grouping


def _computed(value: Any) -> Any:
    return value.compute() if hasattr(value, "__dask_graph__") else value


def _labels(values: Any) -> NDArray[Any]:
    """Text as objects, which xarray does not pad."""
    is_text = isinstance(values, list) and all(isinstance(value, str) for value in values[:1])
    return np.array(values, object if is_text else None)
