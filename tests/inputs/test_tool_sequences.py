"""Sequences and alignments with the marks and layouts of the programs that write them."""

import logging

import pytest

import gpubio
from gpubio.io.files.source import Source
from gpubio.io.sequences import interleaved
from gpubio.io.sequences.records import read_records
from tests.inputs import formats

DNA = {"alder": "ATGTGTATCGCTTAAGGGTTAAGT", "birch": "ATGTCAATCG--TAAGGGTTNAGT", "elm": "ATGTGAATCGTTTAAGGGATAAGT"}
DOTTED = {"alder": DNA["alder"], "birch": "....CA....--........?...", "elm": ".....A....T.......A....."}
PROTEINS = {"alder": "MFVTWSMDKCGQDKADKDYIDKER", "birch": "MAVIWIIMRRGQDCAMKEYITKER", "elm": "MWLTKRMQKCDQHDNHKCYMHKEQ"}


def dotted(rows):
    first = next(iter(rows.values()))
    return {
        name: "".join("." if a == b and row is not first else a for a, b in zip(row, first, strict=True))
        for name, row in rows.items()
    }


def lines(rows, line):
    return "".join(line.format(name, row) for name, row in rows.items())


def spaced(rows, words):
    return {f"{name} {words}": row for name, row in rows.items()}


def nexus(matrix, form="datatype=dna", before=""):
    return f"#NEXUS\n{before}begin data; dimensions ntax=3 nchar=24; format {form};\nmatrix\n{matrix};\nend;\n"


MEGA = "#MEGA\n!Title three trees;\n!Format\n   DataType=Nucleotide\n"
MEGA += "   NSeqs=3 NSites=24\n   Identical=. Missing=? Indel=-;\n\n"
MORPHOLOGY = "begin characters; dimensions ntax=1 nchar=2; format datatype=standard; matrix a 01; end;\n"
ALIGNMENTS = {
    "MEGA, interleaved": (MEGA + "!Domain=Data;\n" + formats.blocks(DOTTED, "#{}  ".format), DNA),
    "MEGA, with groups and numbers": (MEGA + lines(DOTTED, "#{}_{{trees}}\n{} [24]\n") + "!Label a_b;\n", DNA),
    "MEGA, with no-break spaces": (MEGA + lines(DNA, "#{}\xa0{}\n"), DNA),
    "MEGA 1": ('#mega\nTITLE: three trees\n"a comment"\n' + lines(dotted(PROTEINS), "#{} {}\n"), PROTEINS),
    "MEGA, with blanks in names": ("#mega\n" + lines(PROTEINS, "#{} tree\n{}\n"), spaced(PROTEINS, "tree")),
    "PAML's names": ("3 24\n" + lines(DNA, "{} of the wood  {}\n"), spaced(DNA, "of the wood")),
    "dots for PAML": (formats.phylip(dotted(PROTEINS)), PROTEINS),
    "dots from BioEdit": (formats.fasta(DOTTED), DNA),
    "dots as gaps": (formats.fasta(DNA).replace("-", "."), DNA),
    "vcf2phylip": (formats.fasta(DNA).replace("-", "*"), DNA),
    "vcf2phylip's PHYLIP": (formats.phylip(DNA).replace("-", "*"), DNA),
    "MACSE's bases": (formats.fasta(DNA).replace("-", "!"), DNA),
    "MACSE's amino acids": (
        formats.fasta(PROTEINS).replace("W", "!"),
        {n: r.replace("W", "X") for n, r in PROTEINS.items()},
    ),
    "A3M": ("#24\t1\n" + formats.fasta(PROTEINS).replace("AVI", "AVgsI"), PROTEINS),
    "BEASTGen": (nexus(lines(DNA, '"{}" {}\n')), DNA),
    "PAUP's equate": (nexus(lines(DNA, "{} {}\n").replace("N", "$"), 'datatype=dna equate="$={ACGT} U=T"'), DNA),
    "Mesquite, with morphology": (nexus(lines(DNA, "{} {}\n"), before=MORPHOLOGY), DNA),
    "amino acids by that name": (nexus(lines(PROTEINS, "{} {}\n"), "datatype=aminoacid"), PROTEINS),
}


@pytest.mark.parametrize("tool", ALIGNMENTS)
def test_alignments(file, tool):
    text, rows = ALIGNMENTS[tool]
    assert formats.read_alignment(file(text)) == rows


STOPS = {"a": "MFVTWSMDKCGQ*DKAPKDKI*QKE", "b": "MFVTTSMDYCGQDCPEL*"}
SEQUENCES = {
    "gffread": (formats.fasta(STOPS).replace("*", "."), STOPS),
    "gffread, equally long": (">a\nMEFLIKQ.\n>b\nMEFLIKW.\n", {"a": "MEFLIKQ*", "b": "MEFLIKW*"}),
    "missing amino acids": (">a\nMEF?LI!Q\n", {"a": "MEFXLIXQ"}),
    "missing bases": (">a\nACG?T\n", {"a": "ACGNT"}),
    "dots for the first row": (formats.fasta(dotted(PROTEINS)), PROTEINS),
    "ColabFold": ("#24\t1\n" + formats.fasta(PROTEINS), PROTEINS),
    "HH-suite": (">ss_pred PSIPRED\nCCHHHEE\n>ss_conf\n9876543\n" + formats.fasta(PROTEINS), PROTEINS),
    "Pearson's comments": (";made in 1988\n" + formats.fasta(PROTEINS), PROTEINS),
    "PIR without stars": (lines(PROTEINS, ">P1;{}\nlysozyme\n{}\n"), PROTEINS),
    "PIR with annotation": (lines(PROTEINS, ">P1;{}\nlysozyme - tree\n{}*\nC;Species: Alnus\n"), PROTEINS),
    "PIR for MODELLER": ("C; by hand\n" + lines(PROTEINS, ">P1;{0}\nstructureX:{0}:1:A:24:A::::\n{1}*\n"), PROTEINS),
    "FASTA that looks like PIR": (
        ">P1;size=9\nMEFLIK\nMEF\n>P2;size=4\nMEF\n",
        {"P1;size=9": "MEFLIKMEF", "P2;size=4": "MEF"},
    ),
}


@pytest.mark.parametrize("tool", SEQUENCES)
def test_unaligned_sequences(file, caplog, tool):
    text, rows = SEQUENCES[tool]
    assert formats.read_sequences(file(text)) == rows
    assert not [record for record in caplog.records if record.levelno >= logging.WARNING]


@pytest.mark.parametrize(
    "rows", [["MEF.LIKQ", "MEFWLI.Q"], ["MEF.LI-KQ", "MEFL"], ["MEF....LIKQMEFLIKQMEFLIKQ"], ["ACG.TACGT"]]
)
def test_dots_that_are_gaps_are_no_stops(file, rows):
    found = formats.read_sequences(file(formats.fasta(dict(enumerate(rows)))))
    assert list(found.values()) == [row.replace(".", "").replace("-", "") for row in rows]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (MEGA + lines(DNA, "#{} {}\n")[:-5], 'line 10: "elm" has 20 sites, but "alder" has 24'),
        (MEGA + "#alder ACGT\n", "its Format promises 3 sequences, but there are 1"),
        (MEGA + "ACGT\n", 'line 8: expected "#" and a name'),
        (lines(PROTEINS, ">P1;{}\nlysozyme\n{}*\n")[:-5], 'line 7: .* PIR .* a closing "\\*"'),
        ("#mega\n!Format DataType=Distance;\n#a\n#b\n0.5\n", "looks like a distance matrix"),
    ],
)
def test_damage_is_named(file, text, message):
    with pytest.raises(gpubio.InputError, match=message):
        gpubio.read_sequences(file(text))


@pytest.mark.parametrize(
    "text",
    [
        formats.uniprot({"a": "MKV"}),
        formats.genbank({"a": "MKV"}).replace("COMMENT", "VERSION     P12345  GI:1\nCOMMENT"),
        "# STOCKHOLM 1.0\n#=GS a AC P12345\na MKV\n//\n",
    ],
)
def test_accessions(file, text):
    with Source(file(text)) as source:
        assert [record.accession for record in read_records(source)] == [b"P12345"]


@pytest.mark.parametrize("write", [formats.phylip, formats.clustal, formats.stockholm, formats.msf, formats.nexus])
def test_the_kernel_reads_later_blocks_as_python_does(file, monkeypatch, write):
    """Of a whole file, and with each of its lines lost, doubled, shortened or mistyped."""

    def outcome(text, least):
        monkeypatch.setattr(interleaved, "LEAST_BYTES", least)
        try:
            with Source(file(text)) as source:
                return [(record.name(), record.body, record.line) for record in read_records(source)]
        except gpubio.InputError as error:
            return "refused" if write is formats.nexus else str(error)  # whose joined rows are named by one line

    rows = {name: row * 3 for name, row in DNA.items()}
    text, skipped = (
        write(rows).replace("\nelm", "\n#=GR birch SS ...\nelm" if write is formats.stockholm else "\nelm"),
        [],
    )
    monkeypatch.setattr(
        interleaved, "Blocks", lambda *fields, new=interleaved.Blocks: skipped.append(fields[0].size) or new(*fields)
    )
    assert [row for _, row, _ in outcome(text, 0)] == [row.encode() for row in rows.values()] and any(skipped)
    monkeypatch.setattr("gpubio.io.files.source.BLOCK_BYTES", 50)
    parts = (text if write is formats.msf else 2 * text).splitlines(keepends=True)
    for at, line in enumerate(parts):
        for changed in ("", line, 2 * line, line[:-2] + "\n", line[:-2] + "%\n"):
            mangled = "".join([*parts[:at], changed, *parts[at + 1 :]])
            assert outcome(mangled, 0) == outcome(mangled, 1 << 30), mangled
