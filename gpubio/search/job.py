"""A search as it was asked for. Its inputs are read at once, later, or by another graph."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from gpubio.errors import GpubioError
from gpubio.graph.lazy import as_lazy, plan_of
from gpubio.graph.nodes import Graph, TaskRef
from gpubio.graph.tokens import digest
from gpubio.graph.work import Placement
from gpubio.io.files.paths import expanded, is_url, paths_in, shown
from gpubio.io.profiles.library import ProfileRecords, profile_records
from gpubio.io.sequences.letters import GIVEN
from gpubio.io.sequences.sets import ChunkedSequences
from gpubio.search.inputs import Inputs, describe, read_targets
from gpubio.search.options import Mode, Options

READ_AT_ONCE, _WORTH_A_THREAD = 32 << 20, 1 << 20  # bytes of files


class LazyInput(NamedTuple):
    """An input that another graph computes, so that its size is not known yet."""

    graph: Graph
    value: TaskRef
    lengths: list[int] | None = None  # of each profile, if the collection tells them
    paths: tuple[str, ...] = ()

    @property
    def identity(self) -> str:
        return repr(self.value.key)


class LargeFiles(NamedTuple):
    """Files that are read only when the search is to run."""

    paths: tuple[str, ...]
    marks: list[tuple[int, ...] | None]
    reader: Callable[[Any], Any]

    def read(self) -> Any:
        for path, mark in zip(self.paths, self.marks, strict=True):
            if _mark(path) != mark:
                raise GpubioError(f"{path}: it was changed or removed after the job was planned.")
        return self.reader(self.paths)


def take_inputs(profiles: Any, sequences: Any) -> tuple[Any, Any]:
    """A job's library and its sequences."""
    if min(_size(profiles), _size(sequences)) < _WORTH_A_THREAD:
        return _take(profiles, profile_records), _take(sequences, read_targets)
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(1) as thread:
        targets = thread.submit(_take, sequences, read_targets)
        library = _take(profiles, profile_records)
        import_module("dask.threaded")  # such a job needs it, and this thread would only wait
        return library, targets.result()


def _take(source: Any, reader: Callable[[Any], Any]) -> Any:
    """What `reader` makes of `source`, or what stands for that until then."""
    if (lazy := as_lazy(source)) is not None:
        return LazyInput(*plan_of(lazy), getattr(lazy, "lengths", None), getattr(lazy, "paths", ()))
    if _size(source) > READ_AT_ONCE:
        return LargeFiles(paths := paths_in(source), list(map(_mark, paths)), reader)
    return reader(source)


def _size(source: Any) -> int:
    """0 unless it names only files."""
    marks = list(map(_mark, paths_in(source)))
    return sum(mark[0] for mark in marks if mark) if all(marks) else 0


def _mark(path: str) -> tuple[int, ...] | None:
    """The size of a file, and more that tells it from another; None for anything but a file."""
    if is_url(path) or not (file := Path(expanded(path))).is_file():
        return None
    status = file.stat()
    return status.st_size, status.st_ino, status.st_mtime_ns


@dataclass(frozen=True)
class Job:
    mode: Mode
    options: Options
    library: ProfileRecords | LazyInput | LargeFiles
    sequences: ChunkedSequences | LazyInput | LargeFiles
    placement: Placement

    @property
    def is_for_gpus(self) -> bool:
        return not self.placement.uses_cpu

    @property
    def is_read(self) -> bool:
        return not isinstance(self.library, LargeFiles) and not isinstance(self.sequences, LargeFiles)

    @cached_property
    def when_read(self) -> "Job":
        """The same without `LargeFiles`. Only such a job can be planned."""
        sides: list[Any] = [self.library, self.sequences]
        library, sequences = (side.read() if isinstance(side, LargeFiles) else side for side in sides)
        return self if self.is_read else replace(self, library=library, sequences=sequences)

    @cached_property
    def inputs(self) -> Inputs | None:
        """None unless both are read."""
        if isinstance(self.library, ProfileRecords) and isinstance(self.sequences, ChunkedSequences):
            return describe(self.mode, self.options, self.library, self.sequences)
        return None

    @property
    def identity(self) -> str:
        """Equal for jobs that find the same hits in the same chunks, on whichever workers they run."""
        job: Any = self.when_read
        databases = job.options.separately and [summary["sequences"] for _, summary in job.sequences.parts]
        return digest(job.mode, job.options, job.library.identity, job.sequences.identity, databases, job.is_for_gpus)

    @property
    def paths(self) -> list[str]:
        """The files that it reads."""
        return [*self.library.paths, *self.sequences.paths]

    @property
    def sources(self) -> list[str]:
        """A name for each database."""
        if not self.options.separately or isinstance(self.sequences, LazyInput):
            return [GIVEN]
        if isinstance(self.sequences, LargeFiles):
            return list(map(shown, self.sequences.paths))
        return [name for name, _ in self.sequences.parts]
