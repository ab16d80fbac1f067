"""Tells alignments from matrices, and goes through the data sets of a file."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from gpubio.errors import InputError, UsageError
from gpubio.graph.work import Placement
from gpubio.io.files.paths import PathLike, shown
from gpubio.io.files.source import Source
from gpubio.io.sequences.records import format_of
from gpubio.io.sequences.vcf import holds_vcf
from gpubio.io.stores.store import is_store, read_stamp
from gpubio.io.trees.distance_store import DISTANCES
from gpubio.phylo import alignments, matrices
from gpubio.phylo.matrices import Matrix
from gpubio.phylo.options import DistanceModel, as_model
from gpubio.phylo.plan import ChunkedRows, Rows, Tiling, is_lazy_alignment, rows_of
from gpubio.phylo.results import Alignment, chunks_of


@dataclass(frozen=True)
class Reading:
    """How an input is to be read."""

    alphabet: str | None = None
    mask: PathLike | None = None
    reference: PathLike | None = None
    similarity: bool | None = None
    matrices: bool = True  # whether one will do

    def rows(self, source: Any) -> Rows:
        if is_lazy_alignment(source) and not (self.alphabet or self.mask or self.reference):
            return rows_of(source)
        return rows_of(alignments.alignment(source, self.alphabet, mask=self.mask, reference=self.reference))

    def data_sets(self, source: Any) -> Iterator[Rows | Matrix]:
        alignments.refuse_delayed(source)
        if self.similarity and (not isinstance(source, str | os.PathLike) or is_store(source)):
            raise UsageError("similarity applies only to a matrix in a text file. Give 1 - s in its place.")
        if not isinstance(source, str | os.PathLike):
            yield matrices.matrix_of(source) if self.matrices and matrices.is_matrix(source) else self.rows(source)
        elif not is_store(source):
            yield from self._in_file(source)
        elif self.matrices and matrices.is_plain_zarr(source):
            yield matrices.matrix_of(matrices.open_plain_zarr(source), shown(source))
        elif self.matrices and read_stamp(source)["kind"] == DISTANCES.kind:
            yield matrices.stored_matrix(source)
        else:
            yield self.rows(source)

    def _in_file(self, path: PathLike) -> Iterator[Rows | Matrix]:
        with Source(path) as source:
            if self.matrices and not (holds_vcf(source) or format_of(source)):
                from gpubio.io.trees import matrix_text

                if matrix_text.holds_matrix(source):
                    for rows, columns, values in matrix_text.read_matrices(source, self.similarity):
                        yield matrices.held_matrix(rows, columns, values, source.name)
                    return
            found: Iterator[Alignment] = alignments.alignments_in(source, self.alphabet, self.mask, self.reference)
            yield from (ChunkedRows(chunks_of(each)) for each in found)


def each_data_set(
    source: Any,
    against: Any,
    model: str | DistanceModel | None,
    placement: Placement,
    reading: Reading,
    chosen: int | None = None,
) -> Iterator[Tiling | Matrix]:
    """The distances of each data set, or of the `chosen` one. Each set of weights, as seqboot writes them, is one."""
    given = None if model in (None, "auto") else as_model(model)
    columns = None if against is None else reading.rows(against)

    def every() -> Iterator[tuple[Rows | Matrix, DistanceModel | None]]:
        for data in reading.data_sets(source):
            if given and given.weights and isinstance(data, ChunkedRows) and len(given.weights) % data.sites == 0:
                for start in range(0, len(given.weights), data.sites):
                    yield data, replace(given, weights=given.weights[start : start + data.sites])
            else:
                yield data, given

    if chosen is not None and chosen < 1:
        raise UsageError(f"data sets are numbered from 1, so there is no data set {chosen}.")
    jobs = every() if chosen is None else list(islice(every(), chosen - 1, chosen))
    if not jobs:
        raise InputError(f"the input has fewer than {chosen:,} data sets.")
    return (_distances(data, columns, own, placement, reading) for data, own in jobs)


def only_data_set(
    source: Any, against: Any, model: str | DistanceModel | None, placement: Placement, reading: Reading
) -> Tiling | Matrix:
    data, *others = islice(reading.data_sets(source), 2)
    if others:
        advice = "" if isinstance(data, Matrix) else " Read them with gpubio.read_alignments."
        raise InputError(f"{shown(source)}: the file holds several data sets, but one is needed here.{advice}")
    return _distances(data, None if against is None else reading.rows(against), model, placement, reading)


def _distances(
    data: Rows | Matrix, columns: Rows | None, model: str | DistanceModel | None, placement: Placement, reading: Reading
) -> Tiling | Matrix:
    if not isinstance(data, Matrix):
        return Tiling(data, columns, as_model(model or "auto"), placement)
    for what, value in {"a model": model, "against": columns, "a mask": reading.mask}.items():
        if value is not None and value != "auto":
            raise UsageError(f"{what} needs an alignment, but this is a matrix.")
    return data
