"""The whole-process time of tiny jobs, as a multiple of ``python -c "import numpy"``.

python -m benchmarks.startup            # with a warm cache
python -m benchmarks.startup --cold     # also eight processes on an empty cache, beside one alone
"""

import argparse
import os
import random
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.timing import GPUBIO, machine, run
from gpubio.search import examples


def related(letters: str, length: int) -> str:
    rng = random.Random(0)
    first = rng.choices(letters, k=length)
    rows = ("".join(rng.choice(letters) if rng.random() < 0.2 else each for each in first) for _ in range(6))
    return "".join(f">taxon{number}\n{row}\n" for number, row in enumerate(rows))


def tiny_jobs(work: Path) -> dict[str, list[object]]:
    """Writes their inputs, and gives their arguments."""
    (work / "dna.fa").write_text(related("ACGT", 300))
    (work / "family.fa").write_text(family := related("ACDEFGHIKLMNPQRSTVWY", 150))
    (work / "proteins.fa").write_text(f"{family}>hit\n{next(examples.profiles()).consensus}\n")
    return {
        "hmmsearch": ["hmmsearch", "--domtblout", work / "domains", examples.PROFILE_FILES[0], work / "proteins.fa"],
        "clustalw": ["clustalw", f"-infile={work / 'family.fa'}"],
        "dnadist": ["dnadist", work / "dna.fa", "-o", work / "distances.phy"],
    }


def cpu_seconds_when_cold(count: int, work: Path) -> float:
    command = [*GPUBIO, "hmmsearch", "-q", "-o", os.devnull, examples.PROFILE_FILES[0], work / "proteins.fa"]
    environment = os.environ | {"GPUBIO_CACHE_DIR": str(work / f"cache{count}")}
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    started = [subprocess.Popen(command, env=environment) for _ in range(count)]
    if any([process.wait() for process in started]):  # noqa: C419
        sys.exit("a search failed")
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--cold", action="store_true")
    parser.add_argument("--repeats", type=int, default=9)
    options = parser.parse_args()
    print(machine())
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        # Bytecode is kept, as pip keeps it. gpubio starts no BLAS threads, so neither does its yardstick.
        alike = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": folder, "OPENBLAS_NUM_THREADS": "1"}
        commands = {"import numpy": [sys.executable, "-c", "import numpy"]}
        commands |= {name: [*GPUBIO, *arguments, "-q"] for name, arguments in tiny_jobs(work).items()}
        rounds = [[run(each, **alike) for each in commands.values()] for _ in range(options.repeats + 1)]
        best = [[min(figures) for figures in zip(*runs, strict=True)] for runs in zip(*rounds, strict=True)]
        print(f"{'':14}{'wall':>16}{'CPU':>16}")
        for name, (wall, cpu, _) in zip(commands, best, strict=True):
            print(f"{name:14}{wall:8.3f} s {wall / best[0][0]:4.1f}x{cpu:8.3f} s {cpu / best[0][1]:4.1f}x")
        for count in (1, 8) if options.cold else ():
            print(f"{count} at once on an empty cache: {cpu_seconds_when_cold(count, work):.1f} CPU-seconds")


if __name__ == "__main__":
    main()
