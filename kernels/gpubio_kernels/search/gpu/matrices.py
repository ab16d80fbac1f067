"""The domain stage's matrix work on a GPU, with the same bits as on the CPU."""

from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpubio_kernels.gpu.batches import in_batches
from gpubio_kernels.gpu.device import Device, DeviceArray
from gpubio_kernels.gpu.kernel import Kernel
from gpubio_kernels.search.arrays import DD, DM, MM, ProfileSet, Sequences
from gpubio_kernels.search.cpu.matrices import CpuMatrixWork
from gpubio_kernels.search.cpu.traces import first_state
from gpubio_kernels.search.gpu.filters import counted, read_counted
from gpubio_kernels.search.gpu.layout import WARP, logf, owners_and_nodes, scattered
from gpubio_kernels.search.matrices import (
    ALIGNMENT,
    FIRST,
    JOB,
    LENGTH,
    PROFILE,
    REGION,
    ROW,
    SPAN_COLUMNS,
    Alignments,
    Jobs,
    Spans,
    make_jobs,
    row_count,
)
from gpubio_kernels.search.scores import Floats
from gpubio_kernels.text.strings import offsets_of

_FORWARD, _DECODE, _MATRIX, _SAMPLE, _ALIGN = (
    Kernel("search/gpu/domains.cu", name, FLUSH_DENORMALS=1)
    for name in ("forward_rows", "decode", "forward_matrix", "sample", "align")
)
_REGIONS, _CLUSTER = Kernel("search/gpu/regions.cu", "find_regions"), Kernel("search/gpu/clusters.cu", "cluster")

# As in quads.cuh, teams.cuh and segments.cuh.
_TEAM = {"cuda": WARP, "opencl": 1}
_THREADS_PER_JOB, _JOBS_PER_ROW, _CELL, _RECORD = {"cuda": 4, "opencl": 1}, 8, 128, 8
SAMPLES, _SEGMENT, _LEAST_SUPPORT = 200, 5, 50
_NEGLIGIBLE_CROSSING = 1e-6  # see search/cpu/forward.py

GIANT_VECTORS = 1 << 20  # in a matrix. The card would idle while one job of more ended, so the CPU takes it.
_RESIDUES_PER_DOMAIN = 12  # a region whose samples have more domains than this allows is also left to the CPU


class _Model(NamedTuple):
    shapes: DeviceArray
    steps: DeviceArray
    odds: DeviceArray
    crossings: DeviceArray
    all_vectors: int


class GpuMatrixWork:
    """See `gpubio_kernels.search.matrices.MatrixWork`. The device must have exact floats."""

    residues_at_once: ClassVar[int] = 1 << 24  # about 40,000 jobs, at 100 bytes a residue

    def __init__(self, device: Device, profiles: ProfileSet, sequences: Sequences) -> None:
        self._device, self._profiles, self._sequences = device, profiles, sequences
        self._vectors, self._cpu = _vectors(profiles), CpuMatrixWork(profiles, sequences)
        self.residues_at_once = min(self.residues_at_once, max(device.specification.memory >> 10, 1))  # type: ignore[misc]

    @cached_property
    def _inputs(self) -> tuple[Any, ...]:
        device, profiles = self._device, self._profiles
        model = device.resident(("domains", profiles.key), lambda: _upload_model(device, profiles))
        return *model, device.upload(self._sequences.residues)

    def forward(self, jobs: Jobs) -> tuple[Floats, Any]:
        own, giants = self.divide(jobs)
        ahead, found, scores = (
            self._records(jobs),
            self._device.empty(len(own), np.float32),
            np.empty(len(jobs), np.float32),
        )
        self._launch(_FORWARD, jobs[own], ahead, found)
        giant_rows = None
        if len(giants):
            scores[giants], giant_rows = self._cpu.forward(jobs[giants])
        scores[own] = self._device.download(found)
        return scores, (ahead, giant_rows)

    def regions(self, jobs: Jobs, forward_rows: Any) -> tuple[Spans, Floats]:
        device, (own, giants), expected = self._device, self.divide(jobs), np.empty(len(jobs), np.float32)
        table, decodings = self.decode(jobs[own], forward_rows)
        listed, sums = counted(device, 2 * int(jobs[own, LENGTH].sum()), np.int32), device.empty(len(own), np.float32)
        device.launch_threads(_REGIONS, len(own), table, len(own), decodings, listed, sums, block=WARP)
        of_giants = np.empty((0, SPAN_COLUMNS), np.int64)
        if len(giants):
            of_giants, expected[giants] = self._cpu.regions(jobs[giants], forward_rows[1])
            of_giants[:, JOB] = giants[of_giants[:, JOB]]
        rows, expected[own] = read_counted(device, listed).reshape(-1, 4), device.download(sums)
        spans = np.concatenate([np.column_stack([own[rows[:, 0]], rows]), of_giants])
        spans = spans[np.lexsort((spans[:, FIRST], spans[:, JOB]))]
        spans[:, REGION] = np.arange(len(spans))
        return spans, expected

    def decode(self, jobs: Jobs, forward_rows: Any) -> tuple[DeviceArray, DeviceArray]:
        """The table of these jobs, of which none is a giant, and their decodings."""
        decodings = self._device.empty((row_count(jobs), 3), np.float32)
        return self._launch(_DECODE, jobs, forward_rows[0], self._records(jobs), decodings)[0], decodings

    def split(self, jobs: Jobs, seed: int, null2: Floats) -> NDArray[np.int64]:
        device, (own, left) = self._device, self.divide(jobs)
        some, found, meanings = make_jobs(*jobs[own, :ROW].T), [], self._profiles.meanings
        if len(own):
            lengths, vectors = some[:, LENGTH], self._vectors[some[:, PROFILE]]
            room = SAMPLES * (2 + lengths // _RESIDUES_PER_DOMAIN)
            sizes = (_SEGMENT + 2) * room + _SEGMENT * room // _LEAST_SUPPORT + 4 * (lengths + vectors) + SAMPLES
            matrix_starts = offsets_of((lengths * 12 + 16) * vectors + meanings.shape[1])
            work_starts = offsets_of(sizes)
            records, sums = self._records(some), device.zeros(row_count(some), np.float32)
            counts = device.empty(len(some), np.int32)
            shared = device.upload(meanings.view(np.uint8)), meanings.shape[1], first_state(seed), sums

            def run(start: int, stop: int) -> None:
                part, work = slice(start, stop), device.zeros(work_starts[stop] - work_starts[start], np.int32)
                matrices = device.empty(matrix_starts[stop] - matrix_starts[start], np.float32)
                envelopes = counted(device, 4 * int(room[part].sum()) // _LEAST_SUPPORT, np.int32)
                places = matrix_starts[part] - matrix_starts[start], work_starts[part] - work_starts[start], room[part]
                device.clear(sums[some[start, ROW] : row_count(some[part])])  # in case this is a second attempt
                inputs = self._launch(_MATRIX, some[part], records, matrices, places=places)
                threads, outputs = (stop - start) * _TEAM[device.specification.api], (work, counts[part])
                device.launch_threads(_SAMPLE, threads, *inputs, records, matrices, *shared, *outputs, block=WARP)
                device.launch_threads(_CLUSTER, threads, *inputs[:2], counts[part], work, envelopes, block=WARP)
                rows = read_counted(device, envelopes).reshape(-1, 4).astype(np.int64)
                found.append(np.column_stack([own[start + rows[:, 0]], rows[:, 2:]])[np.lexsort(rows.T[1::-1])])

            in_batches(device, 4 * (matrix_starts + work_starts), run)
            done = device.download(counts) >= 0
            null2[residue_rows(jobs[own[done]])] = logf(device.download(sums)[residue_rows(some[done])] / SAMPLES)
            left = np.union1d(left, own[~done])
        if len(left):
            found.append(self._cpu.split(jobs[left], seed, null2))
            found[-1][:, 0] = left[found[-1][:, 0]]
        return np.concatenate([np.empty((0, 3), np.int64), *found])

    def align(self, jobs: Jobs, with_columns: bool) -> Alignments:
        device, letters, (own, giants) = self._device, self._profiles.meanings.shape[1], self.divide(jobs)
        some = jobs[own]
        ends = np.cumsum(some[:, LENGTH] + self._profiles.lengths[some[:, PROFILE]])
        found = device.empty((len(some), ALIGNMENT.itemsize // 8), np.int64)
        odds, columns = device.empty((len(some), letters), np.float32), device.zeros(ends.max(initial=0), np.uint16)
        records = self._records(some), self._records(some)
        sizes = (some[:, LENGTH] + 1) * self._vectors[some[:, PROFILE]] * 9
        starts = offsets_of(sizes + -sizes % 4)

        def run(start: int, stop: int) -> None:
            matrices, part = device.empty(starts[stop] - starts[start], np.float32), slice(start, stop)
            outputs, places = (found[part], letters, odds[part], columns), (starts[part] - starts[start], ends[part], 0)
            self._launch(_ALIGN, some[part], *records, matrices, *outputs, places=places)

        in_batches(device, 4 * starts, run)
        summaries, null2 = np.empty(len(jobs), ALIGNMENT), np.empty((len(jobs), letters), np.float32)
        more: list[NDArray[np.uint16]] = []
        if len(giants):
            summaries[giants], null2[giants], *more = self._cpu.align(jobs[giants], with_columns)
            summaries["first_column"][giants] += len(columns)
        summaries[own], null2[own] = device.download(found).view(ALIGNMENT)[:, 0], device.download(odds)
        all_columns = device.download(columns if with_columns else columns[:0])
        return Alignments(summaries, null2, np.concatenate([all_columns, *more]) if more else all_columns)

    def divide(self, jobs: Jobs) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """The device's jobs, and the CPU's."""
        giant = jobs[:, LENGTH] * self._vectors[jobs[:, PROFILE]] > GIANT_VECTORS
        return np.flatnonzero(~giant), np.flatnonzero(giant)

    def _records(self, jobs: Jobs) -> DeviceArray:
        return self._device.empty((row_count(jobs), _RECORD), np.float32)

    def _launch(self, kernel: Kernel, jobs: Jobs, *arguments: Any, places: tuple[Any, ...] = (0, 0, 0)) -> Any:
        """Returns the arguments that all these kernels start with. `places` are ``matrix``, ``out`` and ``room``.

        The longest profiles go first, and neighbours have one profile and like lengths where they can.
        """
        vectors, numbers = self._vectors[jobs[:, PROFILE]], np.arange(len(jobs))
        order = np.lexsort((-jobs[:, LENGTH], jobs[:, PROFILE], -vectors))
        rows, cells = offsets_of(vectors[order[::_JOBS_PER_ROW]] * _CELL), np.empty_like(numbers)
        cells[order] = rows[numbers // _JOBS_PER_ROW] + numbers % _JOBS_PER_ROW * 4
        table = self._device.upload(np.column_stack([jobs, *np.broadcast_arrays(numbers, cells, *places)])[order])
        threads = len(jobs) * _THREADS_PER_JOB[self._device.specification.api]
        inputs = table, len(jobs), *self._inputs, self._device.empty(rows[-1], np.float32)
        self._device.launch_threads(kernel, threads, *inputs, *arguments, block=WARP)
        return inputs


def residue_rows(jobs: Jobs) -> NDArray[np.int64]:
    """The rows of each job's residues in a per-row array."""
    sizes = jobs[:, LENGTH]
    return np.arange(sizes.sum()) + np.repeat(jobs[:, ROW] + 1 - offsets_of(sizes)[:-1], sizes)


def _vectors(profiles: ProfileSet) -> NDArray[np.int64]:
    return np.maximum(-(-profiles.lengths // 4), 2)


def _upload_model(device: Device, profiles: ProfileSet) -> _Model:
    vectors = _vectors(profiles)
    *first, count = offsets_of(vectors)
    owner, node = owners_and_nodes(profiles)
    lane, q = np.divmod(node, vectors[owner])
    columns = 4 * (np.array(first)[owner] + q) + lane

    leaving = np.roll(profiles.transitions[MM : DM + 1], -1, axis=1)
    steps = scattered(np.concatenate([profiles.transitions, leaving]), columns, 4 * count, 0)
    ceiling = scattered(np.full((1, len(node)), np.inf, np.float32), columns, 4 * count, -np.inf)
    crossings = np.multiply.reduceat(steps[DD].reshape(-1, 4), first, dtype=np.float64).astype(np.float32)
    shapes = np.column_stack([first, vectors, (crossings > _NEGLIGIBLE_CROSSING).any(axis=1)])
    return _Model(
        device.upload(shapes.astype(np.int32)),
        device.upload(np.concatenate([steps, ceiling]).reshape(-1, count, 4).swapaxes(0, 1)),
        device.upload(scattered(profiles.odds, columns, 4 * count, 0)),
        device.upload(crossings),
        count,
    )
