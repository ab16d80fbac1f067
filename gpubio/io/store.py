"""What all Zarr stores share: a kind, a format version, provenance, and writes that are whole or absent.

A store's root attributes hold one entry, ``gpubio``. It is written last, so it also marks the store as complete.
"""

import atexit
import functools
import json
import os
import shutil
import tempfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import gpubio
from gpubio.errors import GpubioError, InputError
from gpubio.io.output import partial_name, reporting_write_errors
from gpubio.io.source import PathLike

if TYPE_CHECKING:
    import zarr


@dataclass(frozen=True)
class StoreFormat:
    """One kind of store, and the newest version of its layout."""

    kind: str
    version: int

    def stamp(
        self, summary: Mapping[str, Any], sources: Sequence[Mapping[str, str]], **parameters: Any
    ) -> dict[str, Any]:
        """The root attributes of a finished store. `summary` is what ``gpubio info`` shows of its content."""
        provenance = {
            "software": f"gpubio {gpubio.__version__}",
            "created": datetime.now(UTC).isoformat(timespec="seconds"),
            "sources": list(sources),
            "parameters": parameters,
        }
        stamp = {"kind": self.kind, "format_version": self.version, "summary": dict(summary), "provenance": provenance}
        return {"gpubio": stamp}

    def check(self, path: PathLike) -> dict[str, Any]:
        """The stamp of the store at `path`, which must be of this kind and no newer than this version."""
        stamp = read_stamp(path)
        if stamp["kind"] != self.kind:
            raise InputError(f"{path}: this is a store of {stamp['kind']}, but a store of {self.kind} is needed here.")
        if stamp["format_version"] > self.version:
            raise InputError(
                f"{path}: the store has format version {stamp['format_version']}, but gpubio {gpubio.__version__} "
                f"reads versions up to {self.version}. Upgrade gpubio."
            )
        return stamp


def is_store(path: PathLike) -> bool:
    """Whether `path` is to be read as a store rather than as a text file."""
    return Path(path).is_dir()


def read_stamp(path: PathLike) -> dict[str, Any]:
    """A store's kind, format version, summary and provenance, read without importing Zarr."""
    try:
        return dict(json.loads((Path(path) / "zarr.json").read_bytes())["attributes"]["gpubio"])
    except (OSError, ValueError, KeyError, TypeError) as error:
        cause = "it is not a complete gpubio store" if Path(path).exists() else "there is no such store"
        raise InputError(f"{path}: {cause}.") from error


def check_replaceable(path: PathLike) -> None:
    """Refuse to put a store where anything but an older store or an empty folder is."""
    target = Path(path)
    if target.exists() and not (target.is_dir() and not any(target.iterdir())):
        try:
            read_stamp(target)
        except InputError:
            raise GpubioError(f"{path}: this exists and is not a gpubio store, so it is not replaced.") from None


def publish(finished: Path, path: PathLike) -> None:
    """Move a finished store to its name, replacing an older store there."""
    check_replaceable(path)
    target = Path(path).resolve()
    old = partial_name(target)
    if target.exists():
        target.rename(old)
    finished.rename(target)
    shutil.rmtree(old, ignore_errors=True)


@contextmanager
def create_store(path: PathLike) -> Iterator["zarr.Group"]:
    """Build a store beside `path` and move it there when the block ends well. The block sets the stamp."""
    import zarr

    check_replaceable(path)
    partial = partial_name(Path(path).resolve())
    try:
        with reporting_write_errors(path):
            partial.mkdir()
            yield zarr.create_group(os.fspath(partial))
            publish(partial, path)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def temporary_store() -> str:
    """A path for a store that is removed when this process ends. Graphs may outlive any object that could own it."""
    folder = tempfile.mkdtemp(prefix="gpubio-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return f"{folder}/store.zarr"


@contextmanager
def reading_store(path: PathLike) -> Iterator["zarr.Group"]:
    """Open a store. Whatever goes wrong in the block is reported as damage to it."""
    import zarr

    try:
        yield zarr.open_group(os.fspath(path), mode="r")
    except InputError:
        raise
    except Exception as error:  # each codec has exception classes of its own
        raise InputError(f"{path}: the store is damaged: {error}. Ingest it again.") from error


def checksum(*parts: Any) -> int:
    """A CRC-32 of buffers. Zarr reads a lost chunk as zeros, so stores check what they read."""
    return functools.reduce(lambda value, part: zlib.crc32(part, value), parts, 0)


def verify(expected: int, what: str, *parts: Any) -> None:
    """Within `reading_store`, refuse buffers that are not the ones written."""
    if checksum(*parts) != expected:
        raise ValueError(f"the checksum of {what} is wrong")
