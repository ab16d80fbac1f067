"""Fills the cache of compiled kernels, so that no later job has to wait for the compiler."""

import compileall
import logging
import pkgutil
import tempfile
from contextlib import chdir
from pathlib import Path

import gpubio
import gpubio_kernels
from gpubio.cli import root
from gpubio.cli.cluster import WARM_UPS

_TABLE: list[list[object]] = [["gene", *(f"s{n}" for n in range(30))], ["a", *range(30)], ["b", *range(0, 60, 2)]]
_INPUTS = {
    "protein.fa": ">a\nMKVLWAAGHEQR\n>b\nMKVLAAGHEQK\n>c\nMRVLWAAGHDQR\n>d\nMRILWGHDQR\n",
    "dna.fa": ">a\nACGTACGTAC\n>b\nACGTACGTAA\n>c\nACGTCCGTAC\n>d\nACGAACGTAC\n",
    "table.tsv": "".join("\t".join(map(str, row)) + "\n" for row in _TABLE),
}
# These reach the kernels that read and print text, which the workloads' own warming has no files for.
_COMMANDS = (
    "hmmsearch -o out --tblout hits --domtblout domains profile.hmm consensus.fa",
    "hmmscan -o out --tblout hits --domtblout domains profile.hmm consensus.fa",
    "dnadist dna.fa -o out.phy",
    "tree out.phy -o out.nwk",
    "clustalw -infile=protein.fa",
    "clustalw -infile=dna.fa",
    "correlate table.tsv -o out.tsv",
)


def fill_cache() -> None:
    """Compile the CPU kernels of every workload, by running each on a tiny input."""
    from gpubio.search import examples

    logging.getLogger("gpubio").setLevel(logging.WARNING)  # what these jobs find is of no interest
    for package in (gpubio, gpubio_kernels):  # an editable install has no bytecode yet
        compileall.compile_dir(package.__path__[0], quiet=2)
    for name in WARM_UPS:
        pkgutil.resolve_name(name)()
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for name, text in _INPUTS.items():
            Path(name).write_text(text)
        Path("profile.hmm").write_bytes(examples.PROFILE_FILES[0].read_bytes())
        Path("consensus.fa").write_text(f">consensus\n{next(examples.profiles()).consensus}\n")
        for command in _COMMANDS:
            root.main([*command.split(), "--device", "cpu", "--quiet"], standalone_mode=False)
