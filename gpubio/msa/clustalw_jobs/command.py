"""Does what a ClustalW command line asks, and writes the files where ClustalW would."""

import logging
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from gpubio.alphabet import DNA, PROTEIN
from gpubio.display import card
from gpubio.errors import InputError, UsageError
from gpubio.graph.lazy import Lazy
from gpubio.graph.nodes import DataNode
from gpubio.graph.tasks import work_task
from gpubio.graph.tokens import digest
from gpubio.graph.work import DeviceChoice, Placement, Work
from gpubio.io.files.output import check_outputs, open_output
from gpubio.io.files.source import PathLike
from gpubio.io.sequences.alignment_writers import GAP, AlignedText, write_text
from gpubio.msa.clustalw.scoring import DNA_SERIES, PROTEIN_SERIES, Scoring, alignment_score, read_user_matrix
from gpubio.msa.clustalw_jobs import reports
from gpubio.msa.clustalw_jobs.flags import Flags, parse_flags
from gpubio.msa.clustalw_jobs.profiles import SequencesToProfile, merge_two
from gpubio.msa.family import Family, family_of
from gpubio.msa.guide import check_leaves
from gpubio.msa.inputs import given_tree, held, read_aligned, read_family
from gpubio.msa.options import AlignOptions
from gpubio.msa.plan import AlignmentPlan, pieces_for
from gpubio.msa.results import MultipleAlignment, aligned_text
from gpubio.msa.tasks import MakeAligner, preset_aligner
from gpubio.msa.writing import resumable
from gpubio.phylo.trees import Tree

log = logging.getLogger(__name__)
_SUFFIXES = {"clustal": "aln", "phylip": "phy", "nexus": "nxs", "stockholm": "sto"}
_TREE_SUFFIXES = {"phylip": "ph", "nj": "nj", "dist": "dst", "nexus": "tre"}
_INPUTS = (
    "INFILE",
    "PROFILE1",
    "PROFILE2",
    "USETREE",
    "USETREE1",
    "USETREE2",
    "MATRIX",
    "DNAMATRIX",
    "PWMATRIX",
    "PWDNAMATRIX",
)
_OPTIONS = {
    "QUICKTREE": "quick",
    "KTUPLE": "word",
    "PAIRGAP": "word_gap",
    "TOPDIAGS": "diagonals",
    "WINDOW": "window",
    "MAXDIV": "divergence",
    "CLUSTERING": "clustering",
    "PWGAPOPEN": "pair_open",
    "PWGAPEXT": "pair_extend",
    "GAPOPEN": "open",
    "GAPEXT": "extend",
    "GAPDIST": "gap_distance",
    "TRANSWEIGHT": "transitions",
    "NEGATIVE": "negative",
}


@dataclass
class ClustalwRun:
    """What a call of `clustalw` made: its `files`, each with what it holds, and the `alignment` if one was computed."""

    files: dict[Path, str] = field(default_factory=dict)
    alignment: MultipleAlignment | None = None
    _gap_open: float = field(default=0, repr=False)

    @property
    def score(self) -> int | None:
        """ClustalW's "Alignment Score"."""
        return None if self.alignment is None else alignment_score(self.alignment.to_numpy(), self._gap_open)

    def _repr_html_(self) -> str:
        files = {"file": list(map(str, self.files)), "holds": list(self.files.values())}
        return card("ClustalW run", {"sequences aligned": self.alignment and len(self.alignment)}, files)


def clustalw(*arguments: PathLike, device: DeviceChoice = "auto", workers: Sequence[str] | None = None) -> ClustalwRun:
    """Do now what ClustalW 2.1 does with these arguments, such as ``"-INFILE=globins.fa"``, and write its files.

    ``align(sequences, preset="clustalw")`` is the lazy form of its default job.
    """
    flags = parse_flags(os.fspath(argument) for argument in arguments)
    job = _Job(flags, Placement(device, workers))
    if flags.keys() & {"PROFILE1", "PROFILE2", "PROFILE", "SEQUENCES"}:
        if "INFILE" in flags or not flags.keys() >= {"PROFILE1", "PROFILE2"}:
            raise UsageError("aligning to a profile needs -PROFILE1 and -PROFILE2, and no -INFILE.")
        job.profiles()
    elif "INFILE" not in flags:
        raise UsageError("name the input with -INFILE=file.")
    elif "ALIGN" in flags or not flags.keys() & {"TREE", "BOOTSTRAP", "CONVERT"}:
        job.align()
    else:
        job.use_alignment()
    return job.run


class _Job:
    def __init__(self, flags: Flags, placement: Placement) -> None:
        self._flags, self._placement, self.run = flags, placement, ClustalwRun()
        self._alphabet = {"protein": "protein", "dna": "DNA"}.get(flags.get("TYPE", ""))
        self._form: str = flags.get("OUTPUT", "clustal").replace("gcg", "msf")
        self._tree_form = flags.get("OUTPUTTREE", "phylip")
        self._source = flags.get("INFILE") or flags.get("PROFILE2" if "SEQUENCES" in flags else "PROFILE1", "")
        if "BOOTSTRAP" in flags and self._tree_form == "dist":
            raise UsageError("-BOOTSTRAP writes a tree, so -OUTPUTTREE cannot be DIST.")

    def align(self) -> None:
        flags = self._flags
        only_tree = "NEWTREE" in flags and not flags.keys() & {"ALIGN", "OUTFILE"}
        tree_path = self._guide_path("", self._source)
        self._check([tree_path, None if only_tree else self._alignment_path()])
        family = read_family(self._source, self._alphabet)
        scoring = self._scoring(family)
        plan = self._plan(family, partial(preset_aligner, "clustalw", scoring), scoring)
        if only_tree:
            stages = plan.stages(pieces_for())
            self._write_guide(tree_path, Lazy[Any](stages.graph, stages.guides).compute().tree)
        else:
            self._run_plan(plan, family, tree_path)

    def use_alignment(self) -> None:
        self._check([self._alignment_path() if "CONVERT" in self._flags else None])
        part, filled = read_aligned(self._source, equal=bool(self._tree_paths()))
        family, columns = family_of([part], self._alphabet), np.nonzero(filled)[1].astype(np.int32)
        aligned = MultipleAlignment(family, columns, np.arange(len(family)), None, filled.shape[1])
        if "CONVERT" in self._flags:
            self._write_alignment(aligned)
        self._write_trees(aligned)

    def profiles(self) -> None:
        flags, adding = self._flags, "SEQUENCES" in self._flags
        sources = [flags["PROFILE1"], flags["PROFILE2"]]
        guides = {"": sources[1]} if adding else {"1": sources[0], "2": sources[1]}
        paths = [self._guide_path(number, source) for number, source in guides.items()]
        self._check([*paths, self._alignment_path()])
        read = read_aligned(sources[0]), read_aligned(sources[1], not adding)
        family, profiles = family_of([part for part, _ in read], self._alphabet), [filled for _, filled in read]
        scoring = self._scoring(family)
        if adding:
            make = partial(SequencesToProfile, profiles[0], scoring)
            self._run_plan(self._plan(family, make, digest(profiles[0], scoring)), family, paths[0])
            return
        given = [Tree.read(path) if (path := flags.get(f"USETREE{number}")) else None for number in guides]
        for number, tree, names in zip(
            guides, given, np.split(np.array(family.names), [len(profiles[0])]), strict=True
        ):
            if tree:
                check_leaves(tree, names.tolist(), flags[f"USETREE{number}"])
        cells, newicks = (
            4.0 * profiles[0].shape[1] * profiles[1].shape[1],
            [tree and tree.to_newick() for tree in given],
        )
        work = Work(
            "profiles", cells, self._placement, 40 * len(family) ** 2 + 40 * sum(each.size for each in profiles)
        )
        key = f"profiles-{digest(family.digest(), *profiles, newicks, scoring, self._placement)}"
        task = work_task(key, work, merge_two, *(DataNode(None, value) for value in (family, profiles, given)), scoring)
        columns, trees = Lazy[Any]({key: task}, key).compute()
        for path, tree in zip(paths, trees, strict=True):
            self._write_guide(path if len(tree.names) > 1 else None, tree)
        self._finish(MultipleAlignment(family, columns, np.arange(len(family)), None), family)

    def _plan(self, family: Family, make: MakeAligner, variant: Any) -> AlignmentPlan:
        options = AlignOptions(
            "clustalw", None, "input" if self._flags.get("OUTORDER") == "input" else "tree", False, self._placement
        )
        path = self._flags.get("USETREE", "")
        return AlignmentPlan(held(family), options, given_tree(Tree.read(path)) if path else None, path, make, variant)

    def _run_plan(self, plan: AlignmentPlan, family: Family, tree_path: str | None) -> None:
        with resumable(plan, self._alignment_path()) as (graph, result):
            aligned: Any = Lazy[MultipleAlignment](graph, result.key).compute()
            self._write_guide(tree_path, aligned.guide_tree)
            self._finish(aligned, family)

    def _finish(self, aligned: MultipleAlignment, family: Family) -> None:
        self.run.alignment, self.run._gap_open = (
            aligned,
            self._flags.get("GAPOPEN", 10 if family.alphabet == "protein" else 15),
        )
        self._write_alignment(aligned)
        if self._tree_paths():
            self._write_trees(aligned[list(family.names)])

    def _scoring(self, family: Family) -> Scoring:
        flags, protein = self._flags, family.alphabet == "protein"
        options: dict[str, Any] = {option: flags[flag] for flag, option in _OPTIONS.items() if flag in flags}
        for prefix, option in (("", "matrix"), ("PW", "pair_matrix")):
            if name := flags.get(f"{prefix}{'' if protein else 'DNA'}MATRIX"):
                known = name.lower() in (PROTEIN_SERIES if protein else DNA_SERIES)
                options[option] = (
                    name.lower() if known else read_user_matrix(name, (PROTEIN if protein else DNA).canonical)
                )
        if flags.keys() & {"NOHGAP", "HGAPRESIDUES"}:
            options["hydrophilic"] = "" if "NOHGAP" in flags else flags["HGAPRESIDUES"].upper()
        options |= {"residue_gaps": "NOPGAP" not in flags, "weighted": "NOWEIGHTS" not in flags}
        return Scoring(protein, percent=flags.get("SCORE") != "absolute", **options)

    def _guide_path(self, number: str, source: str) -> str | None:
        if self._flags.keys() >= {f"NEWTREE{number}", f"USETREE{number}"}:
            raise UsageError(f"give -NEWTREE{number} or -USETREE{number}, not both.")
        return (
            None if f"USETREE{number}" in self._flags else self._flags.get(f"NEWTREE{number}") or _beside(source, "dnd")
        )

    def _alignment_path(self) -> str:
        return self._flags.get("OUTFILE") or _beside(self._source, _SUFFIXES.get(self._form, self._form))

    def _tree_paths(self) -> dict[tuple[str, str], str]:
        """By job and format. A tree is written in PHYLIP's format whatever other one is asked for."""
        suffixes = {("PIM", ""): "pim"}
        for form in ("phylip", self._tree_form):
            suffixes |= {("TREE", form): _TREE_SUFFIXES[form], ("BOOTSTRAP", form): f"{_TREE_SUFFIXES[form]}b"}
        return {key: _beside(self._source, suffix) for key, suffix in suffixes.items() if key[0] in self._flags}

    def _check(self, outputs: list[str | None]) -> None:
        check_outputs([*outputs, *self._tree_paths().values()], [self._flags.get(flag) for flag in _INPUTS])

    def _write(self, path: str, label: str, text: Iterable[str]) -> None:
        with open_output(path) as stream:
            stream.writelines(piece.encode() for piece in text)
        self.run.files[Path(path)] = label

    def _write_guide(self, path: str | None, tree: Tree) -> None:
        if path:
            self._write(path, "Guide tree", [reports.newick(tree)])

    def _write_alignment(self, aligned: MultipleAlignment) -> None:
        text, before = aligned_text(aligned), [0] * len(aligned)
        if self._flags.keys() & {"RANGE", "SEQNO_RANGE"}:
            (first, last), letters = self._flags.get("RANGE", (1, None)), aligned.to_numpy().view(np.uint8)
            if first > aligned.columns:
                raise InputError(f"-RANGE starts at column {first:,}, but the alignment has {aligned.columns:,}.")
            before, letters = (letters[:, : first - 1] != GAP).sum(axis=1).tolist(), letters[:, first - 1 : last]
            names, counts = text.names, (letters != GAP).sum(axis=1).tolist()
            if self._flags.get("SEQNO_RANGE") == "on":
                names = [f"{name}/{n + 1}-{n + count}" for name, n, count in zip(names, before, counts, strict=True)]
            text = AlignedText.of(names, text.descriptions, letters, text.alphabet)
        if self._form == "phylip":
            from gpubio.io.trees.phylip_names import phylip_names

            text = replace(text, names=phylip_names(text.names, strict=True))
        numbered = before if self._flags.get("SEQNOS") == "on" else None
        write_text(replace(text, residues_before=numbered), self._alignment_path(), self._form)
        self.run.files[Path(self._alignment_path())] = f"{self._form.upper()}-Alignment"

    def _write_trees(self, aligned: MultipleAlignment) -> None:
        if not (paths := self._tree_paths()):
            return
        from gpubio.msa.clustalw_jobs.distances import SATURATED, Rows, plan_tree

        flags, letters = self._flags, aligned.to_numpy().view(np.uint8)
        rows = Rows.of(self._source, aligned.names, letters, aligned.alphabet, "KIMURA" in flags, "TOSSGAPS" in flags)
        distances = rows.distances()
        if saturated := int((distances == SATURATED).sum()) // 2:
            log.warning(f"{saturated:,} pairs are too far apart for Kimura's correction, and are given {SATURATED:g}.")
        seed, on_nodes, trees = flags.get("SEED", 111), flags.get("BOOTLABELS") == "node", {}
        for job, replicates in (("TREE", 0), ("BOOTSTRAP", flags.get("BOOTSTRAP", 0))):
            if job in flags:
                trees[job] = plan_tree(rows, flags.get("CLUSTERING", "nj"), replicates, seed, self._placement).compute()
        for (job, form), path in paths.items():
            label = "Bootstrap output" if job == "BOOTSTRAP" else "Phylogenetic tree"
            if job == "PIM":  # as in ClustalW, every letter counts, whatever the other flags say
                differing, _ = Rows.of(self._source, aligned.names, letters, "protein").compare()
                self._write(path, "Percent identity", reports.identity_matrix(aligned.names, differing))
            elif form == "dist":
                self._write(path, "Distance matrix", reports.distance_matrix(aligned.names, distances))
            elif form == "nj":
                self._write(path, label, reports.joining_log(trees[job], rows, seed))
            else:
                self._write(path, label, [(reports.nexus if form == "nexus" else reports.newick)(trees[job], on_nodes)])


def _beside(source: str, suffix: str) -> str:
    """The input's path with another suffix. For standard input, a file in the current folder."""
    return f"{'stdin' if source == '-' else Path(source).with_suffix('')}.{suffix}"
