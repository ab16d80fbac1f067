"""VCF, masks, snp-dists' options, clusters and spanning trees, against plain counting and SciPy."""

from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gpubio
from tests.phylo.samples import fasta, matrix, related

GENOME = {"chr": "ACGTACGTAC", "plasmid": "GGCC"}
HEADER = "##fileformat=VCFv4.2\n##contig=<ID=chr,length=10>\n##contig=<ID=plasmid,length=4>\n"
SAMPLES = "#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT a b c\n"
RECORDS = """\
chr 1 . A G,T . PASS . GT:DP 0:9 1:9 2:9
chr 2 . C T . . . GT 0/1 1|1 ./.
chr 3 . GTA G . PASS . GT 0 1 0
chr 4 . T C,* . PASS . GT 1 2 0
chr 6 . CG TA . PASS . GT 0 0 1
chr 8 . T A . LowQual . GT 1 0 0
chr 9 . A ATT . PASS . GT 1 0 0
plasmid 2 . G A . PASS . GT 1 0 0
plasmid 2 . G C . PASS . GT 0 1 .
"""
ROWS = {"a": "AYGCACGNAC" "GACC", "b": "GTGNNCGTAC" "GCCC", "c": "TNGTATATAC" "GNCC"}  # fmt: skip
VARYING = [0, 1, 3, 5, 6, 7, 11]


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fasta(Path("genome.fa"), GENOME)
    fasta(Path("rows.fa"), ROWS)
    vcf(RECORDS)


def vcf(records, header=HEADER + SAMPLES):
    Path("in.vcf").write_text((header + records).replace(" ", "\t"))


def rows(source, **options):
    return dict(gpubio.alignment(source, **options).items())


def test_a_vcf_gives_whole_genomes_or_its_variant_sites(cli):
    assert rows("in.vcf", reference="genome.fa") == ROWS
    assert rows("in.vcf") == {name: "".join(row[site] for site in VARYING) for name, row in ROWS.items()}
    assert cli("dnadist", "in.vcf", "--model", "snp").out == cli("dnadist", "rows.fa", "--model", "snp").out
    assert (
        cli("tree", "in.vcf", "--reference", "genome.fa", "--model", "p").out
        == cli("tree", "rows.fa", "--model", "p").out
    )


def test_a_vcf_of_many_samples_gives_the_distances_of_its_alignment():
    sequences = related(300, 60, unknown=0, partial=0)
    reference, records = sequences["s0"], []
    for site, usual in enumerate(reference):
        alleles = [usual, *sorted(set("ACGT") - {usual})]
        calls = " ".join(str(alleles.index(row[site])) for row in sequences.values())
        records.append(f"x {site + 1} . {usual} {','.join(alleles[1:])} . . . GT {calls}\n")
    vcf("".join(records), f"##fileformat=VCFv4.3\n{SAMPLES[:-6]}{' '.join(sequences)}\n")
    np.testing.assert_array_equal(gpubio.distance("in.vcf").distance, matrix(sequences))


@pytest.mark.parametrize(
    ("records", "message"),
    [
        ("chr 2 . A T . . . GT 0 1 1", r"line 5: REF has A at position 2, but genome.fa has C. .* another reference"),
        ("NC_1 2 . C T . . . GT 0 1 1", r'line 5: "NC_1" is not a contig of genome.fa, which has "chr", "plasmid"'),
        ("chr 11 . C T . . . GT 0 1 1", 'line 5: position 11 is past the 10 of "chr"'),
        ("##contig=<ID=chr,length=12>", 'line 5: "chr" has 12 sites, but 10 in genome.fa'),
        ("chr 2 . C T . . . GT 0 1", "line 5: the record has 2 samples, but the #CHROM line has 3"),
        ("chr 2 . C T . . . GT 0 1 1 1", "line 5: the record has 4 samples"),
        ("chr 2 . C T . . . GT 0 2:7 1", "line 5: \"b\" has the genotype '2', of 2 alleles"),
        ("chr 2 . C T . . . GT 0 1 1/", "line 5: \"c\" has the genotype '1/'"),
        ("chr 2 . C T . . . DP 0 1 1", "line 5: FORMAT does not start with GT"),
        ("chr two . C T . . . GT 0 1 1", "line 5: expected a contig, a position"),
        ("chr 2 . C <NON_REF> . . END=9 GT 0 . 0", "line 5: the record is a block of a gVCF"),
        (SAMPLES, "line 5: a second VCF starts here"),
    ],
)
def test_a_bad_vcf_is_refused_by_place_and_cause(records, message):
    vcf(records + "\n")
    with pytest.raises(gpubio.InputError, match=f"in.vcf, {message}"):
        gpubio.alignment("in.vcf", reference="genome.fa")


def test_variant_sites_are_compared_only_with_the_same_sites():
    first = gpubio.alignment("in.vcf", store="first.zarr")
    vcf(RECORDS.replace("plasmid 2", "plasmid 1"), HEADER + SAMPLES.replace("a b c", "d e f"))
    for join in (lambda: gpubio.distance("in.vcf", against=first), lambda: gpubio.alignment(["first.zarr", "in.vcf"])):
        with pytest.raises(gpubio.InputError, match="Give the reference"):
            join()
    assert len(gpubio.alignment(["rows.fa", "in.vcf"], reference="genome.fa")) == 6


def test_a_mask_makes_its_ranges_unknown(cli):
    Path("mask.bed").write_text("track name=repeats\n# note\nchr\t1\t4\tPE_PGRS\nchr 6 6\nplasmid\t1\t2\n")
    masked = {name: f"{row[0]}NNN{row[4:11]}N{row[12:]}" for name, row in ROWS.items()}
    gpubio.alignment("rows.fa", store="rows.zarr")
    for source in ("rows.fa", "rows.zarr", "in.vcf", ROWS):
        assert rows(source, mask="mask.bed", reference="genome.fa") == masked
    assert rows("in.vcf", mask="mask.bed") == {x: "".join(row[site] for site in VARYING) for x, row in masked.items()}
    expected = cli("dnadist", fasta(Path("masked.fa"), masked), "--model", "snp").out
    assert cli("dnadist", "in.vcf", "--mask", "mask.bed", "--model", "snp").out == expected
    Path("mask.bed").write_text("any\t1\t3\n")
    assert rows({"p": "MKLEF"}, mask="mask.bed") == {"p": "MXXEF"}


@pytest.mark.parametrize(
    ("source", "bed", "message"),
    [
        ("rows.fa", "chr 0 3\nchr 5 15", "mask.bed, line 2: the range ends at 15, but the alignment has 14 sites"),
        ("rows.fa", "chr 0 3\nplasmid 0 1", 'line 2: "plasmid" is a second contig, after "chr". Give the reference'),
        ("in.vcf", "plasmid 0 5", 'line 1: the range ends at 5, but "plasmid" in in.vcf has 4 sites'),
        ("in.vcf", "Chromosome 0 5", 'line 1: "Chromosome" is not a contig of in.vcf'),
        ("rows.fa", "chr 4 2", "line 1: the range starts at 4, after its end at 2"),
        ("rows.fa", "chr:1-5", "line 1: expected BED"),
    ],
)
def test_a_bad_mask_is_refused_by_place_and_cause(cli, source, bed, message):
    Path("mask.bed").write_text(bed)
    outcome = cli("dnadist", source, "--mask", "mask.bed")
    assert (outcome.status, outcome.out) == (1, "")
    assert message in outcome.err


def test_all_letters_and_molten_output_equal_plain_counting(cli):
    sequences = {name: f"AAA{row}" for name, row in related(20, 90).items()}
    source, pairs = fasta(Path("in.fa"), sequences), list(product(sequences.items(), repeat=2))
    for flags, counts in ((["-a"], lambda x, y: True), (["--model", "snp"], lambda x, y: {x, y} <= set("ACGT"))):
        lines = [
            f"{a}\t{b}\t{sum(x != y and counts(x, y) for x, y in zip(s, t, strict=True))}" for (a, s), (b, t) in pairs
        ]
        assert cli("dnadist", source, "-m", *flags).out.splitlines() == lines
    assert gpubio.distance({"a": "AC-", "b": "AC-"}, model="snp-all").distance.values.tolist() == [[0, 0], [0, 0]]
    assert float(gpubio.distance({"a": "MEF-X", "b": "MEFLB"}, model="snp-all").distance[0, 1]) == 2


def kruskal(values):
    group, links = list(range(len(values))), []
    a, b = np.triu_indices(len(values), 1)
    for pair in np.lexsort((b, a, values[a, b])).tolist():
        if (one := group[a[pair]]) != (other := group[b[pair]]):
            group = [one if x == other else x for x in group]
            links.append([f"s{a[pair]}", f"s{b[pair]}", values[a[pair], b[pair]]])
    return links


@pytest.fixture(scope="module")
def cases():
    sequences = related(600, 200, change=0.02, unknown=0.01)  # two tiles a side, and many ties
    return sequences, matrix(sequences, "snp")


def test_the_spanning_tree_is_kruskals_from_any_source(cases):
    sequences, values = cases
    expected, frame = kruskal(values), pd.DataFrame(values.astype(int), sequences, sequences)
    assert gpubio.spanning_tree(sequences, model="snp").compute().values.tolist() == expected
    assert gpubio.spanning_tree(frame, 3).compute().values.tolist() == [link for link in expected if link[2] <= 3]
    assert gpubio.spanning_tree(gpubio.close_pairs(frame, 12)).compute().values.tolist() == expected


def test_clusters_and_the_length_of_the_tree_equal_scipy(cases):
    graphs = pytest.importorskip("scipy.sparse.csgraph")
    sequences, values = cases
    found = gpubio.clusters(sequences, [0, 2, 5], model="snp").compute()
    for threshold, firsts in found.items():
        groups = graphs.connected_components(values <= threshold)[1]
        assert firsts.tolist() == [f"s{np.argmax(groups == group)}" for group in groups]
    assert 1 < found[5].nunique() < found[2].nunique() < found[0].nunique() < 600
    length = graphs.minimum_spanning_tree(values + 1).sum() - 599  # SciPy takes 0 for no link
    assert gpubio.spanning_tree(sequences, model="snp").compute().distance.sum() == length


def test_the_command_writes_clusters_and_the_tree_with_its_picture(cli):
    command = (
        "dnadist",
        fasta(Path("in.fa"), {"a": "AAAAA", "b": "AAACC", "c": "AACCC", "d": "-----"}),
        "--model",
        "snp",
    )
    outcome = cli(*command, "--clusters", "1,2")
    assert outcome.out == "sequence\t1\t2\na\ta\ta\nb\tb\ta\nc\tb\ta\nd\td\td\n"
    assert "3 pairs with no site to compare: left out" in outcome.err
    assert cli(*command, "--spanning-tree", "--max-distance", 1).out == "sequence_a\tsequence_b\tdistance\nb\tc\t1\n"
    for flags in (
        ["--clusters", 1, "--spanning-tree"],
        ["--picture", "x.png"],
        ["--clusters", 1, "-m"],
        ["--clusters=-1"],
        ["--clusters", 1, "-o", "both.svg", "--picture", "both.svg"],
    ):
        assert cli(*command, *flags).status == 2
    pytest.importorskip("matplotlib")
    assert cli(*command, "--clusters", 1, "-o", "out.csv", "--picture", "tree.svg").status == 0
    assert "3 sequences in 1 tree" in Path("tree.svg").read_text()


def test_the_picture_has_a_circle_for_each_genotype_and_no_crossing_links():
    pytest.importorskip("matplotlib")
    links = gpubio.spanning_tree(related(70, 200, change=0.01, unknown=0, partial=0), 3, model="snp").compute()
    lines, circles = gpubio.plot.spanning_tree(links, groups={"s0": "ward"}).axes[0].collections
    ends = np.array(lines.get_segments()) @ [1, 1j]
    assert len(ends) == (links.distance > 0).sum()
    assert len(circles.get_offsets()) == len({*links.sequence_a, *links.sequence_b}) - (links.distance == 0).sum()
    sides = ((ends[None] - ends[:, None, :1]) * np.diff(ends)[:, None].conj()).imag.prod(axis=2) < -1e-9
    assert not (sides & sides.T).any()
