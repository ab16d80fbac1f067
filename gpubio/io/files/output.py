"""The one way to write an output file: it appears under its name only when whole."""

import fcntl
import io
import logging
import os
import re
import signal
import stat
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from gpubio.errors import GpubioError, UsageError
from gpubio.io.files.paths import PathLike, expanded, is_url, shown
from gpubio.io.files.scratch import flush, partial

log = logging.getLogger(__name__)
_COMPRESSIONS = {".gz": "gz", ".bz2": "bz2", ".xz": "xz", ".zst": "zst"}
_BINARY_SUFFIXES = r"\.(zarr|parquet|feather|arrow|xlsx?|ods|biom|np[yz]|h5|h5ad|hdf5|nc|loom|rds|pkl|zip|pdf|png|svg)"
# These promise no format, and neither does a number.
_PLAIN_SUFFIXES = r"|\.(txt|text|out|output|tab|table|tbl|dat|data|res|results?|dists?|dst|mat|matrix|tmp|temp|\d.*)"
_OWN_TEXT_SUFFIXES = (".tsv", ".csv", ".phy", ".fa", ".fasta", ".afa", ".aln", ".nwk")
_STANDARD_OUTPUT = ("-", "/dev/stdout")


def format_suffix(path: PathLike) -> str:
    """The suffix that names a file's format: ``.tsv`` for both ``a.TSV`` and ``a.tsv.gz``."""
    path = Path(path)
    return (path.with_suffix("") if path.suffix in _COMPRESSIONS else path).suffix.lower()


def choose_format(path: PathLike, by_suffix: Mapping[str, str], default: str, given: str | None = None) -> str:
    """The format that was `given`, else the one that the suffix names. A suffix that is not known is refused."""
    suffix = format_suffix(path)
    if given or suffix in by_suffix:
        return given or by_suffix[suffix]
    if re.fullmatch(_PLAIN_SUFFIXES, suffix) or is_stream(path):
        return default
    if suffix in _OWN_TEXT_SUFFIXES:  # commands have always taken these, whatever they write
        log.warning(f"{path}: this is written as {default}, whatever its suffix suggests.")
        return default
    known = ", ".join(dict.fromkeys([*by_suffix, ".txt"]))
    raise UsageError(f"{path}: cannot be written as {suffix}. End its name with one of {known}.")


def compression_of(path: PathLike) -> str | None:
    return _COMPRESSIONS.get(Path(path).suffix)


def compress(pieces: Iterable[Any], compression: str) -> bytes:
    with _compressing(packed := io.BytesIO(), compression) as stream:
        for piece in pieces:
            stream.write(memoryview(piece).cast("B") if len(piece) else b"")
    return packed.getvalue()


def _compressing(file: Any, compression: str) -> IO[bytes]:
    from xopen import xopen

    return xopen(file, "wb", threads=0, format=compression)


def real_path(path: PathLike) -> Path:
    """Where `path` leads. Unlike ``Path.resolve``, a loop of links fails only when it is used, as a system error."""
    return Path(os.path.realpath(expanded(path)))


def is_stream(path: PathLike) -> bool:
    """Whether `path` is standard output, a pipe, a device, or an open descriptor, even one that leads to a file."""
    if os.fspath(path) in _STANDARD_OUTPUT or re.fullmatch(r"/dev/(stderr|fd/\d+)|/proc/self/fd/\d+", os.fspath(path)):
        return True
    return (here := Path(expanded(path))).exists() and not (here.is_file() or here.is_dir())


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
    if is_stream(path):
        with reporting_write_errors(path), Path(expanded(path)).open("ab") as stream:
            yield stream
        return
    with staged(path) as unfinished:
        compression = compression_of(path)
        with _compressing(unfinished, compression) if compression else unfinished.open("wb") as stream:
            yield stream


@contextmanager
def staged(path: PathLike) -> Iterator[Path]:
    """An empty, hidden file, which is flushed and becomes `path` if the block ends well."""
    target = real_path(path)
    with reporting_write_errors(path), partial(target) as unfinished:
        with suppress(OSError):  # a private file stays private
            unfinished.chmod(stat.S_IMODE(target.stat().st_mode))
        yield unfinished
        if _is_held_open(target):  # as a NamedTemporaryFile is: its holder would never see a new file of that name
            import shutil

            shutil.copyfile(unfinished, target)
            flush(target)
            return
        flush(unfinished)
        unfinished.replace(target)
        flush(target.parent)


def _is_held_open(path: Path) -> bool:
    """A lease is granted only on a file that nobody else has open. Where there are none, an empty file counts."""
    if not path.is_file():
        return False
    try:
        with path.open("rb") as file:
            fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)  # by default, a broken lease would end this process
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_WRLCK)
    except OSError as error:
        return isinstance(error, BlockingIOError) or not path.stat().st_size
    return False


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
        if is_url(path):
            raise UsageError(f"{shown(path)}: an output cannot be a URL. Write it to a folder here, and copy it.")
        target, streams = real_path(path), is_stream(path)
        if streams:
            names = _inode(1 if os.fspath(path) in _STANDARD_OUTPUT else path)
        else:
            names = [*_names(path), *target.parents]
        if role := next(filter(None, map(taken.get, names)), None if streams else around.get(target)):
            raise UsageError(f"{path}: writing here would overwrite {role}. Choose another name.")
        if re.fullmatch(_BINARY_SUFFIXES, suffix := format_suffix(path)) and suffix not in also:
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
