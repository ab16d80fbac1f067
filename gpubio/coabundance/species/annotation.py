"""What other evidence says of groups: single-copy markers, and the taxonomy of their genes."""

import csv
import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from gpubio.errors import InputError, UsageError
from gpubio.io.files.source import PathLike, Source, decode
from gpubio.io.tables.layouts import LINEAGES, NAMES, TAXA

if TYPE_CHECKING:
    import pandas as pd

_NUMBER = re.compile(r"\s*-?[\d.]+(e[-+]?\d+)?\s*")
_UNKNOWN = {"", "na", "nan", "none", "unclassified", "unknown", "unassigned", "-"}


def marker_columns(genes: "pd.DataFrame", hits: Any, markers: int | None) -> "pd.DataFrame":
    """For each group of `genes`: the markers found, and as percentages of all, those and their further copies."""
    import pandas as pd

    hits = getattr(hits, "hits", hits)
    if not isinstance(hits, pd.DataFrame) or not {"profile", "sequence"} <= set(hits.columns):
        raise UsageError("hits must be the result of hmmsearch, or a table with the columns profile and sequence.")
    if "included" in hits:
        hits = hits[hits.included]
    if "score" in hits:  # a gene is a copy of one marker at most
        hits = hits.sort_values("score", ascending=False, kind="stable")
    seen = hits.profile.nunique()
    if not seen:
        raise InputError("no marker was found in any protein, so the groups' completeness cannot be told.")
    if markers is not None and markers < seen:
        raise UsageError(f"the hits are of {seen:,} markers, which is more than the {markers:,} given.")
    best = hits.drop_duplicates("sequence")
    found = genes.gene.astype(str).map(dict(zip(best.sequence.astype(str), best.profile.astype(str), strict=True)))
    if len(genes) and found.isna().all():
        raise InputError(
            f'no protein with a marker, such as "{best.sequence.iloc[0]}", has the name of a gene in a group, '
            f'such as "{genes.gene.iloc[0]}". Proteins must be named as the table\'s genes are.'
        )
    by_group, total = found.groupby(genes.group, observed=False), markers or seen
    distinct, copies = by_group.nunique(), by_group.count()
    columns = {"markers": distinct, "completeness": 100 * distinct / total}
    return pd.DataFrame(columns | {"contamination": 100 * (copies - distinct) / total})


def taxonomy_columns(genes: "pd.DataFrame", taxonomy: Any) -> "pd.DataFrame":
    """For each group of `genes`: the longest lineage that most of its classified genes share, and their share."""
    import pandas as pd

    wanted = set(names := genes.gene.astype(str).tolist())
    is_file, example = isinstance(taxonomy, str | os.PathLike), None
    lineages = {}
    for gene, cells in _rows_of_file(taxonomy) if is_file else _rows_of_object(taxonomy):
        example = gene
        if gene in wanted:
            lineages[gene] = _lineage(cells)
    if names and not lineages:
        raise InputError(
            f'{taxonomy if is_file else "the taxonomy"}: none of its genes, such as "{example}", is in a group, as '
            f'"{names[0]}" is. Each row needs a gene, named as in the table, and then its lineage.'
        )
    tallies = [Counter[tuple[str, ...]]() for _ in genes.group.cat.categories]
    for group, gene in zip(genes.group.cat.codes.tolist(), names, strict=True):
        if lineage := lineages.get(gene):
            tallies[group][lineage] += 1
    columns = ["taxonomy", "taxonomy_support", "genes_classified"]
    return pd.DataFrame(list(map(_consensus, tallies)), genes.group.cat.categories, columns)


def _lineage(cells: Sequence[Any]) -> tuple[str, ...]:
    """Its ranks, as far as they are known."""
    ranks = [rank.strip() for cell in cells for rank in str(cell).replace("|", ";").split(";")]
    known = [rank.lower() not in _UNKNOWN and rank != "<NA>" and not rank.endswith("__") for rank in ranks]
    return tuple(ranks[: [*known, False].index(False)])


def _consensus(tally: Counter[tuple[str, ...]]) -> tuple[str, float, int]:
    total, shared, support = tally.total(), tuple[str, ...](), np.nan
    while True:
        longer = Counter[tuple[str, ...]]()
        for lineage, count in tally.items():
            if len(lineage) > len(shared) and lineage[: len(shared)] == shared:
                longer[lineage[: len(shared) + 1]] += count
        if not longer or 2 * (best := longer.most_common(1)[0])[1] <= total:
            return ";".join(shared), support, total
        shared, support = best[0], best[1] / total


def _lineage_columns(headings: Sequence[Any]) -> list[int]:
    """The column that is headed as a lineage, or else those that are headed as ranks, if any."""
    names = [str(heading).strip() for heading in headings]
    whole = [at for at, name in enumerate(names) if LINEAGES.fullmatch(name)]
    return whole[:1] or [at for at, name in enumerate(names) if TAXA.fullmatch(name)]


def _lineage_cells(cells: Sequence[Any], columns: list[int]) -> list[Any]:
    """Without known headings: the cell that has ranks between semicolons, or else all that are no IDs or scores."""
    if columns:
        return [cells[at] for at in columns if at < len(cells)]
    texts = [str(cell) for cell in cells]
    return [text for text in texts if ";" in text][:1] or [x for x in texts if not _NUMBER.fullmatch(x)] or texts[:1]


def _rows_of_object(taxonomy: Any) -> Iterator[tuple[str, Sequence[Any]]]:
    if hasattr(taxonomy, "itertuples"):
        if taxonomy.index.name is None and taxonomy.shape[1] > 1 and NAMES.fullmatch(str(taxonomy.columns[0])):
            taxonomy = taxonomy.set_index(taxonomy.columns[0]) if taxonomy.index.dtype.kind in "iu" else taxonomy
        columns = _lineage_columns(taxonomy.columns)
        return ((str(gene), _lineage_cells(cells, columns)) for gene, *cells in taxonomy.itertuples())
    if not isinstance(taxonomy, Mapping) and not hasattr(taxonomy, "items"):
        raise UsageError(f"the taxonomy must be a file, a mapping or a data frame, not a {type(taxonomy).__name__}.")
    return ((str(gene), ranks if isinstance(ranks, list | tuple) else [ranks]) for gene, ranks in taxonomy.items())


def _rows_of_file(path: PathLike) -> Iterator[tuple[str, Sequence[Any]]]:
    with Source(path) as source:
        rows = csv.reader(map(decode, source.lines()), delimiter="\t" if b"\t" in source.first_line() else ",")
        columns = None
        try:
            for cells in filter(None, rows):
                if columns is None:
                    # MMseqs2 has no header, but gives each gene's rank, which is one of those words.
                    columns = [] if any(map(_NUMBER.fullmatch, cells[1:])) else _lineage_columns(cells[1:])
                yield cells[0].strip(), _lineage_cells(cells[1:], columns)
        except csv.Error as error:
            raise InputError.at(source.name, rows.line_num, f"{error}.") from error
