"""Every search kernel, in every variant that a device uses, on made-up profiles. See `gpubio_kernels.gpu.proof`."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpubio_kernels.gpu.device import Device, DeviceArray
from gpubio_kernels.gpu.proof import same_bits
from gpubio_kernels.search import reference, scores
from gpubio_kernels.search.arrays import BM, MD, MM, PARAMETERS, FilterSettings, Pairs, ProfileSet, Sequences
from gpubio_kernels.search.cpu import bias, filters
from gpubio_kernels.search.cpu.matrices import CpuMatrixWork
from gpubio_kernels.search.gpu import layout
from gpubio_kernels.search.gpu.filters import filter_pairs
from gpubio_kernels.search.gpu.matrices import GpuMatrixWork, residue_rows
from gpubio_kernels.search.gpu.stages import Stages
from gpubio_kernels.search.matrices import Alignments, make_jobs, row_count

_NODES = np.array([20, 100, 160, 250, 300, 1030])  # one for each depth, and one that needs two tiles at any depth
_LETTERS = 4


def checks(device: Device) -> Iterator[tuple[str, bool]]:
    rng = np.random.default_rng(0)
    consensus = rng.integers(_LETTERS, size=_NODES.sum())
    profiles = _profiles(rng, consensus)
    # Pieces from across each profile's end and the joins of its tiles, some with a deletion, and three strong copies.
    starts = [*(profiles.starts[1:] - 14), *(profiles.starts[-2] + np.array([250, 506, 762, 1016]))]
    arrays = [np.delete(consensus[start:][: 14 + start % 5], [6][: start % 2]) for start in starts]
    arrays += [np.array([1]), np.concatenate([consensus[20:95], consensus[20:120], consensus[60:120]])]
    sequences = Sequences(np.concatenate(arrays).astype(np.uint8), np.cumsum([0, *map(len, arrays)]))
    yield from _filters(device, profiles, sequences)
    if device.specification.exact_floats:
        yield from _domains(device, profiles, sequences)


def _profiles(rng: np.random.Generator, consensus: NDArray[np.int64]) -> ProfileSet:
    starts, is_consensus = np.cumsum([0, *_NODES]), np.arange(_LETTERS)[:, None] == consensus
    odds = (np.where(is_consensus, 3.4, 0.2) * rng.uniform(0.8, 1.1, is_consensus.shape)).astype(np.float32)
    steps = np.array([[1, 0.9, 0.6, 0.5, 0.05, 0.05, 0.4, 0.5]]).T * rng.uniform(0.9, 1, (8, len(consensus)))
    steps[BM] = np.repeat(2 / _NODES**2, _NODES)
    steps[MM:MD, starts[:-1]] = steps[MD:, starts[1:] - 1] = 0
    entries = np.round(-scores.MSV_SCALE * np.log(2 / _NODES**2))
    with np.errstate(divide="ignore"):
        words = [
            np.round(scores.VITERBI_SCALE * np.log(table)).clip(-32768).astype(np.int16) for table in (odds, steps)
        ]
    return ProfileSet(
        starts,
        np.array([(6, entry, -9, 0.7, -9, 0.7, -4, 0.7) for entry in entries], PARAMETERS),
        (6 - np.round(scores.MSV_SCALE * np.log(odds))).astype(np.uint8),
        words[0],
        words[1],
        odds,
        steps.astype(np.float32),
        rng.uniform(0.7, 1.3, (len(_NODES), _LETTERS)).astype(np.float32),
        np.eye(_LETTERS, dtype=bool),
    )


def _filters(device: Device, profiles: ProfileSet, sequences: Sequences) -> Iterator[tuple[str, bool]]:
    targets, arrays = (
        layout.resident_targets(device, sequences, _LETTERS),
        np.split(sequences.residues, sequences.starts[1:-1]),
    )

    def expected(score: Callable[..., Any]) -> NDArray[Any]:
        return np.array([[score(profiles, p, arrays[s]) for p in range(len(profiles))] for s in targets.order])

    def listed() -> DeviceArray:
        return stages.list_of(np.arange(stages.pair_count))

    gains = expected(reference.ssv_gain).clip(max=255)
    for depth in layout.SSV_DEPTHS:
        stages = Stages(device, layout.upload_profiles(device, profiles, [depth]), targets)
        yield "ssv", np.array_equal(device.download(stages.ssv()), gains)
    yield "msv", np.array_equal(device.download(stages.msv(listed(), stages.scores(np.uint8))), expected(reference.msv))
    yield "viterbi", np.array_equal(device.download(stages.viterbi(listed())), expected(reference.viterbi))
    if stages.has_forward:
        yield "forward", np.allclose(device.download(stages.forward(listed())), expected(reference.forward), atol=1e-3)
    if device.specification.exact_floats:
        target, profile = np.indices(stages.shape, np.int32).reshape(2, -1)
        nats = device.download(stages.bias(listed(), stages.scores(np.float32))).ravel()
        yield "bias", same_bits(nats, bias.exact(profiles, sequences, Pairs(profile, targets.order[target])))
    arguments = profiles, sequences, FilterSettings(forward=1)
    found, wanted = filter_pairs(device, *arguments), filters.filter_pairs(*arguments)
    same_pairs = set(zip(*found.pairs, strict=True)) == set(zip(*wanted.pairs, strict=True))
    yield "after_msv, or a later gate", same_pairs and same_bits(found[1:], wanted[1:])


def _domains(device: Device, profiles: ProfileSet, sequences: Sequences) -> Iterator[tuple[str, bool]]:
    chosen = np.array([0, len(sequences) - 1, 1, 2, 3, 4, 8])
    lengths = sequences.lengths[chosen]
    jobs = make_jobs(np.array([0, 1, 1, 2, 3, 4, 5]), sequences.starts[chosen], lengths, lengths + 9)
    gpu, cpu = GpuMatrixWork(device, profiles, sequences), CpuMatrixWork(profiles, sequences)
    (found, rows), (wanted, cpu_rows), owned = gpu.forward(jobs), cpu.forward(jobs), residue_rows(jobs)
    yield "forward_rows", same_bits(found, wanted)
    yield "decode", same_bits(device.download(gpu.decode(jobs, rows)[1])[owned], cpu.decode(jobs, cpu_rows)[owned])
    yield "find_regions", same_bits(gpu.regions(jobs, rows), cpu.regions(jobs, cpu_rows))
    null2 = np.zeros((2, row_count(jobs)), np.float32)
    envelopes = gpu.split(jobs[:3], 42, null2[0]), cpu.split(jobs[:3], 42, null2[1])
    yield "sample", same_bits(*null2)
    yield "cluster", same_bits(*envelopes)
    yield "align", same_bits(_contents(gpu.align(jobs, True)), _contents(cpu.align(jobs, True)))


def _contents(alignments: Alignments) -> tuple[NDArray[Any], ...]:
    summaries, null2, columns = alignments
    fields = [summaries[name] for name in summaries.dtype.names or () if name != "first_column"]
    own = [columns[start : start + count] for start, count in summaries[["first_column", "columns"]].tolist()]
    return *fields, null2[summaries["hmm_from"] > 0], *own
