"""The one way to write an output file: it appears under its name only when whole."""

import os
import re
import secrets
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from xopen import xopen

from gpubio.errors import GpubioError, UsageError
from gpubio.io.source import PathLike

_COMPRESSIONS = {".gz": "gz", ".bz2": "bz2", ".xz": "xz", ".zst": "zst"}


def partial_name(target: Path) -> Path:
    """A hidden, unique neighbour of `target` to build it in."""
    return target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}.partial")


def format_suffix(path: PathLike) -> str:
    """The suffix that names a file's format: ``.tsv`` for both ``a.TSV`` and ``a.tsv.gz``."""
    path = Path(path)
    return (path.with_suffix("") if path.suffix in _COMPRESSIONS else path).suffix.lower()


def _is_stream(path: Path) -> bool:
    """Whether `path` is a pipe, a device, or an open descriptor, even one that leads to a file."""
    descriptor = re.fullmatch(r"/dev/(stderr|fd/\d+)|/proc/self/fd/\d+", os.fspath(path))
    return bool(descriptor) or (path.exists() and not (path.is_file() or path.is_dir()))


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
    target = Path(path)
    if os.fspath(path) in ("-", "/dev/stdout"):
        with reporting_write_errors("standard output"):
            yield sys.stdout.buffer
            sys.stdout.buffer.flush()
        return
    with reporting_write_errors(path):
        if _is_stream(target):
            with target.open("ab") as stream:
                yield stream
            return
        compression = _COMPRESSIONS.get(target.suffix)
        target = target.resolve()
        partial = partial_name(target)
        try:
            with xopen(partial, "wb", threads=0, format=compression) as stream:
                yield stream
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)


def check_outputs(outputs: Iterable[PathLike | None], inputs: Iterable[PathLike | None]) -> None:
    """Before any work: refuse outputs that cannot be made, or that would overwrite an input or each other."""
    taken = {Path(path).resolve(): "an input" for path in inputs if path is not None and path != "-"}
    for path in outputs:
        if path is None or path in ("-", "/dev/stdout"):
            continue
        target = Path(path).resolve()
        if _is_stream(Path(path)):
            continue
        for used in (target, *target.parents):
            if used in taken:
                raise UsageError(f"{path}: writing here would overwrite {taken[used]}. Choose another name.")
        if not target.parent.is_dir():
            raise GpubioError(f"{path}: cannot be written: the folder {target.parent} does not exist.")
        if not os.access(target.parent, os.W_OK):
            raise GpubioError(f"{path}: cannot be written: the folder {target.parent} is read-only.")
        taken[target] = "another output"
