"""Gene calls, best hits, overlaps, FASTA and GFF3."""

from importlib.resources import files
from pathlib import Path
from urllib.parse import unquote

import dask
import numpy as np
import pandas as pd
import pyrodigal
import pytest
from Bio import SeqIO
from Bio.Seq import Seq

import gpubio
from tests.pipelines.samples import contigs_with_domains
from tests.search import samples

PRODIGAL = Path(str(files("pyrodigal")), "tests", "data")  # its own outputs, which pyrodigal ships


def test_genes_are_prodigals():
    genes = gpubio.call_genes(PRODIGAL / "SRR492066.fna.gz", metagenome=True).compute()
    expected = list(gpubio.read_sequences(PRODIGAL / "SRR492066.meta.faa.gz"))
    assert [(x.description.split(";start_type")[0], x.seq) for x in genes] == [
        (x.description.split(";start_type")[0], x.seq.rstrip("*")) for x in expected
    ]
    assert genes.to_pandas().start.tolist() == [int(x.description.split(" # ")[1]) for x in expected]


def test_one_model_is_trained_on_all_contigs_however_they_are_shared_out(monkeypatch):
    (whole,) = gpubio.read_sequences(PRODIGAL / "GCF_001457455.1_NCTC11397_genomic_100kb.fna.gz")
    contigs = {"a": str(whole.seq[:60_000]), "b": str(whole.seq[60_000:]), "c": str(whole.seq[:5000])}
    finder = pyrodigal.GeneFinder()
    finder.train(*contigs.values(), translation_table=4)
    monkeypatch.setattr("gpubio.search.annotation.genes._BASES_A_TASK", 1000)
    expected = [gene.translate(include_stop=False) for bases in contigs.values() for gene in finder.find_genes(bases)]
    assert [str(x.seq) for x in gpubio.call_genes(contigs, translation_table=4).compute()] == expected


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (">a\nMKVLWEFPQLLIE\n", {}, "x.fa: genes are called in DNA, but these are proteins"),
        (">a\nACGT\n>a\nACGT\n", {}, 'x.fa: several contigs are named "a"'),
        (">a\nACGT\n", {"translation_table": 7}, "translation_table must be one of"),
        (">a\nACGT\n", {"translation_table": 4}, "x.fa: translation_table is for a model that is trained"),
    ],
)
def test_what_cannot_be_called_is_refused(tmp_path, text, options, message):
    (tmp_path / "x.fa").write_text(text)
    with pytest.raises(gpubio.GpubioError, match=message):
        gpubio.call_genes(tmp_path / "x.fa", **options)


@pytest.mark.parametrize("max_overlap", [0, 0.25, 0.6, 1])
def test_overlaps_are_resolved_as_by_sets_of_residues(max_overlap):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"sequence": rng.choice(list("abcdefgh"), 150), "ali_from": rng.integers(1, 90, 150)})
    table = table.assign(ali_to=table.ali_from + rng.integers(0, 20, 150), score=rng.permutation(150))
    kept = []
    for row in table.sort_values("score", ascending=False).itertuples():
        own = set(range(row.ali_from, row.ali_to + 1))
        rivals = [other for name, _, other in kept if name == row.sequence]
        if not any(len(own & other) > max_overlap * min(len(own), len(other)) for other in rivals):
            kept.append((row.sequence, row.score, own))
    assert sorted(gpubio.resolve_overlaps(table, max_overlap).score) == sorted(score for _, score, _ in kept)
    assert gpubio.best_hits(table).score.tolist() == table.groupby("sequence").score.max().tolist()


@pytest.fixture
def inputs(tmp_path, monkeypatch):
    """Two profiles, and a poorer copy of the first under a name that GFF3 must escape."""
    monkeypatch.chdir(tmp_path)
    part = {"a": samples.REAL[0].consensus.upper()[20:120]}
    rival = gpubio.hmmbuild(part, name="part;of=it", alphabet="protein").compute()[0]
    samples.write_profiles(tmp_path / "p.hmm", [rival, *samples.REAL[:2]])
    samples.write_fasta(tmp_path / "c.fna", contigs := contigs_with_domains(samples.REAL[:2]))
    return contigs


def test_contigs_give_domains_at_the_bases_that_encode_them(cli, inputs):
    outputs = "-o best.csv --domains d.tsv --fasta h.faa --gff a.gff3"
    status, _, said = cli("annotate", "p.hmm", "c.fna", *outputs.split())
    assert status == 0, said
    best, domains = pd.read_csv("best.csv"), pd.read_csv("d.tsv", sep="\t")
    proteins = {record.id: record.seq for record in SeqIO.parse("h.faa", "fasta")}
    assert best.strand.tolist() == ["+", "-"] and list(proteins) == best.sequence.tolist()
    assert domains.profile.tolist() == [hmm.name for hmm in samples.REAL[:2]] * 2

    rows = [line.split("\t") for line in Path("a.gff3").read_text().splitlines()[1:]]
    assert [row[2] for row in rows] == ["CDS", "protein_match", "protein_match"] * 2
    matches = iter(domains.itertuples())
    for contig, _, kind, start, end, _, strand, _, listed in rows:
        tags, bases = dict(tag.split("=") for tag in listed.split(";")), Seq(inputs[contig][int(start) - 1 : int(end)])
        residues = (bases if strand == "+" else bases.reverse_complement()).translate()
        if kind == "CDS":
            assert residues[1:] == proteins[tags["ID"]][1:] + "*"
        else:
            domain = next(matches)
            assert residues == proteins[tags["Parent"]][domain.ali_from - 1 : domain.ali_to]
            assert (domain.start, domain.end, domain.profile) == (int(start), int(end), tags["Name"])


def test_proteins_without_a_location_are_annotated_in_residues(inputs):
    annotation = gpubio.annotate("p.hmm", {"x y": samples.REAL[0].consensus}, max_overlap=1).compute()
    annotation.write(gff="a.gff3")
    rows = [line.split("\t") for line in Path("a.gff3").read_text().splitlines()[1:]]
    assert [(row[0], int(row[3]), row[6]) for row in rows] == [("x", at, ".") for at in annotation.domains.ali_from]
    assert unquote(dict(tag.split("=") for tag in rows[1][8].split(";"))["Name"]) == "part;of=it"
    assert annotation.best.profile.tolist() == [samples.REAL[0].name] and "contig" not in annotation.best


def test_lazy_inputs_give_what_computed_ones_do(inputs):
    expected, contigs = gpubio.annotate("p.hmm", inputs).compute(), dask.delayed(inputs)
    for sequences in (contigs, gpubio.call_genes(contigs)):
        assert gpubio.annotate("p.hmm", sequences).compute().domains.equals(expected.domains)
    search = gpubio.hmmsearch("p.hmm", gpubio.call_genes(inputs), E=0.01, domE=0.01)
    best, domains = dask.compute(gpubio.best_hits(search.hits), gpubio.resolve_overlaps(search.domains))
    assert best.equals(expected.best[best.columns]) and domains.equals(expected.domains[domains.columns])


def test_namesakes_in_different_files_are_chosen_among_separately():
    rows = {"source": [*"bab"], "sequence": "x", "score": [1.0, 2.0, 3.0], "ali_from": 1, "ali_to": 9}
    for choose in (gpubio.best_hits, gpubio.resolve_overlaps):
        assert choose(pd.DataFrame(rows))[["source", "score"]].to_numpy().tolist() == [["a", 2], ["b", 3]]


def test_no_hits_and_bad_input(cli, inputs):
    Path("none.faa").write_text(">a\nMKVLEEFP\n")
    status, table, _ = cli("annotate", "p.hmm", "none.faa")
    assert status == 0 and table.count("\n") == 1
    Path("short.fna").write_text(">a\nACGTACGTACGTACGTACGTAAAC\n")
    assert cli("annotate", "p.hmm", "short.fna", "--gff", "-")[:2] == (0, "##gff-version 3\n")
    Path("twice.faa").write_text(">a\nMKVLEEFP\n>a\nMKVLEEFP\n")
    assert 'twice.faa: several proteins are named "a"' in cli("annotate", "p.hmm", "twice.faa").err
    for flag, name in (("--domains", "d.gff3"), ("--fasta", "h.gff3"), ("--gff", "a.gbk")):
        assert f"{name}: cannot be written as" in cli("annotate", "p.hmm", "none.faa", flag, name).err
