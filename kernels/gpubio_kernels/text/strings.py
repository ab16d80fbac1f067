"""Many byte strings in one array, so that they are picked, cut and joined without a Python object for each."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpubio_kernels import vector as v
from gpubio_kernels.jit import inline, kernel
from gpubio_kernels.vector.products import look_up

Text = NDArray[np.uint8]
Offsets = NDArray[np.int64]
WIDTH = max(v.VECTOR_BYTES, 32)  # of the vectors that go through text


def offsets_of(sizes: Any) -> Offsets:
    """Where pieces of these sizes start when they are laid end to end, and then where the last one ends."""
    offsets = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, dtype=np.int64, out=offsets[1:])
    return offsets


def read_only(array: NDArray[Any]) -> NDArray[Any]:
    """A kernel is compiled anew for arrays that can be written and for those that cannot, unless it gets only these."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


@dataclass(frozen=True, eq=False)
class Strings:
    """String i is ``data[starts[i] : ends[i]]``. They may overlap, and lie in any order."""

    data: Text
    starts: Offsets
    ends: Offsets

    @classmethod
    def of(cls, texts: Sequence[bytes]) -> "Strings":
        return cls.between(b"".join(texts), offsets_of(np.fromiter(map(len, texts), np.int64, len(texts))))

    @classmethod
    def between(cls, data: Any, offsets: Offsets) -> "Strings":
        """The pieces of a buffer from each offset to the next."""
        return cls(np.frombuffer(data, np.uint8), offsets[:-1], offsets[1:])

    @classmethod
    def join(cls, parts: Sequence["Strings"]) -> "Strings":
        """The strings of all `parts`, copied."""
        lengths = np.concatenate([part.lengths for part in parts])
        return cls.between(np.concatenate([part.text() for part in parts]), offsets_of(lengths))

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, chosen: Any) -> "Strings":
        """Those that an index array, a mask or a slice picks. No text is copied."""
        return Strings(self.data, self.starts[chosen], self.ends[chosen])

    def __sizeof__(self) -> int:
        return self.data.nbytes + 16 * len(self)

    @property
    def lengths(self) -> Offsets:
        return self.ends - self.starts

    def widths(self) -> Offsets:
        """How many characters each has, as UTF-8."""
        if (text := self.text()).max(initial=0) < 0x80:
            return self.lengths
        return np.diff(offsets_of(text & 0xC0 != 0x80)[offsets_of(self.lengths)])

    def text(self) -> Text:
        """All of them end to end: a view of `data`, if that is how they lie."""
        if not len(self):
            return self.data[:0]
        if np.array_equal(self.starts[1:], self.ends[:-1]):
            return self.data[self.starts[0] : self.ends[-1]]
        text = np.empty(self.lengths.sum(), np.uint8)
        _gather(*self._arrays(), text)
        return text

    def copy(self) -> "Strings":
        """The same strings, holding nothing else in memory."""
        text = self.text()
        return Strings.between(text if text.base is None else text.copy(), offsets_of(self.lengths))

    def item(self, index: int) -> bytes:
        return self.data[self.starts[index] : self.ends[index]].tobytes()

    def tolist(self) -> list[bytes]:
        text, offsets = self.text().tobytes(), offsets_of(self.lengths).tolist()
        return list(map(text.__getitem__, map(slice, offsets, offsets[1:])))

    def decoded(self) -> list[str]:
        return [each.decode(errors="surrogateescape") for each in self.tolist()]

    def or_else(self, others: "Strings") -> "Strings":
        """Each string, or for an empty one the string of `others` in its place. One of those serves for all."""
        if (present := self.lengths > 0).all():
            return self
        here = np.arange(len(self))
        return Strings.join([self, others])[np.where(present, here, len(self) + here % len(others))]

    def stripped(self, marks: bytes) -> "Strings":
        """Each without any of `marks` at its start."""
        return Strings(self.data, self._first(bytes(range(256)).translate(None, marks)), self.ends)

    def split(self, marks: bytes) -> tuple["Strings", "Strings"]:
        """Each up to the first of any of `marks`, and each after that."""
        found = self._first(marks)
        return Strings(self.data, self.starts, found), Strings(self.data, np.minimum(found + 1, self.ends), self.ends)

    def translated(self, table: bytes) -> "Strings":
        """As ``bytes.translate``."""
        text = self.text()
        _translate(read_only(text), np.frombuffer(table, np.uint8), changed := np.empty_like(text))
        return Strings.between(changed, offsets_of(self.lengths))

    def sums(self) -> Offsets:
        """Of each one's bytes."""
        _add(*self._arrays(), sums := np.empty(len(self), np.int64))
        return sums

    def first_equal(self, groups: Offsets) -> Offsets:
        """For each string, the index of the first one that equals it and is in the same of the numbered `groups`."""
        slots, firsts = np.full(2 << len(self).bit_length(), -1, np.int64), np.empty(len(self), np.int64)
        _first_equal(*self._arrays(), read_only(groups), slots, firsts)
        return firsts

    def _first(self, marks: bytes) -> Offsets:
        wanted, found = np.zeros(256, np.bool_), np.empty(len(self), np.int64)
        wanted[np.frombuffer(marks, np.uint8)] = True
        _find(*self._arrays(), wanted, found)
        return found

    def _arrays(self) -> tuple[Text, Offsets, Offsets]:
        return read_only(self.data), read_only(self.starts), read_only(self.ends)


@inline
def copy_bytes(source: v.Pointer, target: v.Pointer, count: int) -> None:
    for index in range(count):
        target[index] = source[index]


@inline
def translate_ascii(table: v.Pointer, text: v.Vec) -> v.Vec:
    """Lanes that are not ASCII get any value."""
    low, odd = text & 31, (text & 32) != 0
    early = v.where(odd, look_up(table + 32, low), look_up(table, low))
    return v.where((text & 64) != 0, v.where(odd, look_up(table + 96, low), look_up(table + 64, low)), early)


@kernel
def _gather(data: Text, starts: Offsets, ends: Offsets, text: Text) -> None:
    at = 0
    for index in range(len(starts)):
        copy_bytes(v.pointer(data) + starts[index], v.pointer(text) + at, ends[index] - starts[index])
        at += ends[index] - starts[index]


@kernel
def _find(data: Text, starts: Offsets, ends: Offsets, wanted: NDArray[np.bool_], found: Offsets) -> None:
    for index in range(len(starts)):
        at = starts[index]
        while at < ends[index] and not wanted[data[at]]:
            at += 1
        found[index] = at


@kernel
def _translate(text: Text, table: Text, changed: Text) -> None:
    done = 0
    while done + WIDTH <= len(text):
        some = v.load(v.pointer(text) + done, WIDTH)
        if v.any_lane(some > 127):
            break
        v.store(v.pointer(changed) + done, translate_ascii(v.pointer(table), some))
        done += WIDTH
    for index in range(done, len(text)):
        changed[index] = table[text[index]]


@kernel
def _add(data: Text, starts: Offsets, ends: Offsets, sums: Offsets) -> None:
    for index in range(len(starts)):
        own, total = v.pointer(data) + starts[index], np.int64(0)
        for at in range(ends[index] - starts[index]):
            total += np.int64(own[at])
        sums[index] = total


@kernel
def _first_equal(data: Text, starts: Offsets, ends: Offsets, groups: Offsets, slots: Offsets, firsts: Offsets) -> None:
    """`slots` is an empty hash table, of a power of two and more than twice as many slots as there are strings."""
    for index in range(len(starts)):
        own, length, code = v.pointer(data) + starts[index], ends[index] - starts[index], np.uint64(groups[index] + 1)
        for at in range(0, length - 7, 8):
            word = v.lane(v.reinterpret(v.load(own + at, 8), np.uint64), 0)
            code = (code ^ code >> np.uint64(29)) * np.uint64(0x2545F4914F6CDD1D) + word
        for at in range(length & -8, length):
            code = code * np.uint64(33) + np.uint64(own[at])
        slot = np.int64((code ^ code >> np.uint64(29)) * np.uint64(0x61C8864680B583EB) >> np.uint64(32))
        slot &= len(slots) - 1
        while slots[slot] >= 0:
            other = slots[slot]
            if ends[other] - starts[other] == length and groups[other] == groups[index]:
                theirs, at = v.pointer(data) + starts[other], 0
                while at < length and own[at] == theirs[at]:
                    at += 1
                if at == length:
                    break
            slot = (slot + 1) & (len(slots) - 1)
        if slots[slot] < 0:
            slots[slot] = index
        firsts[index] = slots[slot]
