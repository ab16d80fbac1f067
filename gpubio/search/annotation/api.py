"""Contigs or proteins in, an annotation out."""

from collections.abc import Sequence
from typing import Any, Literal

from gpubio.graph.lazy import Lazy, as_lazy, plan_of, then_work
from gpubio.graph.nodes import DataNode, Task
from gpubio.graph.tokens import digest
from gpubio.graph.work import DeviceChoice, Placement, Work
from gpubio.io.profiles.library import ProfileInput
from gpubio.io.sequences.sets import SequenceInput, SequenceSet, chunked, read_sequences
from gpubio.search.annotation.choosing import MAX_OVERLAP, check_overlap
from gpubio.search.annotation.genes import all_genes, call_genes
from gpubio.search.annotation.results import Annotation
from gpubio.search.api import hmmsearch
from gpubio.search.results import SearchResults

_EVALUE = 0.01


def annotate(
    profiles: ProfileInput,
    sequences: SequenceInput | Lazy[Any],
    *,
    E: float | None = None,
    domE: float | None = None,
    cutoffs: Literal["ga", "tc", "nc"] | None = None,
    Z: float | None = None,
    max_overlap: float = MAX_OVERLAP,
    device: DeviceChoice = "auto",
    workers: Sequence[str] | None = None,
) -> Lazy[Annotation]:
    """Search a genome's proteins, and choose the best hit and the domains of each.

    Parameters
    ----------
    profiles, sequences
        As for `hmmsearch`. If the sequences are DNA, they stand for ``call_genes(sequences)``.
    E, domE, cutoffs, Z, device, workers
        As for `hmmsearch`, but both E-values are 0.01 by default.
    max_overlap
        As for `resolve_overlaps`.
    """
    check_overlap(max_overlap)
    proteins: Any = as_lazy(sequences)
    if proteins is not None:
        proteins = then_work(proteins, "proteins", Work("genes#lazy", 1, Placement("cpu", workers)), _as_proteins)
    elif chunked(proteins := read_sequences(sequences)).summary["alphabet"] == "nucleotide":  # type: ignore[arg-type]
        proteins = call_genes(proteins, workers=workers)
    if cutoffs is None:
        E, domE = (_EVALUE if given is None else given for given in (E, domE))
    graph, found = plan_of(
        hmmsearch(profiles, proteins, E=E, domE=domE, cutoffs=cutoffs, Z=Z, device=device, workers=workers)
    )
    searched = plan_of(proteins)[1] if isinstance(proteins, Lazy) else DataNode(None, proteins)
    key = f"annotation-{digest(found.key, max_overlap)}"
    graph[key] = Task(key, _annotation, found, searched, max_overlap)
    return Lazy(graph, key)


def _as_proteins(device: None, sequences: SequenceInput) -> SequenceInput:
    read = chunked(sequences, in_memory=True)
    return all_genes(device, SequenceSet(read)) if read.summary["alphabet"] == "nucleotide" else SequenceSet(read)


def _annotation(results: SearchResults, proteins: SequenceInput, max_overlap: float) -> Annotation:
    return Annotation(results.hits, results.domains, proteins, max_overlap)
