"""Calls the genes of contigs with pyrodigal. A protein's description says where it is, as Prodigal's does."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gpubio.display import card
from gpubio.errors import InputError, UsageError, import_extra
from gpubio.graph.lazy import Lazy, as_lazy, then_work
from gpubio.graph.nodes import DataNode, List, Task, graph_of
from gpubio.graph.tasks import work_task
from gpubio.graph.tokens import digest
from gpubio.graph.work import Placement, Work
from gpubio.io.files.output import check_outputs, choose_format, open_output
from gpubio.io.files.paths import PathLike
from gpubio.io.sequences.sets import ChunkedSequences, SequenceInput, chunked

if TYPE_CHECKING:
    import pandas as pd
    from Bio.SeqRecord import SeqRecord

_BASES_A_TASK = 500_000
_LEAST_TO_TRAIN = 100_000  # bases, as Prodigal advises
_MOST_TO_TRAIN = 32_000_000  # Prodigal reads no more
_BYTES_A_BASE = 40
_LOCATED = re.compile(r"# (\d+) # (\d+) # (-?1) # (?:.*\bpartial=([01]{2}))?")
_LINE = 60
FASTA_SUFFIXES = dict.fromkeys((".faa", ".fa", ".fasta", ".fas", ".pep", ".aa"), "FASTA")


class Location(NamedTuple):
    """Where a protein is encoded, from 1 and with both ends."""

    contig: str
    start: int
    end: int
    strand: str
    partial: str  # "1" for each end, left and right, at which it runs off the contig

    @classmethod
    def of(cls, name: str, description: str) -> "Location | None":
        """From a header as Prodigal writes it: ``CONTIG_NUMBER # START # END # STRAND # ...``."""
        if not (found := _LOCATED.match(description)) or "_" not in name:
            return None
        strand = "+" if found[3] == "1" else "-"
        return cls(name.rpartition("_")[0], int(found[1]), int(found[2]), strand, found[4] or "00")

    def bases(self, first: int, last: int) -> tuple[int, int]:
        """Those that encode these residues."""
        if self.strand == "+":
            return self.start + 3 * (first - 1), self.start + 3 * last - 1
        return self.end - 3 * last + 1, self.end - 3 * (first - 1)


class Protein(NamedTuple):
    name: str
    description: str
    residues: str

    def fasta(self) -> str:
        lines = (self.residues[start : start + _LINE] for start in range(0, len(self.residues), _LINE))
        return "\n".join([f">{self.name} {self.description}".rstrip(), *lines, ""])


class Genes:
    """What `call_genes` gives. Iterating gives the proteins as Biopython records, so any search takes it."""

    def __init__(self, parts: list[list[Protein]], inputs: Sequence[str] = ()) -> None:
        self._proteins, self._inputs = list(chain.from_iterable(parts)), inputs

    def __len__(self) -> int:
        return len(self._proteins)

    def __iter__(self) -> Iterator["SeqRecord"]:
        from Bio.Seq import Seq
        from Bio.SeqRecord import SeqRecord

        for name, description, residues in self._proteins:
            yield SeqRecord(Seq(residues), name, name, f"{name} {description}")

    def __repr__(self) -> str:
        return f"<Genes: {len(self):,} proteins>"

    def _repr_html_(self) -> str:
        return card("Genes", {"proteins": len(self)}, self.to_pandas())

    def to_pandas(self) -> "pd.DataFrame":
        """Each protein's ``contig``, ``start``, ``end``, ``strand`` and ``partial``."""
        import pandas as pd

        rows = [(name, *(Location.of(name, description) or ())) for name, description, _ in self._proteins]
        return pd.DataFrame(rows, columns=["sequence", *Location._fields])

    def write(self, path: PathLike) -> None:
        """Write the proteins as FASTA."""
        check_outputs([path], self._inputs)
        choose_format(path, FASTA_SUFFIXES, "FASTA")
        with open_output(path) as stream:
            stream.writelines(protein.fasta().encode() for protein in self._proteins)


def call_genes(
    contigs: SequenceInput | Lazy[Any],
    *,
    metagenome: bool = False,
    translation_table: int = 11,
    workers: Sequence[str] | None = None,
) -> Lazy[Genes]:
    """Find the protein-coding genes of bacteria, archaea and their viruses, as Prodigal does. Needs the extra `genes`.

    Parameters
    ----------
    contigs
        DNA, as `read_sequences` takes it, which is read now; or a Dask collection, whose genes one task calls. The
        genes of ``contig`` are ``contig_1`` and so on.
    metagenome
        Choose among ready models for each contig, as ``prodigal -p meta``. Otherwise one model is trained on all,
        unless they have under 100,000 bases.
    translation_table
        NCBI's number of the genetic code, for a trained model. Ready models have their own.
    workers
        Which of a cluster's workers may compute.
    """
    pyrodigal, placement = import_extra("pyrodigal", "genes", "Calling genes"), Placement("cpu", workers)
    if translation_table not in pyrodigal.TRANSLATION_TABLES:
        tables = ", ".join(map(str, sorted(pyrodigal.TRANSLATION_TABLES)))
        raise UsageError(f"translation_table must be one of {tables}, not {translation_table}.")
    if (lazy := as_lazy(contigs)) is not None:
        return then_work(lazy, "proteins", Work("genes#lazy", 1, placement), all_genes, metagenome, translation_table)
    given = chunked(contigs)  # type: ignore[arg-type]
    bases, trains = _checked(given, metagenome, translation_table)
    arrays = (np.frombuffer(residues, np.uint8) for residues in bases.values())
    token = digest(list(bases), *arrays, trains, translation_table, placement)
    batches = [DataNode((f"contigs-{token}", number), batch) for number, batch in enumerate(_batches(bases))]
    nodes: list[Any] = [*batches]
    model = None
    if trains:
        sample = batches[: _count_to_train([each.value for each in batches])]
        size = sum(_size(each.value) for each in sample)
        work, parts = Work("gene-model", size, placement, _BYTES_A_BASE * size), List(*(x.ref() for x in sample))
        nodes.append(work_task(f"gene-model-{token}", work, _trained, parts, translation_table))
        model = nodes[-1].ref()
    calls = []
    for number, batch in enumerate(batches):
        size = _size(batch.value)
        work = Work("genes" if trains else "genes#metagenome", size, placement, _BYTES_A_BASE * size)
        calls.append(work_task((f"genes-{token}", number), work, _called, batch.ref(), model))
    gathered = Task(f"proteins-{digest(token, given.paths)}", Genes, List(*(call.ref() for call in calls)), given.paths)
    return Lazy(graph_of([*nodes, *calls, gathered]), gathered.key)


_Contig = tuple[int, str, bytes]  # its number from 1, its name and its bases


def all_genes(device: None, contigs: SequenceInput, metagenome: bool = False, table: int = 11) -> Genes:
    """As one task."""
    bases, trains = _checked(given := chunked(contigs, in_memory=True), metagenome, table)
    batches = list(_batches(bases))
    model = _trained(device, batches[: _count_to_train(batches)], table) if trains else None
    return Genes([_called(device, batch, model) for batch in batches], given.paths)


def _checked(given: ChunkedSequences, metagenome: bool, table: int) -> tuple[dict[str, bytes], bool]:
    """Each contig's bases, and whether a model is trained on them."""
    if given.summary["alphabet"] == "protein":
        raise InputError(f"{given.name}: genes are called in DNA, but these are proteins.")
    bases = dict[str, bytes]()
    for record in given.records():
        if (name := record.name()) in bases:
            raise InputError(f'{given.name}: several contigs are named "{name}". Give each its own name.')
        bases[name] = record.body
    trains = not metagenome and sum(map(len, bases.values())) >= _LEAST_TO_TRAIN
    if table != 11 and not trains:
        raise UsageError(
            f"{given.name}: translation_table is for a model that is trained on one genome, of "
            f"{_LEAST_TO_TRAIN:,} bases or more. Ready models choose their own."
        )
    return bases, trains


def _count_to_train(batches: list[list[_Contig]]) -> int:
    return 1 + int(np.searchsorted(np.cumsum(list(map(_size, batches))), _MOST_TO_TRAIN))


def _size(batch: list[_Contig]) -> int:
    return sum(len(bases) for _, _, bases in batch)


def _batches(contigs: dict[str, bytes]) -> Iterator[list[_Contig]]:
    batch: list[_Contig] = []
    size = 0
    for number, (name, bases) in enumerate(contigs.items(), 1):
        batch.append((number, name, bases))
        if (size := size + len(bases)) >= _BASES_A_TASK:
            yield batch
            batch, size = [], 0
    yield from [batch] if batch else ()


def _trained(_device: None, batches: list[list[_Contig]], table: Any) -> Any:
    import pyrodigal

    return pyrodigal.GeneFinder().train(*(bases for batch in batches for _, _, bases in batch), translation_table=table)


def _called(_device: None, batch: list[_Contig], model: Any) -> list[Protein]:
    import pyrodigal

    finder = pyrodigal.GeneFinder(model, meta=model is None)
    return [
        Protein(
            f"{name}_{number}",
            f"# {gene.begin} # {gene.end} # {gene.strand} # ID={contig}_{number};"
            f"partial={gene.partial_begin:d}{gene.partial_end:d};start_type={gene.start_type}",
            gene.translate(include_stop=False),
        )
        for contig, name, bases in batch
        for number, gene in enumerate(finder.find_genes(bases), 1)
    ]
