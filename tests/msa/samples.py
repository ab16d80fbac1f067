"""Made-up families whose true alignment is known."""

import numpy as np

from gpubio_kernels.msa.cpu.layout import Sequences

PROTEIN = "ACDEFGHIKLMNPQRSTVWY"


def evolve(count, length, letters=PROTEIN, change=0.1, indels=0.01, seed=0):
    """The true rows of sequences that each descend from an earlier one."""
    rng, alphabet = np.random.default_rng(seed), np.frombuffer(letters.encode(), np.uint8)
    found = [(np.arange(length, dtype=float), rng.choice(alphabet, length))]
    while len(found) < count:
        sites, residues = found[rng.integers(len(found))]
        residues = np.where(rng.random(len(sites)) < change, rng.choice(alphabet, len(sites)), residues)
        for _ in range(rng.poisson(indels * length)):
            at, size = rng.integers(1, len(sites)), rng.geometric(0.4)
            if rng.random() < 0.5 and len(sites) > size + 2:
                sites, residues = (np.delete(values, slice(at, at + size)) for values in (sites, residues))
            else:
                sites = np.insert(sites, at, np.sort(rng.uniform(sites[at - 1], sites[at], size)))
                residues = np.insert(residues, at, rng.choice(alphabet, size))
        found.append((sites, residues))
    columns = np.unique(np.concatenate([sites for sites, _ in found]))
    rows = np.full((count, len(columns)), ord("-"), np.uint8)
    for row, (sites, residues) in zip(rows, found, strict=True):
        row[np.searchsorted(columns, sites)] = residues
    return {f"s{index}": row.tobytes().decode() for index, row in enumerate(rows)}


def ungapped(rows):
    return {name: row.replace("-", "") for name, row in rows.items()}


def fasta(path, rows):
    path.write_text("".join(f">{name}\n{row}\n" for name, row in rows.items()))
    return path


def read(path):
    records = (record.partition("\n") for record in f"\n{path.read_text()}".split("\n>")[1:])
    return {header.split()[0]: body.replace("\n", "") for header, _, body in records}


def check(aligned, sequences):
    """The rows are an alignment of exactly these sequences, with no empty column."""
    assert ungapped(aligned) == ungapped(sequences)
    letters = np.array([np.frombuffer(row.encode(), np.uint8) for row in aligned.values()])
    assert (letters != ord("-")).any(axis=0).all()


def coded(lengths, codes, seed=0):
    """Noisy prefixes of one sequence."""
    rng = np.random.default_rng(seed)
    ancestor = rng.integers(codes, size=max(lengths) + 8)
    rows = [np.delete(ancestor, rng.integers(length + 2, size=3))[:length] for length in lengths]
    letters = np.concatenate(rows)
    letters = np.where(rng.random(len(letters)) < 0.25, rng.integers(codes, size=len(letters)), letters)
    return Sequences(letters.astype(np.uint8), np.cumsum([0, *lengths]))


def each(sequences):
    return [piece.tolist() for piece in np.split(sequences.codes, sequences.offsets[1:-1])]
