"""An alignment's one chunked form: packed rows, held in memory if they are few, and otherwise in a store."""

import hashlib
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpubio.graph.tokens import digest
from gpubio.io.files.output import reporting_write_errors
from gpubio.io.files.paths import PathLike, shown
from gpubio.io.files.scratch import remove
from gpubio.io.files.streaming import map_on_threads
from gpubio.io.sequences import alignment_store
from gpubio.io.sequences.alignment_store import ALIGNMENT
from gpubio.io.sequences.genome import Genome
from gpubio.io.sequences.packing import Packed, chunk_rows, codes_at, pack, packed_width
from gpubio.io.stores.arrays import read_rows
from gpubio.io.stores.store import create_store, store_folder, temporary_store
from gpubio.phylo.columns import new_census
from gpubio.runtime.threads import cores, parallelism

_HELD_BYTES = 1 << 24  # of packed rows; more go to a temporary store
_PACKING_THREADS = 3  # as many as one reader keeps busy
_removals: "weakref.WeakKeyDictionary[Chunks, weakref.finalize[Any, Any]]" = weakref.WeakKeyDictionary()


@dataclass(frozen=True)
class Origin:
    """Where rows came from."""

    name: str  # for messages
    files: Sequence[Mapping[str, str]] = ()  # the provenance of each
    numbered: bool = False  # whether the names were given as integers
    variant_sites: str | None = None  # a digest of their positions, if the rows have only a VCF's


@dataclass(frozen=True, eq=False)
class Chunks:
    names: tuple[str, ...]
    sites: int
    alphabet: str
    content: tuple[Packed, ...] | str  # or the folder that has them
    digest: str  # of the names and letters
    origin: Origin
    has_census: bool = False  # whether the folder is a whole store

    @property
    def height(self) -> int:
        """The rows in a chunk."""
        return chunk_rows(self.sites, self.alphabet)

    def __len__(self) -> int:
        return -(-len(self.names) // self.height)

    def load(self, index: int) -> Packed:
        if isinstance(self.content, str):
            return alignment_store.read_chunk(self.content, index, len(self.names), self.sites, self.alphabet)
        return self.content[index]

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy may outlive a temporary store, so it holds the rows."""
        content = self.content if self.has_census else tuple(map(self.load, range(len(self))))
        return Chunks, (self.names, self.sites, self.alphabet, content, self.digest, self.origin, self.has_census)

    def folder_for_tasks(self) -> str | None:
        """A graph may outlive this object, so from now on a temporary store stays until the process ends."""
        if isinstance(self.content, str) and (removal := _removals.pop(self, None)):
            removal.detach()
        return self.content if isinstance(self.content, str) else None

    def stream(self) -> "Stream":
        return Stream(self.sites, self.alphabet, range(len(self)), self.load, lambda: self.names, self.origin)

    def select(self, rows: NDArray[np.int64], sites: NDArray[np.int64] | None) -> "Chunks":
        """These rows, in this order, at these sites or at all."""

        def packed(own: NDArray[np.int64]) -> Packed:
            out = np.empty((len(own), packed_width(width, self.alphabet)), np.uint8)
            for index in np.unique(homes := own // self.height).tolist():
                part = self.load(index)[own[homes == index] % self.height]
                out[homes == index] = (
                    part if sites is None else pack(codes_at(part, sites, self.alphabet), self.alphabet)
                )
            return out

        width, origin = self.sites, self.origin
        if sites is not None:
            width = len(sites)
            origin = replace(origin, variant_sites=origin.variant_sites and digest(origin.variant_sites, sites))
        parts = np.split(rows, range(step := chunk_rows(width, self.alphabet), len(rows), step))
        names = tuple(self.names[row] for row in rows.tolist())
        return collect(Stream(width, self.alphabet, parts, packed, lambda: names, origin))


@dataclass(frozen=True)
class Stream:
    """Rows on their way to becoming chunks."""

    sites: int
    alphabet: str
    parts: Iterable[Any]  # one for each chunk
    pack: Callable[[Any], Packed]  # of a part, on any thread
    names: Callable[[], tuple[str, ...]]  # once all parts are taken
    origin: Origin
    genome: Genome | None = None


def collect(stream: Stream, store: PathLike | None = None) -> Chunks:
    """One pass, in which this thread reads while others pack, hash, compress and write."""
    sites, alphabet, parts = stream.sites, stream.alphabet, iter(stream.parts)
    if store is not None:
        return _to_store(stream, store)
    few = max(_HELD_BYTES // (chunk_rows(sites, alphabet) * packed_width(sites, alphabet)), 1)
    first = deque(islice(parts, few + 1))
    held, digests = list[Packed](), list[bytes]()
    folder = temporary_store() if len(first) > few else None
    with reporting_write_errors("the temporary folder"):
        if folder:
            Path(folder).mkdir()
        for packed, hashed in _packed(stream, chain((first.popleft() for _ in range(len(first))), parts), folder):
            held += [] if folder else [packed]
            digests.append(hashed)
    names = stream.names()
    chunks = Chunks(
        names, sites, alphabet, folder or tuple(held), digest(sites, alphabet, names, digests), stream.origin
    )
    if folder:
        _removals[chunks] = weakref.finalize(chunks, remove, Path(folder))
    return chunks


def _to_store(stream: Stream, store: PathLike) -> Chunks:
    sites, alphabet, census, digests = stream.sites, stream.alphabet, None, []
    with create_store(store) as group:
        folder = str(group.store.root)  # type: ignore[attr-defined]
        for packed, hashed in _packed(stream, stream.parts, folder):
            (census := census or new_census(packed[0], alphabet)).add(packed)
            digests.append(hashed)
        assert census is not None
        alignment_store.write_metadata(group, folder, names := stream.names(), census.finish(sites), alphabet)
        summary = {"sequences": len(names), "sites": sites, "alphabet": alphabet}
        summary["digest"] = digest(sites, alphabet, names, digests)
        summary |= {name: x for name in ("numbered", "variant_sites") if (x := getattr(stream.origin, name))}
        group.update_attributes(ALIGNMENT.stamp(summary, stream.origin.files))
    return open_store(store)


def open_store(path: PathLike) -> Chunks:
    summary, names = ALIGNMENT.check(path)["summary"], tuple(read_rows(path, "name").tolist())
    files = [{"name": shown(path), "digest": summary["digest"]}]
    origin = Origin(shown(path), files, summary.get("numbered", False), summary.get("variant_sites"))
    alphabet = summary.get("alphabet", "DNA")
    return Chunks(names, summary["sites"], alphabet, store_folder(path), summary["digest"], origin, has_census=True)


def _packed(stream: Stream, parts: Iterable[Any], folder: str | None) -> Iterator[tuple[Packed, bytes]]:
    """Each chunk and its hash, once it is written to the `folder`."""

    def finish(numbered: tuple[int, Any]) -> tuple[Packed, bytes]:
        packed = np.ascontiguousarray(stream.pack(numbered[1]))
        if folder:
            alignment_store.write_chunk(folder, numbered[0], packed, chunk_rows(stream.sites, stream.alphabet))
        return packed, hashlib.sha256(packed.data).digest()

    return map_on_threads(finish, enumerate(parts), min(parallelism(), cores(), _PACKING_THREADS) if folder else 1)
