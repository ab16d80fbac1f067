"""The domain stage's matrix work on the CPU: finds the memory, and calls the kernels."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from gpubio_kernels.search.arrays import ProfileSet, Sequences
from gpubio_kernels.search.cpu import accuracy, batches
from gpubio_kernels.search.cpu.backward import decode_jobs
from gpubio_kernels.search.cpu.batches import RECORD, WIDE
from gpubio_kernels.search.cpu.ensemble import split_regions
from gpubio_kernels.search.cpu.forward import score_jobs
from gpubio_kernels.search.cpu.regions import find_regions
from gpubio_kernels.search.matrices import ALIGNMENT, BEGUN, LENGTH, PROFILE, ROW, Alignments, Jobs, Spans, row_count
from gpubio_kernels.search.scores import Floats
from gpubio_kernels.vector import aligned_empty


@dataclass(frozen=True)
class CpuMatrixWork:
    """See `gpubio_kernels.search.matrices.MatrixWork`."""

    profiles: ProfileSet
    sequences: Sequences
    residues_at_once: ClassVar[int] = 1 << 19  # each takes about 50 bytes

    def forward(self, jobs: Jobs) -> tuple[Floats, Any]:
        records, scores = aligned_empty(row_count(jobs) * RECORD, np.float32), np.empty(len(jobs), np.float32)
        score_jobs(WIDE, batches.tables(self.profiles), self.sequences.residues, jobs, self._row(), records, scores)
        return scores, records

    def regions(self, jobs: Jobs, forward_rows: Any) -> tuple[Spans, Floats]:
        decodings = self.decode(jobs, forward_rows)
        return find_regions(jobs, decodings), decodings[jobs[:, ROW] + jobs[:, LENGTH], BEGUN]

    def decode(self, jobs: Jobs, forward_rows: Any) -> Floats:
        records = aligned_empty((jobs[:, LENGTH].max(initial=0) + 2) * RECORD * len(WIDE) // 4, np.float32)
        decodings, layout = np.empty((row_count(jobs), 3), np.float32), batches.tables(self.profiles)
        decode_jobs(WIDE, layout, self.sequences.residues, jobs, self._row(), forward_rows, records, decodings)
        return decodings

    def split(self, jobs: Jobs, seed: int, null2: Floats) -> NDArray[np.int64]:
        return split_regions(self.profiles, self.sequences, jobs, seed, null2)

    def align(self, jobs: Jobs, with_columns: bool) -> Alignments:
        layout, room = batches.tables(self.profiles), jobs[:, LENGTH] + self.profiles.lengths[jobs[:, PROFILE]]
        summaries, columns = np.zeros(len(jobs), ALIGNMENT), np.empty(room.sum(), np.uint16)
        summaries["first_column"] = np.cumsum(room)
        null2 = np.empty((len(jobs), self.profiles.meanings.shape[1]), np.float32)
        for chosen, lanes, rows, vectors in batches.by_size(layout, jobs):
            matrix, bits = (
                aligned_empty(2 * vectors * len(lanes), np.float32),
                np.empty(vectors * accuracy.BITS, np.uint16),
            )
            records, results = (
                aligned_empty(rows * RECORD * len(lanes) // 2, np.float32),
                (summaries[chosen], null2[chosen]),
            )
            accuracy.align_jobs(
                lanes,
                layout,
                self.sequences.residues,
                jobs[chosen],
                self._row(),
                matrix,
                bits,
                records,
                *results,
                columns,
            )
            summaries[chosen], null2[chosen] = results
            del matrix, bits
        return Alignments(summaries, null2, columns if with_columns else columns[:0])

    def _row(self) -> Floats:
        vectors = np.diff(batches.tables(self.profiles).first).max()
        return aligned_empty(vectors * accuracy.SLOTS * len(WIDE), np.float32)
