"""Where compiled kernels are kept between runs."""

import functools
import logging
import os
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

log = logging.getLogger(__name__)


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
