"""One whole job for each workload, for the GPU and cluster benchmarks. At a scale of 1, each takes a CPU 30 s or more.

Inputs are the data folder's real sequences, multiplied by copies with a few changes. Without it they are made up.
"""

import gzip
import lzma
import shutil
import tarfile
from pathlib import Path

import numpy as np

from gpubio.alphabet import PROTEIN
from gpubio.search import examples

PROFILES, PROTEINS = "hmm/profiles300.hmm.gz", "hmm/swissprot60k.faa.gz"
GENES, FAMILIES = "dist/16s_gold_4000.fasta.xz", "msa/balifam10000.tar.gz"
FAMILY = "balifam10000/in/PF00079.fa"
JOBS = "search", "dnadist", "correlate", "align", "clustalw"
SAMPLES = 800
TINY = {"search": 1e-4, "dnadist": 1e-6, "correlate": 2e-8, "align": 2e-4, "clustalw": 3e-5}  # scales for the emulator


def arguments(job: str, data: Path | None, folder: Path, scale: float) -> list[object]:
    """Writes the job's input, and returns gpubio's arguments, which end in the flag for its output file."""
    source = folder / f"{job}.fa"
    if job == "search":
        _write(source, grown(proteins(data), round(180_000 * scale), PROTEIN.canonical))
        return ["hmmsearch", profiles(data), source, "-o", "/dev/null", "--domtblout"]
    if job == "dnadist":
        _write(source, grown(genes(data), round(45_000 * scale**0.5), "ACGT"))
        return ["dnadist", source, "-o"]
    if job in ("correlate", "species"):
        np.save(folder / "counts.npy", counts(round(1_250_000 * scale**0.5)))
        return [job, folder / "counts.npy", "-o"]
    count = 100_000 * scale if job == "align" else 2000 * scale**0.5
    _write(source, grown(family(data), round(count), PROTEIN.canonical))
    return ["align", source, "--preset", "default" if job == "align" else job, "-o"]


def output(job: str, folder: Path, label: str) -> Path:
    suffixes = {"search": ".txt", "dnadist": ".zarr", "correlate": ".tsv", "species": ".tsv"}
    return folder / f"{job}-{label}{suffixes.get(job, '.fa')}"


def contents(path: Path) -> int:
    """A hash of a result, less what it says about the run."""
    if path.is_dir():
        return hash(tuple(hash(each.read_bytes()) for each in sorted(path.glob("distance/c/*/*"))))
    with path.open("rb") as file:
        return hash(tuple(hash(line) for line in file if not line.startswith(b"#")))


def copy_data(data: Path, target: Path) -> None:
    """Makes a data folder with only what these jobs read."""
    for name in (PROFILES, PROTEINS, GENES, FAMILIES):
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(data / name, target / name)
    with tarfile.open(data / FAMILIES) as whole, tarfile.open(target / FAMILIES, "w:gz") as part:
        part.addfile(whole.getmember(FAMILY), whole.extractfile(FAMILY))


def profiles(data: Path | None) -> Path:
    return data / PROFILES if data else examples.PROFILE_FILES[0]


def proteins(data: Path | None) -> list[bytes]:
    return _records(gzip.decompress((data / PROTEINS).read_bytes()) if data else examples.PROTEOME.read_bytes())


def genes(data: Path | None) -> list[bytes]:
    if data:
        return _records(lzma.decompress((data / GENES).read_bytes()).upper().replace(b".", b"-"))
    return _related("ACGT", 300)


def family(data: Path | None) -> list[bytes]:
    if not data:
        return _related(PROTEIN.canonical, 60)
    with tarfile.open(data / FAMILIES) as archive:
        return _records(archive.extractfile(FAMILY).read())


def counts(count: int) -> np.ndarray:
    """Genes in species of about 200, each of which is in 2% to 40% of the samples."""
    rng, shape = np.random.default_rng(0), (count // 200 + 1, SAMPLES)
    species = (rng.random(shape) < rng.uniform(0.02, 0.4, (shape[0], 1))) * rng.lognormal(1, 1.4, shape)
    table = np.zeros((count, SAMPLES), np.uint16)
    for members, means in zip(np.array_split(rng.permutation(count), shape[0]), species, strict=True):
        present = np.flatnonzero(means)
        table[members[:, None], present] = rng.poisson(means[present] * rng.lognormal(-2, 1.3, (len(members), 1)))
    return table


def grown(real: list[bytes], count: int, letters: str) -> list[bytes]:
    """The real sequences in random order, then copies in which about one letter in a hundred is drawn anew."""
    rng, codes = np.random.default_rng(0), np.frombuffer(letters.encode(), np.uint8)
    rows = [real[index] for index in np.resize(rng.permutation(len(real)), count)]
    for index in range(len(real), count):
        row = np.frombuffer(bytearray(rows[index]), np.uint8)
        places = rng.integers(len(row), size=len(row) // 100 + 2)
        row[places] = np.where(row[places] == ord("-"), row[places], codes[rng.integers(len(codes), size=len(places))])
        rows[index] = row.tobytes()
    return rows


def _related(letters: str, length: int) -> list[bytes]:
    rng, codes = np.random.default_rng(0), np.frombuffer(letters.encode(), np.uint8)
    rows = [rng.choice(codes, length)]
    while len(rows) < 1000:
        rows.append(np.where(rng.random(length) < 0.02, rng.choice(codes, length), rows[rng.integers(len(rows))]))
    return [row.tobytes() for row in rows]


def _records(text: bytes) -> list[bytes]:
    return [b"".join(record.split(b"\n")[1:]) for record in text.split(b"\n>")]


def _write(path: Path, rows: list[bytes]) -> None:
    with path.open("wb") as file:
        file.writelines(b">s%d\n%s\n" % each for each in enumerate(rows))
