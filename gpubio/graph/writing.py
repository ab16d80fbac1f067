"""Ordered output: tasks make, compress and write the parts of a file while later ones are still being computed."""

import os
import threading
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, NamedTuple

from gpubio.graph.nodes import DataNode, Graph, Task, TaskRef
from gpubio.graph.remote import ClientValue
from gpubio.io.files.output import (
    compress,
    compression_of,
    is_stream,
    open_output,
    real_path,
    reporting_write_errors,
    staged,
)
from gpubio.io.files.paths import PathLike
from gpubio.io.files.scratch import partial
from gpubio.runtime.threads import parallelism

_LARGE_PART = 1 << 20  # bytes


class _Stream:
    """Standard output or a pipe, which only the client can write to."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream: IO[bytes] | None = stream
        self._size, self._lock = 0, threading.Lock()

    def write_at(self, offset: int, data: Any) -> None:
        with self._lock:
            if self._stream and offset == self._size:  # else this task has run before, or has outlived its job
                self._stream.write(data)
                self._stream.flush()
                self._size += len(data)

    def close(self) -> None:
        self._stream = None


class _File(NamedTuple):
    """An unfinished file. Its path may be another run's later, or another machine's, but its witness's never is."""

    path: Path
    witness: Path

    def write_at(self, offset: int, data: Any) -> None:
        with self.path.open("r+b") as file:
            self.witness.stat()
            file.seek(offset)
            file.write(data)
            if len(data) >= _LARGE_PART:  # start it on its way to the disk, so that little is left to flush at the end
                file.flush()
                os.posix_fadvise(file.fileno(), offset, len(data), os.POSIX_FADV_DONTNEED)


class OrderedOutput:
    """Plans the writing of one file. See `ordered_output`."""

    def __init__(self, name: str, sink: _Stream | _File, compression: str | None) -> None:
        self._name, self._compression, self._token = name, compression, os.urandom(16).hex()
        self._file = sink if isinstance(sink, _File) else None
        self._sink = ClientValue(sink, self._token, may_travel=False)
        self._count, self._size = 0, 0

    def append(self, graph: Graph, parts: Iterable[Task | TaskRef | bytes]) -> TaskRef:
        """Add tasks to `graph` that write `parts` in turn. The last of them is returned, and gives the file's size.

        A part gives bytes or an array of them, or a list of such. A `Task` is not in the graph yet: it is put there
        under its key, and held back until the parts well before it are written, so that few are in memory at once.
        Call this once, or again after the graph has been computed and its last result given to `continue_from`.
        """
        recent: deque[TaskRef] = deque(maxlen=2 * parallelism() + 2)
        size: Any = self._size
        for part in (*parts, b""):
            self._count += 1
            key = (isinstance(part, Task) and part.key) or (f"part-{self._token}", self._count)
            if isinstance(part, Task):
                part = Task(None, part.func, *part.args, **part.kwargs)
            elif isinstance(part, bytes):
                part = DataNode(None, part)  # type: ignore[assignment]
            turn = recent[0] if len(recent) == recent.maxlen else None
            graph[key] = Task(key, _as_bytes, part, self._compression, turn)
            write = (f"write-{self._token}", self._count)
            graph[write] = Task(write, _write, self._name, self._file, self._sink, size, TaskRef(key))
            recent.append(size := TaskRef(write))
        return size

    def continue_from(self, size: int) -> None:
        self._size = size


@contextmanager
def ordered_output(path: PathLike) -> Iterator[OrderedOutput]:
    """An output for tasks to write, within the block. As with `open_output`, it appears only if the block ends well.

    Workers that share its folder write to it themselves. The others send their parts to the client.
    """
    if is_stream(path):
        with open_output(path) as stream:
            sink = _Stream(stream)
            try:
                yield OrderedOutput("standard output" if os.fspath(path) == "-" else os.fspath(path), sink, None)
            finally:
                sink.close()
    else:
        with reporting_write_errors(path), partial(real_path(path), folder=True) as folder, staged(path) as unfinished:
            (witness := folder / os.urandom(16).hex()).touch()
            yield OrderedOutput(os.fspath(path), _File(unfinished, witness), compression_of(path))


def _as_bytes(part: Any, compression: str | None, _turn: object) -> list[Any]:
    pieces = part if isinstance(part, list) else [part]
    if compression:  # each format reads streams that stand end to end as one
        return [compress(pieces, compression)]
    return [piece for piece in pieces if len(piece)]


def _write(name: str, file: _File | None, sink: ClientValue, offset: int, pieces: list[Any]) -> int:
    with reporting_write_errors(name):
        if file is not None and file.witness.exists():
            return _write_pieces(file, offset, pieces)
        return int(sink.call(_write_pieces, offset, pieces))


def _write_pieces(sink: _Stream | _File, offset: int, pieces: list[Any]) -> int:
    for piece in pieces:
        sink.write_at(offset, data := memoryview(piece).cast("B"))
        offset += len(data)
    return offset
