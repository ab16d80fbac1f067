"""Launches each filter. Scores are (targets, profiles) arrays, of which a stage fills only the pairs on its list."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gpubio_kernels.gpu.device import Device, DeviceArray
from gpubio_kernels.gpu.kernel import Kernel
from gpubio_kernels.search.gpu.layout import DEPTHS, SSV_DEPTHS, WARP, Profiles, Targets, ssv_table_bytes

_SSV = {depth: Kernel("search/gpu/ssv.cu", "ssv", DEPTH=depth) for depth in SSV_DEPTHS}
_BIAS, _START_LIST = Kernel("search/gpu/bias.cu", "bias"), Kernel("search/gpu/gates.cu", "start_list")
_SHAPES = {api: [(depth, False) for depth in depths[:-1]] + [(depths[-1], True)] for api, depths in DEPTHS.items()}
_BY_ROWS = {
    (name, depth, tiled): Kernel(f"search/gpu/{name}.cu", name, DEPTH=depth, TILED=tiled)
    for name in ("msv", "viterbi", "forward")
    for depth, tiled in _SHAPES["cuda"]
}

_SSV_THREADS, _PAIR_THREADS = 256, {"cuda": 128, "opencl": WARP}  # as in the sources
_SSV_BLOCKS = 24  # for each multiprocessor: several rounds of the three that fit, so that the last round is short
_SSV_LEAST_WORDS = 2048  # for a block, to repay loading its table
_PAIR_WARPS = 32  # for each multiprocessor


@dataclass(frozen=True)
class Stages:
    """Every profile of a set against some sequences, fewer than 2**31 pairs in all. Lists are as in records.cuh."""

    device: Device
    profiles: Profiles
    targets: Targets

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.targets.records), len(self.profiles.records)

    @property
    def pair_count(self) -> int:
        return self.shape[0] * self.shape[1]

    @property
    def records(self) -> tuple[DeviceArray, int, DeviceArray]:
        """What a kernel needs to look a pair up by its number."""
        return self.profiles.records, len(self.profiles.records), self.targets.records

    @property
    def has_forward(self) -> bool:
        """PoCL 3.1 miscompiles this filter, so OpenCL leaves Forward to the domain stage, which has the last word."""
        return self.device.specification.api == "cuda"

    def scores(self, dtype: DTypeLike) -> DeviceArray:
        return self.device.empty(self.shape, dtype)

    def empty_list(self) -> DeviceArray:
        """With room for every pair."""
        sections = len(self.profiles.section_sizes)
        pairs = self.device.empty(3 * sections + self.pair_count, np.uint32)
        self.device.launch(_START_LIST, 1, 1, self.profiles.sections, sections, self.shape[0], pairs)
        return pairs

    def list_of(self, numbers: NDArray[Any]) -> DeviceArray:
        section = self.profiles.section_of[numbers % self.shape[1]]
        sizes = np.bincount(section, minlength=len(self.profiles.section_sizes))
        header = np.column_stack([3 * len(sizes) + np.cumsum(sizes) - sizes, sizes, 0 * sizes])
        return self.device.upload(np.append(header, numbers[np.argsort(section, kind="stable")]).astype(np.uint32))

    def for_all_pairs(self, kernel: Kernel, *arguments: Any) -> None:
        self.device.launch_threads(kernel, self._threads(), self.pair_count, *arguments)

    def for_listed(self, kernel: Kernel, pairs: DeviceArray, *arguments: Any) -> None:
        self.device.launch_threads(kernel, self._threads(), pairs, *arguments, rows=len(self.profiles.section_sizes))

    def _threads(self) -> int:
        return min(self.pair_count, 2048 * self.device.specification.multiprocessors)

    def ssv(self) -> DeviceArray:
        """Every pair's gain."""
        ribbon, words, (count, profile_count) = self.profiles.ribbon, self.targets.word_count, self.shape
        chains, letters = len(ribbon.chains) - 1, ribbon.table.shape[1]
        threads = self.device.block_size(_SSV[ribbon.depth], _SSV_THREADS, least=WARP)
        wanted = -(-_SSV_BLOCKS * self.device.specification.multiprocessors // chains)
        batches = max(1, min(wanted, words // _SSV_LEAST_WORDS, count // (threads // WARP)))
        edges = self.device.empty((ribbon.long_chains, words, 4), np.uint16)
        gains = self.device.zeros(self.shape, np.uint8)
        self.device.launch(
            _SSV[ribbon.depth],
            (chains, batches),
            threads,
            *(ribbon.table, letters, ribbon.owners, ribbon.chains, profile_count),
            *(self.targets.words, self.targets.records, count, edges, words, gains),
            shared=ssv_table_bytes(letters, ribbon.depth),
        )
        return gains

    def msv(self, pairs: DeviceArray, raw: DeviceArray) -> DeviceArray:
        return self._warp_per_pair("msv", pairs, (self.profiles.msv_emissions,), np.int32, raw)

    def bias(self, pairs: DeviceArray, nats: DeviceArray) -> DeviceArray:
        odds = self.profiles.bias_odds
        self.for_listed(_BIAS, pairs, *self.records, self.targets.words, odds, odds.shape[1], nats)
        return nats

    def viterbi(self, pairs: DeviceArray) -> DeviceArray:
        return self._warp_per_pair("viterbi", pairs, self.profiles.viterbi, np.int32, self.scores(np.int16))

    def forward(self, pairs: DeviceArray) -> DeviceArray:
        return self._warp_per_pair("forward", pairs, self.profiles.forward, np.float32, self.scores(np.float32))

    def _warp_per_pair(
        self, name: str, pairs: DeviceArray, tables: tuple[DeviceArray, ...], cell: DTypeLike, out: DeviceArray
    ) -> DeviceArray:
        card = self.device.specification
        for section in np.flatnonzero(self.profiles.section_sizes)[::-1]:
            depth, tiled = _SHAPES[card.api][section]
            kernel, columns = _BY_ROWS[name, depth, tiled], self.profiles.scratch_columns * tiled
            warps = self.device.block_size(kernel, _PAIR_THREADS[card.api], least=WARP) // WARP
            affordable = card.memory // 64 // max(2 * columns * 4, 1)
            useful = min(self.shape[0] * self.profiles.section_sizes[section], _PAIR_WARPS * card.multiprocessors)
            blocks = max(1, min(useful, affordable) // warps)
            scratch = self.device.empty((blocks * warps, 2, columns), cell)
            arguments = *self.records, self.targets.words, *tables, self.profiles.columns, scratch, columns, out
            self.device.launch(kernel, blocks, warps * WARP, pairs, section, *arguments)
        return out
