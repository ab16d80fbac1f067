"""Reported hits and domains as tables, with the same columns for hmmsearch and hmmscan."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from gpubio.io.files import delimited
from gpubio.search.formats.alignments import lines_of
from gpubio.search.options import Options
from gpubio.search.ranking import Ranking
from gpubio_kernels.text.printf import format_rows
from gpubio_kernels.text.strings import Strings, Text, offsets_of

if TYPE_CHECKING:
    import pandas as pd

Table = dict[str, NDArray[Any] | Strings]

_NAMES = ("profile", "accession", "profile_length", "sequence", "sequence_length")
_HIT_NUMBERS = (
    "evalue",
    "score",
    "bias",
    "included",
    "expected",
    "regions",
    "clustered",
    "overlaps",
    "envelopes",
    "domains",
    "reported_domains",
    "included_domains",
)
_BEST = {"best_evalue": "i_evalue", "best_score": "score", "best_bias": "bias"}
_WHOLE = {"sequence_evalue": "evalue", "sequence_score": "score", "sequence_bias": "bias"}
_DOMAIN_NUMBERS = (
    "number",
    "c_evalue",
    "i_evalue",
    "score",
    "bias",
    "included",
    "hmm_from",
    "hmm_to",
    "ali_from",
    "ali_to",
    "env_from",
    "env_to",
    "accuracy",
)
_DESCRIPTIONS = ("profile_description", "sequence_description")
_ALIGNED = ("aligned_profile", "aligned_sequence", "posterior")


def column_names(table: str, options: Options) -> tuple[str, ...]:
    """Those of ``"hits"`` or of ``"domains"``."""
    names = ("source",) * options.separately + _NAMES
    if table == "hits":
        return (*names, *_HIT_NUMBERS, *_BEST, *_DESCRIPTIONS)
    return (*names, *_DOMAIN_NUMBERS, *_WHOLE, *_DESCRIPTIONS, *_ALIGNED * options.alignments)


def table_of(table: str, ranking: Ranking) -> Table:
    columns: Table
    if table == "hits":
        best = ranking.hits["best_domain"][hits := np.flatnonzero(ranking.hits["reported"])]
        columns = {name: ranking.hits[name][hits] for name in _HIT_NUMBERS}
        columns |= {name: ranking.domains[source][best] for name, source in _BEST.items()}
    else:
        hits = ranking.domains["hit"][domains := np.flatnonzero(ranking.domains["reported"])]
        columns = {name: ranking.domains[name][domains] for name in _DOMAIN_NUMBERS}
        columns |= {name: ranking.hits[source][hits] for name, source in _WHOLE.items()}
        if ranking.inputs.options.alignments:
            columns.update(zip(_ALIGNED, lines_of(ranking, domains), strict=True))
    for side, own in (("profile", ranking.profiles[hits]), ("sequence", ranking.sequences[hits])):
        columns |= {side: own.names, f"{side}_description": own.descriptions, f"{side}_length": own.lengths}
    sources = Strings.of([database.name.encode(errors="replace") for database in ranking.inputs.databases])
    columns |= {"accession": ranking.profiles.accessions[hits], "source": sources[ranking.hits["database"][hits]]}
    return {name: columns[name] for name in column_names(table, ranking.inputs.options)}


def as_frame(table: Table) -> "pd.DataFrame":
    import pandas as pd

    return pd.DataFrame(
        {name: pd.Series(own.decoded(), dtype=str) if isinstance(own, Strings) else own for name, own in table.items()}
    )


def as_arrow(table: Table) -> Any:
    import pyarrow as pa

    def strings(texts: Strings) -> Any:
        return pa.LargeStringArray.from_buffers(
            len(texts), *map(pa.py_buffer, (offsets_of(texts.lengths), texts.text()))
        )

    return pa.table({name: strings(own) if isinstance(own, Strings) else own for name, own in table.items()})


def as_text(table: Table, separator: bytes) -> Text:
    """The rows, as `delimited.line` writes them with six digits."""
    fields: list[tuple[str, Any]] = []
    for column in table.values():
        if isinstance(column, Strings):
            fields.append(("%s", _cells(column, separator)))
        elif column.dtype.kind == "b":
            fields.append(("%s", Strings.of([b"False", b"True"])[column.astype(np.int64)]))
        else:
            fields.append(("%.6g", column + 0.0) if column.dtype.kind == "f" else ("%d", column))
    templates, columns = zip(*fields, strict=True)
    return format_rows(separator.decode().join(templates) + "\n", columns).text()


def _cells(texts: Strings, separator: bytes) -> Strings:
    distinct, rows = np.unique(texts.first_equal(np.zeros(len(texts), np.int64)), return_inverse=True)
    if delimited.are_plain(decoded := texts[distinct].decoded(), separator):
        return texts
    return Strings.of([delimited.text_cell(text, separator) for text in decoded])[rows]
