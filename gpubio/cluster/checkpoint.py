"""A hidden folder beside an output that keeps a job's finished tiles, so that a killed run resumes."""

import fcntl
import hashlib
import json
import logging
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Protocol

from dask.task_spec import List, Task
from dask.typing import Key

from gpubio.cluster.lazy import Lazy
from gpubio.cluster.work import file_task
from gpubio.errors import GpubioError
from gpubio.io.distance_store import write_whole
from gpubio.io.output import reporting_write_errors
from gpubio.io.source import PathLike

log = logging.getLogger(__name__)


class Tiling(Protocol):
    """A job that is cut into tiles."""

    identity: str  # equal for jobs with equal results, wherever they run
    edge: int

    def places(self) -> Iterator[tuple[int, int]]: ...

    def inputs(self) -> dict[Key, Any]:
        """The tasks that tiles depend on."""


class Checkpoint:
    """Tasks save tiles under `data`. A tile counts as done once its mark, which is written last, exists."""

    def __init__(self, folder: Path, tiling: Tiling) -> None:
        self._folder, self._tiling = folder, tiling
        self.data = folder / "data"

    def done(self) -> dict[tuple[int, int], list[int]]:
        """The counts that saving each finished tile returned."""
        found = {}
        for i, j in self._tiling.places():
            with suppress(OSError, ValueError):
                found[i, j] = json.loads(_mark(self._folder, i, j).read_bytes())
        return found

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
        tiling, done = self._tiling, self.done()
        missing = [place for place in tiling.places() if place not in done]
        if done:
            log.info(f"resuming: {len(done):,} of {len(done) + len(missing):,} tiles were already done")
        inputs, name = tiling.inputs(), f"save-{os.urandom(16).hex()}"
        record = str(self._folder / "job.json")  # unlike its folder, it does not change as tiles come in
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


def _mark(folder: PathLike, i: int, j: int) -> Path:
    return Path(folder) / "done" / f"{i}.{j}"


def _save(record: str, i: int, j: int, save: Callable[..., Sequence[int]], result: Any, *args: Any) -> Sequence[int]:
    folder = Path(record).parent
    counts = save(folder / "data", i, j, result, *args)
    write_whole(_mark(folder, i, j), json.dumps(counts).encode())
    return counts


@contextmanager
def checkpoint(output: PathLike, tiling: Tiling, *purpose: Any) -> Iterator[Checkpoint]:
    """The folder for `output`, with the tiles of an earlier run of the same job, whose tile size `tiling` then takes.

    It is removed when the block ends well. Standard output and pipes get a temporary folder, and do not resume.
    """
    target = Path(output)
    lasting = os.fspath(output) not in ("-", "/dev/stdout") and (
        target.is_file() or target.is_dir() or not target.exists()
    )
    with reporting_write_errors(output):
        target = target.resolve()
        folder = (
            target.with_name(f".{target.name[:200]}.resume") if lasting else Path(tempfile.mkdtemp(prefix="gpubio-"))
        )
        with _locked(folder, output):
            _adopt(folder, tiling, hashlib.sha256(repr((tiling.identity, purpose)).encode()).hexdigest())
            saved = Checkpoint(folder, tiling)
            try:
                yield saved
            except BaseException as error:
                # Bad input, or a damaged tile, would only fail again.
                if lasting and not isinstance(error, ValueError) and saved.done():
                    log.warning(f"finished tiles are kept in {folder}. Run the same command again to resume.")
                else:
                    shutil.rmtree(folder, ignore_errors=True)
                raise
            shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def _locked(folder: Path, output: PathLike) -> Iterator[None]:
    folder.mkdir(exist_ok=True)
    with (folder / "lock").open("ab") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise GpubioError(f"{output}: another run is writing this output.") from None
        except OSError:  # some network file systems have no locks
            pass
        yield


def _adopt(folder: Path, tiling: Tiling, job: str) -> None:
    record = folder / "job.json"
    with suppress(OSError, ValueError, KeyError):
        if (earlier := json.loads(record.read_bytes()))["job"] == job and (folder / "data").is_dir():
            tiling.edge = earlier["edge"]
            for partial in folder.glob("data/**/.*.partial"):
                partial.unlink()
            return
    for part in ("done", "data"):
        if (folder / part).exists():
            shutil.rmtree(folder / part)
    write_whole(record, json.dumps({"job": job, "edge": tiling.edge}).encode())
    (folder / "data").mkdir()
