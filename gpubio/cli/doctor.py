"""``gpubio doctor``: what this machine can use, and a check that each of its devices gives the right answers."""

import platform
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

import gpubio
from gpubio.errors import GpubioError

if TYPE_CHECKING:
    from gpubio.graph.work import DeviceChoice

_LONGEST_PROTEIN, _PROTEINS = 120, 30


@click.command()
@click.option(
    "--compile", "compiling", is_flag=True, help="First compile every CPU kernel, so that no later job waits."
)
@click.option(
    "--device",
    default="gpu",
    metavar="[gpu|cpu|opencl[:N]]",
    help="Which devices to check besides the CPU.",
    show_default=True,
)
def doctor(compiling: bool, device: str) -> None:
    """Show what this machine can use, and check each device on small real problems.

    The CPU is compared with HMMER and with plain counting, and each GPU with the CPU. Other OpenCL devices are
    listed, and checked if --device names them. The exit status is 1 if a check fails. Having no GPU is not a failure.
    """
    import dask.system

    from gpubio.graph.work import device_choice
    from gpubio_kernels.cache import cache_root
    from gpubio_kernels.vector.host import VECTOR_BYTES

    choice = device_choice(device)
    _say(
        "gpubio", f"{gpubio.__version__}, Python {platform.python_version()}, {platform.system()} {platform.machine()}"
    )
    _say("kernel cache", cache_root() or "none is writable; set GPUBIO_CACHE_DIR")
    if compiling:
        from gpubio.cli.warming import fill_cache

        fill_cache()
    _say("CPU", f"{dask.system.CPU_COUNT} cores, {8 * VECTOR_BYTES}-bit vectors")
    passed = [_check("search", _search_equals_hmmer), _check("distances", _distances_equal_counts)]

    if choice != "cpu":
        passed += _check_devices(choice)
    if not all(passed):
        raise GpubioError(f"{passed.count(False)} of {len(passed)} checks failed.")


def _check_devices(choice: "DeviceChoice") -> list[bool]:
    from gpubio.runtime import devices

    machine, passed = devices.this_machine(choice), []
    jobs = {"search": _search, "distances": _distances, "correlation": _correlations, "alignment": _aligned}
    if choice.startswith("opencl"):
        machine.require(choice)
    for adapter, alone in machine.each_alone():
        _say(adapter.label, _described(adapter))
        with devices.using(alone):
            passed += [_check(name, _same_on_gpu, job) for name, job in jobs.items()]
    for problem in machine.problems:
        _say("GPU", f"{'left out' if machine.usable() else 'none is usable'}: {problem}")
    if not choice.startswith("opencl"):
        opencl = devices.this_machine("opencl")
        for adapter in opencl.usable():
            if adapter not in machine.usable():
                _say(adapter.label, f"{_described(adapter)}; used only with --device opencl")
        for problem in set(opencl.problems) - set(machine.problems):
            _say("OpenCL", problem)
    return passed


def _described(adapter: Any) -> str:
    return f"{adapter.name}, {adapter.details}, {adapter.memory / 2**30:.1f} GiB"


def _say(label: str, text: object) -> None:
    click.echo(f"{label:<15}{text}")


def _check(name: str, check: Callable[..., tuple[bool, str]], *arguments: Any) -> bool:
    start = time.perf_counter()
    try:
        passed, claim = check(*arguments)
        verdict = f"ok: {claim}" if passed else f"FAILED: expected {claim}"
    except GpubioError as error:
        passed, verdict = False, f"FAILED: {error}"
    _say(f"  {name}", f"{verdict} ({time.perf_counter() - start:.1f} s)")
    return passed


def _search_inputs() -> tuple[list[Any], dict[str, str]]:
    """Real profiles; and pieces of real proteins, with one piece of each profile's consensus set into another."""
    from pyhmmer.easel import SequenceFile

    from gpubio.search import examples

    hmms = list(examples.profiles())[:6]
    with SequenceFile(examples.PROTEOME) as file:
        pieces = [str(record.sequence)[:_LONGEST_PROTEIN].rstrip("*") for record in file.read_block(_PROTEINS)]
    pieces += [
        flank[:20] + str(hmm.consensus).upper()[5:65] + flank[20:30] for hmm, flank in zip(hmms, pieces, strict=False)
    ]
    return hmms, {f"piece{number}": piece for number, piece in enumerate(pieces)}


def _search(device: "DeviceChoice") -> Any:
    return gpubio.hmmsearch(*_search_inputs(), device=device, alignments=True).domains.compute()


def _search_equals_hmmer() -> tuple[bool, str]:
    import pyhmmer

    hmms, pieces = _search_inputs()
    amino = hmms[0].alphabet
    targets = [pyhmmer.easel.TextSequence(name=name, sequence=piece).digitize(amino) for name, piece in pieces.items()]
    results: Any = pyhmmer.hmmsearch(hmms, targets, cpus=1)
    expected = {
        (hits.query.name, hit.name, domain.env_from, domain.env_to, f"{domain.score:.2f}")
        for hits in results
        for hit in hits.reported
        for domain in hit.domains.reported
    }
    rows = _search("cpu").itertuples()
    found = {(row.profile, row.sequence, row.env_from, row.env_to, f"{row.score:.2f}") for row in rows}
    return found == expected != set(), f"the same {len(expected)} domains as HMMER"


def _alignment() -> Any:
    import numpy as np

    rng = np.random.default_rng(0)
    letters = np.array(list("ACGT"))
    return np.where(rng.random((40, 300)) < 0.1, rng.choice(letters, (40, 300)), rng.choice(letters, 300))


def _distances(device: "DeviceChoice", model: str = "f84") -> Any:
    rows = {f"taxon{number}": "".join(row) for number, row in enumerate(_alignment())}
    return gpubio.distance(rows, model=model, device=device).distance.compute().to_pandas()


def _distances_equal_counts() -> tuple[bool, str]:
    rows = _alignment()
    counted = (rows[:, None] != rows).sum(axis=2)
    return bool((_distances("cpu", "snp").to_numpy() == counted).all()), "the same differences as plain counting"


def _correlations(device: "DeviceChoice") -> Any:
    import numpy as np

    rng = np.random.default_rng(0)
    counts = rng.poisson(rng.lognormal(2, 1, (10, 70)).repeat(15, axis=0))
    return gpubio.correlate(counts, device=device).compute()


def _aligned(device: "DeviceChoice") -> Any:
    import pandas as pd

    rows = {f"taxon{number}": "".join(row[number:90]) for number, row in enumerate(_alignment()[:12])}
    return pd.Series(dict(gpubio.align(rows, device=device).compute()))


def _same_on_gpu(job: Callable[["DeviceChoice"], Any]) -> tuple[bool, str]:
    return job("gpu").equals(job("cpu")), "the same results as the CPU"
