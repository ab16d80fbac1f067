"""Lays out profiles and sequences as the kernels read them, and keeps them on the device between tasks."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpubio_kernels.gpu.device import Device, DeviceArray, OutOfDeviceMemory
from gpubio_kernels.gpu.kernel import Kernel
from gpubio_kernels.jit import kernel
from gpubio_kernels.search import scores
from gpubio_kernels.search.arrays import DM, MM, ProfileSet, Sequences

WARP = 32
# Nodes a lane, for each section of a list. The last is for profiles of several tiles. OpenCL has fewer to compile.
DEPTHS = {"cuda": (2, 4, 6, 8, 12, 8), "opencl": (4, 8, 8)}
SSV_DEPTHS = (4, 8, 12, 16)
_HALF_LANES = 2 * WARP

_PACK = Kernel("search/gpu/pack.cu", "pack_residues")


class Ribbon(NamedTuple):
    """Profiles packed into tiles for ssv.cu."""

    depth: int
    long_chains: int
    table: DeviceArray
    owners: DeviceArray
    chains: DeviceArray


class Striped(NamedTuple):
    """One recurrence's tables for rows.cuh."""

    emissions: DeviceArray
    transitions: DeviceArray


class Profiles(NamedTuple):
    records: DeviceArray
    section_of: NDArray[np.int64]  # each profile's
    section_sizes: NDArray[np.int64]  # how many profiles each has
    sections: DeviceArray  # the same
    columns: int
    scratch_columns: int
    ribbon: Ribbon
    msv_emissions: DeviceArray
    bias_odds: DeviceArray
    viterbi: Striped
    forward: Striped


class Targets(NamedTuple):
    """Sequences, longest first."""

    records: DeviceArray
    words: DeviceArray
    order: NDArray[np.int32]  # each one's index in the host's sequences
    first_words: NDArray[np.int64]  # (sequences + 1,)

    def part(self, start: int, stop: int) -> "Targets":
        return Targets(self.records[start:stop], self.words, self.order[start:stop], self.first_words[start : stop + 1])

    @property
    def word_count(self) -> int:
        return int(self.first_words[-1] - self.first_words[0])


def resident_profiles(device: Device, profiles: ProfileSet) -> Profiles:
    return device.resident(("profiles", profiles.key), lambda: upload_profiles(device, profiles, SSV_DEPTHS))


def resident_targets(device: Device, sequences: Sequences, letters: int) -> Targets:
    return device.resident(("sequences", sequences.key, letters), lambda: _upload_targets(device, sequences, letters))


def upload_profiles(device: Device, profiles: ProfileSet, ssv_depths: Sequence[int]) -> Profiles:
    lengths, parameters = profiles.lengths, profiles.parameters
    known = np.array(DEPTHS[device.specification.api])
    sections = np.searchsorted(WARP * known[:-1], lengths)
    depths, tiled = known[sections], sections == len(known) - 1
    widths = -(-lengths // (WARP * depths)) * WARP * depths
    first = np.cumsum(widths) - widths
    records = [first, lengths, sections, widths // (WARP * depths), parameters["msv_bias"], parameters["msv_entry"]]

    owner, node = owners_and_nodes(profiles)
    tile, within = np.divmod(node, WARP * depths[owner])
    lane, q = np.divmod(within, depths[owner])
    columns = first[owner] + (tile * depths[owner] + q) * WARP + lane

    def striped(table: NDArray[Any], impossible: float) -> DeviceArray:
        return device.upload(scattered(table, columns, widths.sum(), impossible))

    def recurrence(emissions: NDArray[Any], transitions: NDArray[Any], impossible: float) -> Striped:
        outgoing = transitions.copy()
        outgoing[MM : DM + 1] = np.roll(transitions[MM : DM + 1], -1, axis=1)
        outgoing[MM:, profiles.starts[1:] - 1] = impossible
        return Striped(striped(emissions, impossible), striped(outgoing, impossible))

    msv_scores = parameters["msv_bias"].astype(np.int16)[owner] - profiles.msv_costs
    return Profiles(
        device.upload(np.stack(records, axis=1).astype(np.int32)),
        sections,
        sizes := np.bincount(sections, minlength=len(known)),
        device.upload(sizes),
        int(widths.sum()),
        int(widths[tiled].max(initial=0)),
        _upload_ribbon(device, profiles, msv_scores, ssv_depths),
        striped(msv_scores, -32768),
        device.upload(profiles.bias_odds),
        recurrence(profiles.viterbi_emissions, profiles.viterbi_transitions, -32768),
        recurrence(profiles.odds, profiles.transitions, 0),
    )


def owners_and_nodes(profiles: ProfileSet) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """For every node of the set, its profile and its number there."""
    owner = np.repeat(np.arange(len(profiles)), profiles.lengths)
    return owner, np.arange(len(owner)) - profiles.starts[owner]


def scattered(table: NDArray[Any], columns: NDArray[np.int64], width: int, filling: float) -> NDArray[Any]:
    """A table `width` wide that has each column of `table` at its place in `columns`."""
    spread = np.full((len(table), width), filling, table.dtype)
    for row, values in zip(spread, table, strict=True):
        row[columns] = values
    return spread


def pack_tiles(sizes: NDArray[np.int64]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Each profile's first half-lane, and each chain's first tile, by best fit from the largest profile down.

    A profile spans tiles only if it must, and then starts a chain.
    """
    places, chains = np.empty(len(sizes), np.int64), [0]
    gaps: defaultdict[int, list[int]] = defaultdict(list)  # where the unused ends of tiles start, by their size
    for profile in np.argsort(-sizes, kind="stable"):
        size = int(sizes[profile])
        if room := next((room for room in range(size, _HALF_LANES) if gaps[room]), 0):
            place = gaps[room].pop()
        else:
            place = chains[-1] * _HALF_LANES
            chains.append(chains[-1] + -(-size // _HALF_LANES))
        gaps[-(place + size) % _HALF_LANES].append(place + size)
        places[profile] = place
    return places, np.array(chains)


def ssv_table_bytes(letters: int, depth: int) -> int:
    return letters * depth * WARP * 4


def _upload_ribbon(
    device: Device, profiles: ProfileSet, msv_scores: NDArray[np.int16], depths: Sequence[int]
) -> Ribbon:
    letters, room = len(msv_scores) + 1, device.specification.shared_memory
    depths = [depth for depth in depths if ssv_table_bytes(letters, depth) <= room]
    if not depths:
        raise OutOfDeviceMemory("a block has too little shared memory for a profile's scores")
    packings = {depth: pack_tiles(profiles.lengths // depth + 1) for depth in depths}
    # A row of a tile takes `depth` passes through shared memory, and about two for its shuffle and its letter.
    depth = min(depths, key=lambda depth: packings[depth][1][-1] * (depth + 2))
    places, chains = packings[depth]

    owner, node = owners_and_nodes(profiles)
    half_lane, r = places[owner] + node // depth, node % depth
    owners = np.full(chains[-1] * _HALF_LANES, -1, np.int32)
    owners[half_lane] = owner
    halves = (np.arange(-256, 256) / 256).astype(np.float16).view(np.uint16)
    with_blank = np.concatenate([halves[msv_scores + 256], np.full((1, len(node)), halves[0])])
    table = scattered(with_blank, half_lane * depth + r, len(owners) * depth, halves[0])
    table = table.reshape(letters, -1, WARP, 2, depth // 4, 4).transpose(1, 0, 4, 2, 5, 3)
    arrays = (device.upload(array) for array in (table, owners, chains.astype(np.int32)))
    return Ribbon(depth, int((np.diff(chains) > 1).sum()), *arrays)


def _upload_targets(device: Device, sequences: Sequences, letters: int) -> Targets:
    order = np.argsort(-sequences.lengths, kind="stable").astype(np.int32)
    lengths = sequences.lengths[order]
    first_words = np.concatenate([[0], np.cumsum((lengths + 3) // 4)])
    integers = [first_words[:-1], lengths, scores.msv_move_costs(lengths), scores.viterbi_move_scores(lengths)]
    floats = [scores.null_scores(lengths), *_null_terms(lengths)]
    fields = [field.astype(np.int32) for field in integers] + [field.view(np.int32) for field in floats]
    records = device.upload(np.stack(fields, axis=1))

    words = device.empty(first_words[-1] + 1, np.uint32)  # kernels read ahead
    unpacked = device.upload(sequences.residues), device.upload(sequences.starts[order])
    device.launch_threads(_PACK, len(order) * WARP, *unpacked, records, len(order), letters, words)
    return Targets(records, words, order, first_words)


def _null_terms(lengths: NDArray[np.int64]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """The two terms that HMMER adds to a bias score."""
    counted = np.maximum(lengths, 1).astype(np.float32)
    stay = counted / (counted + 1)
    return counted * logf(stay), logf(1 - stay)


def logf(values: scores.Floats) -> scores.Floats:
    """The C library's logarithm, which HMMER uses: NumPy's rounds differently."""
    _logf(values, out := np.empty_like(values))
    return out


@kernel
def _logf(values: scores.Floats, out: scores.Floats) -> None:
    for index in range(len(values)):
        out[index] = math.log(values[index])
