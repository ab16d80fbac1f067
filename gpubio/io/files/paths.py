"""Where an input is: at a path, which may start with ``~``, or at a URL that fsspec opens."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

from gpubio.errors import GpubioError, InputError

PathLike = str | os.PathLike[str]
_URL = re.compile(r"(?!file://)([a-z][a-z\d+]+::)*[a-z][a-z\d+]+://", re.IGNORECASE)
_SILENCE = 300  # seconds after which a web server counts as gone


def is_url(path: PathLike) -> bool:
    """Whether only fsspec can open `path`."""
    return isinstance(path, str) and bool(_URL.match(path))


def expanded(path: PathLike) -> str:
    """`path` without ``file://``, and with the home folder for ``~``, unless a file here really has that name."""
    text = os.fspath(path).removeprefix("file://")
    return os.path.expanduser(text) if text.startswith("~") and not os.path.lexists(text) else text  # noqa: PTH111


def shown(path: PathLike) -> str:
    """What messages and provenance call an input. A URL loses its password, and its query, which may hold a key."""
    if os.fspath(path) == "-":
        return "standard input"
    return re.sub(r"(?<=://)[^/]*@|\?.*", "", os.fspath(path)) if is_url(path) else os.fspath(path)


@contextmanager
def reporting_read_errors(path: PathLike) -> Iterator[None]:
    """Turn a failure to reach an input into an error that names it."""
    try:
        yield
    except (GpubioError, MemoryError):
        raise
    except Exception as error:  # each file system has exception classes of its own
        cause = error.__cause__ or error  # fsspec reports a server that is down as a missing file
        said = getattr(cause, "strerror", None) or getattr(cause, "message", None)
        said = said or ("No such file or directory" if isinstance(cause, FileNotFoundError) else str(cause))
        raise InputError(f"{shown(path)}: cannot be read: {str(said).rstrip('.')}.") from error


def open_bytes(path: PathLike) -> IO[bytes]:
    """A file or a URL, to be read from start to end."""
    if not is_url(path):
        return open(expanded(path), "rb")  # noqa: PTH123
    import fsspec

    options: dict[str, Any] = {}
    if re.match("https?://", str(path)):
        from aiohttp import ClientTimeout

        # One request, which needs no support for ranges, and may take longer than aiohttp's five minutes.
        timeout = ClientTimeout(sock_connect=_SILENCE, sock_read=_SILENCE)
        options = {"block_size": 0, "client_kwargs": {"timeout": timeout, "trust_env": True}}
    system, name = fsspec.url_to_fs(path, **options)
    return system.open(name, "rb")


def paths_in(source: Any) -> tuple[str, ...]:
    """The paths that `source` is, if it is one or a list of them."""
    listed = source if isinstance(source, list | tuple) else [source]
    return tuple(map(os.fspath, listed)) if all(isinstance(each, str | os.PathLike) for each in listed) else ()
