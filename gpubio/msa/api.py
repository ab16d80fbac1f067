"""The public functions for aligning."""

import os
from collections.abc import Iterable, Sequence
from typing import Any

from gpubio.graph.work import DeviceChoice, Placement
from gpubio.io.files.source import PathLike
from gpubio.msa.batch import Batch, run_batch
from gpubio.msa.family import read_family
from gpubio.msa.guide import with_leaves
from gpubio.msa.presets import Options
from gpubio.msa.result import LazyAlignment
from gpubio.phylo.trees import Tree


def align(
    sequences: Any,
    *,
    preset: str = "default",
    alphabet: str | None = None,
    order: str = "input",
    guide_tree: Tree | PathLike | None = None,
    device: DeviceChoice = "auto",
    workers: Sequence[str] | None = None,
) -> LazyAlignment:
    """Align protein, DNA or RNA sequences.

    Parameters
    ----------
    sequences
        Anything that `read_sequences` takes, or the path of an alignment to redo. Gaps are dropped.
    preset
        ``"default"``; ``"accurate"``, which combines several alignments; or ``"clustalw"``, for ClustalW's method.
    alphabet
        ``"protein"``, ``"DNA"`` or ``"RNA"``, if it is not to be told from the letters.
    order
        Of the rows: ``"input"``, or ``"tree"`` to put similar ones together.
    guide_tree
        A tree, or a Newick file, to join the sequences by.
    device, workers
        What may compute. Results do not depend on it.

    Returns
    -------
    A lazy `MultipleAlignment`. Call ``compute()``, ``write()`` or ``to_biopython()``, or pass it to `distance`.

    Raises
    ------
    InputError
        For empty records, repeated names, or protein mixed with DNA or RNA.

    Examples
    --------
    >>> aligned = gpubio.align({"a": "MKVLWAAGHE", "b": "MKVLAAGHE", "c": "MRVLWAAGHD"}).compute()
    >>> aligned["b"]
    'MKVL-AAGHE'
    """
    options = Options(preset, alphabet, order, Placement(device, workers))
    family = read_family(sequences, alphabet)
    if isinstance(guide_tree, str | os.PathLike):
        guide_tree = with_leaves(Tree.read(guide_tree), family.names, os.fspath(guide_tree))
    return options.plan(family, guide_tree)


def align_batch(
    sources: Iterable[PathLike],
    outdir: PathLike,
    *,
    preset: str = "default",
    alphabet: str | None = None,
    order: str = "input",
    format: str | None = None,
    force: bool = False,
    device: DeviceChoice = "auto",
    workers: Sequence[str] | None = None,
) -> Batch:
    """Align many families now, each to a file of its own: ``outdir/STEM.afa``, or the suffix of `format`.

    A bad input does not stop the others. An output is kept, unless `force` is set, if an earlier call made it from the
    same sequences and options. The other parameters are those of `align`.

    Returns
    -------
    The lists of outputs ``written`` and ``skipped``, and ``failed``, which maps each bad input to its message.
    """
    options = Options(preset, alphabet, order, Placement(device, workers))
    paths = [sources] if isinstance(sources, str | os.PathLike) else list(sources)
    return run_batch([os.fspath(path) for path in paths], outdir, options, format, force)
