"""Libraries of profile HMMs, in memory or in a store. docs/stores.md describes the store."""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import chain, pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from dask.tokenize import tokenize
from numpy.typing import NDArray

from gpubio import limits
from gpubio.display import card
from gpubio.errors import InputError
from gpubio.io.files.source import PathLike, Source
from gpubio.io.profiles import hmmfile
from gpubio.io.profiles.hmmfile import ProfileHeader, ProfileRecord
from gpubio.io.stores.arrays import create_array
from gpubio.io.stores.store import StoreFormat, checksum, create_store, is_store, reading_store, temporary_store, verify

if TYPE_CHECKING:
    from pyhmmer.plan7 import HMM

FORMAT = StoreFormat("profiles")
WINDOW_BYTES = 48 << 20
# A row for each profile: the size of its record, and its checksum.
Index = NDArray[np.int64]


class ProfileLibrary:
    """Profile HMMs of one alphabet. Get one from `read_profiles`.

    ``len()`` counts the profiles, and iterating gives them as pyhmmer's ``HMM``.
    """

    def __init__(self, name: str, headers: list[ProfileHeader], index: Index, content: list[bytes] | str) -> None:
        self._name, self._headers, self._index = name, headers, index
        self._content = content  # the records themselves, or the absolute path of their store
        for header in headers:
            if header.alphabet != headers[0].alphabet:
                raise InputError(
                    f"{header.place(name)} is for {header.alphabet}, but those before it are for {headers[0].alphabet}."
                )

    def __len__(self) -> int:
        return len(self._headers)

    def __iter__(self) -> Iterator["HMM"]:
        for start in range(0, len(self), 256):
            run = range(start, min(start + 256, len(self)))
            content = self._content
            records = (
                read_records(content, *self._store_arguments(run))
                if isinstance(content, str)
                else content[start : run.stop]
            )
            for number, record in zip(run, records, strict=True):
                yield hmmfile.parse(record, self._headers[number].place(self._name))

    def __repr__(self) -> str:
        nodes = sum(header.length for header in self._headers)
        return f"<ProfileLibrary {self._name}: {len(self):,} profiles, {nodes:,} nodes>"

    def _repr_html_(self) -> str:
        fields = ("name", "accession", "length", "description")
        table = {field: [getattr(header, field) for header in self._headers] for field in fields}
        facts = {"profiles": len(self), "nodes": sum(table["length"]), "alphabet": self._headers[0].alphabet}
        return card("ProfileLibrary", {"from": self._name, **facts}, table)

    def __dask_tokenize__(self) -> str:
        return str(tokenize(self._name, self._index))

    def _store_arguments(self, profiles: range) -> tuple[int, Index]:
        return int(self._index[: profiles.start, 0].sum()), self._index[profiles.start : profiles.stop]


ProfileInput = PathLike | ProfileLibrary | Iterable["HMM"] | Any


def read_profiles(source: ProfileInput, *, store: PathLike | None = None) -> ProfileLibrary:
    """Read profile HMMs once, for any number of searches.

    Parameters
    ----------
    source
        A HMMER3 or HMMER2 file, plain, compressed or pressed; ``"-"`` for standard input; a store; or pyhmmer's
        ``HMM``, one or many.
    store
        Where to keep the profiles, parsed, as a Zarr store, which later searches load several times faster.
    """
    if isinstance(source, str | os.PathLike) and is_store(source):
        source = _open(source)
    if isinstance(source, ProfileLibrary) and store is None:
        return source
    with ExitStack() as stack:
        file = stack.enter_context(Source(text_or_pressed(source))) if isinstance(source, str | os.PathLike) else None
        name = file.name if file else "the given profiles"
        records = hmmfile.read_records(file) if file else _records_of(source, name)
        if store is not None:
            records = (
                (header._replace(line=0), hmmfile.binary(hmmfile.parse(data, header.place(name))))
                for header, data in records
            )
        windows = _windows(records, name)
        held = [window for window in (next(windows, []), next(windows, [])) if window]
        if not held:
            raise InputError(f"{name}: there are no profiles in it.")
        if store is None and len(held) == 1:
            return ProfileLibrary(
                name, [header for header, _ in held[0]], _index(held[0]), [data for _, data in held[0]]
            )
        path = temporary_store() if store is None else store
        with create_store(path) as root:
            library = ProfileLibrary(name, *_write(root, chain(held, windows)), str(Path(path).resolve()))
            nodes, alphabet = sum(header.length for header in library._headers), library._headers[0].alphabet
            summary = {"profiles": len(library), "nodes": nodes, "alphabet": alphabet}
            root.attrs.update(FORMAT.stamp(summary, [file.provenance()] if file else []))
        return library


def read_records(path: str, start: int, rows: Index) -> list[bytes]:
    """Consecutive records of a store, from byte `start` on. `rows` are their rows of the index."""
    with reading_store(path) as root:
        array: Any = root["records"]
        data = array[start : start + rows[:, 0].sum()].tobytes()
        records = [data[begin:end] for begin, end in pairwise([0, *np.cumsum(rows[:, 0])])]
        for record, expected in zip(records, rows[:, 1], strict=True):
            verify(expected, f"a profile after byte {start:,}", record)
    return records


def text_or_pressed(path: PathLike) -> PathLike:
    """The file that is read for `path`: itself, or else its pressed form."""
    pressed = Path(f"{os.fspath(path)}.h3m")
    return pressed if not Path(path).exists() and pressed.exists() else path


def _records_of(source: Any, name: str) -> Iterator[ProfileRecord]:
    for number, hmm in enumerate([source] if hasattr(source, "M") else source, 1):
        if not hasattr(hmm, "match_emissions"):
            raise InputError(f"{name}: item {number:,} is a {type(hmm).__name__}, not a pyhmmer HMM.")
        yield hmmfile.record_of(hmm, name)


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


def _open(path: PathLike) -> ProfileLibrary:
    FORMAT.check(path)
    with reading_store(path) as root:
        array: Any = root["catalogue"]
        verify(array.attrs["checksum"], "the catalogue", catalogue := array[:].tobytes())
    rows = json.loads(catalogue)
    headers, index = [ProfileHeader(*row[:-2]) for row in rows], np.array([row[-2:] for row in rows], np.int64)
    return ProfileLibrary(os.fspath(path), headers, index, str(Path(path).resolve()))
