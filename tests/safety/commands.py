"""Every command that writes, with inputs for it, and ways to tell what it left in its folder."""

import gzip
import json
import re
import shutil
from pathlib import Path

from gpubio.io.stores.store import read_stamp
from gpubio.search import examples
from tests.coabundance.samples import as_text, community
from tests.msa.samples import evolve, fasta, ungapped
from tests.phylo.samples import related

# Each is run in a folder of its own, beside the folder `in`. All that it writes has a name that starts with `out`.
COMMANDS = {
    "hmmsearch": "hmmsearch -o out.txt --tblout out.tbl --hits out.csv.gz ../in/profiles.hmm ../in/proteins.faa",
    "hmmscan": "hmmscan -o out.txt --domtblout out.tbl ../in/profiles.hmm ../in/proteins.faa",
    "dnadist": "dnadist ../in/dna.fa -o out.phy --strict-names",
    "dnadist-pairs": "dnadist ../in/dna.fa -o out.csv --max-distance 0.2",
    "dnadist-store": "dnadist ../in/dna.fa -o out.zarr",
    "tree": "tree ../in/dna.fa -o out.nwk",
    "correlate": "correlate ../in/counts.tsv -o out.tsv",
    "correlate-parquet": "correlate ../in/counts.tsv -o out.parquet",
    "correlate-store": "correlate ../in/counts.tsv -o out.zarr",
    "species": "species ../in/counts.tsv -o out.tsv --profiles out.csv --summary out.txt",
    "align": "align ../in/family.fa -o out.afa --tree-out out.nwk",
    "align-batch": "align ../in/out1.fa ../in/out2.fa --outdir .",
    "clustalw": "clustalw -INFILE=../in/family.fa -OUTFILE=out.aln -NEWTREE=out.dnd",
    "ingest-sequences": "ingest ../in/proteins.faa out.zarr",
    "ingest-profiles": "ingest ../in/profiles.hmm out.zarr",
    "ingest-alignment": "ingest ../in/dna.fa out.zarr --kind alignment",
    "ingest-table": "ingest ../in/counts.tsv out.zarr",
}
# Those that can write to standard output, with an input that each needs.
PRINTING = {
    "hmmsearch": "hmmsearch ../in/profiles.hmm ../in/proteins.faa",
    "hmmscan": "hmmscan ../in/profiles.hmm ../in/proteins.faa",
    "dnadist": "dnadist ../in/dna.fa",
    "tree": "tree ../in/dna.fa",
    "correlate": "correlate ../in/counts.tsv",
    "correlate-dry-run": "correlate ../in/counts.tsv --dry-run",
    "species": "species ../in/counts.tsv",
    "align": "align ../in/family.fa",
    "clustalw": "clustalw -INFILE=../in/family.fa -OUTFILE=- -NEWTREE=/dev/null",
}
_VARYING = re.compile(rb"(?m)^# (Date|command line|Current dir|Option settings|CPU time|Mc/sec).*$")


def make_inputs(folder, scale=1):
    folder.mkdir()
    shutil.copy(examples.PROFILE_FILES[0], folder / "profiles.hmm")
    proteins = examples.PROTEOME.read_text().split("\n>")
    (folder / "proteins.faa").write_text("\n>".join(proteins[: 20 * scale**2]) + "\n")
    fasta(folder / "dna.fa", related(30 * scale, 120, change=0.03))
    (folder / "counts.tsv").write_text(as_text(community(120 * scale, 40)[0]))
    for seed, name in enumerate(("family", "out1", "out2")):
        fasta(folder / f"{name}.fa", ungapped(evolve(5 * scale, 60, seed=seed)))
    return folder


def outputs(folder):
    """What a user sees in a folder, less what differs from one run to the next."""
    return {path.name: _content(path) for path in Path(folder).glob("[!.]*")}


def litter(folder):
    """Hidden files, other than the record that a batch of alignments keeps."""
    return [path.name for path in Path(folder).rglob(".*") if path.name != ".gpubio-align"]


def _content(path):
    if path.is_file():
        content = path.read_bytes()  # a compressed file is in as many members as tasks wrote
        return _VARYING.sub(b"", gzip.decompress(content) if content[:2] == b"\x1f\x8b" else content)
    files = {str(file.relative_to(path)): file.read_bytes() for file in path.glob("*/**/*") if file.is_file()}
    return files | {"summary": json.dumps(read_stamp(path)["summary"])}
