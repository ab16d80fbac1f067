"""Accuracy, time and memory of each alignment preset beside its peers, on families that no constant was fitted to.

``python -m benchmarks.msa DATA [CASE...]``, where DATA holds ``msa`` and ``dist``. Peers are Debian's clustalw and
mafft, and PyPI's pyfamsa and kalign-python.
"""

import lzma
import math
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np

import gpubio
import gpubio_kernels
from benchmarks.msa_peers import THREADS, read_fasta
from benchmarks.msa_scores import score
from benchmarks.timing import GPUBIO, machine, run

# The set, the preset, the peers, and the size in bytes of the largest family: a slow peer takes minutes on larger ones.
CASES = {
    "balifam100": ("balifam100", "default", ["pyfamsa", "kalign"], math.inf),
    "balifam1000": ("balifam1000", "default", ["pyfamsa", "kalign"], math.inf),
    "homfam": ("homfam", "default", ["pyfamsa", "kalign"], math.inf),
    "rfam": ("rfam", "default", ["kalign"], math.inf),
    "clustalw": ("balifam100", "clustalw", ["clustalw"], math.inf),
    "clustalw-rna": ("rfam", "clustalw", ["clustalw"], 100_000),
    "accurate": ("balifam100", "accurate", ["mafft-linsi"], math.inf),
    "accurate-rna": ("rfam", "accurate", ["mafft-linsi"], 16_000),
    "balifam10000": ("balifam10000", "default", [], math.inf),
}
ALIGN = [*GPUBIO, "align", "-q", "--threads", THREADS, "--device", "cpu"]


def held_out(data: Path, folder: Path, name: str) -> list[Path]:
    """Every third family by name, from the first, is for fitting. A Balifam family is on one side at every size."""
    split_by = "balifam100" if name.startswith("balifam") else name
    for archive in {name, split_by}:
        with tarfile.open(data / "msa" / f"{archive}.tar.gz") as opened:
            opened.extractall(folder, filter="data")
    fitted = {path.stem for path in sorted((folder / split_by / "in").glob("*.fa"))[::3]}
    return [path for path in sorted((folder / name / "in").glob("*.fa")) if path.stem not in fitted]


def compare(data: Path, folder: Path, case: str) -> None:
    name, preset, peers, largest = CASES[case]
    sources = [path for path in held_out(data, folder, name) if path.stat().st_size <= largest]
    references = [read_fasta((folder / name / "ref" / f"{path.stem}.afa").read_text()) for path in sources]
    ours = run([*ALIGN, *sources, "--outdir", folder / preset, "--preset", preset, "--force"], repeats=3)
    print(f"{name}, {len(sources)} families")
    for tool, outdir in [(f"gpubio {preset}", folder / preset), *((peer, folder / f"peer-{peer}") for peer in peers)]:
        taken = run([sys.executable, "-m", "benchmarks.msa_peers", tool, outdir, *sources]) if tool in peers else ours
        found = (read_fasta((outdir / f"{path.stem}.afa").read_text()) for path in sources)
        sp, tc = np.mean([score(*pair) for pair in zip(found, references, strict=True)], axis=0)
        timing = f"{taken.seconds:6.1f} s  {taken.seconds / ours.seconds:5.1f}x  CPU {taken.cpu_seconds:6.1f} s"
        print(f"  {tool:16} SP {sp:.3f}  TC {tc:.3f}  {timing}  {taken.megabytes:5.0f} MB", flush=True)


def large(data: Path, folder: Path) -> None:
    genomes = read_fasta(lzma.decompress((data / "dist" / "sars_cov_2_338.fasta.xz").read_bytes()).decode())
    (folder / "genomes.fa").write_text("".join(f">{name}\n{row.replace('-', '')}\n" for name, row in genomes.items()))
    held_out(data, folder, "balifam10000")
    inputs = {
        "338 genomes of 30 kb": folder / "genomes.fa",
        "10,004 proteins of 300": folder / "balifam10000/in/PF00079.fa",
    }
    for label, source in inputs.items():
        for preset in ("default", "clustalw"):
            taken = run([*ALIGN, source, "-o", folder / "out.afa", "--preset", preset])
            print(
                f"{label}, {preset}: {taken.seconds:.1f} s, CPU {taken.cpu_seconds:.1f} s, {taken.megabytes:.0f} MB",
                flush=True,
            )


def main(data: Path, cases: list[str]) -> None:
    print(machine())
    # As pip does for an installed package. An editable one has no bytecode if Python is told to write none.
    run([sys.executable, "-m", "compileall", "-q", *gpubio.__path__, *gpubio_kernels.__path__])
    run([sys.executable, "-c", "from gpubio.msa.warm import warm; warm()"])
    for case in cases or [*CASES, "large"]:
        with tempfile.TemporaryDirectory() as folder:
            large(data, Path(folder)) if case == "large" else compare(data, Path(folder), case)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
