"""A hidden folder beside an output that keeps the finished parts of a job, so that a killed run resumes."""

import hashlib
import io
import json
import logging
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from dask.task_spec import List, Task
from dask.typing import Key
from numpy.typing import NDArray

from gpubio.errors import GpubioError, InputError
from gpubio.graph.lazy import Lazy
from gpubio.graph.work import file_task
from gpubio.io.files.output import is_stream, real_path, reporting_write_errors
from gpubio.io.files.scratch import hidden_beside, is_open_as, lock, read_whole, remove, temporary_folder, write_whole
from gpubio.io.files.source import PathLike

log = logging.getLogger(__name__)
Files = Callable[[Path, int, int], Sequence[Path]]  # of a tile, under a checkpoint's `data`
_WORTH_SAVING = 1.0  # seconds


class Tiling(Protocol):
    """A job that is cut into tiles."""

    identity: str  # equal for jobs with equal results, wherever they run
    edge: int

    def places(self) -> Iterator[tuple[int, int]]: ...

    def inputs(self) -> dict[Key, Any]:
        """The tasks that tiles depend on."""


def tile_path(data: Path, i: int, j: int) -> Path:
    return data / f"{i}.{j}"


def read_tile(data: Path, i: int, j: int) -> NDArray[np.uint8]:
    """The bytes that were written whole to `tile_path`."""
    try:
        return np.asarray(read_whole(tile_path(data, i, j), mapped=True))
    except ValueError as error:
        raise InputError(f"{tile_path(data, i, j)}: this tile is damaged: {error}. Run the command again.") from error


class Checkpoint:
    """Tasks save tiles under `data`, with `write_whole`. A tile is done once its mark, which comes last, exists."""

    def __init__(self, folder: Path, tiling: Tiling, files: Files) -> None:
        self._folder, self._tiling, self.data = folder, tiling, folder / "data"
        self.done: dict[tuple[int, int], list[int]] = {}  # what saving each tile returned, in an earlier run
        with suppress(ValueError):
            tiling.edge = _read_json(folder / "edge")
            for place in tiling.places():
                with suppress(ValueError):  # what is lost or damaged is computed again
                    counts = _read_json(tile_path(folder / "done", *place))
                    for file in files(self.data, *place):
                        read_whole(file, mapped=True)
                    self.done[place] = counts
        if not self.done:
            remove(folder / "done")
            remove(self.data)
            write_whole(folder / "edge", [json.dumps(tiling.edge).encode()])
        for part in (folder / "done", self.data):
            part.mkdir(exist_ok=True)

    def complete(
        self,
        compute: Callable[[int, int], Task],
        save: Callable[..., Sequence[int]],
        *args: Any,
        wave: Callable[[int, int], Any] = lambda *_: None,
    ) -> list[int]:
        """Run the missing tiles, each through ``save(data, i, j, result, *args)``. Returns the sums of their counts.

        Tiles of one `wave` make one graph. Waves run in turn, so that only the inputs of one are held at a time.
        """
        tiling, done = self._tiling, self.done
        missing = [place for place in tiling.places() if place not in done]
        if done:
            log.info(f"resuming: {len(done):,} of {len(done) + len(missing):,} tiles were already done")
        inputs, name = tiling.inputs(), f"save-{os.urandom(16).hex()}"
        record = str(self._folder / "edge")  # unlike its folder, it does not change as tiles come in
        waves: dict[Any, list[Task]] = {}
        for i, j in missing:
            task = compute(i, j)
            saving = file_task((name, i, j), record, _save, i, j, save, task.ref(), *args)
            waves.setdefault(wave(i, j), []).extend([task, saving])
        counts = list(done.values())
        for tasks in waves.values():
            whole = Task(name, list, List(*(task.ref() for task in tasks[1::2])))
            counts += Lazy[list[Any]](inputs | {task.key: task for task in (*tasks, whole)}, name).compute()
            name = f"save-{os.urandom(16).hex()}"
        return [sum(column) for column in zip(*counts, strict=True)]


def _read_json(path: Path) -> Any:
    return json.loads(read_whole(path).tobytes())


def _save(record: str, i: int, j: int, save: Callable[..., Sequence[int]], result: Any, *args: Any) -> Sequence[int]:
    folder = Path(record).parent
    counts = save(folder / "data", i, j, result, *args)
    write_whole(tile_path(folder / "done", i, j), [json.dumps(counts).encode()])
    return counts


class Steps:
    """Keeps the results of the slow steps of a job that is not one graph. Without a folder, it keeps nothing."""

    def __init__(self, folder: Path | None = None) -> None:
        self._done, self._announced = folder and folder / "done", False

    def run(self, name: str, step: Callable[[], Sequence[NDArray[Any]]]) -> Sequence[NDArray[Any]]:
        """The arrays that `step` returns. Within the job, equal names must mean equal results."""
        if self._done is None:
            return step()
        with suppress(ValueError):  # it is not there, or damaged
            saved = np.load(io.BytesIO(read_whole(self._done / name)), allow_pickle=False)
            if not self._announced:
                log.info("resuming: some steps were already done")
                self._announced = True
            return list(saved.values())
        start, arrays = time.monotonic(), step()
        if time.monotonic() - start >= _WORTH_SAVING:
            np.savez(content := io.BytesIO(), *arrays)
            self._done.mkdir(exist_ok=True)
            write_whole(self._done / name, [content.getbuffer()])
        return arrays


@contextmanager
def checkpoint(
    output: PathLike, tiling: Tiling, *purpose: Any, files: Files = lambda *place: [tile_path(*place)]
) -> Iterator[Checkpoint]:
    """The tiles of an earlier run of the same job for `output`, whose tile size `tiling` then takes."""
    with _job_folder(output, "tiles", tiling.identity, purpose) as folder:
        yield Checkpoint(folder, tiling, files)


@contextmanager
def saved_steps(output: PathLike, *job: Any) -> Iterator[Steps]:
    """The steps of an earlier run of the same `job` for `output`."""
    if is_stream(output):
        yield Steps()
        return
    with _job_folder(output, "steps", *job) as folder:
        yield Steps(folder)


@contextmanager
def _job_folder(output: PathLike, parts: str, *job: Any) -> Iterator[Path]:
    """It is removed when the block ends well. Standard output and pipes get a temporary one, and do not resume."""
    if is_stream(output):
        with reporting_write_errors("the temporary folder"), temporary_folder() as folder:
            yield folder
        return
    hidden, name = hidden_beside(real_path(output), "resume"), hashlib.sha256(repr(job).encode()).hexdigest()[:32]
    with reporting_write_errors(output), _locked(hidden, output):
        # A task can outlive its run, so a new job's folder has a name that none had before.
        folder = next(hidden.glob(f"{name}-*"), hidden / f"{name}-{os.urandom(4).hex()}")
        try:
            for stale in {*hidden.iterdir(), *folder.glob("**/*.partial")} - {folder, hidden / "lock"}:
                remove(stale)
            folder.mkdir(exist_ok=True)
            yield folder
        except BaseException as error:
            # Bad input would only fail again.
            if not isinstance(error, ValueError) and any(folder.glob("done/[!.]*")):
                log.warning(f"finished {parts} are kept in {hidden}. Run the same command again to resume.")
            else:
                _discard(folder)
            raise
        _discard(folder)


def _discard(folder: Path) -> None:
    with suppress(OSError):  # first take it from under any task that is still saving
        folder = folder.rename(folder.with_name("discarded"))
    remove(folder)


@contextmanager
def _locked(hidden: Path, output: PathLike) -> Iterator[None]:
    """Make the folder and keep other runs out. It is removed if the block leaves it empty."""
    path, descriptor = hidden / "lock", None
    try:
        while descriptor is None:
            hidden.mkdir(exist_ok=True)
            with suppress(FileNotFoundError):  # a run that is just ending has removed it
                opened = os.open(path, os.O_WRONLY | os.O_CREAT, 0o666)
                if (free := lock(opened)) and is_open_as(opened, path):
                    descriptor = opened
                    continue
                os.close(opened)
                if not free:
                    raise GpubioError(f"{output}: another run is writing this output.")
        yield
    finally:
        if descriptor is not None:
            remove(path)
            os.close(descriptor)
        with suppress(OSError):
            hidden.rmdir()
