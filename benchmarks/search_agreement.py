"""How many of HMMER's rows gpubio prints identically: python -m benchmarks.search_agreement DATA_FOLDER"""

import argparse
import itertools
import sys
import tempfile
from collections import Counter
from pathlib import Path

from benchmarks.search import unpacked
from benchmarks.timing import GPUBIO, run

OUTPUTS = ("--tblout", "--domtblout", "-o")


def rows(command: list[object], folder: Path) -> list[list[str]]:
    """The lines of each output, but for comments, with their padding evened out."""
    run([*command[:-2], *(word for flag in OUTPUTS for word in (flag, folder / flag.strip("-"))), *command[-2:]])
    texts = [(folder / flag.strip("-")).read_text().splitlines() for flag in OUTPUTS]
    return [[" ".join(line.split()) for line in text if not line.startswith("#")] for text in texts]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder of protein profiles (*.hmm*.gz) and proteins (*.faa.gz)")
    parser.add_argument("--program", choices=["hmmsearch", "hmmscan"], action="append")
    given, totals = parser.parse_args(), Counter[str]()
    profile_files = [path for path in sorted(given.data.glob("*.hmm*.gz")) if "dna" not in path.name]
    cases = itertools.product(
        given.program or ["hmmsearch", "hmmscan"], profile_files, sorted(given.data.glob("*.faa.gz"))
    )
    for program, profiles, sequences in cases:
        with tempfile.TemporaryDirectory() as name:
            work = Path(name)
            plain = unpacked(profiles, work), unpacked(sequences, work)
            if program == "hmmscan":
                run(["hmmpress", plain[0]])
            theirs = rows([program, "--cpu", "0", *plain], work)
            ours = rows([*GPUBIO, program, "-q", profiles, sequences], work)
        counts = []
        for flag, mine, expected in zip(OUTPUTS, ours, theirs, strict=True):
            same, most = (Counter(mine) & Counter(expected)).total(), max(len(mine), len(expected))
            totals.update({f"{flag} same": same, f"{flag} of": most, "outputs that differ": mine != expected})
            counts.append(f"{flag} {same:,}/{most:,}")
        print(program, profiles.name, sequences.name, *counts, flush=True)
    print(dict(totals))
    sys.exit(totals["outputs that differ"] > 0)


if __name__ == "__main__":
    main()
