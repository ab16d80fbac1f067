"""Ordered output: tasks make, compress and write the parts of a file while later ones are still being computed."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import IO, Any, NamedTuple

from gpubio.graph.nodes import DataNode, Graph, Key, Task, TaskRef, after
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
from gpubio.io.files.scratch import partial, start_flushing, write_directly
from gpubio.runtime.devices import gpu_is_open
from gpubio.runtime.threads import parallelism

_LARGE_PART = 1 << 20  # bytes


def in_turn(graph: Graph, state: Any, parts: Iterable[Task], append: Callable[[Key, Any, TaskRef], Task]) -> TaskRef:
    """Add tasks to `graph` that take `parts` in order. ``append(key, state, part)`` gives the next state.

    The parts are not in the graph yet. Each is put there, under its key if it has one, and held back until those well
    before it are taken, so that few are in memory at once. The last state is returned.
    """
    recent, token = deque[TaskRef](maxlen=2 * parallelism() + 2), os.urandom(16).hex()
    for index, part in enumerate(parts):
        key, turn = part.key or (f"part-{token}", index), recent[0] if len(recent) == recent.maxlen else None
        graph[key] = Task(key, after, Task(None, part.func, *part.args, **part.kwargs), turn)
        task = append((f"write-{token}", index), state, TaskRef(key))
        graph[task.key] = task
        recent.append(state := task.ref())
    return recent[-1]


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
            if len(data) >= _LARGE_PART and gpu_is_open():  # then a thread can be spared to wait for the disk
                write_directly(file, offset, data)
                return
            file.seek(offset)
            file.write(data)
        if len(data) >= _LARGE_PART:
            start_flushing(self.path, offset, len(data))


class OrderedOutput:
    """Plans the writing of one file. See `ordered_output`."""

    def __init__(self, name: str, sink: _Stream | _File, compression: str | None) -> None:
        self._name, self._compression, self._size = name, compression, 0
        self._file = sink if isinstance(sink, _File) else None
        self._sink = ClientValue(sink, os.urandom(16).hex(), may_travel=False)

    def append(self, graph: Graph, parts: Iterable[Task | TaskRef | bytes]) -> TaskRef:
        """Add tasks to `graph` that write `parts` in turn. The last of them is returned, and gives the file's size.

        A part gives bytes or an array of them, or a list of such. A `Task` is taken as by `in_turn`.
        Call this once, or again after the graph has been computed and its last result given to `continue_from`.
        """
        return in_turn(graph, self._size, map(self._encoding, (*parts, b"")), self._writing)

    def _encoding(self, part: Task | TaskRef | bytes) -> Task:
        if isinstance(part, Task):
            return Task(part.key, _as_bytes, Task(None, part.func, *part.args, **part.kwargs), self._compression)
        return Task(None, _as_bytes, DataNode(None, part) if isinstance(part, bytes) else part, self._compression)

    def _writing(self, key: Key, size: Any, part: TaskRef) -> Task:
        return Task(key, _write, self._name, self._file, self._sink, size, part)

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


def _as_bytes(part: Any, compression: str | None) -> list[Any]:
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


class _ParquetFile:
    """Takes Arrow tables in turn. One that comes twice, or after the file is closed, is ignored."""

    def __init__(self, stream: IO[bytes], options: dict[str, Any]) -> None:
        self._stream, self._options, self._rows = stream, options, 0
        self._writer: Any = None

    def append(self, rows: int, table: Any) -> int:
        from pyarrow.parquet import ParquetWriter

        self._writer = self._writer or ParquetWriter(self._stream, table.schema, **self._options)
        if rows == self._rows and len(table) and self._writer.is_open:
            self._writer.write_table(table)
            self._rows += len(table)
        return rows + len(table)

    def close(self) -> None:
        if self._writer is not None:
            self._writer.close()


@contextmanager
def parquet_output(path: PathLike, graph: Graph, tables: Iterable[Task], **options: Any) -> Iterator[TaskRef]:
    """The task that counts the file's rows, to be computed within the block. The `options` are pyarrow's.

    Parquet's writer has state, so the `tables` come to the client.
    """
    with open_output(path) as stream, closing(_ParquetFile(stream, options)) as file:
        held = ClientValue(file, os.urandom(16).hex(), may_travel=False)
        yield in_turn(
            graph, 0, tables, lambda key, *args: Task(key, ClientValue.call, held, _ParquetFile.append, *args)
        )
