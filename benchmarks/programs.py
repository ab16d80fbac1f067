"""phmmer, jackhmmer and hmmalign on real data: whether they give HMMER's rows, and their speed against pyhmmer.

python -m benchmarks.programs DATA/hmm [phmmer] [jackhmmer] [hmmalign] [--queries N] [--no-check]
"""

import argparse
import gzip
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

import gpubio
from benchmarks.timing import GPUBIO, machine, run

_PYHMMER = """
import sys, pyhmmer
program, queries, targets, threads = sys.argv[1:]
def read(path):
    with pyhmmer.easel.SequenceFile(path, digital=True, alphabet=pyhmmer.easel.Alphabet.amino()) as file:
        return file.read_block()
if program == "hmmalign":
    with pyhmmer.plan7.HMMFile(queries) as file:
        pyhmmer.hmmalign(file.read(), read(targets), cpus=int(threads)).write(sys.stdout.buffer, "stockholm")
else:
    more = {"max_iterations": 3} if program == "jackhmmer" else {}
    for found in getattr(pyhmmer, program)(read(queries), read(targets), cpus=int(threads), **more):
        getattr(found, "hits", found).write(sys.stdout.buffer, "domains")
"""
_QUERIES = {"phmmer": 40, "jackhmmer": 8, "hmmalign": 1}


def inputs(program: str, data: Path, work: Path, count: int) -> list[Path]:
    """Queries are drawn from a proteome. hmmalign gets the profile with the most hits, and those."""
    targets = work / "targets.faa"
    targets.write_bytes(gzip.decompress((data / "swissprot60k.faa.gz").read_bytes()))
    if program != "hmmalign":
        drawn = random.Random(0).sample(list(gpubio.read_sequences(data / "methanosarcina_proteome.faa.gz")), count)
        (work / "queries.faa").write_text("".join(record.format("fasta") for record in drawn))
        return [work / "queries.faa", targets]
    library = list(gpubio.read_profiles(data / "profiles300.hmm.gz"))[:30]
    hits = gpubio.hmmsearch(library, targets, E=1e-5).hits.compute()
    with (work / "profile.hmm").open("wb") as file:
        gpubio.hmmfetch(library, name := hits.profile.mode()[0])[0].write(file)
    chosen = set(hits.sequence[hits.profile == name])
    (work / "hits.faa").write_text("".join(x.format("fasta") for x in gpubio.read_sequences(targets) if x.id in chosen))
    return [work / "profile.hmm", work / "hits.faa"]


def rows(path: Path) -> list[str]:
    return [line for line in path.read_text().splitlines() if line.startswith("#=") or not line.startswith("#")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("programs", nargs="*", default=list(_QUERIES))
    parser.add_argument("--queries", type=int)
    parser.add_argument("--no-check", action="store_true", help="do not run HMMER")
    options, threads = parser.parse_args(), len(os.sched_getaffinity(0))
    print(machine())
    for program in options.programs:
        with tempfile.TemporaryDirectory() as folder:
            work, count = Path(folder), options.queries or _QUERIES[program]
            files = inputs(program, options.data, work, count)
            flags = {"phmmer": [], "jackhmmer": ["-N", "3"], "hmmalign": []}[program]
            flags += ["-o"] if program == "hmmalign" else ["-o", os.devnull, "--domtblout"]
            ours = run([*GPUBIO, program, "--device", "cpu", *flags, work / "ours", *files], repeats=2)
            peer = run([sys.executable, "-c", _PYHMMER, program, *files, threads])
            print(
                f"{program}, {count} queries: {ours.seconds:.2f} s and {ours.cpu_seconds:.2f} CPU-seconds; "
                f"pyhmmer takes {peer.seconds / ours.seconds:.1f}x and {peer.cpu_seconds / ours.cpu_seconds:.1f}x that"
            )
            if not options.no_check:
                subprocess.run([program, *flags, work / "theirs", *files], check=True)
                found, expected = rows(work / "ours"), rows(work / "theirs")
                verdict = "the same" if found == expected else f"{len(set(expected) - set(found)):,} DIFFERENT"
                print(f"  HMMER's {len(expected):,} lines, our {len(found):,}: {verdict}")


if __name__ == "__main__":
    main()
