"""Reported hits and domains as data frames, with the same columns for hmmsearch and hmmscan."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from gpubio.errors import import_extra
from gpubio.io.files import delimited
from gpubio.io.files.output import format_suffix
from gpubio.io.files.source import PathLike
from gpubio.search.formats.alignments import lines_of
from gpubio.search.ranking import Ranking

if TYPE_CHECKING:
    import pandas as pd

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
_ALIGNED = {"aligned_profile": "profile", "aligned_sequence": "sequence", "posterior": "posterior"}

HIT_COLUMNS = (*_NAMES, *_HIT_NUMBERS, *_BEST, *_DESCRIPTIONS)


def domain_columns(alignments: bool) -> tuple[str, ...]:
    return (*_NAMES, *_DOMAIN_NUMBERS, *_WHOLE, *_DESCRIPTIONS, *(_ALIGNED if alignments else ()))


def hit_frame(ranking: Ranking) -> "pd.DataFrame":
    chosen = np.flatnonzero(ranking.hits["reported"])
    columns = {name: ranking.hits[name][chosen] for name in _HIT_NUMBERS}
    columns |= {name: ranking.domains[source][ranking.hits["best_domain"][chosen]] for name, source in _BEST.items()}
    return _frame(_labels(ranking, chosen) | columns, HIT_COLUMNS)


def domain_frame(ranking: Ranking, alignments: bool) -> "pd.DataFrame":
    chosen = np.flatnonzero(ranking.domains["reported"])
    hits = ranking.domains["hit"][chosen]
    columns: dict[str, Any] = {name: ranking.domains[name][chosen] for name in _DOMAIN_NUMBERS}
    columns |= {name: ranking.hits[source][hits] for name, source in _WHOLE.items()}
    if alignments:
        lines = list(lines_of(ranking, chosen))
        columns |= {name: [getattr(each, source) for each in lines] for name, source in _ALIGNED.items()}
    return _frame(_labels(ranking, hits) | columns, domain_columns(alignments))


def check_format(path: PathLike) -> None:
    """Fail early if the format that `path` names needs something that is not installed."""
    if format_suffix(path) == ".parquet":
        import_extra("pyarrow", "parquet", "Parquet output")


def write_frame(frame: "pd.DataFrame", path: PathLike, stream: Any) -> None:
    """Write Parquet or CSV if the suffix of `path` says so, and otherwise TSV."""
    if format_suffix(path) == ".parquet":
        frame.to_parquet(stream, index=False)
    else:
        delimited.write_frame(frame, stream, delimited.separator_of(path), digits=6)


def _labels(ranking: Ranking, hits: NDArray[np.intp]) -> dict[str, Any]:
    profiles = [ranking.profiles[number] for number in ranking.hits["profile"][hits].tolist()]
    sequences = [ranking.sequences[number] for number in ranking.hits["sequence"][hits].tolist()]
    labels: dict[str, Any] = {"accession": [named.accession for named in profiles]}
    for side, items in (("profile", profiles), ("sequence", sequences)):
        labels[side], labels[f"{side}_description"] = (
            [named.name for named in items],
            [named.description for named in items],
        )
        labels[f"{side}_length"] = np.array([named.length for named in items], np.int64)
    return labels


def _frame(columns: dict[str, Any], order: tuple[str, ...]) -> "pd.DataFrame":
    import pandas as pd

    return pd.DataFrame(
        {name: pd.Series(columns[name], dtype=str if isinstance(columns[name], list) else None) for name in order}
    )
