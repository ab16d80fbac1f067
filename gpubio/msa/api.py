"""The public functions for aligning."""

import os
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from gpubio.graph.lazy import Lazy, then
from gpubio.graph.work import DeviceChoice, Placement
from gpubio.io.files.source import PathLike
from gpubio.io.sequences.alignment_writers import alignment_format
from gpubio.msa.adding import AddingPlan
from gpubio.msa.batch import AlignedBatch, run_batch
from gpubio.msa.inputs import FamilyInput, files_of, given_tree, plan_family
from gpubio.msa.lazy import LazyAlignment, outline_of, planned_outline
from gpubio.msa.options import AlignmentFormat, AlignOptions, AlphabetName, Preset, RowOrder, choice
from gpubio.msa.plan import AlignmentPlan, pieces_for
from gpubio.msa.writing import write_resuming
from gpubio.phylo.trees import Tree


def align(
    sequences: FamilyInput,
    *,
    preset: Preset = "default",
    alphabet: AlphabetName | None = None,
    order: RowOrder = "input",
    guide_tree: Tree | Lazy[Tree] | PathLike | None = None,
    adjust_direction: bool = False,
    device: DeviceChoice = "auto",
    workers: Sequence[str] | None = None,
) -> LazyAlignment:
    """Align protein, DNA or RNA sequences.

    Parameters
    ----------
    sequences
        Anything that `read_sequences` takes, the path of an alignment to redo, or the lazy result of another analysis.
        A list of paths is one family. Gaps are dropped.
    preset
        ``"default"``; ``"accurate"``, which combines several alignments; or ``"clustalw"``, for ClustalW 2.1's result.
    alphabet
        ``"protein"``, ``"DNA"`` or ``"RNA"``, if it is not to be told from the letters.
    order
        Of the rows: ``"input"``, or ``"tree"`` to put similar ones together.
    guide_tree
        A tree, lazy or not, or a Newick file, to join the sequences by.
    adjust_direction
        Reverse-complement DNA or RNA that runs against most of its relatives. By default it only gets a warning.
    device, workers
        What may compute. Results do not depend on it.

    Returns
    -------
    A lazy `MultipleAlignment`. Call ``compute()`` or ``write()``, or pass it to `distance` or `tree`.

    Raises
    ------
    InputError
        For empty records, repeated names, or protein mixed with DNA or RNA. Files are read when it is computed.

    Examples
    --------
    >>> aligned = gpubio.align({"a": "MKVLWAAGHE", "b": "MKVLAAGHE", "c": "MRVLWAAGHD"}).compute()
    >>> aligned["b"]
    'MKVL-AAGHE'
    """
    options = AlignOptions.checked(preset, alphabet, order, adjust_direction, Placement(device, workers))
    source, tree_path = plan_family(sequences, options.alphabet), ""
    if isinstance(guide_tree, str | os.PathLike):
        tree_path = os.fspath(guide_tree)
        guide_tree = Tree.read(tree_path)
    plan = AlignmentPlan(
        source, options, given_tree(guide_tree) if isinstance(guide_tree, Tree) else guide_tree, tree_path
    )
    stages, outline = plan.stages(pieces_for()), Lazy[Any](*then(source.family, "names", outline_of))
    in_order = options.order == "input"
    if isinstance(sequences, LazyAlignment) and not alphabet:  # whose names are known without aligning it
        outline, was_in_order = planned_outline(sequences)
        in_order &= was_in_order
    inputs, writer = [*source.paths, *filter(None, [tree_path])], partial(write_resuming, plan)
    return LazyAlignment(stages.graph, stages.alignment, outline, source.size, inputs, writer, in_order)


def add_to_alignment(
    alignment: PathLike | Mapping[str, Any] | Iterable[Any] | Lazy[Any],
    sequences: FamilyInput,
    *,
    alphabet: AlphabetName | None = None,
    adjust_direction: bool = False,
    device: DeviceChoice = "auto",
    workers: Sequence[str] | None = None,
) -> LazyAlignment:
    """Align sequences to an alignment, or to one reference, whose columns stay as they are.

    As with ``mafft --add --keeplength``, residues that would need a new column are left out. Each sequence is aligned
    on its own, so its row does not depend on the others.

    Parameters
    ----------
    alignment
        A file or store, a mapping from names to rows, Biopython records, or the result of `align`, lazy or not.
    sequences
        Anything that `read_sequences` takes, or the lazy result of another analysis.
    adjust_direction
        Reverse-complement DNA or RNA that runs against the alignment. By default it only gets a warning.
    alphabet, device, workers
        As for `align`.

    Returns
    -------
    A lazy `MultipleAlignment`: the alignment's rows, and then the new ones. ``write()`` holds only a few chunks of
    them at a time, if the format is FASTA or PIR.

    Examples
    --------
    >>> dict(gpubio.add_to_alignment({"ref": "MKVLWAAGHE"}, {"a": "MKVLAAGHE", "b": "MKVLWAAGHEPP"}).compute())
    {'ref': 'MKVLWAAGHE', 'a': 'MKVL-AAGHE', 'b': 'MKVLWAAGHE'}
    """
    kind, placement = choice("alphabet", alphabet, AlphabetName) if alphabet else None, Placement(device, workers)
    inputs = [*files_of(alignment), *files_of(sequences)]
    return AddingPlan(alignment, sequences, kind, adjust_direction, placement).lazy(inputs)


def align_batch(
    sources: Iterable[PathLike],
    outdir: PathLike,
    *,
    preset: Preset = "default",
    alphabet: AlphabetName | None = None,
    order: RowOrder = "input",
    adjust_direction: bool = False,
    format: AlignmentFormat | None = None,
    force: bool = False,
    device: DeviceChoice = "auto",
    workers: Sequence[str] | None = None,
) -> AlignedBatch:
    """Align many families now, each to a file of its own: ``outdir/STEM.afa``, or the suffix of `format`.

    A bad input does not stop the others. An output is kept, unless `force` is set, if an earlier call made it from the
    same sequences and options. The other parameters are those of `align`.

    Returns
    -------
    The lists of outputs ``written`` and ``skipped``, and ``failed``, which maps each bad input to its message.
    """
    options = AlignOptions.checked(preset, alphabet, order, adjust_direction, Placement(device, workers))
    paths = [sources] if isinstance(sources, str | os.PathLike) else list(sources)
    return run_batch([os.fspath(path) for path in paths], outdir, options, alignment_format("-", format), force)
