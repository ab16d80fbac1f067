"""Distances and trees beside their peers: ``python -m benchmarks.phylo DATA/dist PEER_PYTHON [PART ...]``.

PEER_PYTHON has fastphylo, hammingdist and anjl; PHYLIP is on the path. Each time is a whole process's, but anjl's is
its call alone. Slow peers run on the first sequences, and their times are scaled by the number of pairs.
The parts from `text` on need no peer. They also run the gpubio command that GPUBIO_BASELINE names, if it is set.
"""

import lzma
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import gpubio
from benchmarks.timing import GPUBIO, Run, machine, run

Letters = NDArray[np.uint8]
SEQUENCES, TAXA, MANY = 12_000, 10_000, 50_000
LARGE = 20_000
_BASES = np.frombuffer(b"ACGT", np.uint8)
_FASTPHYLO = "import fastphylo as f, sys; f.distance_matrix(f.read(sys.argv[1]), model='k2p')"
_HAMMINGDIST = "import hammingdist as h, sys; h.from_fasta_large(sys.argv[1])"
_ANJL = """
import anjl, numpy, sys, time
values = numpy.load(sys.argv[1])
anjl.dynamic_nj(values[:50, :50].copy())
start = time.perf_counter()
anjl.dynamic_nj(values)
print(time.perf_counter() - start)
"""


def read(path: Path) -> Letters:
    records = lzma.decompress(path.read_bytes()).upper().replace(b".", b"-").split(b"\n>")
    return np.array([np.frombuffer(b"".join(record.split(b"\n")[1:]), np.uint8) for record in records])


def grown(real: Letters, count: int, changes: int) -> Iterator[Letters]:
    """The real sequences in random order, then copies of them in which `changes` bases are drawn anew."""
    rng = np.random.default_rng(0)
    real = rng.permutation(real)
    for index in range(count):
        row = real[index % len(real)].copy()
        if index >= len(real):
            row[rng.choice(np.flatnonzero(row != ord("-")), changes)] = rng.choice(_BASES, changes)
        yield row


class Bench:
    def __init__(self, data: Path, peer_python: str, folder: Path) -> None:
        self.data, self.python, self.folder = data, peer_python, folder
        self.samples = {"16S": (read(data / "16s_gold_4000.fasta.xz"), 15)}
        self.samples["SARS-CoV-2"] = (read(data / "sars_cov_2_338.fasta.xz"), 5)

    def fasta(self, sample: str, count: int, plain: bool = False) -> Path:
        """With `plain`, ambiguous letters become gaps, which is all that hammingdist takes."""
        path, (real, changes) = self.folder / "in.fasta", self.samples[sample]
        table = bytes.maketrans(b"RYMKSWBDHVN", b"-" * 11) if plain else None
        with path.open("wb") as stream:
            for index, row in enumerate(grown(real, count, changes)):
                stream.write(b">s%d\n%s\n" % (index, row.tobytes().translate(table)))
        return path

    def ours(self, command: str, source: Path, output: str, *flags: object, repeats: int = 3) -> Run:
        runs = []
        for _ in range(repeats):
            shutil.rmtree(self.folder / output, ignore_errors=True)
            runs.append(run([*GPUBIO, command, source, "-q", "--device=cpu", "-o", self.folder / output, *flags]))
        return min(runs)

    def phylip(self, program: str, typed: bytes = b"") -> float:
        for name in ("outfile", "outtree"):
            (self.folder / name).unlink(missing_ok=True)
        start = time.perf_counter()
        subprocess.run(["phylip", program], input=typed + b"2\nY\n", cwd=self.folder, capture_output=True, check=True)
        return time.perf_counter() - start

    def dnadist(self, sample: str, count: int) -> float:
        """Its time, having checked our numbers against it."""
        real, changes = self.samples[sample]
        rows = [b"s%-9d%s\n" % (index, row.tobytes()) for index, row in enumerate(grown(real, count, changes))]
        (self.folder / "infile").write_bytes(b"%d %d\n" % (count, real.shape[1]) + b"".join(rows))
        seconds = self.phylip("dnadist")
        error = abs(
            gpubio.distance(self.folder / "infile", device="cpu") - gpubio.read_distances(self.folder / "outfile")
        )
        print(f"{sample}: greatest difference from dnadist on {count} sequences: {float(error.distance.max()):.1e}")
        return seconds

    def distances(self, sample: str) -> None:
        subsets = {"f84": 200, "k80": 3000 if sample == "16S" else 1500, "snp": SEQUENCES}
        peers = {
            "f84": ("dnadist", self.dnadist(sample, subsets["f84"])),
            "k80": ("fastphylo", run([self.python, "-c", _FASTPHYLO, self.fasta(sample, subsets["k80"])]).seconds),
        }
        plain = self.fasta(sample, SEQUENCES, plain=True)
        peers["snp"] = ("hammingdist", run([self.python, "-c", _HAMMINGDIST, plain]).seconds)
        source = self.fasta(sample, SEQUENCES)
        for model, (peer, seconds) in peers.items():
            mine = self.ours("dnadist", source, "out.zarr", "--model", model)
            scaled = seconds * SEQUENCES * (SEQUENCES - 1) / (subsets[model] * (subsets[model] - 1))
            print(
                f"{sample} {model}: {_shown(mine)}; {peer} {scaled:,.1f} s ({seconds:.1f} s on {subsets[model]:,}); "
                f"{scaled / mine.seconds:,.1f}x"
            )

    def proteins(self, subset: int = 1000) -> None:
        with tarfile.open(self.data.parent / "msa" / "balifam10000.tar.gz") as archive:
            archive.extract(family := "balifam10000/in/PF00079.fa", self.folder, filter="data")
        aligned = gpubio.align(self.folder / family, device="cpu").compute()
        aligned.write(source := self.folder / "in.fasta")
        rows = [f"s{index:<9}{row}\n" for index, row in enumerate(islice(aligned.values(), subset))]
        (self.folder / "infile").write_text(f"{subset} {aligned.columns}\n" + "".join(rows))
        seconds, mine = (
            self.phylip("protdist", b"P\nP\nP\n"),
            self.ours("dnadist", source, "out.zarr", "--model=kimura"),
        )
        scaled = seconds * len(aligned) * (len(aligned) - 1) / (subset * (subset - 1))
        print(
            f"{len(aligned):,} proteins of {aligned.columns:,} sites, kimura: {_shown(mine)}; protdist {scaled:,.1f} s "
            f"({seconds:.1f} s on {subset:,}); {scaled / mine.seconds:,.1f}x"
        )

    def trees(self) -> None:
        source, store = self.fasta("16S", TAXA), self.folder / "out.zarr"
        whole = self.ours("tree", source, "out.nwk", repeats=2)
        self.ours("dnadist", source, store.name, repeats=1)
        mine = self.ours("tree", store, "out.nwk", repeats=2)
        np.save(self.folder / "matrix.npy", gpubio.read_distances(store).distance.values)
        theirs = float(subprocess.check_output([self.python, "-c", _ANJL, self.folder / "matrix.npy"]))
        print(f"neighbour joining, {TAXA:,} taxa: {_shown(mine)}; anjl {theirs:.1f} s; {theirs / mine.seconds:.1f}x")
        print(f"the same from the alignment: {_shown(whole)}")

        self.ours("dnadist", self.fasta("16S", 1000), "matrix.phy", repeats=1)
        shutil.copy(self.folder / "matrix.phy", self.folder / "infile")
        seconds, mine = self.phylip("neighbor"), self.ours("tree", self.folder / "infile", "out.nwk", repeats=1)
        found, expected = (_splits(self.folder / name) for name in ("out.nwk", "outtree"))
        print(f"1,000 taxa: {_shown(mine)}; neighbor {seconds:.1f} s; {len(found ^ expected)} branches differ")

    def memory(self) -> None:
        mine = self.ours("dnadist", self.fasta("16S", MANY), "out.zarr", repeats=1)
        shutil.rmtree(self.folder / "out.zarr")
        print(f"16S f84, {MANY:,} sequences: {_shown(mine)}, {mine.megabytes:,.0f} MB")

    def beside_baseline(self, label: str, command: str, source: Path, output: str, *flags: object) -> None:
        programs = {"now": GPUBIO} | ({"baseline": [other]} if (other := os.environ.get("GPUBIO_BASELINE")) else {})
        for name, program in programs.items():
            found = run(
                [*program, command, source, "-q", "--device=cpu", "--threads=2", "-o", self.folder / output, *flags]
            )
            alone = 2 * found.seconds / found.cpu_seconds - 1
            print(f"{label}, {name}: {_shown(found)}, {alone:.0%} of it on one core, {found.megabytes:,.0f} MB")
            (self.folder / output).unlink()

    def text(self) -> None:
        self.beside_baseline(f"f84 of {LARGE:,} 16S genes to PHYLIP", "dnadist", self.fasta("16S", LARGE), "out.phy")

    def joining(self) -> None:
        self.ours("dnadist", self.fasta("16S", LARGE), "out.zarr", "--model=k80", repeats=1)
        self.beside_baseline(
            f"neighbour joining, {LARGE:,} taxa from a store", "tree", self.folder / "out.zarr", "out.nwk"
        )
        shutil.rmtree(self.folder / "out.zarr")

    def long(self, sites: int = 4_000_000) -> None:
        ancestor = _BASES[np.random.default_rng(0).integers(4, size=(1, sites), dtype=np.uint8)]
        self.samples["genomes"] = ancestor, 2000
        for count in (20, 200):
            source = self.fasta("genomes", count)
            self.beside_baseline(f"snp of {count} x {sites:,} sites", "dnadist", source, "out.tsv", "--model=snp")

    def jtt(self, subset: int = 60) -> None:
        with tarfile.open(self.data.parent / "msa" / "balifam10000.tar.gz") as archive:
            archive.extract(family := "balifam10000/in/PF00079.fa", self.folder, filter="data")
        sequences = {record.id: str(record.seq) for record in islice(gpubio.read_sequences(self.folder / family), 3000)}
        aligned = gpubio.align(sequences, device="cpu").compute()
        aligned.write(source := self.folder / "in.fasta")
        rows = [f"s{index:<9}{row}\n" for index, row in enumerate(islice(aligned.values(), subset))]
        (self.folder / "infile").write_text(f"{subset} {aligned.columns}\n" + "".join(rows))
        before = sum(os.times()[2:4])
        self.phylip("protdist")
        seconds, mine = (
            sum(os.times()[2:4]) - before,
            self.ours("dnadist", source, "out.zarr", "--model=jtt", repeats=1),
        )
        theirs = gpubio.read_distances(self.folder / "outfile")
        ours = gpubio.distance(self.folder / "infile", model="jtt", device="cpu")
        error = abs(ours - theirs).distance.where(ours.distance < 5)
        scaled = seconds * len(aligned) * (len(aligned) - 1) / (subset * (subset - 1))
        print(
            f"{len(aligned):,} proteins, jtt: {_shown(mine)}; protdist {scaled:,.0f} s of CPU ({seconds:.1f} s on "
            f"{subset}); {scaled / mine.cpu_seconds:,.0f}x by CPU time. Differences under 5: median "
            f"{np.nanmedian(error):.1e}, greatest {np.nanmax(error):.1e}"
        )


def _shown(result: Run) -> str:
    return f"{result.seconds:.2f} s, {result.cpu_seconds:.1f} s of CPU"


def _splits(path: Path) -> set[frozenset[str]]:
    tree = gpubio.Tree.read(path)
    under = [frozenset([name]) for name in tree.names]
    for children in tree.children()[len(under) :]:
        under.append(frozenset().union(*(under[child] for child in children)))
    return {under[-1] - side if "s0" in side else side for side in under[:-1]}


def main(arguments: Sequence[str]) -> None:
    data, peer_python, *chosen = arguments
    sys.stdout.reconfigure(line_buffering=True)
    print(machine())
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(data), peer_python, Path(folder))
        # Memory comes first, because a child's peak is never less than this process's own.
        parts = {"memory": bench.memory, "16s": lambda: bench.distances("16S")}
        parts |= {"genomes": lambda: bench.distances("SARS-CoV-2"), "proteins": bench.proteins, "trees": bench.trees}
        parts |= {"jtt": bench.jtt, "text": bench.text, "joining": bench.joining, "long": bench.long}
        for part in chosen or parts:
            parts[part]()


if __name__ == "__main__":
    main(sys.argv[1:])
