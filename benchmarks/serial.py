"""How much of each job more cores cannot speed up: ``python -m benchmarks.serial DATA CATALOGUE_MAKER [JOB ...]``.

Each runs on two threads. Its share on one core alone is (2 x wall - CPU) / CPU, which needs two idle cores. Its share
that holds the GIL is the time in which py-spy, in a second run, sees a thread with it, over the first's CPU time.
"""

import argparse
import gzip
import sys
import tarfile
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path

from benchmarks.scaling import Inputs
from benchmarks.timing import GPUBIO, machine, run

_SAMPLES_A_SECOND = 100


def jobs(data: Path, maker: Path, folder: Path) -> dict[str, Callable[[], list[object]]]:
    @cache
    def catalogue() -> Path:
        run([sys.executable, maker, folder / "genes.tsv", "--genes", 300_000, "--samples", 400, "--seed", 1])
        return folder / "genes.tsv"

    def families() -> list[Path]:
        with tarfile.open(data / "msa/balifam10000.tar.gz") as archive:
            archive.extractall(folder, filter="data")
        return sorted(folder.glob("balifam10000/in/*.fa"))

    def unpacked(name: str) -> Path:
        (path := folder / name.removesuffix(".gz")).write_bytes(gzip.decompress((data / "hmm" / name).read_bytes()))
        return path

    search = ["hmmsearch", "-o", folder / "out.txt", "--domtblout", folder / "out.tbl"]
    return {
        "search": lambda: [*search, unpacked("profiles300.hmm.gz"), unpacked("swissprot60k.faa.gz")],
        "dnadist": lambda: ["dnadist", Inputs(data, folder).genes_16s(20_000), "-o", folder / "out.phy"],
        "correlate": lambda: ["correlate", catalogue(), "-o", folder / "out.tsv"],
        "species": lambda: ["species", catalogue(), "-o", folder / "out.tsv"],
        "align": lambda: ["align", *families(), "--outdir", folder / "aligned", "--force"],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("maker", type=Path)
    parser.add_argument("jobs", nargs="*")
    options = parser.parse_args()
    print(machine())
    run([*GPUBIO, "doctor", "--compile"])
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        known = jobs(options.data, options.maker, folder)
        for job in options.jobs or known:
            command = [*GPUBIO, *known[job](), "--threads", 2, "--device", "cpu", "-q"]
            spy = [Path(sys.executable).with_name("py-spy"), "record", "--gil", "--nonblocking", "--format", "raw"]
            plain, samples = run(command), folder / "samples.txt"
            for output in folder.glob("out.*"):
                output.unlink()
            run([*spy, "--rate", _SAMPLES_A_SECOND, "--output", samples, "--", *command])
            held = sum(int(line.rpartition(" ")[2]) for line in samples.read_text().splitlines()) / _SAMPLES_A_SECOND
            alone = max(2 * plain.seconds - plain.cpu_seconds, 0) / plain.cpu_seconds
            shares = f"GIL {held / plain.cpu_seconds:.1%}, one core alone {alone:.1%}"
            taken = f"{plain.seconds:.1f} s, CPU {plain.cpu_seconds:.1f} s, {plain.megabytes:.0f} MB"
            print(f"{job}: {shares} ({taken})", flush=True)


if __name__ == "__main__":
    main()
