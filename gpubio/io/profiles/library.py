"""Libraries of profile HMMs: in memory, in a store or in pressed files. docs/stores.md describes the store."""

import hashlib
import json
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from gpubio import limits
from gpubio.display import card
from gpubio.errors import InputError, UsageError
from gpubio.io.files.paths import PathLike, shown
from gpubio.io.files.source import Source
from gpubio.io.profiles import hmmfile
from gpubio.io.profiles.pressed import Pressed, file_read_for, open_pressed, read_bytes
from gpubio.io.profiles.profile import ProfileHeader, ProfileRecord
from gpubio.io.stores.arrays import create_array
from gpubio.io.stores.store import (
    StoreFormat,
    checksum,
    create_store,
    is_store,
    reading_store,
    store_folder,
    temporary_store,
    verify,
)

if TYPE_CHECKING:
    from pyhmmer.plan7 import HMM

FORMAT = StoreFormat("profiles")
WINDOW_BYTES = 48 << 20
_GIVEN = "the given profiles"
# A row for each profile: the size of its record; then its checksum, or if it is pressed the size of its MSV tables.
Index = NDArray[np.int64]


@dataclass(frozen=True)
class ProfileRecords:
    """What a `ProfileLibrary` holds."""

    name: str
    headers: list[ProfileHeader]
    index: Index
    content: list[bytes] | str | Pressed  # the records themselves, the absolute path of their store, or their files
    paths: tuple[str, ...] = ()  # what the user named, which no output may overwrite

    def __post_init__(self) -> None:
        for header in self.headers:
            if header.alphabet != (first := self.headers[0].alphabet):
                raise InputError(
                    f"{header.place(self.name)} is for {header.alphabet}, but those before it are for {first}."
                )

    def __len__(self) -> int:
        return len(self.headers)

    def __iter__(self) -> Iterator[ProfileRecord]:
        for start in range(0, len(self), 256):
            yield from zip(self.headers[start : start + 256], self.read(range(start, start + 256)), strict=True)

    @cached_property
    def identity(self) -> str:
        """Equal only for equal profiles."""
        pressed = self.content.identity if isinstance(self.content, Pressed) else ""
        return hashlib.sha256(pressed.encode() + self.index.tobytes()).hexdigest()

    def reading(self, run: range) -> tuple[str, Callable[..., list[bytes]], int, Index]:
        """Unless the records are in memory: a path, the function that reads these from it, and its other arguments."""
        start, rows = int(self.index[: run.start, 0].sum()), self.index[run.start : run.stop]
        if isinstance(self.content, Pressed):
            self.content.check_unchanged()
            return self.content.profiles, _read_pressed, start, rows
        return str(self.content), _read_stored, start, rows

    def read(self, run: range) -> list[bytes]:
        if isinstance(self.content, list):
            return self.content[run.start : run.stop]
        path, function, *arguments = self.reading(run)
        return function(path, *arguments)


class ProfileLibrary:
    """Profile HMMs of one alphabet. Get one from `read_profiles`.

    ``len()`` counts the profiles, and iterating gives them as pyhmmer's ``HMM``. So does indexing, by number, name or
    accession.
    """

    def __init__(self, records: ProfileRecords) -> None:
        self._records = records

    def __len__(self) -> int:
        return len(self._records)

    def __iter__(self) -> Iterator["HMM"]:
        return (hmmfile.parse(record, header.place(self._records.name)) for header, record in self._records)

    def __getitem__(self, which: int | str) -> "HMM":
        numbers = range(len(self))
        if isinstance(which, str):
            numbers = [at for at, header in enumerate(self._records.headers) if which in header[:2] and which]  # type: ignore[assignment]
            if not numbers:
                raise KeyError(f'{self._records.name} has no profile with the name or accession "{which}".')
        number = numbers[0 if isinstance(which, str) else which]
        (record,) = self._records.read(range(number, number + 1))
        return hmmfile.parse(record, self._records.headers[number].place(self._records.name))

    def __repr__(self) -> str:
        nodes = sum(header.length for header in self._records.headers)
        return f"<ProfileLibrary {self._records.name}: {len(self):,} profiles, {nodes:,} nodes>"

    def _repr_html_(self) -> str:
        fields, headers = ("name", "accession", "length", "description"), self._records.headers
        table = {field: [getattr(header, field) for header in headers] for field in fields}
        facts = {"profiles": len(self), "nodes": sum(table["length"]), "alphabet": headers[0].alphabet}
        return card("ProfileLibrary", {"from": self._records.name, **facts}, table)

    def __dask_tokenize__(self) -> tuple[str, str]:
        return self._records.name, self._records.identity


ProfileInput = PathLike | Sequence[PathLike] | ProfileLibrary | Iterable["HMM"] | Any


def read_profiles(source: ProfileInput, *, store: PathLike | None = None) -> ProfileLibrary:
    """Read profile HMMs once, for any number of searches.

    Parameters
    ----------
    source
        A HMMER3 or HMMER2 file, plain, compressed or pressed; ``"-"`` for standard input; a store; a list of such
        paths; or pyhmmer's ``HMM``, one or many. Pressed files beside a file are used if they hold the same profiles.
    store
        Where to keep the profiles, parsed, as a Zarr store, which later searches load several times faster.
    """
    is_read = isinstance(source, ProfileLibrary) and store is None
    return source if is_read else ProfileLibrary(profile_records(source, store))  # type: ignore[return-value]


def profile_records(source: ProfileInput, store: PathLike | None = None, *, in_memory: bool = False) -> ProfileRecords:
    """As `read_profiles`. With `in_memory`, no temporary store is made."""
    is_list = isinstance(source, list | tuple) and source and all(map(_is_path, source))
    sources: list[Any] = list(source) if is_list else [source]  # type: ignore[arg-type]
    if store is None and len(sources) == 1 and (ready := _already_indexed(sources[0])):
        return ready
    paths = tuple(os.fspath(file_read_for(each)) for each in sources if _is_path(each))
    name = shown(paths[0]) + (f" and {len(paths) - 1:,} more" if is_list and paths[1:] else "") if paths else _GIVEN
    provenance: list[dict[str, str]] = []
    records = chain.from_iterable(
        _records_of(each, provenance, store is not None or paths[1:] != ()) for each in sources
    )
    windows = _windows(records, name)
    held = [window for window in (next(windows, []), next(windows, [])) if window]
    if not held:
        raise InputError(f"{name}: there are no profiles in it.")
    if store is None and (in_memory or len(held) == 1):
        whole = list(chain(*held, *windows))
        return ProfileRecords(name, [header for header, _ in whole], _index(whole), [data for _, data in whole], paths)
    path = temporary_store() if store is None else store
    with create_store(path) as root:
        library = ProfileRecords(name, *_write(root, chain(held, windows)), store_folder(path), paths)
        nodes, alphabet = sum(header.length for header in library.headers), library.headers[0].alphabet
        root.attrs.update(FORMAT.stamp({"profiles": len(library), "nodes": nodes, "alphabet": alphabet}, provenance))
    return library


def _is_path(source: object) -> bool:
    return isinstance(source, str | os.PathLike)


def _already_indexed(source: Any) -> ProfileRecords | None:
    if isinstance(source, ProfileLibrary):
        return source._records
    if _is_path(source) and is_store(source):
        return _open(source)
    if _is_path(source) and (pressed := open_pressed(source)):
        paths = os.fspath(source), pressed.profiles, *filter(None, [pressed.filters])
        return ProfileRecords(shown(source), pressed.headers, pressed.sizes, pressed, paths)
    return None


def _records_of(source: Any, provenance: list[dict[str, str]], parsed: bool) -> Iterator[ProfileRecord]:
    """Text is `parsed` at once if a later message could not name its file."""
    if _is_path(source) and not is_store(source):
        with Source(file_read_for(source)) as file:
            yield from _in_binary(hmmfile.read_records(file), file.name) if parsed else hmmfile.read_records(file)
            provenance.append(file.provenance())
    elif ready := _already_indexed(source):
        yield from _in_binary(ready, ready.name)
    elif hasattr(source, "__dask_graph__"):
        raise UsageError("these profiles are not computed yet, and are needed now. Call their compute() first.")
    else:
        for number, hmm in enumerate([source] if hasattr(source, "M") else source, 1):
            if not hasattr(hmm, "match_emissions"):
                raise InputError(f"{_GIVEN}: item {number:,} is a {type(hmm).__name__}, not a pyhmmer HMM.")
            yield hmmfile.record_of(hmm, _GIVEN, number)


def _in_binary(records: Iterable[ProfileRecord], name: str) -> Iterator[ProfileRecord]:
    for header, data in records:
        yield header._replace(line=0), hmmfile.binary(hmmfile.parse(data, header.place(name)))


def _read_stored(path: str, start: int, rows: Index) -> list[bytes]:
    """Consecutive records, from byte `start` on. `rows` are their rows of the index."""
    with reading_store(path) as root:
        array: Any = root["records"]
        records = _cut(array[start : start + rows[:, 0].sum()].tobytes(), rows)
        for record, expected in zip(records, rows[:, 1], strict=True):
            verify(expected, f"a profile after byte {start:,}", record)
    return records


def _read_pressed(path: str, start: int, rows: Index) -> list[bytes]:
    return _cut(read_bytes(path, start, int(rows[:, 0].sum())), rows)


def _cut(data: bytes, rows: Index) -> list[bytes]:
    return [data[begin:end] for begin, end in pairwise([0, *np.cumsum(rows[:, 0]).tolist()])]


def _windows(records: Iterable[ProfileRecord], source: str) -> Iterator[list[ProfileRecord]]:
    window: list[ProfileRecord] = []
    held = 0
    for count, record in enumerate(records, 1):
        limits.PROFILES.check(count, source)
        if held >= WINDOW_BYTES:
            yield window
            window, held = [], 0
        window.append(record)
        held += len(record[1])
    yield window


def _index(window: list[ProfileRecord]) -> Index:
    return np.array([(len(data), checksum(data)) for _, data in window], np.int64)


def _write(root: Any, windows: Iterable[list[ProfileRecord]]) -> tuple[list[ProfileHeader], Index]:
    records, headers, rows = create_array(root, "records", shape=(0,), chunks=(1 << 20,), dtype="u1"), [], []
    for window in windows:
        headers += [header for header, _ in window]
        rows.append(_index(window))
        records.append(np.frombuffer(b"".join(data for _, data in window), np.uint8))
        window.clear()
    index = np.concatenate(rows)
    catalogue = json.dumps([[*header, *row] for header, row in zip(headers, index.tolist(), strict=True)]).encode()
    create_array(
        root, "catalogue", data=np.frombuffer(catalogue, np.uint8), attributes={"checksum": checksum(catalogue)}
    )
    return headers, index


def _open(path: PathLike) -> ProfileRecords:
    FORMAT.check(path)
    with reading_store(path) as root:
        array: Any = root["catalogue"]
        verify(array.attrs["checksum"], "the catalogue", catalogue := array[:].tobytes())
    rows = json.loads(catalogue)
    headers, index = [ProfileHeader(*row[:-2]) for row in rows], np.array([row[-2:] for row in rows], np.int64)
    return ProfileRecords(shown(path), headers, index, store_folder(path), (os.fspath(path),))
