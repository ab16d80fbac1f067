"""Data to try each flow on. The proteins and profiles are real, and come with pyhmmer. The rest is simulated."""

import shutil
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gpubio import flow

_REAL = Path(str(files("pyhmmer")), "tests", "data")
_PROTEOMES = {"bacterium": "938293.PRJEB85.HG003687", "polyketide_synthases": "PKSI", "reductases": "LuxC"}
_PROFILES = ("PF02826", "Thioesterase", "KR", "LuxC", "RREFam")


def profiles_and_proteomes(folder: Path, profiles: tuple[str, ...] = _PROFILES) -> dict[str, Any]:
    for name in ("profiles", "proteomes"):
        (folder / name).mkdir()
    for name in profiles:
        shutil.copyfile(_REAL / "hmms" / "txt" / f"{name}.hmm", folder / "profiles" / f"{name}.hmm")
    for name, source in _PROTEOMES.items():
        shutil.copyfile(_REAL / "seqs" / f"{source}.faa", folder / "proteomes" / f"{name}.faa")
    return {"profiles": "profiles", "proteomes": "proteomes"}


def one_family(folder: Path) -> dict[str, Any]:
    shutil.copyfile(_REAL / "seqs" / "LuxC.faa", folder / "LuxC.faa")
    return {"sequences": "LuxC.faa"}


def gene_counts(folder: Path) -> dict[str, Any]:
    """Eight species in 60 samples, and 500 genes that belong to none."""
    rng, samples = np.random.default_rng(1), 60
    sizes = [900, 700, 600, 400, 300, 250, 150, 120, *[1] * 500]
    abundance = rng.lognormal(3, 1, (len(sizes), samples)) * (rng.random((len(sizes), samples)) < 0.6)
    counts = rng.poisson(np.repeat(abundance, sizes, axis=0) * rng.uniform(0.5, 2, (sum(sizes), 1)))
    table = pd.DataFrame(rng.permutation(counts), columns=[f"sample{number + 1:02}" for number in range(samples)])
    table.insert(0, "gene", [f"gene{number + 1:04}" for number in range(len(table))])
    flow.write_table(table, folder / "simulated_counts.tsv")
    return {"table": "simulated_counts.tsv", "species_genes": 100}


def isolates(folder: Path) -> dict[str, Any]:
    """Three chains of transmission among unrelated cases. The last week waits outside the watched folder."""
    rng, sites = np.random.default_rng(1), 20_000

    def mutated(genome: Any, changes: int) -> Any:
        genome, places = genome.copy(), rng.choice(sites, changes, replace=False)
        genome[places] = (genome[places] + rng.integers(1, 4, changes)) % 4
        return genome

    reference = rng.integers(0, 4, sites)
    chains = [[mutated(reference, 30)] for _ in range(3)]
    (folder / "genomes").mkdir()
    for week in range(1, 5):
        records = []
        for case in range(1, 9):
            chain = chains[case % 3] if rng.random() < 0.6 else []
            chain.append(mutated(chain[rng.integers(len(chain))], rng.poisson(2)) if chain else mutated(reference, 30))
            letters, gap = np.array(list("ACGT"))[chain[-1]], rng.integers(sites)
            letters[gap : gap + 300] = "N"
            records.append(f">week{week}_case{case}\n{''.join(letters)}\n")
        (folder / ("genomes" if week < 4 else "") / f"simulated_week{week}.fasta").write_text("".join(records))
    return {"genomes": "genomes", "max_snps": 5, "schedule": "30 2 * * *"}
