"""Profile search beside HMMER and pyhmmer: python -m benchmarks.search DATA_FOLDER [PART...]"""

import argparse
import os
import re
import shutil
import sys
import tempfile
from itertools import islice
from pathlib import Path

import numpy as np
from pyhmmer import easel, plan7
from xopen import xopen

import gpubio
from benchmarks import search_stages
from benchmarks.timing import GPUBIO, Run, machine, run

PYHMMER = """
import sys, pyhmmer
with pyhmmer.plan7.HMMFile(sys.argv[1]) as profiles, pyhmmer.easel.SequenceFile(sys.argv[2], digital=True) as file:
    with open(sys.argv[3], "wb") as out:
        for hits in pyhmmer.hmmsearch(profiles, file.read_block(), cpus=2):
            hits.write(out, format="domains", header=False)
"""
SEARCH = [*GPUBIO, "hmmsearch", "-q", "--device", "cpu", "--cpu", "2"]
SCAN = [*GPUBIO, "hmmscan", *SEARCH[len(GPUBIO) + 1 :]]


def unpacked(path: Path, folder: Path, copies: int = 1) -> Path:
    plain = folder / f"{copies}-{path.stem}"
    with plain.open("wb") as out:
        for _ in range(copies):
            with xopen(path, "rb") as packed:
                shutil.copyfileobj(packed, out)
    return plain


def show(name: str, measured: Run, ours: Run | None = None) -> None:
    ratio = f"  gpubio is {measured.seconds / ours.seconds:.2f}x as fast" if ours else ""
    print(
        f"{name:44}{measured.seconds:7.2f} s{measured.cpu_seconds:8.1f} CPU s{measured.megabytes:6.0f} MB{ratio}",
        flush=True,
    )


def peers(profiles: Path, sequences: Path, work: Path) -> None:
    """The main job. gpubio reads the gzip files and writes the main report too; its peers get plain files."""
    plain, table = (unpacked(profiles, work), unpacked(sequences, work)), work / "table"
    ours = run([*SEARCH, "--domtblout", table, profiles, sequences], repeats=2)
    show("gpubio hmmsearch", ours)
    show("pyhmmer", run([sys.executable, "-c", PYHMMER, *plain, table]), ours)
    show("hmmsearch", run(["hmmsearch", "--cpu", "2", "--domtblout", table, *plain]), ours)


def variants(profiles: Path, sequences: Path, work: Path) -> None:
    arguments = ["--domtblout", work / "table", profiles, sequences]
    show("gpubio hmmsearch --exact", run([*SEARCH, "--exact", *arguments]))
    show("gpubio hmmscan", run([*SCAN, *arguments]))


def start(profiles: Path, sequences: Path, work: Path) -> None:
    with (work / "one.hmm").open("wb") as file:
        next(iter(gpubio.read_profiles(profiles))).write(file)
    command = [*SEARCH, work / "one.hmm", sequences.with_name("bradyrhizobium_proteome.faa.gz")]
    show("first run ever, compiling", run(command, GPUBIO_CACHE_DIR=str(work / "cache")))
    ours = run(command, repeats=5)
    show("one profile against one proteome", ours)
    show(
        "importing numba, dask.array, zarr, xarray",
        run([sys.executable, "-c", "import numba, dask.array, zarr, xarray"], repeats=5),
        ours,
    )


def titin(profiles: Path, sequences: Path, work: Path) -> None:
    """The longest sequence against a long profile of its own repeats, which makes the largest matrices."""
    longest, amino = max(gpubio.read_sequences(sequences), key=len), easel.Alphabet.amino()
    (work / "longest.faa").write_text(longest.format("fasta"))
    middle = easel.TextSequence(name="middle", sequence=str(longest.seq)[len(longest) * 2 // 3 :][:2400])
    with (work / "middle.hmm").open("wb") as file:
        plan7.Builder(amino).build(middle.digitize(amino), plan7.Background(amino))[0].write(file)
    inputs = [work / "middle.hmm", work / "longest.faa"]
    ours = run([*SEARCH, *inputs], repeats=2)
    show("2,400 nodes against titin", ours)
    show("hmmsearch", run(["hmmsearch", "--cpu", "2", *inputs]), ours)


def tenfold(profiles: Path, sequences: Path, work: Path) -> None:
    show(
        "ingest of ten times the sequences", run([*GPUBIO, "ingest", unpacked(sequences, work, 10), work / "ten.zarr"])
    )
    show("gpubio hmmsearch on that store", run([*SEARCH, "--domtblout", work / "table", profiles, work / "ten.zarr"]))


def library(profiles: Path, sequences: Path, work: Path) -> None:
    """A few proteins against thirty renamed copies of the profiles, pressed by HMMER."""
    text, proteins = unpacked(profiles, work).read_bytes(), list(islice(gpubio.read_sequences(sequences), 5))
    with (large := work / "large.hmm").open("wb") as file:
        file.writelines(re.sub(rb"\n(NAME|ACC) +", rb"\g<0>%d-" % copy, text) for copy in range(30))
    (small := work / "small.hmm").write_bytes(text[: text.index(b"\n//\n") + 4])
    for count in (1, 5):
        (work / f"{count}.faa").write_text("".join(record.format("fasta") for record in proteins[:count]))
    show("5 proteins, text", run([*SCAN, large, work / "5.faa"]))
    run(["hmmpress", large])
    show("comparing the pressed files, once", run([*SCAN, large, work / "1.faa"]))
    show("start-up: 1 protein, 1 profile", run([*SCAN, small, work / "1.faa"], repeats=3))
    for count in (1, 5):
        show(f"{count} against pressed files", ours := run([*SCAN, large, work / f"{count}.faa"], repeats=3))
        show("hmmscan", run(["hmmscan", "--cpu", "2", large, work / f"{count}.faa"], repeats=3), ours)


def hits(profiles: Path, sequences: Path, work: Path) -> None:
    """Memory, where one short profile hits every sequence and the full report is written."""
    hmm = min((each for each in gpubio.read_profiles(profiles) if each.M >= 30), key=lambda each: each.M)
    with (work / "short.hmm").open("wb") as file:
        hmm.write(file)
    rng, consensus = np.random.default_rng(0), np.frombuffer(str(hmm.consensus).upper().encode(), np.uint8)
    for count in (100_000, 1_000_000):
        others = rng.choice(np.frombuffer(b"ACDEFGHIKLMNPQRSTVWY", np.uint8), (count, hmm.M))
        rows = np.where(rng.random(others.shape) < 0.2, others, consensus)
        (work / "family.faa").write_bytes(b"".join(b">s%d\n%s\n" % (at, row.tobytes()) for at, row in enumerate(rows)))
        measured = run(
            [*SEARCH, "-o", work / "report", "--tblout", work / "table", work / "short.hmm", work / "family.faa"]
        )
        with (work / "table").open("rb") as table:
            show(f"{sum(not line.startswith(b'#') for line in table):,} hits", measured)


def proteomes(profiles: Path, sequences: Path, work: Path) -> None:
    """Ten strains, each with a tenth of its proteins changed, in one call."""
    proteins = list(gpubio.read_sequences(sequences.with_name("methanosarcina_proteome.faa.gz")))
    paths = [work / f"strain{strain}.faa" for strain in range(10)]
    for strain, path in enumerate(paths):
        path.write_text(
            "".join(
                f">{each.id}\n{each.seq}{'A' * (at % 10 == strain) * (strain + 1)}\n"
                for at, each in enumerate(proteins)
            )
        )
    command = [*SEARCH, "-o", os.devnull, "--domtblout", work / "{}.txt", profiles]
    show("one strain", run([*command, paths[0]]))
    show("ten strains", run([*command, *paths]))


def stages(profiles: Path, sequences: Path, _: Path) -> None:
    search_stages.report(profiles, sequences)


PARTS = {part.__name__: part for part in (peers, variants, start, titin, tenfold, library, hits, proteomes, stages)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)}; all by default")
    given = parser.parse_args()
    print(machine())
    run([sys.executable, "-c", "from gpubio.search.warm import warm; warm()"])
    for part in given.parts or PARTS:
        with tempfile.TemporaryDirectory() as work:
            PARTS[part](given.data / "profiles300.hmm.gz", given.data / "swissprot60k.faa.gz", Path(work))


if __name__ == "__main__":
    main()
