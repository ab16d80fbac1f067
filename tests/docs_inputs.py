"""The files that the manual's examples take for granted, made small. A page gets those whose names it mentions."""

import gzip
from pathlib import Path

from gpubio.search.examples import PROFILE_FILES
from tests.coabundance.samples import as_text, community
from tests.msa.samples import evolve, ungapped
from tests.phylo.samples import related
from tests.pipelines.samples import contigs_with_domains
from tests.search.samples import REAL, relatives

ROOT = Path(__file__).parent.parent


def fasta(sequences):
    return "".join(f">{name}\n{letters}\n" for name, letters in sequences.items())


def profile(_):
    return PROFILE_FILES[0].read_text()


def proteins(seed):
    return fasta({f"protein{seed}_{n}": text for n, text in enumerate(relatives(seed, REAL[0], 12, 0.2))})


def aligned_dna(seed):
    rows = related(8, 300, change=0.02, unknown=0.02, seed=0)
    return fasta({f"{name}_{seed}": row for name, row in rows.items()})


def family(seed):
    return fasta(ungapped(evolve(6, 60, seed=seed)))


def gene(seed):
    return fasta(ungapped(evolve(6, 120, "ACGT", seed=seed)))


def genome(_):
    return fasta(contigs_with_domains(REAL[:1]))


def counts(_):
    return as_text(community(300, 60, species=3)[0])


def laptop(_):
    """The real file, but on a free port, and quick to start."""
    return (
        ROOT / "cluster-configs/laptop.yaml"
    ).read_text() + "    warm: false\nscheduler: {port: 0, dashboard: false}\n"


# A name with a star stands for three files.
MAKERS = {
    profile: ["profiles.hmm", "profiles.hmm.gz", "Pfam-A.hmm.gz"],
    proteins: ["proteins.faa", "proteins.faa.gz", "strains/*.faa.gz"],
    aligned_dna: ["16s.fasta", "genomes.fasta", "new.fasta", "genes.aligned.fasta", "genes.fasta"],
    family: ["globins.fa", "proteins.fasta", "a.fa", "b.fa", "families/*.fa"],
    gene: ["cox1.fasta"],
    genome: ["contigs.fna"],
    counts: ["counts.tsv", "gene_counts.tsv"],
    laptop: ["cluster-configs/laptop.yaml"],
}
VARIABLES = {"genomes": ["GATTACA", "GGC"]}


def make_inputs(page):
    """Write, under the current folder, each file that the text of `page` mentions."""
    wanted = [(make, name) for make, names in MAKERS.items() for name in names if name.partition("*")[0] in page]
    files = [(make, Path(name.replace("*", stem))) for make, name in wanted for stem in ("abc" if "*" in name else "a")]
    for seed, (make, path) in enumerate(files):
        path.parent.mkdir(exist_ok=True)
        content = make(seed).encode()
        path.write_bytes(gzip.compress(content) if path.suffix == ".gz" else content)
