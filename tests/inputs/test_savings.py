"""Files as people save them give the clean file's result, or a message that names the cause."""

import bz2
import gzip
import io
import lzma
import re
import subprocess
import sys
import tarfile
import zipfile

import numpy as np
import pytest
from Bio import SeqIO

import gpubio
from gpubio import InputError
from gpubio.alphabet import guess_alphabet
from gpubio.io.files.source import Source
from gpubio.io.kinds import kind_of
from gpubio.search import examples
from tests.inputs import formats
from tests.inputs.formats import ALIGNED, COUNTS, DISTANCES, DNA, ENCODINGS, LAYOUTS, PACKINGS, PROTEINS, TEXTS

SAVINGS = {
    **{name: lambda text, layout=layout: layout(text).encode() for name, layout in LAYOUTS.items()},
    **ENCODINGS,
    **{name: lambda text, pack=pack: pack(text.encode()) for name, pack in PACKINGS.items()},
}


@pytest.mark.parametrize("form", TEXTS)
def test_every_format_in_every_way_of_saving(file, form):
    read, text, value = TEXTS[form]
    assert [name for name, save in SAVINGS.items() if read(file(save(text))) != value] == []


@pytest.mark.parametrize(("form", "write"), (ALIGNED | formats.UNALIGNED).items())
def test_lower_case_spaces_and_indentation(file, form, write):
    text = write({name: row.lower() for name, row in PROTEINS.items()})
    assert formats.read_sequences(file(text)) == PROTEINS
    if form in ("FASTA", "Clustal", "Stockholm", "MSF", "PHYLIP relaxed"):
        spaced = re.sub(r"([a-z]{10})([a-z]{10})\n", "\\1 \\2\xa020\n", text)
        assert formats.read_sequences(file(re.sub("(?m)^", "  ", spaced))) == PROTEINS


def test_missing_data_in_an_alignment_is_an_unknown_letter(file):
    assert formats.read_sequences(file(formats.nexus({"a": "AC?-T"}))) == {"a": "ACNT"}
    assert formats.read_sequences(file(formats.clustal({"a": "EF?-L"}))) == {"a": "EFXL"}


def test_joined_files(file):
    halves = [dict(list(PROTEINS.items())[at : at + 3]) for at in (0, 3)]
    for write in (formats.fasta, formats.genbank, formats.stockholm, formats.clustal, formats.phylip):
        joined = b"".join(f"{write(half)}\n".encode("utf-8-sig") for half in halves)
        assert formats.read_sequences(file(joined)) == PROTEINS
    _, text, value = TEXTS["profiles"]
    for changed in (text.replace("//", "  //  "), text.replace("//\n", "//"), re.sub("(?m)^", "\t", text)):
        assert formats.read_profiles(file(changed)) == value


def worst(text):
    return formats.zipped(LAYOUTS["CRLF"](LAYOUTS["blank lines"](text)).rstrip().encode("utf-16"))


@pytest.mark.parametrize(
    ("command", "clean", "other"),
    [
        (["dnadist", "--model", "snp"], formats.fasta(DNA), formats.nexus(DNA)),
        (["tree"], formats.phylip_matrix(DISTANCES), "Distances\n" + formats.DELIMITED["semicolons"](DISTANCES)),
        (["align"], formats.fasta(PROTEINS), formats.uniprot(PROTEINS)),
        (["correlate", "--threshold", "0.1", "-o", "-"], formats.delimited(COUNTS), formats.biom(COUNTS)),
    ],
    ids=["dnadist", "tree", "align", "correlate"],
)
def test_commands_give_the_clean_files_result(cli, file, monkeypatch, command, clean, other):
    expected = cli(*command, file(clean))
    assert expected.status == 0 and "Šimek" in expected.out
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(worst(other))))
    assert cli(*command, "-")[:2] == expected[:2]


@pytest.mark.parametrize("form", ["genbank", "embl", "uniprot", "stockholm"])
def test_search_names_and_scores_targets_as_hmmer_does(cli, peer, tmp_path, form):
    found = gpubio.hmmsearch(examples.PROFILE_FILES[0], examples.PROTEOME, E=1e-10).hits.to_pandas().sequence
    rows = {
        r.id[-12:]: str(r.seq).strip("*")[:280] for r in SeqIO.parse(examples.PROTEOME, "fasta") if r.id in set(found)
    }
    text = getattr(formats, form)(rows)
    (tmp_path / "in").write_text(text.replace("#=GF ID family", f"#=GS {next(iter(rows))} DE about it"))
    arguments = ["-o", "/dev/null", "--tblout", "/dev/stdout", examples.PROFILE_FILES[0], tmp_path / "in"]
    theirs = subprocess.run([peer("hmmsearch"), *arguments], capture_output=True, text=True, check=True).stdout
    assert cli("hmmsearch", *arguments[:3], tmp_path / "out", *arguments[4:]).status == 0

    def hits(table):
        return [[row[0], *row[2:]] for row in map(str.split, table.splitlines()) if row[0][0] != "#"]

    assert hits((tmp_path / "out").read_text()) == hits(theirs) != []


@pytest.mark.parametrize("form", ["genbank", "embl"])
def test_flat_files_from_biopython(file, form):
    records = list(gpubio.read_sequences({"one a gene " + "long " * 30 + "title": "ACGT" * 40, "two": "ACGTN"}))
    for record in records:
        record.annotations["molecule_type"] = "DNA"
    found = gpubio.read_sequences(file("".join(format(record, form) for record in records)))
    assert [(record.id, record.seq.upper()) for record in found] == [(record.id, record.seq) for record in records]


def tarred(data):
    with tarfile.open(fileobj=(stream := io.BytesIO()), mode="w:gz") as archive:
        (member := tarfile.TarInfo("in.fa")).size = len(data)
        archive.addfile(member, io.BytesIO(data))
    return stream.getvalue()


FASTA = b">a\nMKV\n"
REFUSED = {
    "tar archive": tarred(FASTA),
    "zip archive holds 2 files": formats.zipped(FASTA, "other"),
    "office document": formats.zipped(FASTA, "word/document.xml"),
    "formatted document": rb"{\rtf1 >a\par MKV}",
    "web page": b"<!DOCTYPE html><title>404</title>",
    "UTF-16 without a byte-order mark": FASTA.decode().encode("utf-16-le"),
    "UTF-16 text is truncated": FASTA.decode().encode("utf-16")[:-1],
    "byte 8 is zero": FASTA + bytes(99),
    "more than 3 times": gzip.compress(bz2.compress(lzma.compress(gzip.compress(FASTA)))),
    "truncated or damaged past": bz2.compress(FASTA) + b"BZh9 damaged",
    "truncated or damaged": lzma.compress(FASTA) + gzip.compress(FASTA),
    'line 2: a ">" stands inside': FASTA.strip() * 2,
    "It looks like FASTQ": b"@a\nACGT\n+\nIIII\n",
    '"a" has numbers, but no residues': b">a\n40 40 38\n",
    'line 3: most sites are "."': b">a\nACGTACGT\n>b\n..A.....\n",
    'line 1: "a" has 2 residues, but this line promises 3': formats.genbank({"a": "MKV"}).replace("MKV", "MK"),
    '"a" has only annotation': "LOCUS       a 9 bp\nCONTIG      join(b:1..9)\n//\n",
    '"a" has no closing "//"': formats.uniprot({"a": "MKV", "b": "MKV"}).replace("//\n", "", 1),
    "line 6: \"a\" has '#'": formats.genbank({"a": "MK#"}),
    "rising ranges": "#NEXUS\nbegin data; dimensions ntax=1 nchar=4; format datatype=mixed(dna:1-4\\3); matrix a ACGT;",
}


@pytest.mark.parametrize("message", REFUSED)
def test_what_cannot_be_read_is_named(file, message):
    with pytest.raises(InputError, match=message):
        gpubio.read_sequences(file(REFUSED[message]))


def test_a_cut_bgzip_file_brings_a_warning(file, caplog):
    from Bio import bgzf

    with bgzf.BgzfWriter(path := file(b"")) as stream:
        stream.write(FASTA)
    assert formats.read_sequences(path) == {"a": "MKV"} and not caplog.text
    gpubio.read_sequences(file(path.read_bytes()[:-28]))
    assert "may be truncated" in caplog.text


def test_messages_are_short_and_hold_no_terminal_codes(file):
    with pytest.raises(InputError, match="not a residue") as caught:
        gpubio.read_sequences(file(b">\x1b[2J" + b"n" * 100_000 + b"\nMK#\n"))
    assert len(str(caught.value)) < 2000 and "\x1b" not in str(caught.value)


def test_a_spoilt_number_in_a_profile_is_refused(file):
    with pytest.raises(InputError, match='"Müller" is damaged: the match emissions of node'):
        formats.read_profiles(file(TEXTS["profiles"][1].replace("2.30259", "x.30259", 2)))


@pytest.mark.parametrize("place", [8, 12, -4])
@pytest.mark.parametrize("number", [-1, 0, 2**31 - 1])
def test_a_false_size_in_a_pressed_profile_is_refused(file, place, number):
    """The sizes are of the nodes, the alphabet and the name. HMMER's own reader crashes on some of these."""
    hmm = next(iter(gpubio.read_profiles(file(TEXTS["profiles"][1]))))
    data = formats.saved(lambda stream: hmm.write(stream, binary=True))
    at = place if place > 0 else data.index(hmm.name.encode()) + place
    with pytest.raises(InputError, match="profile 2 is"):
        gpubio.read_profiles(file(data + data[:at] + number.to_bytes(4, "little", signed=True) + data[at + 4 :]))


@pytest.mark.parametrize("key", ["ALPH", "NULE", "LENG"])
def test_a_hmmer2_profile_that_lacks_a_line_is_refused(file, key):
    text = (examples.DATA / "hmms/txt2/Thioesterase.hmm2").read_text()
    with pytest.raises(InputError, match=f"{key} line"):
        gpubio.read_profiles(file(re.sub(f"(?m)^{key}.*\n", "", text)))


def shifted(text):
    return re.sub("(?m)^(?=.)", ";;", text)


SPREADSHEETS = {
    "a title with commas": lambda cells: "Run 7, March, final\nby a colleague\n" + formats.delimited(cells, ","),
    "Excel's hint": lambda cells: "sep=;\n" + formats.DELIMITED["semicolons"](cells),
    "groups above the header": lambda cells: "\tsick\t\twell\t\t\n" + formats.delimited(cells),
    "many comments": lambda cells: "# note, a\n" * 99 + formats.delimited(cells) + "# the end\n",
    "empty rows": lambda cells: formats.delimited(cells, ",").replace("\n", "\n,,,,,\n"),
    "empty first columns": lambda cells: shifted(formats.DELIMITED["semicolons"](cells)),
    "rows alone end in tabs": lambda cells: re.sub(r"(\.\d+)\n", "\\1\t\n", formats.delimited(cells)),
    "the header alone ends in a tab": lambda cells: formats.delimited(cells).replace("\n", "\t\n", 1),
}


@pytest.mark.parametrize("write", SPREADSHEETS.values(), ids=SPREADSHEETS)
def test_tables_and_matrices_from_spreadsheets(file, write):
    assert formats.read_table(file(write(COUNTS)), missing="zero") == COUNTS
    assert formats.read_distances(file(write(DISTANCES))) == DISTANCES


def test_workbooks(file, caplog):
    import openpyxl

    covered = openpyxl.load_workbook(io.BytesIO(formats.workbook(COUNTS)))
    covered.create_sheet("Notes", 0).append(["Made in", 2024])
    assert formats.read_table(file(formats.saved(covered.save))) == COUNTS
    assert 'of 2 sheets, only "Sheet" is read' in caplog.text
    assert formats.read_table(file(formats.workbook(COUNTS, top=[["Counts", 2024], []], left=2))) == COUNTS
    assert formats.read_distances(file(formats.workbook(DISTANCES))) == DISTANCES
    with zipfile.ZipFile(io.BytesIO(formats.workbook(COUNTS))) as book, zipfile.ZipFile(path := file(b""), "w") as copy:
        for name in book.namelist():
            copy.writestr(name, book.read(name).replace(b'ref="A1:F7"', b'ref="A1:D3"'))
    assert formats.read_table(path) == COUNTS


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("id;a;b;c\ng;1.234;2;1.234,5\n", [1234, 2, 1234.5]),
        ("id;a;b;c\ng;1.234;2;0.5\n", [1.234, 2, 0.5]),
        ("id\ta\tb\tc\ng\t1,234\t2\t1,234,567\n", [1234, 2, 1234567]),
        ("id\ta\tb\tc\ng\t1,234\t1\xa0234\t\u22120,5\n", [1.234, 1234, -0.5]),
        ('id,a,b,c\ng,10,20,"0,5"\n', [10, 20, 0.5]),
        ("id,start,middle,end\ng,1,2,3\n", [1, 2, 3]),
        ("id,chr,start,end,a,b,c\ng,X,5,9,1,2,3\n", [1, 2, 3]),
        ("s1,s2,s3\n5,1,2\n9,3,4\n", [5, 1, 2]),
        ("a,b,c\nNA,1,2\n0.5,3,4\n", [0, 1, 2]),
        ("id,a,b,c,lineage\ng,1,2,3,x;y;z\n", [1, 2, 3]),
    ],
)
def test_numbers_and_columns(file, text, values):
    table = gpubio.read_table(file(text), missing="zero", skip_columns=["lineage"] * ("lineage" in text))
    assert table.to_pandas().iloc[0].tolist() == values


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id;a;b;c\ng;1.234;2;30\n", 'line 2 .*"1.234" is not a number. Its "." may mark decimals or thousands'),
        ("id\ta\tb\tc\n" + "g\t1\t2\t3\n" * 50 + "h\t1\t2,5\t3\n", "line 52 .* Use one mark throughout"),
        ("day,0,3,7,14,21,28\ng,5,1,4,2,0,3\n", "line 1: these rising numbers .* --header or --no-header"),
        ("gene,a,b\ng,1,2,3\n", "line 2: the row has 4 fields, but line 1 has 3"),
        ('id,a,b,c\ng,"0,5",2,3\nh,10,20,30,40\n', "line 3 .* the row has 5 fields"),
        ('id,a,b,c\n"g\nh",1,2,3\ni,1,2,3\n', "line 2: a quote is not closed"),
        ("id,a,b,c,\n" + "g,1,2,3,\n" * 50 + "h,1,2,3,4\n", "line 52 .* column 5: .* no heading"),
        ("g,1,2\nh,1,2,3,4,5\ni,1,2,3,4,0\nj,1,2,3,4,0\n", "line 2: the row has 6 fields, but line 1 has 3"),
        (formats.biom(COUNTS).replace('"shape": [\n  6', '"shape": [\n  7'), "its shape is"),
        (formats.saved(lambda stream: [np.save(stream, np.eye(3)) for _ in "ab"]), "more follows"),
    ],
)
def test_ambiguous_tables_are_refused(file, text, message):
    with pytest.raises(InputError, match=message):
        gpubio.read_table(file(text))


def test_two_joined_rows_are_not_taken_for_the_header(file):
    read, text, _ = TEXTS["gene lengths"]
    with pytest.raises(InputError, match="line 6: the row has 5 fields"):
        read(file(text.replace("\nsixth", "sixth")))


def test_guesses_about_a_table_bring_warnings(file, caplog):
    gpubio.read_table(file("entrez,liver,gut,skin\n7157,1,2,3\n672,3,1,2\n"))
    gpubio.read_table(file("id,a,b,total\ng,1,7,3\nh,1,2,3\n"))
    assert "it is read as names" in caplog.text and '"total" is read as a sample' in caplog.text


def test_matrices_of_one_column_or_without_names(file):
    assert formats.read_distances(file(",ref\na,0.5\nb,2\n")) == {"a": {"ref": 0.5}, "b": {"ref": 2}}
    assert formats.read_distances(file(",é,b\ne\u0301,0,1\nb,1,0\n")).keys() == {"é", "b"}
    with pytest.raises(InputError, match="line 1: expected a line of names"):
        gpubio.read_distances(file("0,1,2\n1,0,3\n2,3,0\n"))


def test_ingest_tells_each_kind(file):
    kinds = {"proteins in FASTA": "sequences", "proteins in GenBank": "sequences", "profiles": "profiles"}
    kinds |= {f"alignment in {form}": "alignment" for form in ALIGNED if form != "FASTA"}
    for form, kind in (kinds | {f"table in {form}": "table" for form in formats.TABLES}).items():
        with Source(file(worst(TEXTS[form][1]))) as source:
            assert kind_of(source) == kind, form


def test_reprs_for_notebooks(file):
    cards = [
        gpubio.read_sequences({"<a>": "MKV"}),
        gpubio.alignment({"<a>": "ACGT"}),
        gpubio.read_profiles(file(formats.profile("<a>", [[0.25] * 4]))),
    ]
    sequences, alignment, profiles = (card._repr_html_() for card in cards)
    assert "residues" in sequences and "ACGT" in alignment and "&lt;a&gt;" in alignment and "&lt;a&gt;" in profiles


@pytest.mark.parametrize(
    "content",
    [
        lzma.compress(FASTA[:4]) + bytes(8) + lzma.compress(FASTA[4:]) + bytes(4),
        b"\x50\x2a\x4d\x18\x04\0\0\0\x09\0\0\0" + formats.zstandard(FASTA),
        b">a ".ljust(256) + b"mustard \nMKV\n",
        FASTA + b"\0",
    ],
    ids=["xz with padding", "pzstd", "like tar", "from MMseqs2"],
)
def test_rare_but_whole_files_open(file, content):
    assert formats.read_sequences(file(content)) == {"a": "MKV"}


@pytest.mark.parametrize(
    ("text", "usually", "with_few_codes"),
    [
        (b"acgt-" * 5, "nucleotide", "nucleotide"),
        (b"ACGU" * 20 + b"RYNN*", "nucleotide", "nucleotide"),
        (b"ACGT", "unknown", "unknown"),
        (b"ACGTRYKMSW" * 9, "unknown", "protein"),
        (b"GAGAGSGAGAGCTGAGAGAGAGAE", "unknown", "unknown"),
        (b"MKVLEF", "protein", "protein"),
        (b"MKRAGSTDKHWL", "protein", "protein"),
        (b"", "unknown", "unknown"),
    ],
)
def test_the_alphabet_is_guessed(text, usually, with_few_codes):
    assert (guess_alphabet(text), guess_alphabet(text, few_codes=True)) == (usually, with_few_codes)
