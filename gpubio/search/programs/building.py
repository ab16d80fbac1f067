"""hmmbuild: profiles from alignments, and from single sequences."""

import io
import os
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, overload

import numpy as np

from gpubio.display import card
from gpubio.errors import InputError, UsageError
from gpubio.graph.lazy import Lazy, as_lazy, then_work
from gpubio.graph.nodes import DataNode, List, Task, graph_of
from gpubio.graph.tasks import work_task
from gpubio.graph.tokens import digest
from gpubio.graph.work import Placement, Work
from gpubio.io.files.output import check_outputs, open_output
from gpubio.io.files.paths import PathLike, paths_in
from gpubio.search.programs.alignments import DELETED, ProfileAlignment, Row, letters_of, rows_of, spare_inputs
from gpubio.search.programs.inputs import AlignmentText, read_alignment_texts, stem_of

if TYPE_CHECKING:
    from pyhmmer.easel import DigitalMSA, DigitalSequence
    from pyhmmer.plan7 import HMM

MATRICES = ("BLOSUM45", "BLOSUM50", "BLOSUM62", "BLOSUM80", "BLOSUM90", "PAM30", "PAM70", "PAM120", "PAM240", "DNA1")
_CHOICES = {
    "architecture": ("fast", "hand"),
    "weighting": ("pb", "gsc", "blosum", "none", "given"),
    "prior_scheme": ("alphabet", "laplace", None),
    "score_matrix": (*MATRICES, None),
}
_RANGES = dict.fromkeys(("symfrac", "fragthresh", "wid", "eid", "window_beta"), (0, 1))
_RANGES |= dict.fromkeys(("EmL", "EmN", "EvL", "EvN", "EfL", "EfN"), (1, 2**31 - 1))
_RANGES |= {"seed": (0, 2**31 - 1), "window_length": (4, 2**31 - 1)}
_GAP_LIMITS = {"popen": 0.5, "pextend": 1}
_OPEN_RANGES = {"Eft": 1, "ere": np.inf, "esigma": np.inf, "effective_number": np.inf}


@dataclass(frozen=True)
class BuildOptions:
    """How a profile is built. These are the flags of HMMER's hmmbuild, under the names of pyhmmer's ``Builder``.

    `popen`, `pextend` and `score_matrix` are for profiles of a single sequence, where None is the alphabet's default.
    In `hmmbuild`, the first two also replace the gap probabilities that an alignment gives.
    """

    architecture: Literal["fast", "hand"] = "fast"
    symfrac: float = 0.5
    fragthresh: float = 0.5
    weighting: Literal["pb", "gsc", "blosum", "none", "given"] = "pb"
    wid: float = 0.62
    effective_number: Literal["entropy", "exp", "clust", "none"] | float = "entropy"
    ere: float | None = None
    esigma: float = 45.0
    eid: float = 0.62
    prior_scheme: Literal["alphabet", "laplace"] | None = "alphabet"
    popen: float | None = None
    pextend: float | None = None
    score_matrix: str | None = None
    EmL: int = 200
    EmN: int = 200
    EvL: int = 200
    EvN: int = 200
    EfL: int = 100
    EfN: int = 200
    Eft: float = 0.04
    seed: int = 42
    window_length: int | None = None
    window_beta: float | None = None

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            named = name == "effective_number" and isinstance(value, str)
            choices = ("entropy", "exp", "clust", "none") if named else _CHOICES.get(name)
            if choices and value not in choices:
                raise UsageError(f"{name} must be one of {', '.join(map(str, choices))}, not {value!r}.")
            if choices or value is None:
                continue
            if name in _RANGES and not _RANGES[name][0] <= value <= _RANGES[name][1]:
                raise UsageError(f"{name} must be from {_RANGES[name][0]} to {_RANGES[name][1]}, not {value}.")
            if name in _GAP_LIMITS and not 0 <= value < _GAP_LIMITS[name]:
                raise UsageError(f"{name} must be 0 or more and below {_GAP_LIMITS[name]}, not {value}.")
            if name in _OPEN_RANGES and not 0 < value < _OPEN_RANGES[name]:
                raise UsageError(f"{name} must be above 0 and below {_OPEN_RANGES[name]}, not {value}.")

    def _repr_html_(self) -> str:
        return card("BuildOptions", vars(self))


def build(source: "DigitalMSA | DigitalSequence", options: BuildOptions, place: str) -> "HMM":
    """A calibrated profile. An alignment is left with its weights, and its nodes and fragments marked."""
    from pyhmmer.easel import MSA
    from pyhmmer.plan7 import Background, Builder

    builder: Any = Builder(source.alphabet, **asdict(options))
    try:
        hmm: HMM = (builder.build_msa if isinstance(source, MSA) else builder.build)(
            source, Background(source.alphabet)
        )[0]
    except (ValueError, RuntimeError) as error:
        cause = "no column is a node" if "eslENORESULT" in str(error) else str(error).strip().rstrip(".")
        raise InputError(f"{place}: no profile can be built of it: {cause}.") from error
    hmm.command_line = None
    return hmm


def profile_text(hmms: Sequence["HMM"]) -> bytes:
    stream = io.BytesIO()
    for hmm in hmms:
        hmm.write(stream)
    return stream.getvalue()


class _Built(NamedTuple):
    hmm: "HMM"
    label: str  # of its alignment
    columns: int
    alignment: ProfileAlignment | None


class BuiltProfiles(Sequence["HMM"]):
    """What `hmmbuild` gives: a sequence of pyhmmer's ``HMM``, which any search takes.

    Indexing is by number, name or accession.

    Attributes
    ----------
    alignments
        With ``alignments=True``, each alignment as its profile saw it: hmmbuild's ``-O``.
    """

    def __init__(self, built: list[_Built], inputs: Sequence[str] = ()) -> None:
        self._built, self._inputs = built, inputs
        self.alignments = [each.alignment for each in built if each.alignment is not None]
        spare_inputs(self.alignments, inputs)

    def __len__(self) -> int:
        return len(self._built)

    @overload
    def __getitem__(self, index: int | str) -> "HMM": ...
    @overload
    def __getitem__(self, index: slice) -> list["HMM"]: ...
    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, str):
            for each in self._built:
                if index in (each.hmm.name, each.hmm.accession):
                    return each.hmm
            raise KeyError(f'no profile with the name or accession "{index}" was built.')
        return [each.hmm for each in self._built[index]] if isinstance(index, slice) else self._built[index].hmm

    def __repr__(self) -> str:
        return f"<BuiltProfiles: {len(self):,} profiles, {sum(hmm.M for hmm in self):,} nodes>"

    def _repr_html_(self) -> str:
        table = {"name": [hmm.name for hmm in self], "nodes": [hmm.M for hmm in self]}
        return card("Built profiles", {"profiles": len(self)}, table)

    def write(self, path: PathLike) -> None:
        """Write them all in HMMER's text format."""
        check_outputs([path], self._inputs)
        with open_output(path) as stream:
            stream.write(profile_text(self))

    def summary(self) -> str:
        """The table that hmmbuild prints."""
        from pyhmmer.plan7 import Background

        nucleic, background = not self[0].alphabet.is_amino(), Background(self[0].alphabet)
        lines = [
            f"# idx {'name':20}  nseq  alen  mlen{'     W' * nucleic} eff_nseq re/pos description",
            f"#---- {'-' * 20}{' -----' * (3 + nucleic)} -------- ------ -----------",
        ]
        for number, (hmm, label, columns, _) in enumerate(self._built, 1):
            counts = [hmm.nseq, columns, hmm.M, *[hmm.__getstate__()["max_length"]] * nucleic]
            lines.append(
                f"{number:<5} {label:20} {' '.join(f'{count:5}' for count in counts)} {hmm.nseq_effective:8.2f} "
                f"{hmm.mean_match_relative_entropy(background):6.3f} {hmm.description or ''}"
            )
        return "\n".join([*lines, ""])


def hmmbuild(
    source: Any,
    *,
    name: str | None = None,
    alphabet: str | None = None,
    format: str | None = None,
    options: BuildOptions | None = None,
    singlemx: bool = False,
    alignments: bool = False,
    workers: Sequence[str] | None = None,
) -> Lazy[BuiltProfiles]:
    """Build a profile of each alignment, as HMMER's hmmbuild does.

    Parameters
    ----------
    source
        A file in a format that hmmbuild reads, of which Stockholm may hold many alignments; a list of such files; a
        mapping from names to rows, such as `align` and `hmmalign` give, lazy or computed; or a Biopython alignment.
    name
        For the only profile. By default it is the alignment's own, or else the file's.
    alphabet, format
        ``"protein"``, ``"DNA"`` or ``"RNA"``; and one of hmmbuild's ``--informat``. By default the content tells.
    singlemx
        Score an alignment of one sequence by a substitution matrix, as `phmmer` does.
    alignments
        Keep the result's `alignments`.
    workers
        Which of a cluster's workers may compute.

    Examples
    --------
    >>> family = {"a": "MKVLWAAGHEFP", "b": "MKVL-AAGHEFP", "c": "MRVLWAAGHDYP"}
    >>> gpubio.hmmbuild(family, name="toy").compute()
    <BuiltProfiles: 1 profiles, 12 nodes>
    """
    how, placement = (options or BuildOptions(), singlemx, alignments), Placement("cpu", workers)
    if name is not None and len(name.split()) != 1:
        raise UsageError(f"a profile's name is one word, not {name!r}.")
    if (lazy := as_lazy(source)) is not None:
        return then_work(lazy, "hmmbuild", Work("hmmbuild#lazy", 1, placement), _built_of_rows, name, alphabet, *how)
    texts, stems = list[AlignmentText](), list[str | None]()
    for each in paths_in(source) or [source]:
        texts += (own := read_alignment_texts(each, format))
        label = "_".join(stem_of(each).split()) if isinstance(each, str | os.PathLike) else "profile"
        stems += [label if len(own) == 1 and each != "-" else None] * len(own)
    if name and len(texts) > 1:
        raise UsageError(f"{texts[0].place}: it has {len(texts):,} alignments, so they cannot be given one name.")
    if len(texts) > 1 and not alphabet:
        alphabet = texts[0].parse(None).alphabet.type
    token = digest(*(np.frombuffer(text.text, np.uint8) for text in texts), texts[0][1:], name, stems, alphabet, how)
    tasks = []
    for number, (text, stem) in enumerate(zip(texts, stems, strict=True)):
        work = Work("hmmbuild", len(text.text), placement)
        tasks.append(
            work_task((f"hmmbuild-{token}", number), work, _built, DataNode(None, text), name, stem, alphabet, *how)
        )
    paths = paths_in(source)
    gathered = Task(f"profiles-{digest(token, paths)}", BuiltProfiles, List(*(task.ref() for task in tasks)), paths)
    return Lazy(graph_of([*tasks, gathered]), gathered.key)


def _built_of_rows(device: None, rows: Any, name: str | None, *settings: Any) -> BuiltProfiles:
    return BuiltProfiles([_built(device, read_alignment_texts(rows)[0], name, "profile", *settings)])


def _built(
    _device: None,
    text: AlignmentText,
    name: str | None,
    stem: str | None,
    alphabet: str | None,
    options: BuildOptions,
    singlemx: bool,
    keep: bool,
) -> _Built:
    msa = text.parse(alphabet)
    if not (label := name or msa.name or stem):
        raise InputError(f"{text.place}: this alignment needs a name: a #=GF ID line, or -n if it is the only one.")
    msa.name = label
    if singlemx and len(msa.names) == 1:
        hmm = build(msa.sequences[0], options, text.place)
        # As in HMMER, the sequence's own name stands. pyhmmer has no other way to set the effective number.
        hmm.__setstate__(hmm.copy().__getstate__() | {"eff_nseq": 1, "name": name or hmm.name})
        return _Built(hmm, label, len(msa), None)
    _fix_gaps(hmm := build(msa, options, text.place), options.popen, options.pextend)
    if not keep:
        return _Built(hmm, label, len(msa), None)
    is_weighted = options.weighting not in ("none", "given") or bool(re.search(rb"(?m)^#=GS +\S+ +WT ", text.text))
    return _Built(hmm, label, len(msa), _as_counted(msa, is_weighted))


def _fix_gaps(hmm: "HMM", popen: float | None, pextend: float | None) -> None:
    """As in HMMER, this comes after calibration. No deletion follows the last node."""
    # Each node has MM, MI, MD, IM, II, DM and DD.
    steps = np.asarray(hmm.transition_probabilities)  # type: ignore[attr-defined]
    if popen is not None:
        steps[:, :3] = 1 - 2 * popen, popen, popen
        steps[-1, :3] = 1 - popen, popen, 0
    if pextend is not None:
        steps[:, 3:] = (1 - pextend, pextend) * 2
        steps[-1, 5:] = 1, 0


def _as_counted(msa: "DigitalMSA", is_weighted: bool) -> ProfileAlignment:
    text, rows = msa.textize(), []
    paths = rows_of(text, letters_of(text.reference or "") == ord("x"))
    for row, written, weight in zip(paths, text.alignment, msa.sequence_weights, strict=True):
        row = row._replace(tags={"WT": f"{weight:.2f}" if is_weighted else None}, fragment="~" in written)
        rows.append(_without_forbidden_steps(row))
    used = np.any([row.letters[~row.inserted] != DELETED for row in rows], axis=0)
    rows = [row.take(row.inserted | used[np.cumsum(~row.inserted) - 1]) for row in rows]
    return ProfileAlignment(rows, {"ID": msa.name, "AC": msa.accession, "DE": msa.description})


def _without_forbidden_steps(row: Row) -> Row:
    """A profile has no step between a deletion and an insertion, so such a pair counts as a match."""
    letters, inserted, kept = row.letters.copy(), row.inserted.copy(), np.ones(len(row.letters), np.bool_)
    deleted = letters == DELETED
    if row.fragment:
        deleted &= np.logical_or.accumulate(~deleted) & np.logical_or.accumulate(~deleted[::-1])[::-1]
    done = -1
    for first in np.flatnonzero((deleted[:-1] & inserted[1:]) | (inserted[:-1] & deleted[1:])).tolist():
        if first > done:
            residue, gap = (first, first + 1) if inserted[first] else (first + 1, first)
            letters[residue], inserted[residue], kept[gap] = ord(chr(letters[residue]).upper()), False, False
            done = first + 1
    return row._replace(letters=letters, inserted=inserted).take(kept)
