"""The gpubio command with a GPU that takes no time: ``python -m benchmarks.gpu_replay REPORT.json ARGUMENTS...``

Just before each call into a workload's launch code, the CPU's kernels record what the card would answer. Their time is
set aside. The real launch code then runs on a device whose kernels do nothing and whose downloads replay the record.
"""

import ctypes
import json
import sys
import threading
import time
from collections import defaultdict, deque
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path

import google_crc32c
import numpy as np

from gpubio.cli import main
from gpubio.runtime import devices
from gpubio_kernels.gpu.adapters import Adapter
from gpubio_kernels.gpu.device import Device, Specification

set_aside, launches = [], defaultdict(list)  # seconds; and warps, by kernel
thread = threading.local()


class Replay(Device):
    """An H100, to the launch code. Transfers cost the host the copies that `Card` makes, and the pages that it pins."""

    def __init__(self, adapter):
        super().__init__(Specification(adapter.name, "cuda", 90, 132, adapter.memory, 227 << 10))
        self._staging = np.zeros(16 << 20, np.uint8)

    def proven_for(self, workload):
        return self

    def load(self, kernel):
        pass

    def _own_stream(self):
        return nullcontext()

    def _allocate(self, size):
        return None, 0

    def _clear(self, array):
        pass

    def _wait(self):
        pass

    def _most_threads(self, kernel):
        return 1024

    def _copy_up(self, array, values):
        for start in range(0, values.nbytes, len(self._staging)):
            size = min(len(self._staging), values.nbytes - start)
            ctypes.memmove(self._staging.ctypes.data, values.ctypes.data + start, size)

    def _copy_down(self, values, array):
        answer = thread.answers.popleft()
        assert answer.nbytes == values.nbytes, "the launch code asks for something else than was recorded"
        ctypes.memmove(values.ctypes.data, answer.ctypes.data, values.nbytes)

    def _pin(self, block):
        block[::4096] = 0
        return True

    def _copy_down_pinned(self, values, array):
        with recording():
            self._copy_down(values, array)

    def _launch(self, kernel, grid, block, values, shared):
        launches[kernel.name].append(int(np.prod(grid) * -(-np.prod(block) // 32)))
        if answer := thread.on_launch.get(kernel.name):
            with recording():
                queue(*answer(dict(zip((each.name for each in kernel.parameters), values, strict=True)), grid))


@contextmanager
def recording():
    start = time.thread_time()
    yield
    set_aside.append(time.thread_time() - start)


def queue(*answers):
    thread.answers.extend(np.ascontiguousarray(each) for each in answers if each.size)


def expect(*answers, **on_launch):
    """`on_launch` gives the answers that follow each launch of a kernel."""
    assert not getattr(thread, "answers", None), "the launch code did not ask for all that was recorded"
    thread.answers, thread.on_launch = deque(), on_launch
    queue(*answers)


def replay(owner, name, record):
    """`record` takes the arguments of `owner.name`, and says what to `expect`."""
    real = getattr(owner, name)

    def replayed(*arguments):
        with recording():
            record(*arguments)
        return real(*arguments)

    setattr(owner, name, replayed)


def counted(values):
    return np.array([values.size], values.dtype), values


def search():
    from gpubio_kernels.search import devices as table
    from gpubio_kernels.search.cpu import domains
    from gpubio_kernels.search.gpu import filters
    from gpubio_kernels.search.gpu.matrices import SAMPLES, GpuMatrixWork, residue_rows
    from gpubio_kernels.search.matrices import LENGTH, PROFILE, REGION, ROW, make_jobs, row_count

    def record_filters(_, profiles, sequences, settings):
        found, cpu = (
            table.filter_pairs(None, profiles, sequences, settings),
            table.matrix_work(None, profiles, sequences),
        )
        passed = [np.array(each[0]) for each in domains.pass_forward(profiles, sequences, found.pairs, settings, cpu)]
        profile, sequence = np.concatenate([np.empty((2, 0), int), *passed], axis=1)
        order = np.argsort(-sequences.lengths, kind="stable")
        tallies = np.concatenate([found.passed_by_profile, found.passed_by_sequence[order]]).astype(np.uint32)
        expect(*counted(np.uint32(np.argsort(order)[sequence] * len(profiles) + profile)), tallies)

    class Replayed(GpuMatrixWork):
        def __init__(self, device, profiles, sequences):
            super().__init__(device, profiles, sequences)
            self.profiles, self.recorder = profiles, table.matrix_work(None, profiles, sequences)

        def forward(self, jobs):
            with recording():
                scores, self.rows = self.recorder.forward(jobs)
                expect(scores[self.divide(jobs)[0]])
            return super().forward(jobs)

        def regions(self, jobs, forward_rows):
            with recording():
                spans, expected = self.recorder.regions(jobs[self.divide(jobs)[0]], self.rows)
                expect(*counted(np.delete(spans, REGION, axis=1).astype(np.int32)), expected)
            return super().regions(jobs, forward_rows)

        def split(self, jobs, seed, null2):
            with recording():
                own, exact, batches = jobs[self.divide(jobs)[0]], np.zeros_like(null2), [0]
                found = self.recorder.split(own, seed, exact) if len(own) else np.empty((0, 3), int)
                sums = np.full(row_count(make_jobs(*own[:, :ROW].T)), SAMPLES, np.float32)

                def envelopes(values, _):
                    batches.append(batches[-1] + values["count"])
                    rows = found[(batches[-2] <= found[:, 0]) & (found[:, 0] < batches[-1])]
                    listed = np.column_stack([rows[:, 0] - batches[-2], np.arange(len(rows)), rows[:, 1:]])
                    ending = (np.zeros(len(own), np.int32), sums) if batches[-1] == len(own) else ()
                    return *counted(listed.astype(np.int32)), *ending

                expect(cluster=envelopes)
            result = super().split(jobs, seed, null2)
            with recording():  # the CPU gives only the sums' logarithms
                null2[residue_rows(own)] = exact[residue_rows(own)]
            return result

        def align(self, jobs, with_columns):
            with recording():
                own = jobs[self.divide(jobs)[0]]
                summaries, null2, columns = self.recorder.align(own, with_columns)
                room = (own[:, LENGTH] + self.profiles.lengths[own[:, PROFILE]]).sum()
                expect(summaries, null2, np.pad(columns, (0, room - len(columns))) if with_columns else columns)
            return super().align(jobs, with_columns)

    replay(filters, "filter_pairs", record_filters)
    sys.modules[GpuMatrixWork.__module__].GpuMatrixWork = Replayed


def distances():
    from gpubio_kernels.phylo import devices as table
    from gpubio_kernels.phylo.cpu.transpose import transposed

    def record(_, rows, columns, sites, formula, shape, mirrored, to_itself):
        answers = [np.zeros(rows.sequences * len(sites.totals) * 10 + 1, np.uint32)]  # only the card uses their values
        tile = table.distances(None, rows, columns, sites, formula)
        if to_itself is not None:
            np.fill_diagonal(tile, to_itself)
        for side in [tile, transposed(tile)] if mirrored else [tile]:
            chunk = (
                side if side.shape == shape else np.pad(side, [(0, more) for more in np.subtract(shape, side.shape)])
            )
            checksum = google_crc32c.value(chunk.view(np.uint8).ravel())
            answers += [np.uint32([checksum ^ 0xFFFFFFFF, np.isinf(tile).sum(), np.isnan(tile).sum()]), chunk]
        expect(*answers)

    replay(table, "chunks", record)


def correlation():
    from gpubio_kernels.coabundance import devices as table
    from gpubio_kernels.coabundance.cpu.pairs import Block

    twins = {}

    def for_cpu(block):
        """A twin, which leaves it to the launch code to read the block itself."""
        if block.key not in twins:
            twins[block.key] = twin = Block(block.parts, 0, for_cpu=False)
            twin.floor = block.floor
        return twins[block.key]

    def record(device, a, b, absolute):
        pairs = real(None, for_cpu(a), None if b is None else for_cpu(b), absolute)

        def strip(values, grid):
            starts = pairs.starts[values["top"] :][: 128 * grid[1] + 1]
            counts, own = np.diff(starts).astype(np.uint32), slice(starts[0], starts[-1])
            return (counts, counts, pairs.columns[own], pairs.r[own]) if counts.any() else (counts,)

        expect(screen=strip)

    real = table.find_pairs
    replay(table, "find_pairs", record)
    replayed, table.find_pairs = table.find_pairs, lambda device, *rest: (replayed if device else real)(device, *rest)


def alignment():
    from gpubio_kernels.msa import devices as table
    from gpubio_kernels.msa.gpu import pairs

    def record(name, _, *arguments):
        expect(getattr(table, name)(None, *arguments))

    for name in ("common_lengths", "local_scores", "clustalw_identities"):
        replay(pairs, name, partial(record, name))


if __name__ == "__main__":
    {"hmmsearch": search, "dnadist": distances, "correlate": correlation, "align": alignment}[sys.argv[2]]()
    report, sys.argv[1:] = Path(sys.argv[1]), [*sys.argv[2:], "--device", "gpu"]
    try:
        with devices.using(devices.Machine([Adapter("cuda", 0, "replay", 80 << 30)], open_device=Replay)):
            main()
    finally:
        report.write_text(json.dumps({"set aside": sum(set_aside), "warps": launches}))
