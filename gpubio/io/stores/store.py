"""What all Zarr stores share: a kind, a format version, provenance, and writes that are whole or absent.

A store's root attributes hold one entry, ``gpubio``. It is written last, so it also marks the store as complete.
"""

import atexit
import ctypes
import errno
import functools
import json
import os
import re
import tempfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import gpubio
from gpubio.errors import GpubioError, InputError, UsageError
from gpubio.io.files.output import real_path, reporting_write_errors
from gpubio.io.files.paths import PathLike, expanded, is_url, reporting_read_errors, shown
from gpubio.io.files.scratch import flush, partial, temporary_folder
from gpubio.io.stores.remote import copy_store, read_root
from gpubio.io.stores.seal import damage, seal

if TYPE_CHECKING:
    import zarr

# The newest of each kind
VERSIONS = {"sequences": 1, "profiles": 1, "alignment": 1, "distances": 1, "table": 1, "pairs": 1, "groups": 1}
_TEMPORARY: set[str] = set()  # stores that end with this process, and so need not be on the disk
_LITTER = re.compile(r"\.DS_Store|\._.*|Thumbs\.db|desktop\.ini|\.directory|\.snakemake_timestamp")
_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


@dataclass(frozen=True)
class StoreFormat:
    """One kind of store."""

    kind: str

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
        stamp = {"kind": self.kind, "format_version": VERSIONS[self.kind]}
        return {"gpubio": stamp | {"summary": dict(summary), "provenance": provenance}}

    def check(self, path: PathLike) -> dict[str, Any]:
        """The stamp of the store at `path`, which must be of this kind."""
        stamp = read_stamp(path)
        if stamp["kind"] != self.kind:
            raise InputError(f"{path}: this is a store of {stamp['kind']}, but a store of {self.kind} is needed here.")
        return stamp


def is_store(path: PathLike) -> bool:
    """Whether `path` is to be read as a store rather than as a file. A URL says so by ending in ``.zarr`` or ``/``."""
    return str(path).endswith((".zarr", "/")) if is_url(path) else Path(expanded(path)).is_dir()


def store_folder(path: PathLike) -> str:
    """The absolute path at which tasks read a store. One at a URL is copied to a temporary folder, once."""
    if not is_url(path):
        return os.path.realpath(expanded(path))
    with reporting_read_errors(path):
        return _copied(url := str(path).rstrip("/"), read_root(url))


@functools.cache
def _copied(url: str, root: bytes) -> str:
    copy_store(url, root, Path(folder := temporary_store()))
    return folder


def read_stamp(path: PathLike) -> dict[str, Any]:
    """The kind, format version, summary and provenance of a store that is whole. This does not import Zarr."""
    stamp = _unchecked_stamp(path)
    kind, version = stamp["kind"], stamp["format_version"]
    if version > VERSIONS.get(kind, 0):
        known = f"reads versions up to {VERSIONS[kind]}" if kind in VERSIONS else "knows no such kind"
        raise InputError(
            f"{path}: this store of {kind} has format version {version}, but gpubio {gpubio.__version__} {known}. "
            "Upgrade gpubio."
        )
    if cause := damage(Path(store_folder(path)), stamp):
        raise damaged(path, cause)
    return stamp


def _unchecked_stamp(path: PathLike) -> dict[str, Any]:
    folder, path = Path(store_folder(path)), shown(path)
    try:
        stamp = dict(json.loads((folder / "zarr.json").read_bytes())["attributes"]["gpubio"])
        return stamp | {"kind": str(stamp["kind"]), "format_version": int(stamp["format_version"])}
    except PermissionError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}.") from error
    except (OSError, ValueError, KeyError, TypeError) as error:
        cause = "it is not a complete gpubio store" if folder.exists() else "there is no such store"
        if folder.is_dir() and folder.suffix != ".zarr" and not (folder / "zarr.json").exists():
            cause += ". If it is a folder of inputs, name the files in it"
        raise InputError(f"{path}: {cause}.") from error


def damaged(path: PathLike, cause: object) -> InputError:
    return InputError(f"{shown(path)}: the store is damaged: {str(cause).rstrip('.')}. Make it again.")


def check_replaceable(path: PathLike) -> None:
    """Refuse to put a store where anything but an older store or an empty folder is."""
    target = Path(expanded(path))
    if os.fspath(path) == "-":
        raise UsageError("a store is a folder, so it cannot go to standard output.")
    if not target.exists() or (target.is_dir() and not _contents(target)):
        return
    try:
        stamp = _unchecked_stamp(target)
    except InputError:
        raise GpubioError(f"{path}: this exists and is not a gpubio store, so it is not replaced.") from None
    if stamp["format_version"] > VERSIONS.get(stamp["kind"], 0):
        raise GpubioError(f"{path}: this store is from a newer gpubio, so it is not replaced.")
    for name in _contents(target):
        if name not in ("zarr.json", *stamp.get("arrays", [name])):
            raise GpubioError(f"{path}: this store also holds {name}, so it is not replaced.")


def _contents(folder: Path) -> list[str]:
    """The names in a folder, but for what file managers and workflow engines leave in any."""
    return sorted(entry.name for entry in folder.iterdir() if not _LITTER.fullmatch(entry.name))


def publish(finished: Path, path: PathLike) -> None:
    """Put a finished store on the disk, then move it to its name. An older store there goes beside `finished`."""
    seal(finished)
    if os.fspath(path) in _TEMPORARY:
        _move(finished, path)
    else:
        flush(finished, tree=True)
        _move(finished, path)
        flush(real_path(path).parent)


def _move(finished: Path, path: PathLike) -> None:
    target = real_path(path)
    while True:
        try:
            finished.rename(target)
            return
        except OSError as error:
            if error.errno not in (errno.ENOTEMPTY, errno.EEXIST, errno.ENOTDIR):
                raise
        check_replaceable(path)
        if _exchange(finished, target):
            return
        target.rename(Path(tempfile.mkdtemp(dir=finished.parent), "older"))


def _exchange(a: Path, b: Path) -> bool:
    """Swap two folders in one step, where the system can."""
    rename = getattr(ctypes.CDLL(None), "renameat2", None)
    return rename is not None and not rename(_AT_FDCWD, bytes(a), _AT_FDCWD, bytes(b), _RENAME_EXCHANGE)


@contextmanager
def create_store(path: PathLike) -> Iterator["zarr.Group"]:
    """Build a store beside `path` and move it there when the block ends well. The block sets the stamp."""
    import zarr

    check_replaceable(path)
    with reporting_write_errors(path), partial(real_path(path), folder=True) as folder:
        try:
            yield zarr.create_group(os.fspath(folder / "store"))
        except BaseException:
            _finish_writes()
            raise
        publish(folder / "store", path)


def _finish_writes() -> None:
    """Wait for the chunks that Zarr goes on writing after an error, which would bring a removed folder back."""
    import asyncio

    from zarr.core.sync import sync

    async def others() -> None:
        if tasks := asyncio.all_tasks() - {asyncio.current_task()}:
            await asyncio.wait(tasks, timeout=10)

    sync(others())


def temporary_store() -> str:
    """A path for a store that is removed when this process ends. Graphs may outlive any object that could own it."""
    stack = ExitStack()
    atexit.register(stack.close)
    with reporting_write_errors("the temporary folder"):
        _TEMPORARY.add(path := os.fspath(stack.enter_context(temporary_folder()) / "store.zarr"))
    return path


@contextmanager
def reading_store(path: PathLike) -> Iterator["zarr.Group"]:
    """Open a store. Whatever goes wrong in the block is reported as damage to it."""
    import zarr

    try:
        yield zarr.open_group(store_folder(path), mode="r")
    except InputError:
        raise
    except Exception as error:  # each codec has exception classes of its own
        raise damaged(path, error) from error


def checksum(*parts: Any) -> int:
    """A CRC-32 of buffers. Zarr reads a lost chunk as zeros, so stores check what they read."""
    return functools.reduce(lambda value, part: zlib.crc32(part, value), parts, 0)


def verify(expected: int, what: str, *parts: Any) -> None:
    """Within `reading_store`, refuse buffers that are not the ones written."""
    if checksum(*parts) != expected:
        raise ValueError(f"the checksum of {what} is wrong")
