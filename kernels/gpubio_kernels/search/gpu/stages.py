"""Launches each filter. Scores are (targets, profiles) arrays, of which a stage fills only the pairs on its list."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gpubio_kernels.gpu.device import Device, DeviceArray
from gpubio_kernels.gpu.kernel import Kernel
from gpubio_kernels.search.gpu.layout import SSV_DEPTHS, WARP, Profiles, Striped, Targets

_SSV = {depth: Kernel("search/gpu/ssv.cu", "ssv", DEPTH=depth) for depth in SSV_DEPTHS}
_MSV, _VITERBI, _FORWARD = (Kernel("search/gpu/pairs.cu", name) for name in ("msv", "viterbi", "forward"))
_BIAS = Kernel("search/gpu/bias.cu", "bias")

LIST_HEADER = 2
_SSV_THREADS, PAIR_THREADS = 256, 128  # as in the sources
_SSV_BLOCKS = 24  # for each multiprocessor: several rounds of the three that fit, so that the last round is short
_SSV_LEAST_WORDS = 2048  # for a block, to repay loading its table


@dataclass(frozen=True)
class Stages:
    """Every profile of a set against some sequences, fewer than 2**31 pairs in all."""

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

    def scores(self, dtype: DTypeLike) -> DeviceArray:
        return self.device.empty(self.shape, dtype)

    def empty_list(self) -> DeviceArray:
        pairs = self.device.empty(LIST_HEADER + self.pair_count, np.uint32)
        self.device.clear(pairs[:LIST_HEADER])
        return pairs

    def read_list(self, pairs: DeviceArray) -> NDArray[np.uint32]:
        [length] = self.device.download(pairs[:1])
        return self.device.download(pairs[LIST_HEADER : LIST_HEADER + int(length)])

    def thread_per_pair(self, kernel: Kernel, *arguments: Any) -> None:
        blocks = min(-(-self.pair_count // 128), 16 * self.device.specification.multiprocessors)
        self.device.launch(kernel, blocks, 128, *arguments)

    def ssv(self) -> DeviceArray:
        """Every pair's gain."""
        ribbon, words, (count, profile_count) = self.profiles.ribbon, self.targets.word_count, self.shape
        chains, letters = len(ribbon.chains) - 1, ribbon.table.shape[1]
        wanted = -(-_SSV_BLOCKS * self.device.specification.multiprocessors // chains)
        batches = max(1, min(wanted, words // _SSV_LEAST_WORDS, count // (_SSV_THREADS // WARP)))
        edges = self.device.empty((ribbon.long_chains, words, 4), np.uint16)
        gains = self.device.zeros(self.shape, np.uint8)
        self.device.launch(
            _SSV[ribbon.depth],
            (chains, batches),
            _SSV_THREADS,
            *(ribbon.table, letters, ribbon.owners, ribbon.chains, profile_count),
            *(self.targets.words, self.targets.records, count, edges, words, gains),
            shared=letters * ribbon.depth * WARP * 4,
        )
        return gains

    def msv(self, pairs: DeviceArray, raw: DeviceArray) -> DeviceArray:
        return self._warp_per_pair(_MSV, pairs, (self.profiles.msv_emissions,), np.int32, raw)

    def bias(self, pairs: DeviceArray, nats: DeviceArray) -> DeviceArray:
        odds = self.profiles.bias_odds
        self.thread_per_pair(_BIAS, pairs, *self.records, self.targets.words, odds, odds.shape[1], nats)
        return nats

    def viterbi(self, pairs: DeviceArray) -> DeviceArray:
        return self._warp_per_pair(_VITERBI, pairs, self.profiles.viterbi, np.int32, self.scores(np.int16))

    def forward(self, pairs: DeviceArray) -> DeviceArray:
        return self._warp_per_pair(_FORWARD, pairs, self.profiles.forward, np.float32, self.scores(np.float32))

    def _warp_per_pair(
        self,
        kernel: Kernel,
        pairs: DeviceArray,
        tables: Striped | tuple[DeviceArray],
        cell: DTypeLike,
        out: DeviceArray,
    ) -> DeviceArray:
        card, warps, columns = self.device.specification, PAIR_THREADS // WARP, self.profiles.scratch_columns
        affordable = card.memory // 64 // max(warps * 2 * columns * 4, 1)
        blocks = max(1, min(-(-self.pair_count // warps), 4 * card.multiprocessors, affordable))
        scratch = self.device.empty((blocks * warps, 2, columns), cell)
        arguments = *self.records, self.targets.words, *tables, self.profiles.columns, scratch, columns, out
        self.device.launch(kernel, blocks, PAIR_THREADS, pairs, *arguments)
        return out
