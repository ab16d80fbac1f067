"""Many families in one graph, each written as soon as it is done."""

import hashlib
import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from dask.task_spec import List, Task, TaskRef

import gpubio
from gpubio.display import card
from gpubio.errors import GpubioError, UsageError
from gpubio.graph.lazy import Lazy
from gpubio.graph.tokens import digest
from gpubio.graph.work import file_task
from gpubio.io.files.output import check_outputs, format_suffix, open_output, reporting_write_errors
from gpubio.io.files.source import PathLike
from gpubio.io.sequences.alignment_writers import SUFFIXES, choose_format
from gpubio.msa.family import Family, read_family
from gpubio.msa.presets import Options
from gpubio.msa.result import MultipleAlignment
from gpubio.msa.trees import Graph

log = logging.getLogger(__name__)
_MARKS = ".gpubio-align"  # a folder with a file for each output: what it was made from, and its hash
# What is read ahead and computed at once.
_WAVE_RESIDUES = 1 << 25
_WAVE_FAMILIES = 2000


@dataclass(frozen=True)
class Batch:
    """What became of the inputs of `align_batch`."""

    written: list[Path] = field(default_factory=list)
    skipped: list[Path] = field(default_factory=list)
    failed: dict[str, str] = field(default_factory=dict)

    def _repr_html_(self) -> str:
        facts = {"written": len(self.written), "already done": len(self.skipped), "failed": len(self.failed)}
        failures = {"input": list(self.failed), "fault": list(self.failed.values())}
        return card("Batch of alignments", facts, failures if self.failed else None)


class _Job(NamedTuple):
    source: str
    family: Family
    output: Path
    recipe: str  # equal for jobs with equal outputs


def run_batch(sources: Sequence[str], outdir: PathLike, options: Options, form: str | None, force: bool) -> Batch:
    form, folder, batch = choose_format("", form), Path(outdir), Batch()
    outputs = _outputs(sources, folder, form)
    with reporting_write_errors(outdir):
        (folder / _MARKS).mkdir(parents=True, exist_ok=True)
    check_outputs(outputs.values(), sources)

    def jobs() -> Iterator[_Job]:
        for source, output in outputs.items():
            try:
                family = read_family(source, options.alphabet)
            except GpubioError as error:
                batch.failed[source] = str(error)
                continue
            recipe = digest(gpubio.__version__, family.digest(), options.preset.lower(), options.order.lower(), form)
            if force or not _is_done(output, recipe):
                yield _Job(source, family, output, recipe)
            else:
                batch.skipped.append(output)

    for wave in _waves(jobs()):
        for job, failure in zip(wave, _plan(wave, folder, options, form).compute(), strict=True):
            if failure:
                batch.failed[job.source] = failure
            else:
                batch.written.append(job.output)
    log.info(f"{len(batch.written):,} aligned, {len(batch.skipped):,} already done, {len(batch.failed):,} failed")
    return batch


def _outputs(sources: Sequence[str], folder: Path, form: str) -> dict[str, Path]:
    owners: dict[Path, str] = {}
    for source in sources:
        if source == "-":
            raise UsageError("a batch names each output after its input, so it cannot read standard input.")
        path = Path(source)
        stem = (path if path.suffix.lower() == format_suffix(path) else Path(path.stem)).stem
        if (owner := owners.setdefault(output := folder / f"{stem}{SUFFIXES[form][0]}", source)) != source:
            raise UsageError(f"{owner} and {source} would both be aligned to {output}. Rename one of them.")
    return {source: output for output, source in owners.items()}


def _waves(jobs: Iterator[_Job]) -> Iterator[list[_Job]]:
    wave, residues = [], 0
    for job in jobs:
        wave.append(job)
        residues += len(job.family.letters.codes)
        if residues >= _WAVE_RESIDUES or len(wave) >= _WAVE_FAMILIES:
            yield wave
            wave, residues = [], 0
    if wave:
        yield wave


def _plan(wave: Sequence[_Job], folder: Path, options: Options, form: str) -> Lazy[list[str | None]]:
    costs = [len(job.family.letters.codes) ** 2 / len(job.family) for job in wave]
    graph: Graph = {}
    total, where, writes = sum(costs), str((folder / _MARKS).resolve()), []
    for job, cost in zip(wave, costs, strict=True):
        aligned = options.plan(job.family, share=cost / total)
        key = f"write-{digest(aligned._key, where, job.output.name, form)}"
        graph |= aligned._graph
        graph[key] = file_task(key, where, _write, TaskRef(aligned._key), job.output.name, form, job.recipe)
        writes.append(key)
    key = f"batch-{digest(writes)}"
    return Lazy(graph | {key: Task(key, list, List(*map(TaskRef, writes)))}, key)


def _mark(output: Path, recipe: str) -> bytes:
    with output.open("rb") as stream:
        return f"{recipe} {hashlib.file_digest(stream, 'sha256').hexdigest()}\n".encode()


def _is_done(output: Path, recipe: str) -> bool:
    with suppress(OSError):
        return (output.parent / _MARKS / output.name).read_bytes() == _mark(output, recipe)
    return False


def _write(marks: str, aligned: MultipleAlignment, name: str, form: str, recipe: str) -> str | None:
    """Returns why the output could not be written, if so."""
    output = Path(marks).with_name(name)
    try:
        aligned.write(output, form)
        with open_output(Path(marks, name)) as stream:
            stream.write(_mark(output, recipe))
    except GpubioError as error:
        return str(error)
    return None
