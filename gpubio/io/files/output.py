"""The one way to write an output file: it appears under its name only when whole."""

import os
import re
import shutil
import stat
import sys
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from xopen import xopen

from gpubio.errors import GpubioError, UsageError
from gpubio.io.files.scratch import partial
from gpubio.io.files.source import PathLike

_COMPRESSIONS = {".gz": "gz", ".bz2": "bz2", ".xz": "xz", ".zst": "zst"}
_BINARY_SUFFIXES = [".zarr", ".parquet", ".xlsx", ".xls", ".biom", ".npy", ".h5", ".zip", ".pdf", ".png", ".svg"]
_STANDARD_OUTPUT = ("-", "/dev/stdout")


def format_suffix(path: PathLike) -> str:
    """The suffix that names a file's format: ``.tsv`` for both ``a.TSV`` and ``a.tsv.gz``."""
    path = Path(path)
    return (path.with_suffix("") if path.suffix in _COMPRESSIONS else path).suffix.lower()


def real_path(path: PathLike) -> Path:
    """Where `path` leads. Unlike ``Path.resolve``, a loop of links fails only when it is used, as a system error."""
    return Path(os.path.realpath(path))


def is_stream(path: PathLike) -> bool:
    """Whether `path` is standard output, a pipe, a device, or an open descriptor, even one that leads to a file."""
    if os.fspath(path) in _STANDARD_OUTPUT or re.fullmatch(r"/dev/(stderr|fd/\d+)|/proc/self/fd/\d+", os.fspath(path)):
        return True
    return Path(path).exists() and not (Path(path).is_file() or Path(path).is_dir())


@contextmanager
def reporting_write_errors(path: PathLike) -> Iterator[None]:
    """Turn a system error into one that names the output."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise GpubioError(f"{os.fspath(path)}: cannot be written: {error.strerror or error}.") from error


@contextmanager
def open_output(path: PathLike) -> Iterator[IO[bytes]]:
    """Open `path` for bytes, compressed as its suffix says. If the block fails, an older file stays as it was.

    ``-`` is standard output. Pipes and devices are written directly.
    """
    if os.fspath(path) in _STANDARD_OUTPUT:
        with reporting_write_errors("standard output"):
            if sys.stdout is None:
                raise OSError("it is closed")
            sys.stdout.flush()
            yield sys.stdout.buffer
            sys.stdout.buffer.flush()
        return
    with reporting_write_errors(path):
        if is_stream(path):
            with Path(path).open("ab") as stream:
                yield stream
            return
        target = real_path(path)
        with partial(target) as unfinished:
            with xopen(unfinished, "wb", threads=0, format=_COMPRESSIONS.get(Path(path).suffix)) as stream:
                with suppress(OSError):  # a private file stays private
                    shutil.copymode(target, unfinished)
                yield stream
            unfinished.replace(target)


def check_outputs(
    outputs: Iterable[PathLike | None], inputs: Iterable[PathLike | None], also: Collection[str] = ()
) -> None:
    """Before any work: refuse outputs that cannot be made, or that would overwrite an input or each other.

    Outputs are text, so a suffix that promises something else is refused, unless the caller writes that `also`.
    """
    taken: dict[object, str] = {}  # by path, and by inode for the other names that a file may have
    around: dict[object, str] = {}  # the folders that hold those

    def take(path: PathLike, role: str) -> None:
        taken.update(dict.fromkeys(_names(path), role))
        around.update(dict.fromkeys(real_path(path).parents, role))

    for path in inputs:
        if path == "-":
            taken.update(dict.fromkeys(_inode(0), "an input"))
        elif path is not None:
            take(path, "an input")
    for path in outputs:
        if path is None:
            continue
        target, streams = real_path(path), is_stream(path)
        if streams:
            names = _inode(1 if os.fspath(path) in _STANDARD_OUTPUT else path)
        else:
            names = [*_names(path), *target.parents]
        if role := next(filter(None, map(taken.get, names)), None if streams else around.get(target)):
            raise UsageError(f"{path}: writing here would overwrite {role}. Choose another name.")
        if (suffix := format_suffix(path)) in _BINARY_SUFFIXES and suffix not in also:
            raise UsageError(f"{path}: cannot be written as {suffix}: this output is {' or '.join(['text', *also])}.")
        if not streams:
            _check_writable(path, target)
            take(path, "another output")


def _inode(file: PathLike | int) -> list[object]:
    """What identifies a regular file, if it is one."""
    with suppress(OSError):
        status = os.stat(file)  # noqa: PTH116
        return [(status.st_dev, status.st_ino)] if stat.S_ISREG(status.st_mode) and status.st_ino else []
    return []


def _names(path: PathLike) -> list[object]:
    return [real_path(path), *_inode(path)]


def _check_writable(path: PathLike, target: Path) -> None:
    if target.is_symlink():
        cause = "its links form a loop"
    elif not target.parent.is_dir():
        cause = f"the folder {target.parent} does not exist"
    elif not os.access(target.parent, os.W_OK):
        cause = f"the folder {target.parent} is read-only"
    elif target.exists() and not os.access(target, os.W_OK):
        cause = "it is read-only"
    elif target.is_dir() and not (target / "zarr.json").exists() and any(target.iterdir()):
        cause = "it is a folder, and not a gpubio store"
    else:
        return
    raise GpubioError(f"{path}: cannot be written: {cause}.")
