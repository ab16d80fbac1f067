"""The one way to resume: a hidden folder beside an output keeps the results of a job's finished tasks.

It is also where a job puts results that it would otherwise have to hold in memory until its end.
"""

import json
import logging
import os
import pickle
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

import gpubio
from gpubio.errors import GpubioError, InputError
from gpubio.graph.lazy import rewritten
from gpubio.graph.nodes import DataNode, Graph, Key, Task, TaskRef, after
from gpubio.graph.tasks import file_task
from gpubio.graph.tokens import digest
from gpubio.io.files.output import is_stream, real_path, reporting_write_errors
from gpubio.io.files.scratch import hidden_beside, locked, read_whole, remove, temporary_folder, write_whole
from gpubio.io.files.source import PathLike

log = logging.getLogger(__name__)
T = TypeVar("T")
_ALIGNMENT = 64  # bytes, at multiples of which arrays start in a file


class Checkpoint:
    """Rewrites a graph so that chosen results are saved, or loaded if an earlier run saved them.

    Results go by their keys, so within one job equal keys must mean equal results. What is lost or damaged is
    computed again.
    """

    def __init__(self, folder: Path, name: str) -> None:
        self._folder, self._name = folder, name
        self.data = folder / "data"  # for files that tasks write themselves, such as a store's chunks
        self._anchor = folder / "anchor"  # unlike its folder, it does not change as results come in
        self._resumed, self._announced = any(folder.glob("done/[!.]*")), False
        for part in (self.data, folder / "done", folder / "settings"):
            part.mkdir(exist_ok=True)
        self._anchor.touch()

    def setting(self, name: str, proposed: T) -> T:
        """A choice that the plan makes by the machine, such as a tile's edge. A resumed job gets its first run's."""
        path = self._folder / "settings" / name
        if self._resumed:
            with suppress(ValueError):
                return _load(path)
        _dump(path, proposed)
        return proposed

    def keep(self, graph: Graph, keys: Iterable[Key], intact: Callable[[Key], bool] = lambda key: True) -> TaskRef:
        """Save the results of `keys` as they come. Those that are saved, and `intact`, are loaded in their place.

        Returns a task that the job's last one must depend on, or nothing is saved.
        """
        keys, saving, found = list(keys), [], 0
        for key in keys:
            if self._is_saved(digest(key)) and intact(key):
                graph[key], found = self._task(key, _load_result, digest(key), after), found + 1
            else:
                task = self._task(self._key("save", key), _save_result, digest(key), TaskRef(key), None)
                graph[task.key] = task
                saving.append(task.ref())
        self._announce(found, len(keys))
        done = f"saved-{os.urandom(16).hex()}"
        graph[done] = Task(done, _nothing, *saving)
        return TaskRef(done)

    def spill(self, graph: Graph, keys: Iterable[Key], summarise: Callable[[Any], Any] | None = None) -> list[TaskRef]:
        """Save the results of `keys`, for `load` to read. Returns a task for each, which gives ``summarise(result)``.

        If nothing else depends on a key, its result leaves memory once it is saved, and a rerun does not compute it.
        """
        summaries, found = [], 0
        for key in keys:
            name, node = digest(key), self._key("save", key)
            if self._is_saved(name) and self._is_saved(f"{name}.summary"):
                graph[node], found = DataNode(node, _load(self._folder / "done" / f"{name}.summary")), found + 1
            else:
                graph[node] = self._task(node, _save_result, name, TaskRef(key), summarise or _nothing)
            summaries.append(TaskRef(node))
        self._announce(found, len(summaries))
        return summaries

    def load(self, spilled: Key, function: Callable[..., Any] | None = None, *args: Any) -> Task:
        """As an argument of a task in the same graph: the `spilled` result, or ``function(result, *args)``.

        The call is made where the file is, so a `function` that picks a part spares a distant worker the rest.
        """
        saving = TaskRef(self._key("save", spilled))
        return self._task(None, _load_after, saving, digest(spilled), function or after, *args)

    def loader(self, spilled: Key) -> Task:
        """As `load`, but it gives a function to call for the result, so that a task can take many one at a time."""
        reading = self._task(None, _load_result, digest(spilled), after)
        return Task(None, after, partial(reading.func, *reading.args), TaskRef(self._key("save", spilled)))

    def drop(self, key: Key, spilled: Iterable[Key], last_user: TaskRef) -> Task:
        """A task that frees the disk of `spilled` results, once their `last_user` has finished."""
        return self._task(key, _drop_results, [digest(each) for each in spilled], last_user)

    def load_parts(self, spilled: Iterable[Key], function: Callable[..., Any], *args: Any) -> Task:
        """As an argument of a task in a later graph: ``function(result, *args)`` for each `spilled` result, in a list.

        Files are mapped, and not checked again, so a small part costs little. `function` must copy what it returns.
        """
        return self._task(None, _load_parts, [digest(key) for key in spilled], function, *args)

    def file_task(self, key: Key, function: Callable[..., Any], *args: Any) -> Task:
        """A task that calls ``function(data, *args)`` where that folder can be seen."""
        return self._task(key, _with_data, function, *args)

    def _task(self, key: Any, function: Callable[..., Any], *args: Any) -> Task:
        return file_task(key, str(self._anchor), _in_folder, self._name, function, *args)

    def _key(self, name: str, key: Key) -> Key:
        return (f"{name}-{digest(self._folder)}", digest(key))

    def _is_saved(self, name: str) -> bool:
        with suppress(ValueError):
            return self._resumed and read_whole(self._folder / "done" / name) is not None
        return False

    def _announce(self, found: int, wanted: int) -> None:
        if found and not self._announced:
            log.info(f"resuming: {found:,} of {wanted:,} chunks were already done")
            self._announced = True


def _nothing(*_: object) -> None:
    return None


def _in_folder(anchor: str, name: str, function: Callable[..., Any], *args: Any) -> Any:
    with reporting_write_errors(name):
        return function(Path(anchor).parent, *args)


def _with_data(folder: Path, function: Callable[..., Any], *args: Any) -> Any:
    return function(folder / "data", *args)


def _save_result(folder: Path, name: str, result: Any, summarise: Callable[[Any], Any] | None) -> Any:
    _dump(folder / "done" / name, result)
    if summarise:
        _dump(folder / "done" / f"{name}.summary", summary := summarise(result))
        return summary
    return None


def _load_after(folder: Path, _saved: object, *args: Any) -> Any:
    return _load_result(folder, *args)


def _load_result(folder: Path, name: str, function: Callable[..., Any], *args: Any) -> Any:
    try:
        result = _load(folder / "done" / name)
    except ValueError as error:
        raise InputError(f"{folder / 'done' / name}: this chunk is damaged: {error}. Run the command again.") from error
    return function(result, *args)


def _drop_results(folder: Path, names: list[str], _used: object) -> None:
    for name in names:
        remove(folder / "done" / f"{name}.summary")
        remove(folder / "done" / name)


def _load_parts(folder: Path, names: list[str], function: Callable[..., Any], *args: Any) -> list[Any]:
    return [function(_unpacked(np.asarray(np.memmap(folder / "done" / name, np.uint8, "r"))), *args) for name in names]


def _dump(path: Path, value: Any) -> None:
    """The sizes of the parts, and then the pickle and each of its arrays, which are not copied."""
    buffers: list[pickle.PickleBuffer] = []
    parts = [memoryview(pickle.dumps(value, 5, buffer_callback=buffers.append)), *(each.raw() for each in buffers)]
    sizes = json.dumps([len(part) for part in parts]).encode()
    parts.insert(0, memoryview(len(sizes).to_bytes(8, "little") + sizes))
    write_whole(path, (piece for part in parts for piece in (part, bytes(-len(part) % _ALIGNMENT))))


def _load(path: Path) -> Any:
    return _unpacked(read_whole(path))


def _unpacked(content: Any) -> Any:
    end, parts = 8 + int(content[:8].view(np.uint64)[0]), []
    for size in json.loads(content[8:end].tobytes()):
        start = end + -end % _ALIGNMENT
        parts.append(content[start : (end := start + size)])
    return pickle.loads(parts[0], buffers=parts[1:])


@contextmanager
def resuming(output: PathLike | None, *job: Any, repeatable: bool = True) -> Iterator[Checkpoint]:
    """What an earlier run of the same `job` saved for `output`. It is removed when the block ends well.

    `job` is all that the results depend on, as `digest` takes it. Standard output, pipes and None get a temporary
    folder, and do not resume. Nor does a job whose input is not `repeatable`, such as another library's collection.
    """
    before = rewritten.set(True)
    try:
        with _checkpoint(output, job, repeatable) as saved:
            yield saved
    finally:
        rewritten.reset(before)


@contextmanager
def _checkpoint(output: PathLike | None, job: tuple[Any, ...], repeatable: bool) -> Iterator[Checkpoint]:
    if output is None or is_stream(output):
        with reporting_write_errors("the temporary folder"), temporary_folder() as folder:
            yield Checkpoint(folder, f"the temporary folder {folder.parents[1]}")
        return
    hidden, name = hidden_beside(real_path(output), "resume"), digest(gpubio.__version__, *job)
    busy = GpubioError(f"{output}: another run is writing this output.")
    try:
        with reporting_write_errors(output), locked(hidden / "lock", busy):
            # A task can outlive its run, so a new job's folder has a name that none had before.
            folder = next(filter(_is_private, hidden.glob(f"{name}-*")), hidden / f"{name}-{os.urandom(4).hex()}")
            try:
                for stale in {*hidden.iterdir(), *folder.glob("**/*.partial")} - {folder, hidden / "lock"}:
                    remove(stale)
                folder.mkdir(0o700, exist_ok=True)
                yield Checkpoint(folder, os.fspath(output))
            except BaseException as error:
                # Bad input would only fail again.
                if repeatable and not isinstance(error, ValueError) and any(folder.glob("done/[!.]*")):
                    log.warning(f"finished chunks are kept in {hidden}. Run the same command again to resume.")
                else:
                    _discard(folder)
                raise
            _discard(folder)
    finally:
        with suppress(OSError):
            hidden.rmdir()


def _is_private(folder: Path) -> bool:
    """Loading a pickle runs code, so only this user's own results are taken."""
    return folder.lstat().st_uid == os.geteuid()


def _discard(folder: Path) -> None:
    with suppress(OSError):  # first take it from under any task that is still saving
        folder = folder.rename(folder.with_name("discarded"))
    remove(folder)
