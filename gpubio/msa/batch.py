"""Many families in one graph, each written as soon as it is done."""

import hashlib
import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import gpubio
from gpubio.display import card
from gpubio.errors import GpubioError, UsageError
from gpubio.graph.lazy import Lazy, plan_of
from gpubio.graph.nodes import Graph, List, Task, TaskRef
from gpubio.graph.tasks import file_task
from gpubio.graph.tokens import digest
from gpubio.io.files.output import check_outputs, format_suffix, open_output, reporting_write_errors
from gpubio.io.files.source import PathLike
from gpubio.io.sequences.alignment_writers import SUFFIXES
from gpubio.msa.family import Family
from gpubio.msa.inputs import PlannedFamily, plan_family
from gpubio.msa.options import AlignOptions
from gpubio.msa.plan import AlignmentPlan, pieces_for
from gpubio.msa.results import MultipleAlignment

log = logging.getLogger(__name__)
_MARKS = ".gpubio-align"  # a folder with a file for each output: what it was made from, and its hash
_MOST_FAMILIES = 5000  # in one graph


@dataclass(frozen=True)
class AlignedBatch:
    """What became of the inputs of `align_batch`."""

    written: list[Path] = field(default_factory=list)
    skipped: list[Path] = field(default_factory=list)
    failed: dict[str, str] = field(default_factory=dict)

    def _repr_html_(self) -> str:
        facts = {"written": len(self.written), "already done": len(self.skipped), "failed": len(self.failed)}
        failures = {"input": list(self.failed), "fault": list(self.failed.values())}
        return card("Batch of alignments", facts, failures if self.failed else None)


def run_batch(sources: Sequence[str], outdir: PathLike, options: AlignOptions, form: str, force: bool) -> AlignedBatch:
    folder, batch = Path(outdir), AlignedBatch()
    outputs = _outputs(sources, folder, form)
    with reporting_write_errors(outdir):
        (folder / _MARKS).mkdir(parents=True, exist_ok=True)
    check_outputs(outputs.values(), sources)
    distinct = list(outputs)
    for start in range(0, len(distinct), _MOST_FAMILIES):
        outcomes: dict[str, bool | str] = dict.fromkeys(distinct[start : start + _MOST_FAMILIES], False)
        planned = {}
        for source in outcomes:
            try:
                planned[source] = plan_family(source, options.alphabet, guarded=True)
            except GpubioError as error:
                outcomes[source] = str(error)
        named = {outputs[source].name: family for source, family in planned.items()}
        outcomes.update(zip(planned, _plan(named, folder, options, form, force).compute(), strict=True))
        for source, outcome in outcomes.items():
            if isinstance(outcome, str):
                batch.failed[source] = outcome
            else:
                (batch.written if outcome else batch.skipped).append(outputs[source])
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


def _plan(
    families: dict[str, PlannedFamily], folder: Path, options: AlignOptions, form: str, force: bool
) -> Lazy[list[bool | str]]:
    """For each output's name: whether it was written now, or why it could not be."""
    graph, marks, outcomes = Graph(), str((folder / _MARKS).resolve()), []
    seconds = [AlignmentPlan(source, options).seconds() + 1e-3 for source in families.values()]
    total = sum(seconds)
    for (name, source), own in zip(families.items(), seconds, strict=True):
        own_graph, family = plan_of(source.family)
        token = digest(family.key, marks, name, options, form, force, Path(marks).stat().st_mtime_ns)
        recipe = Task(f"recipe-{token}", _recipe, family, options, form)
        done = file_task(f"done-{token}", marks, _is_done, name, recipe.ref(), force)
        wanted = Task(f"to-align-{token}", _to_align, family, done.ref())
        own_graph |= {node.key: node for node in (recipe, done, wanted)}
        stages = AlignmentPlan(source._replace(family=Lazy(own_graph, wanted.key)), options).stages(
            pieces_for(own / total)
        )
        fault = Task(f"fault-{token}", _fault, family)
        write = file_task(
            f"write-{token}", marks, _write, TaskRef(stages.alignment), name, form, recipe.ref(), fault.ref()
        )
        graph |= stages.graph | {fault.key: fault, write.key: write}
        outcomes.append(write.ref())
    key = f"batch-{digest([outcome.key for outcome in outcomes])}"
    return Lazy(graph | {key: Task(key, list, List(*outcomes))}, key)


def _fault(family: Family | str) -> str:
    return family if isinstance(family, str) else ""


def _recipe(family: Family | str, options: AlignOptions, form: str) -> str:
    """Equal for equal outputs."""
    return "" if isinstance(family, str) else digest(gpubio.__version__, family.digest(), options.recipe, form)


def _to_align(family: Any, is_done: bool) -> Family | None:
    return None if is_done or isinstance(family, str) else family


def _mark(output: Path, recipe: str) -> bytes:
    with output.open("rb") as stream:
        return f"{recipe} {hashlib.file_digest(stream, 'sha256').hexdigest()}\n".encode()


def _is_done(marks: str, name: str, recipe: str, force: bool) -> bool:
    with suppress(OSError):
        return not force and Path(marks, name).read_bytes() == _mark(Path(marks).with_name(name), recipe)
    return False


def _write(marks: str, aligned: MultipleAlignment | None, name: str, form: Any, recipe: str, fault: str) -> bool | str:
    if aligned is None:
        return fault or False
    output = Path(marks).with_name(name)
    try:
        aligned.write(output, form)
        with open_output(Path(marks, name)) as stream:
            stream.write(_mark(output, recipe))
    except GpubioError as error:
        return str(error)
    return True
