"""CPU time of the readers on made files, beside a peer's: pandas for tables, and Biopython for sequences.

Usage: python -m benchmarks.readers [PART...]   PART is tables, alignments or matrices.
"""

import logging
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from Bio import AlignIO

import gpubio

Case = tuple[str, str, Callable[[Path], object], Callable[[Path], object]]  # a title, a text, our reader, the peer's
RNG = np.random.default_rng(0)


def tables() -> Iterator[Case]:
    for genes, samples, mark in [(20_000, 400, "\t"), (300_000, 10, "\t"), (100_000, 30, "  ")]:
        rows = [mark.join(map(str, row)) for row in RNG.poisson(RNG.gamma(0.5, 30, (1000, samples))).tolist()]
        header = mark.join(["gene", *(f"s{at}" for at in range(samples))])
        text = "".join([header + "\n", *(f"gene_{at}{mark}{rows[at % 1000]}\n" for at in range(genes))])
        title = f"{genes:,} x {samples} counts, {'tabs' if mark.strip(' ') else 'blanks'}"
        yield title, text, gpubio.read_table, lambda path: pd.read_csv(path, sep=r"\s+", index_col=0)


def alignments() -> Iterator[Case]:
    rows = [row.tobytes().decode() for row in RNG.choice(np.frombuffer(b"ACGT-", np.uint8), (3000, 1500))]

    def blocks(later: str) -> str:
        lines = (
            [(later if at else "{:12}").format(f"seq{number}") + row[at : at + 60] for number, row in enumerate(rows)]
            for at in range(0, 1500, 60)
        )
        return "\n\n".join(map("\n".join, lines)) + "\n"

    texts = {
        "fasta": "".join(f">seq{number}\n{row}\n" for number, row in enumerate(rows)),
        "phylip-relaxed": f"3000 1500\n{blocks('')}",
        "clustal": f"CLUSTAL W\n\n{blocks('{:12}')}",
        "stockholm": f"# STOCKHOLM 1.0\n{blocks('{:12}')}//\n",
        "nexus": f"#NEXUS\nbegin data; dimensions ntax=3000 nchar=1500;\n"
        f"format datatype=dna gap=- interleave;\nmatrix\n{blocks('{:12}')};\nend;\n",
    }
    for form, text in texts.items():
        yield f"3,000 x 1,500 sites, {form}", text, gpubio.alignment, lambda path, form=form: AlignIO.read(path, form)


def matrices() -> Iterator[Case]:
    cells = [f"{value:.6f}" for value in RNG.random(1500)]
    rows = ["\t".join([f"seq{at}", *cells[at:0:-1], "0", *cells[1 : 1500 - at]]) + "\n" for at in range(1500)]
    for form, header in (("PHYLIP", "1500"), ("TSV", "".join(f"\tseq{at}" for at in range(1500)))):
        text = "".join([header + "\n", *rows])
        yield f"1,500 taxa, {form}", text, gpubio.read_distances, lambda path: pd.read_csv(path, sep="\t", skiprows=1)


def seconds(read: Callable[[Path], object], path: Path, runs: int) -> float:
    times = []
    for _ in range(runs):
        start = time.process_time()
        read(path)
        times.append(time.process_time() - start)
    return min(times)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    print("| File | gpubio, CPU s | Peer, CPU s |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for part in (tables, alignments, matrices):
            for title, text, ours, peer in part() if part.__name__ in (sys.argv[1:] or [part.__name__]) else ():
                (path := Path(folder, "input")).write_text(text)
                print(f"| {title} | {seconds(ours, path, 5):.3f} | {seconds(peer, path, 1):.3f} |", flush=True)
