"""Each workload at a usual size and at ten times that: ``python -m benchmarks.scaling DATA [JOB ...]``.

Growth is net of the same command on a hundredth of the larger input, which stands for start-up. It is printed beside
the growth that the job itself needs, and marked where it is over one and a half times that. Where memory should
not grow at all, the whole peak is compared.
"""

import argparse
import gzip
import tarfile
import tempfile
from collections.abc import Callable, Iterable
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks import phylo
from benchmarks.timing import GPUBIO, Run, machine, run

_TOLERANCE = 1.5
_NOISE = {"cpu_seconds": 0.5, "megabytes": 30}  # smaller differences between two runs mean nothing


class Inputs:
    """Each method writes an input of the size asked for, and returns its path."""

    def __init__(self, data: Path, folder: Path) -> None:
        self._data, self._folder = data, folder

    def _write(self, name: str, pieces: Iterable[bytes]) -> Path:
        with (self._folder / name).open("wb") as stream:
            stream.writelines(pieces)
        return self._folder / name

    def proteins(self, count: int) -> Path:
        records = gzip.decompress((self._data / "hmm/swissprot60k.faa.gz").read_bytes())[1:].split(b"\n>")
        return self._write("proteins.faa", (b">%d%s\n" % pair for pair in enumerate(islice(cycle(records), count))))

    def profiles(self, count: int) -> Path:
        records = gzip.decompress((self._data / "hmm/profiles300.hmm.gz").read_bytes()).split(b"\n//\n")[:-1]
        named = (text.replace(b"NAME  ", b"NAME  %d" % at, 1) for at, text in enumerate(islice(cycle(records), count)))
        return self._write("profiles.hmm", (text + b"\n//\n" for text in named))

    def _rows(self, rows: Iterable[bytes]) -> Path:
        return self._write("rows.fasta", (b">s%d\n%s\n" % pair for pair in enumerate(rows)))

    def genes_16s(self, count: int) -> Path:
        real = phylo.read(self._data / "dist/16s_gold_4000.fasta.xz")
        return self._rows(row.tobytes() for row in phylo.grown(real, count, 15))

    def genomes(self, count: int, sites: int, gaps: bytes = b"-") -> Path:
        """SARS-CoV-2, cut short or laid end to end."""
        real = phylo.read(self._data / "dist/sars_cov_2_338.fasta.xz")[:count, 100:]
        return self._rows(np.resize(row, sites).tobytes().replace(b"-", gaps) for row in real)

    def family(self, count: int) -> Path:
        with tarfile.open(self._data / "msa/balifam10000.tar.gz") as archive:
            text = archive.extractfile("balifam10000/in/PF00625.fa").read()
        records = np.random.default_rng(0).permutation(np.array(text[1:].split(b"\n>"), object))
        return self._write("family.fa", (b">%s\n" % record for record in records[:count]))

    def counts(self, genes: int, samples: int) -> Path:
        """Species of 200 genes, each in a fifth of the samples, so that pairs grow with the genes."""
        rng, digits = np.random.default_rng(0), np.array([b"\t%d" % value for value in range(1000)], object)

        def lines() -> Iterable[bytes]:
            yield b"gene" + b"".join(b"\ts%d" % sample for sample in range(samples)) + b"\n"
            for first in range(0, genes, 200):
                abundance = rng.lognormal(2, 1, samples) * (rng.random(samples) < 0.2)
                rows = rng.poisson(rng.lognormal(0, 0.5, (min(200, genes - first), 1)) * abundance).clip(max=999)
                yield from (b"g%d%s\n" % (first + at, b"".join(digits[row])) for at, row in enumerate(rows))

        return self._write("counts.tsv", lines())


class Job(NamedTuple):
    grows: str
    size: int
    time: int  # the growth that the job needs
    memory: int
    arguments: Callable[[Inputs, int], list[object]]


_HITS = ["-o", "/dev/null", "--domtblout"]
JOBS = {
    "hmmsearch": Job("proteins", 15_000, 10, 1, lambda i, n: ["hmmsearch", i.profiles(300), i.proteins(n), *_HITS]),
    "hmmscan": Job("profiles", 300, 10, 10, lambda i, n: ["hmmscan", i.profiles(n), i.proteins(3000), *_HITS]),
    "dnadist": Job("16S genes", 2000, 100, 10, lambda i, n: ["dnadist", i.genes_16s(n), "-o"]),
    "dnadist-long": Job("sites", 300_000, 10, 1, lambda i, n: ["dnadist", i.genomes(200, n), "-o"]),
    "tree": Job("16S genes", 1500, 100, 100, lambda i, n: ["tree", i.genes_16s(n), "-o"]),
    "correlate": Job("genes", 20_000, 100, 10, lambda i, n: ["correlate", i.counts(n, 400), "-o"]),
    "correlate-wide": Job("samples", 400, 10, 10, lambda i, n: ["correlate", i.counts(20_000, n), "-o"]),
    "species": Job("genes", 20_000, 100, 10, lambda i, n: ["species", i.counts(n, 400), "-o"]),
    "align": Job("proteins", 1000, 100, 10, lambda i, n: ["align", i.family(n), "-o"]),
    "align-long": Job("bases", 2900, 100, 10, lambda i, n: ["align", i.genomes(100, n, gaps=b""), "-o"]),
}


def measure(job: Job, data: Path, size: int, repeats: int = 1) -> Run:
    with tempfile.TemporaryDirectory() as name:
        arguments = job.arguments(Inputs(data, Path(name)), size)
        output = Path(name) / ("out.zarr" if arguments[0] in ("dnadist", "correlate") else "out.txt")
        command = [*GPUBIO, *arguments, output, "-q", "--device", "cpu", "--threads", 2]
        return min((run(command) for _ in range(repeats)), key=lambda found: found.cpu_seconds)


def growth(runs: list[Run], what: str, needed: int) -> str:
    start, usual, large = (getattr(found, what) for found in runs)
    # The smallest run does a share of the usual one's work, which is put back.
    net = usual if needed == 1 else max((usual - start) * needed / (needed - 1), _NOISE[what])
    ratio = (large - usual + net) / net
    return f"{usual:7.1f} ->{large:7.1f} {ratio:5.1f}x of {needed:3}x{'!' if ratio > _TOLERANCE * needed else ' '}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("jobs", nargs="*", help=f"of {', '.join(JOBS)}")
    options = parser.parse_args()
    print(f"{machine()}\n{'':42}{'CPU seconds':34}Peak MB", flush=True)
    for name in options.jobs or JOBS:
        job = JOBS[name]
        sizes = ((job.size // 10, 2), (job.size, 1), (job.size * 10, 1))  # the first run may compile
        runs = [measure(job, options.data, *size) for size in sizes]
        figures = growth(runs, "cpu_seconds", job.time), growth(runs, "megabytes", job.memory)
        print(f"{name:16}{job.size:8,} {job.grows:12}{figures[0]}  {figures[1]}", flush=True)


if __name__ == "__main__":
    main()
