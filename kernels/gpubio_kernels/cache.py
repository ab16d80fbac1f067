"""Where compiled kernels are kept between runs."""

import fcntl
import functools
import logging
import os
import tempfile
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path

log = logging.getLogger(__name__)
_HEAD_START = 0.1  # seconds


def _candidate_roots() -> Iterator[Path]:
    if chosen := os.environ.get("GPUBIO_CACHE_DIR"):
        yield Path(chosen)
    with suppress(RuntimeError):  # no home folder
        yield Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "gpubio"
    with suppress(OSError):  # no temporary folder
        yield Path(tempfile.gettempdir()) / f"gpubio-{os.getuid()}"


@functools.cache
def cache_root() -> Path | None:
    """The first writable folder that is this user's own: cached files are code, and will be run."""
    for root in _candidate_roots():
        with suppress(OSError):
            root.mkdir(mode=0o700, parents=True, exist_ok=True)
            if root.stat().st_uid == os.getuid():
                tempfile.TemporaryFile(dir=root).close()
                return root
    log.warning("no cache folder is writable, so kernels are compiled on every run. Set GPUBIO_CACHE_DIR.")
    return None


def kept(name: str, make: Callable[[], bytes]) -> bytes:
    """The cached file `name`, made if it is missing or damaged. Of processes that ask at once, one makes it."""
    if (root := cache_root()) is None:
        return make()
    path = root / name
    if (content := _checked(path)) is not None:
        return content
    with ExitStack() as held:
        with suppress(OSError):  # a file system without locks only costs time
            path.parent.mkdir(parents=True, exist_ok=True)
            file = held.enter_context(path.open("ab"))
            fcntl.flock(file, fcntl.LOCK_EX)
            held.callback(fcntl.flock, file, fcntl.LOCK_UN)  # closing would not do, after a fork
        if (content := _checked(path)) is None:
            content = make()
            with suppress(OSError):  # a full disk costs the next run time, not this one its result
                path.write_bytes(_checksum(content) + content)
            return content
    # The maker has started its compiler and holds routines that the next kernel shares: let it get there first.
    time.sleep(_HEAD_START)
    return content


def _checksum(content: bytes) -> bytes:
    return zlib.crc32(content, 1).to_bytes(4)


def _checked(path: Path) -> bytes | None:
    with suppress(OSError):
        stored = path.read_bytes()
        if stored[:4] == _checksum(stored[4:]):
            return stored[4:]
    return None
