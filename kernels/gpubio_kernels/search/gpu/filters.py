"""All four filters on a GPU. Survivors pass from stage to stage on the card, and the host waits only at the end."""

import numpy as np
from numpy.typing import NDArray

from gpubio_kernels.gpu.device import Device, DeviceArray
from gpubio_kernels.gpu.kernel import Kernel
from gpubio_kernels.search import scores
from gpubio_kernels.search.arrays import Candidates, FilterSettings, Pairs, ProfileSet, Sequences
from gpubio_kernels.search.gpu.batches import in_batches
from gpubio_kernels.search.gpu.layout import resident_profiles, resident_targets
from gpubio_kernels.search.gpu.stages import Stages

_AFTER = {name: Kernel("search/gpu/gates.cu", f"after_{name}") for name in ("ssv", "msv", "bias", "viterbi", "forward")}

_BYTES_PER_PAIR = 32  # scores, and lists that have room for every pair
_BYTES_PER_EDGE_WORD = 8


def filter_pairs(device: Device, profiles: ProfileSet, sequences: Sequences, settings: FilterSettings) -> Candidates:
    """Compare every profile with every sequence, in as many batches as the device's memory calls for.

    Raises `OutOfDeviceMemory` if the inputs and a batch of one sequence do not fit.
    """
    by_profile, by_sequence = np.zeros((len(profiles), 3), np.int64), np.zeros((len(sequences), 3), np.int64)
    found = [np.empty((2, 0), np.int32)]
    if len(profiles) and len(sequences):
        tables = resident_profiles(device, profiles)
        targets = resident_targets(device, sequences, len(profiles.odds))
        least = device.upload(np.stack(scores.thresholds(profiles, settings), axis=1))
        needed = np.arange(len(sequences) + 1) * len(profiles) * _BYTES_PER_PAIR
        needed += targets.first_words * tables.ribbon.long_chains * _BYTES_PER_EDGE_WORD

        def run(start: int, stop: int) -> None:
            part = targets.part(start, stop)
            numbers, tallies = _filter_batch(Stages(device, tables, part), least, settings)
            found.append(np.array([numbers % len(profiles), part.order[numbers // len(profiles)]], np.int32))
            by_profile[:] += tallies[: len(profiles)]
            by_sequence[part.order] = tallies[len(profiles) :]

        in_batches(device, needed, run)
    return Candidates(Pairs(*np.concatenate(found, axis=1)), by_profile, by_sequence)


def _filter_batch(
    stages: Stages, least: DeviceArray, settings: FilterSettings
) -> tuple[NDArray[np.uint32], NDArray[np.uint32]]:
    """The surviving pairs' numbers in order, and the tallies by profile followed by those by target."""
    gate, records, (target_count, profile_count) = stages.thread_per_pair, stages.records, stages.shape
    tallies = stages.device.zeros((profile_count + target_count, 3), np.uint32)
    counts = tallies[:profile_count], tallies[profile_count:]
    unsure, past_msv, doubtful, past_viterbi, past_forward = (stages.empty_list() for _ in range(5))
    baselines = stages.scores(np.float32)

    msv = stages.ssv()
    gate(_AFTER["ssv"], stages.pair_count, *records, msv, unsure)
    stages.msv(unsure, msv)
    gate(_AFTER["msv"], stages.pair_count, *records, least, msv, baselines, past_msv, *counts)
    if settings.bias:
        stages.bias(past_msv, baselines)
    gate(_AFTER["bias"], past_msv, *records, least, msv, baselines, doubtful, past_viterbi, *counts)
    gate(_AFTER["viterbi"], doubtful, *records, least, stages.viterbi(doubtful), baselines, past_viterbi, *counts)
    if settings.forward < 1:
        gate(_AFTER["forward"], past_viterbi, *records, least, stages.forward(past_viterbi), baselines, past_forward)
    survivors = stages.read_list(past_forward if settings.forward < 1 else past_viterbi)
    return np.sort(survivors), stages.device.download(tallies)
