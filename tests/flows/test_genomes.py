"""The flows that start from genomes: annotation of contigs, and the species tree."""

import re
from pathlib import Path

import pytest
import yaml
from Bio import Phylo, SeqIO

import gpubio
from gpubio_flows import species_tree
from tests.flows.samples import ran, record, table, write_flow
from tests.pipelines.samples import contigs_with_domains
from tests.search import samples

LATEST = Path("f-results/latest")
pytestmark = pytest.mark.usefixtures("no_plots")


def test_annotate_takes_contigs_beside_proteins_and_equals_the_command(cli):
    samples.write_profiles(Path("p.hmm"), samples.REAL[:2])
    samples.write_fasta(Path("genome.fna"), contigs_with_domains(samples.REAL[:2]))
    samples.write_fasta(Path("other.faa"), {"x": samples.REAL[1].consensus, "y": "MKVLEEFP"})
    settings = {"profiles": "p.hmm", "contigs": "genome.fna", "proteomes": "other.faa", "search_space": "each"}
    write_flow(flow="annotate", **settings)
    ran(cli)
    assert table("best_hits.tsv").proteome.tolist() == ["other", "genome", "genome"]
    assert len(table("resolved_domains.tsv")) == 5 and len(fasta("proteins/genome.faa")) == 2
    write_flow(flow="annotate", **settings, gff=True, fasta=True)
    assert ran(cli) == ["write each genome's files"]
    for name, source in (("genome", "genome.fna"), ("other", "other.faa")):
        for kind, suffix in (("gff", "gff3"), ("fasta", "faa")):
            expected = cli("annotate", "p.hmm", source, f"--{kind}", "-").out
            assert (LATEST / kind / f"{name}.{suffix}").read_text() == expected


@pytest.fixture
def genomes():
    settings = {"flow": "species-tree", "bootstrap": 20} | species_tree.example(Path.cwd())
    write_flow(**settings)
    return settings


def fasta(name):
    return {record.id: str(record.seq) for record in SeqIO.parse(LATEST / name, "fasta")}


def test_the_true_tree_comes_back_rooted_with_its_partitions(cli, genomes):
    ran(cli)
    tree = Phylo.read(LATEST / "tree.nwk", "newick")
    clades = {frozenset(tip.name for tip in clade.get_terminals()): clade for clade in tree.get_nonterminals()}
    whole = fasta("concatenated.afa")
    for start in ("a", "b", "a1", "a2", "b1", "b2"):
        assert clades[frozenset(name for name in whole if name.startswith(f"simulated_{start}"))].confidence > 80
    assert "simulated_outgroup" in [clade.name for clade in tree.root]

    used, position = table("markers.tsv").query("used").groupby("marker").genome.apply(set), 0
    for marker, first, last in re.findall(r"LG, (\S+) = (\d+)-(\d+)\n", (LATEST / "partitions.txt").read_text()):
        part = {name: row[position : int(last)] for name, row in whole.items()}
        assert int(first) == position + 1 and {name for name, row in part.items() if row.strip("-")} == used[marker]
        rows = fasta(f"alignments/{marker}.afa")
        kept = [column for column in zip(*rows.values(), strict=True) if 2 * column.count("-") <= len(column)]
        assert list(zip(*(part[name] for name in rows), strict=True)) == kept
        position = int(last)
    assert {len(row) for row in whole.values()} == {position} and len(used) == 4
    expected = gpubio.distance(whole, model="lg").distance.to_numpy()
    assert table("distances.tsv").iloc[:, 1:].to_numpy() == pytest.approx(expected, abs=1e-5)


def test_repeated_markers_and_poor_genomes_are_left_out(cli, genomes):
    genes = {record.id: record.seq for record in SeqIO.parse("proteomes/simulated_a11.faa", "fasta")}
    samples.write_fasta(Path("proteomes/twice.faa"), genes | {"copy": genes["gene0"]})
    samples.write_fasta(Path("proteomes/poor.faa"), {"only": genes["gene0"]})
    write_flow(**genomes, preset="default")
    ran(cli)
    assert record()["warnings"] == ["left out for having too few markers: poor."]
    assert "twice" in fasta("concatenated.afa") and "twice" not in fasta("alignments/2-Hacid_dh_C.afa")
    write_flow(**genomes, preset="default", copies="best")
    assert [step for step in ran(cli) if step.startswith(("search", "align"))] == ["align 2-Hacid_dh_C"]
    assert "twice" in fasta("alignments/2-Hacid_dh_C.afa")
    write_flow(**genomes | {"outgroup": ["poor"]})
    assert "poor.faa: this outgroup has too few markers: 1 of 4" in cli("run", "f.yaml").err


def test_a_genome_without_markers_and_an_absent_outgroup_are_named(cli, genomes):
    Path("proteomes/virus.faa").write_text(">a\nMKVLEEFP\n")
    assert "virus.faa: it has none of the 4 markers, in 1 proteins" in cli("run", "f.yaml").err
    Path("f.yaml").write_text(yaml.safe_dump(genomes | {"outgroup": ["yeast"]}))
    status, _, said = cli("run", "--check", "f.yaml")
    assert status and "f.yaml, line " in said
    assert 'the outgroup "yeast" is not among the genomes, which are simulated_a11' in said
