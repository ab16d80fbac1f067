"""The outbreak flow's VCF, mask, thresholds, molten list and spanning tree, and a tree's outgroup."""

from pathlib import Path

import pandas as pd
import pytest

import gpubio
from tests.flows.samples import write_flow
from tests.phylo.samples import fasta, related

pytestmark = pytest.mark.usefixtures("no_plots")
VCF = """\
##fileformat=VCFv4.2
#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT a b c
chr 1 . A C . . . GT 0 1 1
chr 2 . A C . . . GT 0 0 1
chr 3 . A C . . . GT 0 0 1
"""


def results(cli, **settings):
    write_flow(flow="outbreak", genomes="genomes", max_snps=1, thresholds=[4, 2], molten=True, **settings)
    outcome = cli("run", "f.yaml")
    assert outcome.status == 0, outcome.err
    read = {"keep_default_na": False}
    genomes, links = (pd.read_table(f"f-results/latest/{name}.tsv", **read) for name in ("genomes", "spanning_tree"))
    return [list(genomes[column]) for column in ("cluster", "cluster_2", "cluster_4")], links.values.tolist()


def test_outbreak_options(cli):
    Path("genomes").mkdir()
    Path("genomes/1.vcf").write_text(VCF.replace(" ", "\t"))
    fasta(Path("genomes/2.fa"), {"d": "CCCGGGG-"})
    fasta(Path("genome.fa"), {"chr": "A" * 8})
    write_flow(flow="outbreak", genomes="genomes", max_snps=1)
    assert "give reference" in cli("run", "f.yaml").err

    clusters, links = results(cli, reference="genome.fa")
    assert clusters == [["a", "a", "", ""], ["a", "a", "a", ""], ["a"] * 4]
    assert links == [["a", "b", 1], ["b", "c", 2], ["c", "d", 4]]
    assert Path("f-results/latest/pairs.tsv").read_text() == "genome_a\tgenome_b\tsnps\na\tb\t1\n"
    assert Path("f-results/latest/molten.tsv").read_text().startswith("a\ta\t0\na\tb\t1\na\tc\t3\na\td\t7\nb\ta\t1\n")

    for end, snps in ((5, 2), (6, 1)):  # the same file, so earlier counts must not be reused
        Path("mask.bed").write_text(f"chr\t3\t{end}\n")
        assert ["c", "d", snps] in results(cli, reference="genome.fa", mask="mask.bed")[1]
    assert ["c", "d", 2] in results(cli, reference="genome.fa", mask="mask.bed", all_letters=True)[1]


def test_phylogeny_roots_on_an_outgroup(cli):
    fasta(Path("in.fa"), related(6, 200))
    write_flow(flow="phylogeny", alignment="in.fa", outgroup="s3", bootstrap=2)
    assert cli("run", "f.yaml").status == 0
    tree = gpubio.Tree.read("f-results/latest/tree.nwk")
    assert tree.children()[-1][0] == tree.names.index("s3") and tree.rooted
