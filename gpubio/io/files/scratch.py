"""Files and folders that hold work in progress. What a killed run leaves of them, the next run removes."""

import errno
import fcntl
import os
import zlib
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

_LONGEST_NAME = 200  # bytes, which leaves room for a suffix
_CACHED_PARTS = 24
_PAGE, _DIRECT_BYTES = os.sysconf("SC_PAGE_SIZE"), 1 << 24
_flushing = deque[tuple[Path, int, int]]()


def hidden_beside(target: Path, suffix: str) -> Path:
    """``.NAME.suffix``, shortened if no file system would take it."""
    name = os.fsencode(target.name)
    if len(name) > _LONGEST_NAME:
        name = b"%s%08x" % (name[:_LONGEST_NAME].decode(errors="ignore").encode(), zlib.crc32(name))
    return target.with_name(f".{os.fsdecode(name)}.{suffix}")


def is_open_as(descriptor: int, path: Path) -> bool:
    """Whether `path` still names the file that was opened."""
    try:
        return os.path.samestat(os.fstat(descriptor), path.lstat())
    except FileNotFoundError:
        return False


def remove(path: Path) -> None:
    """Remove a file or a folder, as far as that is possible."""
    if path.is_dir() and not path.is_symlink():
        import shutil

        shutil.rmtree(path, ignore_errors=True)
    else:
        with suppress(OSError):
            path.unlink()


@contextmanager
def partial(target: Path, *, folder: bool = False, mode: int = 0o777) -> Iterator[Path]:
    """A new, hidden neighbour of `target`, which is removed after the block unless it has been renamed.

    Its owner holds a lock on it, so one that can be locked is left over. Names are numbered, so that those are found
    without listing the folder, and they differ between machines, which may not see each other's locks.
    """
    machine, number, descriptor = zlib.crc32(os.fsencode(os.uname().nodename)), 0, None
    while descriptor is None:
        path = hidden_beside(target, f"{machine:08x}-{number}.partial")
        _remove_if_abandoned(path)
        descriptor, number = _claim(path, folder, mode), number + 1
    try:
        yield path
    finally:
        if is_open_as(descriptor, path):
            remove(path)
        os.close(descriptor)


def _remove_if_abandoned(path: Path) -> None:
    with suppress(OSError):  # it is absent, or in use, or there are no locks to tell by
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if is_open_as(descriptor, path) and os.fstat(descriptor).st_uid == os.geteuid():
                remove(path)
        finally:
            os.close(descriptor)


def _claim(path: Path, folder: bool, mode: int) -> int | None:
    """Make `path` and lock it. Returns None if another run has it."""
    made = False
    try:
        if folder:
            path.mkdir(mode)
            made = True
        descriptor = os.open(path, os.O_RDONLY if folder else os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode & 0o666)
    except (FileExistsError, FileNotFoundError) as error:
        if made or isinstance(error, FileExistsError):  # a folder can be taken for abandoned before it is locked
            return None
        raise
    if lock(descriptor) and is_open_as(descriptor, path):
        return descriptor
    os.close(descriptor)
    return None


def lock(descriptor: int, *, wait: bool = False, shared: bool = False) -> bool:
    """Lock a file until it is closed. False if another holds it."""
    try:
        fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB))
    except BlockingIOError:
        return False
    except OSError:  # some network file systems have no locks
        pass
    return True


@contextmanager
def locked(path: Path, refusal: Exception) -> Iterator[None]:
    """Keep other runs out of the folder of `path`, which is made if need be. They get the `refusal`."""
    descriptor = None
    while descriptor is None:
        path.parent.mkdir(exist_ok=True)
        with suppress(FileNotFoundError):  # a run that is just ending has removed the folder
            opened = os.open(path, os.O_WRONLY | os.O_CREAT, 0o666)
            if (free := lock(opened)) and is_open_as(opened, path):
                descriptor = opened
                continue
            os.close(opened)
            if not free:
                raise refusal
    try:
        yield
    finally:
        remove(path)
        os.close(descriptor)


def flush(path: Path, *, tree: bool = False) -> None:
    """Put a file, or a folder's list of names, on the disk. With `tree`, all that the folder holds as well."""
    for each in (*(path.rglob("*") if tree else ()), path):
        try:
            descriptor = os.open(each, os.O_RDONLY)
        except PermissionError:  # a folder that may be written to, but not read
            continue
        try:
            os.fsync(descriptor)
        except OSError as error:
            if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # this file system has nothing to flush
                raise
        finally:
            os.close(descriptor)


def start_flushing(path: Path, start: int = 0, size: int = 0, *, keep: bool = False) -> None:
    """Start a file, or a part of one, on its way to the disk, so that little is left for `flush` to wait for.

    The same advice frees the pages of earlier parts, which have got there by now. New pages can cost a writer more
    than all its other work, so only `keep` those that are likely to be read next.
    """
    latest = path, start, size
    _flushing.extend([] if keep else [latest])
    earlier = [_flushing.popleft()] if len(_flushing) > _CACHED_PARTS else []
    for each, offset, length in (latest, *earlier):
        with suppress(OSError), each.open("rb") as file:
            os.posix_fadvise(file.fileno(), offset, length, os.POSIX_FADV_DONTNEED)


@contextmanager
def temporary_folder() -> Iterator[Path]:
    """A private folder under ``TMPDIR``, whose path is never used again."""
    import tempfile

    with partial(Path(tempfile.gettempdir(), f"gpubio-{os.geteuid()}"), folder=True, mode=0o700) as slot:
        yield Path(tempfile.mkdtemp(dir=slot))


def write_whole(path: Path, parts: Iterable[Any], checksum: int | None = None, *, direct: bool = False) -> None:
    """Write contiguous buffers and then their CRC-32C, if it is not given, to a file that appears only when whole.

    Its folder is not made: a task that outlives its job must not bring the job's folder back.
    """
    import google_crc32c
    import numpy as np

    unfinished, summed = hidden_beside(path, f"{os.urandom(4).hex()}.partial"), 0
    try:
        with unfinished.open("wb") as stream:
            for part in parts:
                data = np.frombuffer(part, np.uint8)
                summed = google_crc32c.extend(summed, data) if checksum is None else checksum
                if direct:
                    write_directly(stream, stream.tell(), data)
                else:
                    stream.write(data.data)
            stream.write(summed.to_bytes(4, "little"))
        unfinished.replace(path)
    except BaseException:
        remove(unfinished)
        raise


def write_directly(file: IO[bytes], offset: int, data: Any) -> None:
    """Write into a file past the page cache, which costs a core next to nothing. But the thread waits for the disk.

    Only whole pages can go that way, and only on some file systems. The rest is written as usual.
    """
    import numpy as np

    data = np.frombuffer(data, np.uint8)
    first = done = min(-offset % _PAGE, len(data))
    last, pages = first + (len(data) - first & -_PAGE), None
    if (data.ctypes.data + first) % _PAGE:
        pages = np.empty(min(last - first, _DIRECT_BYTES) + _PAGE, np.uint8)
        pages = pages[-pages.ctypes.data % _PAGE :]
    file.flush()
    flags = fcntl.fcntl(file, fcntl.F_GETFL)
    try:
        fcntl.fcntl(file, fcntl.F_SETFL, flags | os.O_DIRECT)
        while done < last:
            piece = data[done : min(done + _DIRECT_BYTES, last)]
            if pages is not None:
                pages[: len(piece)] = piece
            done += os.pwrite(file.fileno(), (piece if pages is None else pages[: len(piece)]).data, offset + done)
    except OSError as error:
        if error.errno != errno.EINVAL:
            raise
    fcntl.fcntl(file, fcntl.F_SETFL, flags)
    for start, end in ((0, first), (done, len(data))):
        file.seek(offset + start)
        file.write(data[start:end].data)


def read_whole(path: Path, *, mapped: bool = False) -> Any:
    """What `write_whole` was given, as an array of bytes. Raises ValueError if the file is lost or damaged."""
    import google_crc32c
    import numpy as np

    try:
        with path.open("rb") as stream:
            content = np.memmap(stream, np.uint8, "c").view(np.ndarray) if mapped else np.fromfile(stream, np.uint8)
    except FileNotFoundError:
        raise ValueError("it is missing") from None
    if len(content) < 4 or google_crc32c.value(content[:-4]) != int.from_bytes(content[-4:].tobytes(), "little"):
        raise ValueError("its checksum is wrong")
    return content[:-4]
