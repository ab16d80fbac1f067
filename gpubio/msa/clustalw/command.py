"""Does what a ClustalW command line asks, and writes the files where ClustalW would."""

import logging
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpubio.alphabet import DNA, PROTEIN
from gpubio.errors import InputError, UsageError
from gpubio.graph.work import Placement
from gpubio.io.files.output import check_outputs, open_output
from gpubio.io.sequences.alignment_writers import GAP, Text, write_text
from gpubio.io.trees.matrix_text import phylip_names
from gpubio.msa.clustalw import reports
from gpubio.msa.clustalw.distances import SATURATED, Rows, plan_tree
from gpubio.msa.clustalw.flags import Flags
from gpubio.msa.clustalw.method import DNA_SERIES, PROTEIN_SERIES, ClustalW
from gpubio.msa.clustalw.profiles import plan_profiles
from gpubio.msa.family import Family, family_of, read_aligned, read_family
from gpubio.msa.guide import with_leaves
from gpubio.msa.matrices import read_matrix
from gpubio.msa.plan import Plan
from gpubio.msa.result import text_of
from gpubio.phylo.joining import Recipe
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
    "CLUSTERING": "clustering",
    "PWGAPOPEN": "pair_open",
    "PWGAPEXT": "pair_extend",
    "GAPOPEN": "open",
    "GAPEXT": "extend",
    "GAPDIST": "gap_distance",
    "TRANSWEIGHT": "transitions",
    "NEGATIVE": "negative",
}


def run(flags: Flags, placement: Placement, say: Callable[[str], None]) -> None:
    """`say` is told of each file that is written."""
    job = _Job(flags, placement, say)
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


class _Job:
    def __init__(self, flags: Flags, placement: Placement, say: Callable[[str], None]) -> None:
        self._flags, self._placement, self._say = flags, placement, say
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
        family = read_family(self._source, flags.get("TYPE"))
        method, given = self._method(family), self._given_tree("", family)
        plan = Plan(family, [method], self._placement, given)
        if only_tree:
            self._write_guide(tree_path, plan.guide_tree().compute())
            return
        aligned = plan.alignment(flags.get("OUTORDER") != "input").compute()
        self._write_guide(tree_path, aligned.guide_tree)
        self._write_alignment(aligned._text())
        self._write_trees(family, aligned._places)

    def use_alignment(self) -> None:
        self._check([self._alignment_path() if "CONVERT" in self._flags else None])
        records, filled = read_aligned(self._source, equal=bool(self._tree_paths()))
        family, places = family_of(self._source, records, self._flags.get("TYPE")), np.nonzero(filled)[1]
        if "CONVERT" in self._flags:
            self._write_alignment(text_of(family, places, range(len(family)), filled.shape[1]))
        self._write_trees(family, places)

    def profiles(self) -> None:
        flags, adding = self._flags, "SEQUENCES" in self._flags
        sources = [flags["PROFILE1"], flags["PROFILE2"]]
        guides = {"": sources[1]} if adding else {"1": sources[0], "2": sources[1]}
        paths = [self._guide_path(number, source) for number, source in guides.items()]
        self._check([*paths, self._alignment_path()])
        (first, first_filled), (second, second_filled) = read_aligned(sources[0]), read_aligned(sources[1], not adding)
        family = family_of(" and ".join(sources), first + second, flags.get("TYPE"))
        method, profiles = self._method(family), [first_filled] if adding else [first_filled, second_filled]
        if adding:
            plan = Plan(family, [method], self._placement, self._given_tree("", family))
            trees = [with_leaves(plan.guide_tree().compute(), family.names, family.source)]
        else:
            parts = [family_of(*part, family.alphabet) for part in zip(sources, (first, second), strict=True)]
            trees = [
                self._given_tree(number, part) or Rows.of(part, filled).tree(Recipe(method.clustering))[0]
                for number, part, filled in zip(guides, parts, profiles, strict=True)
            ]
        places = plan_profiles(family, profiles, trees, method, self._placement).compute()
        for path, tree in zip(paths, trees, strict=True):
            self._write_guide(path, tree)
        self._write_alignment(text_of(family, places, range(len(family)), int(places.max()) + 1))
        self._write_trees(family, places)

    def _method(self, family: Family) -> ClustalW:
        flags, protein = self._flags, family.alphabet == "protein"
        options: dict[str, Any] = {option: flags[flag] for flag, option in _OPTIONS.items() if flag in flags}
        for prefix, option in (("", "matrix"), ("PW", "pair_matrix")):
            if name := flags.get(f"{prefix}{'' if protein else 'DNA'}MATRIX"):
                known = name.lower() in (PROTEIN_SERIES if protein else DNA_SERIES)
                letters = (PROTEIN if protein else DNA).canonical
                options[option] = name.lower() if known else tuple(map(tuple, read_matrix(name, letters).tolist()))
        if "MAXDIV" in flags:
            options["divergence"] = flags["MAXDIV"] / 100
        if flags.keys() & {"NOHGAP", "HGAPRESIDUES"}:
            options["hydrophilic"] = "" if "NOHGAP" in flags else flags["HGAPRESIDUES"].upper()
        return ClustalW(protein, residue_gaps="NOPGAP" not in flags, weighted="NOWEIGHTS" not in flags, **options)

    def _given_tree(self, number: str, family: Family) -> Tree | None:
        path = self._flags.get(f"USETREE{number}")
        return with_leaves(Tree.read(path), family.names, path) if path else None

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
        self._created(label, path)

    def _created(self, label: str, path: str) -> None:
        if self._flags.get("OUTFILE") not in ("-", "/dev/stdout"):
            self._say(f"{label} file created:   [{path}]")

    def _write_guide(self, path: str | None, tree: Tree) -> None:
        if path:
            self._write(path, "Guide tree", [reports.newick(tree)])

    def _write_alignment(self, text: Text) -> None:
        first, last = self._flags.get("RANGE", (1, None))
        if first > text.letters.shape[1]:
            raise InputError(f"-RANGE starts at column {first:,}, but the alignment has {text.letters.shape[1]:,}.")
        before, letters = (text.letters[:, : first - 1] != GAP).sum(axis=1).tolist(), text.letters[:, first - 1 : last]
        names = text.names
        if self._flags.get("SEQNO_RANGE") == "on":
            counts = (letters != GAP).sum(axis=1).tolist()
            names = [f"{name}/{n + 1}-{n + count}" for name, n, count in zip(names, before, counts, strict=True)]
        names = phylip_names(names, strict=True) if self._form == "phylip" else names
        numbered = before if self._flags.get("SEQNOS") == "on" else None
        write_text(
            replace(text, names=names, letters=letters, residues_before=numbered), self._alignment_path(), self._form
        )
        self._created(f"{self._form.upper()}-Alignment", self._alignment_path())

    def _write_trees(self, family: Family, places: NDArray[Any]) -> None:
        if not (paths := self._tree_paths()):
            return
        flags, filled = self._flags, np.zeros((len(family), int(places.max()) + 1), bool)
        filled[np.repeat(np.arange(len(family)), family.letters.lengths), places] = True
        rows = Rows.of(family, filled, "KIMURA" in flags, "TOSSGAPS" in flags)
        distances = rows.distances()
        if saturated := int((distances == SATURATED).sum()) // 2:
            log.warning(f"{saturated:,} pairs are too far apart for Kimura's correction, and are given {SATURATED:g}.")
        seed, on_nodes, trees = flags.get("SEED", 111), flags.get("BOOTLABELS") == "node", {}
        for job, replicates in (("TREE", 0), ("BOOTSTRAP", flags.get("BOOTSTRAP", 0))):
            if job in flags:
                recipe = Recipe(flags.get("CLUSTERING", "nj"), replicates, seed)
                trees[job], _ = plan_tree(rows, recipe, self._placement).compute()
        for (job, form), path in paths.items():
            label = "Bootstrap output" if job == "BOOTSTRAP" else "Phylogenetic tree"
            if job == "PIM":  # as in ClustalW, every letter counts, whatever the other flags say
                differing, _ = Rows.of(replace(family, alphabet="protein"), filled).compare()
                self._write(path, "Percent identity", reports.identity_matrix(family.names, differing))
            elif form == "dist":
                self._write(path, "Distance matrix", reports.distance_matrix(family.names, distances))
            elif form == "nj":
                self._write(path, label, reports.joining_log(trees[job], rows, seed))
            else:
                self._write(path, label, [(reports.nexus if form == "nexus" else reports.newick)(trees[job], on_nodes)])


def _beside(source: str, suffix: str) -> str:
    """The input's path with another suffix. For standard input, a file in the current folder."""
    return f"{'stdin' if source == '-' else Path(source).with_suffix('')}.{suffix}"
