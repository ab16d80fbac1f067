"""Accuracy, time and memory of each alignment preset beside its peers, on families that no constant was fitted to.

``python -m benchmarks.msa DATA [CASE...]``, where DATA holds ``msa`` and ``dist``. Peers are Debian's clustalw and
mafft, and PyPI's pyfamsa and kalign-python. The variables REPEATS, GENOMES and MAFFT_GENOMES make a run shorter.
"""

import lzma
import math
import os
import sys
import tarfile
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import gpubio
import gpubio_kernels
from benchmarks.msa_peers import THREADS, read_fasta
from benchmarks.msa_scores import same_columns, score
from benchmarks.timing import GPUBIO, machine, run

# The set, the preset, the peers, and the size in bytes of the largest family: a slow peer takes minutes on larger ones.
CASES = {
    "balifam100": ("balifam100", "default", ["pyfamsa", "kalign"], math.inf),
    "balifam1000": ("balifam1000", "default", ["pyfamsa", "kalign"], math.inf),
    "homfam": ("homfam", "default", ["pyfamsa", "kalign"], math.inf),
    "rfam": ("rfam", "default", ["kalign"], math.inf),
    "clustalw": ("balifam100", "clustalw", ["clustalw"], math.inf),
    "clustalw-rna": ("rfam", "clustalw", ["clustalw"], 40_000),
    "accurate": ("balifam100", "accurate", ["mafft-linsi"], math.inf),
    "accurate-rna": ("rfam", "accurate", ["mafft-linsi"], 16_000),
    "balifam10000": ("balifam10000", "default", ["pyfamsa", "kalign"], math.inf),
}
REPEATS = int(os.environ.get("REPEATS", 3))
ALIGN = [*GPUBIO, "align", "-q", "--threads", THREADS, "--device", "cpu"]


def held_out(data: Path, folder: Path, name: str, preset: str = "default") -> list[Path]:
    """Families are dealt into thirds by name, a Balifam family alike at every size.

    Constants were fitted to the first third. One of the default's for proteins was then chosen on the first two, at
    the smaller sizes: balifam10000 has too few families to spare them. ClustalW's method has no constant of ours.
    """
    split_by = "balifam100" if name.startswith("balifam") else name
    for archive in {name, split_by}:
        with tarfile.open(data / "msa" / f"{archive}.tar.gz") as opened:
            opened.extractall(folder, filter="data")
    thirds = 0 if preset == "clustalw" else 1 if preset == "accurate" or name in ("rfam", "balifam10000") else 2
    used = {path.stem for n, path in enumerate(sorted((folder / split_by / "in").glob("*.fa"))) if n % 3 < thirds}
    return [path for path in sorted((folder / name / "in").glob("*.fa")) if path.stem not in used]


def compare(data: Path, folder: Path, case: str) -> None:
    name, preset, peers, largest = CASES[case]
    sources = [path for path in held_out(data, folder, name, preset) if path.stat().st_size <= largest]
    references = [read_fasta((folder / name / "ref" / f"{path.stem}.afa").read_text()) for path in sources]
    ours = run([*ALIGN, *sources, "--outdir", folder / preset, "--preset", preset, "--force"], repeats=REPEATS)
    print(f"{name}, {len(sources)} families")
    for tool, outdir in [(f"gpubio {preset}", folder / preset), *((peer, folder / f"peer-{peer}") for peer in peers)]:
        taken = run([sys.executable, "-m", "benchmarks.msa_peers", tool, outdir, *sources]) if tool in peers else ours
        found = [read_fasta((outdir / f"{path.stem}.afa").read_text()) for path in sources]
        sp, tc = np.mean([score(*pair) for pair in zip(found, references, strict=True)], axis=0)
        timing = f"{taken.seconds:6.1f} s  {taken.seconds / ours.seconds:5.1f}x  CPU {taken.cpu_seconds:6.1f} s"
        print(f"  {tool:16} SP {sp:.3f}  TC {tc:.3f}  {timing}  {taken.megabytes:5.0f} MB", flush=True)
        if tool == "clustalw":
            own = (read_fasta((folder / preset / f"{path.stem}.afa").read_text()) for path in sources)
            differing = [path.stem for path, a, b in zip(sources, own, found, strict=True) if a != b]
            print(f"  the same columns in {len(sources) - len(differing)} families; not in {differing}")


def _genomes(data: Path) -> list[str]:
    text = lzma.decompress((data / "dist" / "sars_cov_2_338.fasta.xz").read_bytes()).decode()
    return [row.replace("-", "") for row in read_fasta(text).values()]


def _save(path: Path, rows: list[str], count: int) -> Path:
    """The rows over and over. Neither program gains from a repeat."""
    with path.open("w") as file:
        file.writelines(f">{path.stem}{n}\n{rows[n % len(rows)]}\n" for n in range(count))
    return path


def add(data: Path, folder: Path) -> None:
    """Against the command that MAFFT's manual gives for viral genomes, which is far faster than its plain --add."""
    reference, *others = _genomes(data)
    reference_path = _save(folder / "reference.fa", [reference], 1)
    source, output, count = folder / "new.fa", folder / "out.afa", int(os.environ.get("MAFFT_GENOMES", 1000))
    mafft = f"mafft --quiet --thread {THREADS} --6merpair --keeplength --addfragments {source} {reference_path}"
    _save(source, others, count)
    theirs = run(["sh", "-c", f"{mafft} > {folder / 'mafft.afa'}"])
    print(
        f"MAFFT, {count:,} genomes: {theirs.seconds:.1f} s, CPU {theirs.cpu_seconds:.1f} s, {theirs.megabytes:.0f} MB"
    )
    for genomes in map(int, os.environ.get("GENOMES", "1000 3000 10000").split()):
        ours = run([*ALIGN, _save(source, others, genomes), "--add-to", reference_path, "-o", output])
        same = same_columns(*(read_fasta(path.read_text()) for path in (output, folder / "mafft.afa")))
        ratio = theirs.cpu_seconds / count / (ours.cpu_seconds / genomes)
        timing = f"{ours.seconds:.1f} s, CPU {ours.cpu_seconds:.1f} s ({ratio:.1f}x a genome), {ours.megabytes:.0f} MB"
        print(f"gpubio, {genomes:,} genomes: {timing}; {100 * same:.4f}% of bases in MAFFT's columns", flush=True)


def large(data: Path, folder: Path) -> None:
    _save(folder / "genomes.fa", _genomes(data), 338)
    held_out(data, folder, "balifam10000")
    inputs = {
        "338 genomes of 30 kb": folder / "genomes.fa",
        "10,004 proteins of 300": folder / "balifam10000/in/PF00079.fa",
    }
    for label, source in inputs.items():
        taken = run([*ALIGN, source, "-o", folder / "out.afa"])
        print(f"{label}: {taken.seconds:.1f} s, CPU {taken.cpu_seconds:.1f} s, {taken.megabytes:.0f} MB", flush=True)


def main(data: Path, cases: list[str]) -> None:
    print(machine())
    # As pip does for an installed package. An editable one has no bytecode if Python is told to write none.
    run([sys.executable, "-m", "compileall", "-q", *gpubio.__path__, *gpubio_kernels.__path__])
    run([sys.executable, "-c", "from gpubio.msa.warm import warm; warm()"])
    for case in cases or [*CASES, "add", "large"]:
        with tempfile.TemporaryDirectory() as folder:
            {"add": add, "large": large}.get(case, partial(compare, case=case))(data, Path(folder))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
