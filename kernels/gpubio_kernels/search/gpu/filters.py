"""All four filters on a GPU. Survivors pass from stage to stage on the card, and the host waits only at the end."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpubio_kernels.gpu.batches import in_batches
from gpubio_kernels.gpu.device import Device, DeviceArray
from gpubio_kernels.gpu.kernel import Kernel
from gpubio_kernels.search import scores
from gpubio_kernels.search.arrays import Candidates, FilterSettings, Pairs, ProfileSet, Sequences
from gpubio_kernels.search.gpu.layout import resident_profiles, resident_targets
from gpubio_kernels.search.gpu.stages import Stages

_AFTER = {name: Kernel("search/gpu/gates.cu", f"after_{name}") for name in ("ssv", "msv", "bias", "viterbi", "forward")}
_COLLECT = Kernel("search/gpu/gates.cu", "collect_scores")

_BYTES_PER_PAIR = 32  # scores, and lists that have room for every pair
_BYTES_PER_EDGE_WORD = 8
_SLACK = np.float32(0.01)  # nats; far more than a division that is not correctly rounded can lose


def filter_pairs(device: Device, profiles: ProfileSet, sequences: Sequences, settings: FilterSettings) -> Candidates:
    """Compare every profile with every sequence, in as many batches as the device's memory calls for.

    Raises `OutOfDeviceMemory` if the inputs and a batch of one sequence do not fit.
    """
    by_profile, by_sequence = np.zeros((len(profiles), 3), np.int64), np.zeros((len(sequences), 3), np.int64)
    found, raw, exact = [np.empty((2, 0), np.int32)], [np.empty(0, np.uint32)], device.specification.exact_floats
    if len(profiles) and len(sequences):
        tables = resident_profiles(device, profiles)
        targets = resident_targets(device, sequences, len(profiles.odds))
        least = device.upload(
            least_nats(np.stack(scores.thresholds(profiles, settings), axis=1)) - _SLACK * (not exact)
        )
        needed = np.arange(len(sequences) + 1) * len(profiles) * _BYTES_PER_PAIR
        needed += targets.first_words * tables.ribbon.long_chains * _BYTES_PER_EDGE_WORD

        def run(start: int, stop: int) -> None:
            stages = Stages(device, tables, part := targets.part(start, stop))
            if exact:
                numbers, tallies = _all_filters(stages, least, settings)
                by_profile[:] += tallies[: len(profiles)]
                by_sequence[part.order] = tallies[len(profiles) :]
            else:
                numbers, both_scores = _integer_filters(stages, least)
                raw.append(both_scores)
            found.append(np.array([numbers % len(profiles), part.order[numbers // len(profiles)]], np.int32))

        in_batches(device, needed, run)
    pairs = Pairs(*np.concatenate(found, axis=1))
    if exact or not len(pairs.profile):
        return Candidates(pairs, by_profile, by_sequence)
    return _test_on_host(profiles, sequences, settings, pairs, np.concatenate(raw))


def least_nats(bits: NDArray[np.float64]) -> scores.Floats:
    """The least float that `scores.bits` takes to each threshold or beyond, so that a test needs no doubles."""
    nats, zero = (bits * scores.LN2).astype(np.float32), np.zeros(bits.shape, np.float32)
    for _ in range(4):
        nats = np.where(np.isfinite(nats), np.nextafter(nats, -np.inf), nats)
    while (short := scores.bits(nats, zero) < bits).any():
        nats[short] = np.nextafter(nats[short], np.inf)
    return nats


def _through_msv(stages: Stages, least: DeviceArray) -> tuple[DeviceArray, DeviceArray, DeviceArray, DeviceArray]:
    """The list of pairs that pass; raw MSV scores; null scores; and the tallies by profile and then by target."""
    tallies, baselines = stages.device.zeros((sum(stages.shape), 3), np.uint32), stages.scores(np.float32)
    unsure, passed, msv = stages.empty_list(), stages.empty_list(), stages.ssv()
    stages.for_all_pairs(_AFTER["ssv"], *stages.records, msv, unsure)
    stages.msv(unsure, msv)
    stages.for_all_pairs(_AFTER["msv"], *stages.records, least, msv, baselines, passed, tallies)
    return passed, msv, baselines, tallies


def _all_filters(stages: Stages, least: DeviceArray, settings: FilterSettings) -> tuple[Any, NDArray[np.uint32]]:
    """The surviving pairs' numbers in order, and the tallies."""
    device, gate, tests = stages.device, stages.for_listed, (*stages.records, least)
    past_msv, msv, baselines, tallies = _through_msv(stages, least)
    doubtful, past_viterbi, survivors = stages.empty_list(), stages.empty_list(), counted(device, stages.pair_count)
    if settings.bias:
        stages.bias(past_msv, baselines)
    gate(_AFTER["bias"], past_msv, *tests, msv, baselines, doubtful, past_viterbi, tallies)
    gate(_AFTER["viterbi"], doubtful, *tests, stages.viterbi(doubtful), baselines, past_viterbi, tallies)
    if settings.forward < 1 and stages.has_forward:
        forward = stages.forward(past_viterbi)
    else:
        tests, forward = (*stages.records, device.zeros(least.shape, np.float32)), baselines  # so that all pass
    gate(_AFTER["forward"], past_viterbi, *tests, forward, baselines, survivors)
    return np.sort(read_counted(device, survivors)), device.download(tallies)


def _integer_filters(stages: Stages, least: DeviceArray) -> NDArray[np.uint32]:
    """The numbers of the pairs that may pass MSV, and their raw Viterbi and MSV scores, as two halves of a word."""
    passed, msv, _, _ = _through_msv(stages, least)
    out = counted(stages.device, 2 * stages.pair_count)
    stages.for_listed(_COLLECT, passed, msv, stages.viterbi(passed), out)
    return read_counted(stages.device, out).reshape(-1, 2).T


def counted(device: Device, room: int, dtype: Any = np.uint32) -> DeviceArray:
    """An array that starts with the number of values that kernels have appended to it."""
    array = device.empty(1 + room, dtype)
    device.clear(array[:1])
    return array


def read_counted(device: Device, array: DeviceArray) -> NDArray[Any]:
    return device.download(array[1 : 1 + int(device.download(array[:1])[0])])


def _test_on_host(
    profiles: ProfileSet, sequences: Sequences, settings: FilterSettings, pairs: Pairs, raw: NDArray[np.uint32]
) -> Candidates:
    from gpubio_kernels.search.cpu.bias import Baselines

    least, lengths = scores.thresholds(profiles, settings), sequences.lengths[pairs.sequence]
    msv = scores.msv_nats(raw & 255, scores.msv_move_costs(lengths))
    viterbi = scores.viterbi_nats(raw.view(np.int32) >> 16, scores.viterbi_move_scores(lengths))
    baselines, everyone = Baselines(profiles, sequences, pairs, settings), np.arange(len(raw))
    past_msv = scores.passes(msv, scores.null_scores(lengths), least.msv[pairs.profile])
    past_bias = past_msv & baselines.passes(everyone, msv, least.msv)
    kept = baselines.passes(everyone, msv, least.skip_viterbi) | baselines.passes(everyone, viterbi, least.viterbi)
    stages = [pairs.take(chosen) for chosen in (past_msv, past_bias, past_bias & kept)]
    tallies = (
        np.stack([np.bincount(stage[side], minlength=size) for stage in stages], axis=1)
        for side, size in enumerate((len(profiles), len(sequences)))
    )
    return Candidates(stages[-1], *tallies)
