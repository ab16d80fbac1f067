"""Aligns a batch of families with a peer, two at a time: ``python -m benchmarks.msa_peers PEER OUTDIR FASTA...``."""

import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

THREADS = 2


def read_fasta(text: str) -> dict[str, str]:
    records = (record.partition("\n") for record in f"\n{text}".split("\n>")[1:])
    return {header.split()[0]: "".join(body.split()) for header, _, body in records}


def _rows(peer: str, sequences: list[str]) -> list[str]:
    if peer == "kalign":
        import kalign

        return kalign.align(sequences, n_threads=1)
    if peer == "pyfamsa":
        import pyfamsa

        named = [pyfamsa.Sequence(b"%d" % index, text.encode()) for index, text in enumerate(sequences)]
        found = {row.id.decode(): row.sequence.decode() for row in pyfamsa.Aligner(threads=1).align(named)}
    else:
        with tempfile.TemporaryDirectory() as folder:  # under short names, since ClustalW cuts long ones
            source, output = Path(folder, "in.fa"), Path(folder, "out.fa")
            source.write_text("".join(f">{index}\n{text}\n" for index, text in enumerate(sequences)))
            clustalw = ["clustalw", f"-INFILE={source}", f"-OUTFILE={output}", "-OUTPUT=FASTA", "-QUIET"]
            linsi = ["mafft", "--localpair", "--maxiterate", "1000", "--quiet", "--anysymbol", str(source)]
            command = clustalw if peer == "clustalw" else linsi
            printed = subprocess.run(command, check=True, capture_output=True, text=True).stdout
            found = read_fasta(output.read_text() if peer == "clustalw" else printed)
    return [found[str(index)] for index in range(len(sequences))]


def _align(peer: str, outdir: Path, source: Path) -> None:
    sequences = read_fasta(source.read_text())
    rows = zip(sequences, _rows(peer, list(sequences.values())), strict=True)
    (outdir / f"{source.stem}.afa").write_text("".join(f">{name}\n{row}\n" for name, row in rows))


if __name__ == "__main__":
    sources = sorted(map(Path, sys.argv[3:]), key=lambda path: -path.stat().st_size)
    Path(sys.argv[2]).mkdir()
    with ProcessPoolExecutor(THREADS) as pool:
        list(pool.map(partial(_align, sys.argv[1], Path(sys.argv[2])), sources))
