"""Abundance tables as the common tools write them give the plain table, or advice that leads to it."""

import logging
import re
import shlex

import numpy as np
import pytest

import gpubio
from gpubio import InputError, UsageError
from gpubio.io.files.source import Source
from gpubio.io.tables.formats import open_table
from gpubio.io.tables.lengths import read_gene_lengths
from gpubio.io.tables.stream import Layout, as_genes
from gpubio_kernels.text.fields import squeeze_blanks

VALUES = np.array(
    [[34, 228, 125, 8], [52, 41, 174, 13], [25, 193, 82, 6], [250, 32, 124, 385], [426, 47, 2, 481], [69, 8, 36, 93]]
)
GENES, SAMPLES = [f"g{i}" for i in "abcdef"], ["liver", "gut", "skin", "lung"]
LENGTHS, WORDS = [1830, 5210, 2644, 900, 1200, 3333], ["kinase", "lyase", "porin", "pump", "toxin", "lectin"]
OTUS = [f"Otu00{i}" for i in range(6)]


def table(*columns, header=True, extra=(), separator="\t"):
    """Each column is a heading and its cells, or one cell for all rows."""
    size = len(columns[0][1])
    rows = zip(*([name, *([cells] * size if np.isscalar(cells) else cells)] for name, cells in columns), strict=True)
    return "".join(separator.join(map(str, row)) + "\n" for row in [*rows, *extra][not header :])


def each(*measures, first=("gene", GENES), before=(), **options):
    """`measures` are a heading's pattern, and what is made of a sample's values."""
    made = [(name.format(sample), make(VALUES[:, at])) for at, sample in enumerate(SAMPLES) for name, make in measures]
    return table(first, *before, *made, **options)


def plain(*before, after=(), **options):
    return table(*(before or [("gene", GENES)]), *zip(SAMPLES, VALUES.T, strict=True), *after, **options)


def by_sample(corner, names, *before, after=(), samples=SAMPLES):
    return table(*corner, ("Group" if corner else "", samples), *before, *zip(names, VALUES, strict=True), *after)


def nested(*rows):
    return plain(
        ("clade", [name for name in rows if not name.startswith("+")]),
        extra=[[name[1:], *VALUES.sum(0)] for name in rows if name.startswith("+")],
    )


def same(values):
    return values


def share(values):
    return values / 1000


def read(path, **options):
    with Source(path) as source:
        stream = as_genes(open_table(source, layout := Layout(**options)), layout)
        pieces = list(stream.pieces)
    lengths = [length for piece in pieces if piece.lengths is not None for length in piece.lengths]
    return [name for piece in pieces for name in piece.names], np.concatenate([p.values for p in pieces]), lengths


NAME, LENGTH, SPAN = ("gene", GENES), ("Length", LENGTHS), [("start", 0), ("end", LENGTHS)]
WITH_LENGTHS = {
    "CoverM": each(("{} Mean", same), ("{} Length", lambda _: LENGTHS), ("{} Covered Fraction", share)),
    "MetaBAT": each(("{}.bam", same), ("{}.bam-var", share), before=[("contigLen", LENGTHS), ("totalAvgDepth", 3.5)]),
    "CONCOCT": each(
        ("cov_mean_sample_{}", same), ("percentage_covered_sample_{}", share), before=[LENGTH, ("GC", 0.4)]
    ),
    "featureCounts": "# Program:featureCounts\n"
    + plain(("Geneid", GENES), ("Chr", "1;1"), ("Start", "5;90"), ("End", "50;99"), ("Strand", "+;+"), LENGTH),
    "kallisto, pasted": plain(("target_id", GENES), ("eff_length", 7.5), LENGTH),
    "a length in camel case": plain(NAME, ("ExonicLength", LENGTHS)),
    "lengths repeated by a join": plain(NAME, ("Length_x", LENGTHS), after=[("Length_y", LENGTHS)]),
    "measures in brackets": each(("{} [reads]", same), ("{} [length]", lambda _: LENGTHS)),
    "a length last": plain(after=[("Gene length (bp)", LENGTHS)]),
}
PLAIN = {
    "MetaBAT, with a suggestive name": each(("{}_reads", same), ("{}_reads-var", share)),
    "pandas' index": plain(("", range(6)), NAME, separator=","),
    "R's row numbers, filtered": plain(("", [3, 9, 12, 40, 41, 7]), ("locus", GENES), separator=","),
    "saved twice": plain(("", range(6)), ("Unnamed: 0", range(6)), NAME),
    "R's short header": plain(("", range(1, 7)), NAME)[1:],
    "a numbered column": plain(("No.", range(1, 7)), ("symbol", GENES)),
    "row numbers after the names": plain(NAME, ("X", range(1, 7))),
    "anvi'o": plain(("key", range(6)), ("contig", GENES), after=[("__parent__", "c_1")]),
    "names last": table(*zip(["s1", "s2", "s3", "s4"], VALUES.T, strict=True), NAME),
    "a second name": plain(("gene_id", GENES), ("gene_name", WORDS), ("Entrez_ID", LENGTHS)),
    "MetaPhlAn 3": "#mpa_v30\n"
    + plain(("clade_name", GENES), ("NCBI_tax_id", "2|1239"), extra=[["UNKNOWN", -1, 1, 2, 3, 4]]),
    "ranks": plain(after=[("Kingdom", "Bacteria"), ("Genus", WORDS), ("Species", "NA"), ("Confidence", 0.9)]),
    "row numbers and species": plain(("", range(6)), ("species", GENES), separator=","),
    "a rank that counts up": plain(NAME, ("Rank", range(1, 7))),
    "BioMart": plain(NAME, ("Gene start (bp)", LENGTHS), ("Gene end (bp)", LENGTHS), ("Gene % GC content", 41.5)),
    "extremes": plain(after=[("Max", VALUES.max(1)), ("Min", VALUES.min(1)), ("n_samples", 4)]),
    "totals, spelt otherwise": plain(extra=[["TotalReads", 9, 9, 9, 9], ["Unmapped_reads", 9, 9, 9, 9]]),
    "CoverM, through R": each(("{}.Relative.Abundance....", same), ("{}.Covered.Fraction", share)),
    "Cufflinks": each(
        ("{}_FPKM", same), ("{}_conf_lo", share), ("{}_status", lambda _: "OK"), before=[("tss_id", "-")]
    ),
    "remarks": plain(after=[("Remarks", "checked")]),
    "any text beside the names": plain(NAME, ("best hit", WORDS)),
    "mothur's counts": plain(("Representative_Sequence", GENES), ("total", VALUES.sum(1))),
    "a spreadsheet's sums": plain(
        after=[("Sum", VALUES.sum(1)), ("Mean", 1.5)], extra=[["Total", *VALUES.sum(0), 9, ""]]
    ),
    "DESeq2": plain(NAME, ("baseMean", 9.5), ("log2FoldChange", -1), ("padj", 0.1), after=[("wt_mean", 4)]),
    "HUMAnN": plain(("# Gene Family", GENES), extra=[["UNMAPPED", 9, 9, 9, 9]]),
    "htseq-count": plain(header=False, extra=[["__no_feature", 9, 8, 7, 6], ["__too_low_aQual", 0, 0, 0, 0]]),
    "STAR": plain(extra=[["N_noFeature", 9, 8, 7, 6]]),
    "CoverM's unmapped": each(("{} Mean", same), extra=[["unmapped", "NA", "NA", "NA", "NA"]]),
    "idxstats": plain(extra=[["*", 0, 0, 0, 0]]),
    "idxstats, pasted": each(("{}_mapped", same), ("{}_unmapped", share)),
    "multicov": plain(("", ["chr1"] * 6), *SPAN, NAME, ("", 0), ("", "+"), header=False),
    "bedcov": plain(("", ["chr1"] * 6), *SPAN, NAME, header=False),
    "a headed BED": plain(("#chrom", ["chr1"] * 6), ("chromStart", 0), ("chromEnd", LENGTHS), ("name", GENES)),
    "quoted, with blanks": re.sub(r"([a-z]+)", r'"\1"', plain(("", range(6)), NAME, separator=" ")[1:]),
}


@pytest.mark.parametrize("tool", [*WITH_LENGTHS, *PLAIN])
def test_columns_and_rows_that_are_no_samples_or_genes(file, caplog, tool):
    names, values, lengths = read(file((WITH_LENGTHS | PLAIN)[tool]))
    assert (names, values.tolist(), lengths) == (GENES, VALUES.tolist(), LENGTHS * (tool in WITH_LENGTHS))
    assert not [record for record in caplog.records if record.levelno >= logging.WARNING]


@pytest.mark.parametrize(
    "samples",
    [
        ["total", "polysome", "cytosol", "nucleus"],
        ["GC", "naive", "memory", "plasma"],
        ["neg", "pos", "start", "all"],
        ["a_pre", "a_post", "b_pre", "b_post"],
        ["a_counts", "b_counts", "c_counts", "d_counts"],
        ["Glen", "Allen", "X", "N"],
        ["Max", "Min", "BP", "KB"],
        ["K00001", "K00002", "K00003", "K00004"],
        ["count", "count.1", "count.2", "count.3"],
        ["a", "a_norm", "b", "b_norm"],
    ],
)
def test_samples_with_suggestive_names_stay(file, samples):
    assert read(file(table(NAME, *zip(samples, VALUES.T, strict=True))))[1].tolist() == VALUES.tolist()


@pytest.mark.parametrize("said", [None, True])
@pytest.mark.parametrize(
    ("text", "names"),
    [
        (by_sample([("label", [0.03] * 4)], OTUS, ("numOtus", 6)), OTUS),
        (by_sample([("label", ["ASV"] * 4)], GENES, ("numOtus", 6), samples=[1, 2, 3, 4]), GENES),
        (by_sample([], DADA2 := [f"{'ACGT' * 12}{'A' * i}" for i in range(6)]), DADA2),
        (by_sample([], OTUS, ("age", 30), after=[("site", WORDS[:4]), ("ph value", 7)]), OTUS),
        ("sample" + by_sample([], GENES, after=[("Total", 9)], samples=["S1", "S2", "S3", "S4"]), GENES),
        ("sample_id" + by_sample([], GENES, ("group", "case"), ("age", 30)), GENES),
        (by_sample([("label", ["asv"] * 4)], GENES, ("numASVs", 6)), GENES),
    ],
    ids=["mothur", "mothur with any names", "DADA2", "metadata", "named samples", "metadata first", "ASVs"],
)
def test_samples_in_rows(file, text, names, said):
    found, values, _ = read(file(text), samples_in_rows=said)
    assert (found, values.tolist()) == (names, VALUES.tolist())


def test_the_user_has_the_last_word(file):
    assert read(file(by_sample([], OTUS)), samples_in_rows=False)[0] == SAMPLES
    names, values, _ = read(file(plain(NAME, LENGTH, extra=[["UNMAPPED", *range(5)]])), keep="Length,UNMAPPED")
    assert (names[-1], values[:6, 0].tolist()) == ("UNMAPPED", LENGTHS)
    assert read(file(each(("{}_a", share), ("{}_b", same))), measure="b")[1].tolist() == VALUES.tolist()
    assert read(file(each(("{}_a", share), ("{}_b", same))), skip_columns="*_a")[1].tolist() == VALUES.tolist()
    with pytest.raises(UsageError, match="no measure 'tpm'"):
        read(file(plain()), measure="tpm")
    with pytest.raises(UsageError, match="level must be"):
        Layout(level="tribe")


SPECIES = [f"k__Bacteria|g__A|s__{name}" for name in GENES]
ADVISED = {
    "Bracken": each(("{}_num", same), ("{}_frac", share), before=[("taxonomy_id", LENGTHS), ("taxonomy_lvl", "S")]),
    "CoverM": each(("{} Read Count", same), ("{} Relative Abundance (%)", share), ("{} Variance", share)),
    "tximport": each(("counts.{}", same), ("abundance.{}", share), ("length.{}", share)),
    "salmon, pasted": each(("NumReads", same), ("TPM", share), ("EffectiveLength", share)),
    "MetaPhlAn": nested("+k__Bacteria", "+k__Bacteria|g__A", *SPECIES),
    "percentages": each(("{}", same), ("{} (%)", share)),
    "MaxQuant": each(("Intensity {}", same), ("LFQ intensity {}", share)),
    "an unknown second unit": each(("{}_hits", same), ("{}_scaled", share)),
    "an unknown length": each(("{}_hits", same), ("{}_extent", lambda _: LENGTHS)),
    "a sum by another name": plain(after=[("pool", VALUES.sum(1))]),
    "a total of more samples": plain(after=[("total", 2 * VALUES.sum(1))]),
    "numbers first and names last": table(("probe", [9, 4, 77, 12, 5, 30]), *zip(SAMPLES, VALUES.T, strict=True), NAME),
    "some ID": plain(NAME, ("cluster_id", LENGTHS)),
    "row numbers without a header": plain(NAME, ("", range(6)), header=False),
    "BED without names": plain(NAME, *SPAN, header=False),
    "text among the samples": table(
        NAME, *(counts := [*zip(SAMPLES, VALUES.T, strict=True)])[:2], ("hit", WORDS), *counts[2:]
    ),
}


@pytest.mark.parametrize("tool", ADVISED)
def test_the_first_advice_leads_to_the_plain_table(file, tool):
    with pytest.raises(InputError) as caught:
        read(path := file(ADVISED[tool]))
    option, value = re.search(r"--([a-z-]+) ('[^']+'|[\w,-]*\w)", str(caught.value)).groups()
    assert read(path, **{option.replace("-", "_"): shlex.split(value)[0]})[1].tolist() == VALUES.tolist()


def test_keeping_all_reads_every_measure(file):
    assert read(file(ADVISED["tximport"]), keep="*")[1].shape == (6, 12)


def test_stratified_genes(file, caplog):
    strata = [
        [f"{name}|{taxon}", 1, 2, 3, 4] for name in ("UNINTEGRATED", "ga") for taxon in ("g__A.s__A_b", "unclassified")
    ]
    path = file(plain(extra=[["UNINTEGRATED", 9, 9, 9, 9], *strata]))
    assert read(path)[0] == GENES and "--level 2" in caplog.text
    assert read(path, level="2")[0] == ["ga|g__A.s__A_b", "ga|unclassified"]
    assert len(read(path, level="all")[0]) == 8
    with pytest.raises(InputError, match='no row is at the level "phylum"'):
        read(path, level="phylum")


def test_names_that_only_look_nested_stay(file):
    for names in (["a", "a;b", "a;b;c", "a;d", "e", "e;f"], [f"gi|{i}|ref" for i in range(6)]):
        assert read(file(plain(("id", names))))[0] == names


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            table(NAME, ("transcript_id(s)", WORDS), LENGTH, ("expected_count", 5), ("TPM", 2), ("FPKM", 1)),
            '"expected_count", "TPM", "FPKM" are measures of one sample',
        ),
        ("N_unmapped\t7\t7\t7\nN_multimapping\t2\t2\t2\nga\t9\t1\t8\n", "STAR's counts of one sample"),
        (" 10.00\t9\t9\tU\t0\tunclassified\n 90.00\t81\t0\tR\t1\troot\n", "Kraken's report"),
        ("c1\t900\t7\t1\nc2\t800\t5\t0\n*\t0\t0\t12\n", "idxstats of one sample"),
        (table(("gene", GENES * 2), ("sample", ["a"] * 6 + ["b"] * 6), ("x", 1), ("y", 2), ("z", 3)), "Pivot"),
        (by_sample([], GENES, samples=["S1", "S2", "S3", "S4"]), "named like samples.* --samples-in-rows"),
        (plain().replace("\n", "\ndiet\ta\ta\tb\tb\n", 1), "Nor is any other in the row"),
        (plain(("taxlevel", [0, 1, 1, 2, 2, 2]), ("taxon", GENES)), "has the ranks 0, 1, 2"),
        (by_sample([("label", [0.03, 0.03, 0.05, 0.05])], OTUS, ("numOtus", 6)), "labels 0.03, 0.05"),
        (
            plain().replace("385", "n.d."),
            r'line 5 .*"n\.d\." is not a number\. Correct the cell.* NA, and use --missing',
        ),
    ],
    ids=[
        "RSEM",
        "STAR",
        "Kraken",
        "idxstats",
        "long",
        "transposed",
        "two headers",
        "mothur's summary",
        "mothur's labels",
        "one odd cell",
    ],
)
def test_what_is_no_table_of_samples_is_named(file, text, message):
    with pytest.raises(InputError, match=message):
        read(file(text))


def test_positions_without_a_header_are_no_samples(file):
    for before in ([("", range(1, 7))], [("", range(0, 600, 100)), ("", range(100, 700, 100))]):
        assert read(file(plain(("", ["chr1"] * 6), *before, header=False)))[1].tolist() == VALUES.tolist()


def test_blanks_are_squeezed_as_python_does():
    text = bytes(np.random.default_rng(0).choice(list(b" \t\v\f\nab"), 2000).tolist()) + b"\n"
    assert squeeze_blanks(text) == b"\n".join(b" ".join(line.split()) for line in text.split(b"\n"))


def test_gene_lengths_in_any_column(file):
    for columns in (
        [LENGTH, ("group", "core"), NAME],
        [("", range(6)), NAME, LENGTH],
        [NAME, ("eff_length", 7), LENGTH],
    ):
        assert read_gene_lengths(file(table(*columns))) == dict(zip(GENES, LENGTHS, strict=True))


@pytest.mark.parametrize("tool", ["CoverM", "MetaPhlAn", "some ID"])
def test_the_advice_works_as_it_is_typed(cli, file, tmp_path, tool):
    command = ["ingest", file(ADVISED[tool]), tmp_path / "t.zarr"]
    advice = re.search(r"--[a-z-]+ ('[^']+'|[\w,-]*\w)", cli(*command).err)[0]
    assert cli(*command, *shlex.split(advice)).status == 0
    assert gpubio.read_table(tmp_path / "t.zarr").to_pandas().values.tolist() == VALUES.tolist()
