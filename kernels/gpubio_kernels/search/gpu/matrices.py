"""The domain stage's matrix work on a GPU, with the same bits as on the CPU."""

from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpubio_kernels.gpu.device import Device, DeviceArray
from gpubio_kernels.gpu.kernel import Kernel
from gpubio_kernels.search.arrays import DD, DM, MM, ProfileSet, Sequences
from gpubio_kernels.search.cpu.ensemble import split_regions
from gpubio_kernels.search.gpu.batches import in_batches
from gpubio_kernels.search.gpu.layout import WARP, owners_and_nodes, scattered
from gpubio_kernels.search.matrices import ALIGNMENT, LENGTH, PROFILE, Alignments, Jobs, row_count
from gpubio_kernels.search.scores import Floats

_FORWARD, _DECODE, _ALIGN = (
    Kernel("search/gpu/domains.cu", name, FLUSH_DENORMALS=1) for name in ("forward_rows", "decode", "align")
)

# Sizes in floats, as in quads.cuh.
_SLOTS, _RECORD, _ROW_GROUP, _MATRIX_GROUP = 8, 8, 4 * WARP, 2 * WARP + 4
SHARED_GROUPS = 24  # a longer row lives in global memory, so that many jobs still fit on a multiprocessor
_NEGLIGIBLE_CROSSING = 1e-6  # see search/cpu/forward.py


class _Model(NamedTuple):
    shapes: DeviceArray
    steps: DeviceArray
    odds: DeviceArray
    crossings: DeviceArray
    all_groups: int


class GpuMatrixWork:
    """See `gpubio_kernels.search.matrices.MatrixWork`."""

    residues_at_once: ClassVar[int] = 1 << 19

    def __init__(self, device: Device, profiles: ProfileSet, sequences: Sequences) -> None:
        self._device, self._profiles, self._sequences = device, profiles, sequences
        self._groups = -(-_vectors(profiles) // _SLOTS)
        self._model = device.resident(("domains", profiles.key), lambda: _upload_model(device, profiles))
        self._residues = device.upload(sequences.residues)

    def forward(self, jobs: Jobs) -> tuple[Floats, Any]:
        ahead, scores = self._records(jobs), self._device.empty(len(jobs), np.float32)
        self._launch(_FORWARD, jobs, ahead, scores)
        return self._device.download(scores), ahead

    def decode(self, jobs: Jobs, forward_rows: Any) -> Floats:
        decodings = self._device.zeros((row_count(jobs), 3), np.float32)
        self._launch(_DECODE, jobs, forward_rows, self._records(jobs), decodings)
        return self._device.download(decodings)

    def split(self, jobs: Jobs, seed: int, null2: Floats) -> NDArray[np.int64]:
        return split_regions(self._profiles, self._sequences, jobs, seed, null2)

    def align(self, jobs: Jobs, with_columns: bool) -> Alignments:
        device, letters = self._device, self._profiles.meanings.shape[1]
        room = np.cumsum(jobs[:, LENGTH] + self._profiles.lengths[jobs[:, PROFILE]])
        summaries, null2 = (
            device.empty((len(jobs), ALIGNMENT.itemsize // 8), np.int64),
            device.empty((len(jobs), letters), np.float32),
        )
        columns, records = device.zeros(room.max(initial=0), np.uint16), (self._records(jobs), self._records(jobs))
        sizes = (jobs[:, LENGTH] + 1) * self._groups[jobs[:, PROFILE]] * _MATRIX_GROUP
        first = np.concatenate([[0], np.cumsum(sizes)])

        def run(start: int, stop: int) -> None:
            matrices, part = device.empty(first[stop] - first[start], np.float32), slice(start, stop)
            outputs = summaries[part], letters, null2[part], columns
            self._launch(
                _ALIGN, jobs[part], *records, matrices, *outputs, places=(first[part] - first[start], room[part])
            )

        in_batches(device, 4 * first, run)
        return Alignments(
            device.download(summaries).view(ALIGNMENT)[:, 0],
            device.download(null2),
            device.download(columns if with_columns else columns[:0]),
        )

    def _records(self, jobs: Jobs) -> DeviceArray:
        return self._device.empty((row_count(jobs), _RECORD), np.float32)

    def _launch(self, kernel: Kernel, jobs: Jobs, *arguments: Any, places: tuple[Any, Any] = (0, 0)) -> None:
        """Start the costliest jobs first. `places` are each job's ``matrix`` and ``columns_end``."""
        groups = self._groups[jobs[:, PROFILE]]
        spilled = np.where(groups > SHARED_GROUPS, groups * _ROW_GROUP, 0)
        spills = np.where(spilled, np.cumsum(spilled) - spilled, -1)
        table = np.column_stack([jobs, *np.broadcast_arrays(np.arange(len(jobs)), spills, *places)])
        self._device.launch(
            kernel,
            len(jobs),
            WARP,
            self._device.upload(table[np.argsort(-groups * jobs[:, LENGTH])]),
            *(*self._model, self._residues, self._device.empty(spilled.sum(), np.float32), *arguments),
            shared=4 * _ROW_GROUP * int(groups[spilled == 0].max(initial=0)),
        )


def _vectors(profiles: ProfileSet) -> NDArray[np.int64]:
    return np.maximum(-(-profiles.lengths // 4), 2)


def _upload_model(device: Device, profiles: ProfileSet) -> _Model:
    vectors = _vectors(profiles)
    groups = -(-vectors // _SLOTS)
    first, width = np.cumsum(groups) - groups, int(groups.sum()) * WARP
    owner, node = owners_and_nodes(profiles)
    lane, q = np.divmod(node, vectors[owner])
    columns = first[owner] * WARP + 4 * q + lane

    leaving = np.roll(profiles.transitions[MM : DM + 1], -1, axis=1)
    steps = scattered(np.concatenate([profiles.transitions, leaving]), columns, width, 0)
    filler = np.arange(width // 4) >= np.repeat(first * _SLOTS + vectors, groups * _SLOTS)
    steps[DD, filler.repeat(4)] = 1
    ceiling = scattered(np.full((1, len(node)), np.inf, np.float32), columns, width, -np.inf)
    crossings = np.multiply.reduceat(steps[DD].reshape(-1, 4), first * _SLOTS, dtype=np.float64).astype(np.float32)
    shapes = np.column_stack([first, vectors, (crossings > _NEGLIGIBLE_CROSSING).any(axis=1)])
    return _Model(
        device.upload(shapes.astype(np.int32)),
        device.upload(np.concatenate([steps, ceiling]).reshape(-1, width // WARP, WARP).swapaxes(0, 1)),
        device.upload(scattered(profiles.odds, columns, width, 0)),
        device.upload(crossings),
        width // WARP,
    )
