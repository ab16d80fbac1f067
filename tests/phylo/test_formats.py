"""Alignments and matrices as text."""

import io
import pickle
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import zarr
from Bio import Align, AlignIO, SeqIO
from hypothesis import given
from hypothesis import strategies as st

import gpubio
from gpubio.io.trees.phylip_names import phylip_names
from gpubio.phylo import chunks
from gpubio.phylo.results import chunks_of
from tests.phylo.samples import fasta, matrix, related

SEQUENCES = related(7, 131)


def letters_of(alignment):
    return {record.id: str(record.seq) for record in alignment.to_biopython()}


@pytest.fixture
def read(tmp_path):
    def read_text(text):
        (path := tmp_path / "input").write_bytes(text if isinstance(text, bytes) else text.encode())
        return letters_of(gpubio.alignment(path))

    return read_text


def written_by_biopython(form):
    records = gpubio.alignment(SEQUENCES).to_biopython()
    for record in records:
        record.annotations["molecule_type"] = "DNA"
    return format(records, form)


FORMS = ["fasta", "phylip", "phylip-relaxed", "phylip-sequential", "nexus", "clustal", "stockholm"]


@pytest.mark.parametrize("form", FORMS)
def test_each_format_is_found_by_its_content(read, form):
    assert read(written_by_biopython(form)) == SEQUENCES


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("2 8\nHomo sapieACGT ACGT\nPan       ACGT ACGA\n", ["Homo sapie", "Pan"]),
        ("2 8\nHomo sapieACGT\nPan       ACGT\n\nACGT\nACGA\n", ["Homo sapie", "Pan"]),
        ("2 8\nHomo sapieACGT\nACGT\nPan       ACGT\nACGA\n", ["Homo sapie", "Pan"]),
        ("2 8\nHomo_sapiens_1 ACGT\nACGT\nHomo_sapiens_2 ACGT\nACGA\n", ["Homo_sapiens_1", "Homo_sapiens_2"]),
        ("2 8\nHomo_sapiens\nACGTACGT\nPan\nACGTACGA\n", ["Homo_sapiens", "Pan"]),
        ("2 8\nSequence_001 ACGTACGT\nSequence_002 ACGTACGA\n", ["Sequence_001", "Sequence_002"]),
        ("2 8\nSample 1  ACGTACGT\nSample 2  ACGTACGA\n", ["Sample 1", "Sample 2"]),
        ("2 8 I\na  ACGT 4\nb  ACGT 4\n5 ACGT\n5 ACGA\n", ["a", "b"]),
        ("2 8\nCafé crèmeACGTACGT\nb         ACGTACGA\n", ["Café crème", "b"]),
        (">Homo sapiens\nacgu acgu\n>Homo erectus\n1 ACGT\n5 ACGA\n", ["Homo sapiens", "Homo erectus"]),
    ],
)
def test_layouts_and_names(read, text, names):
    assert read(text) == dict(zip(names, ["ACGTACGT", "ACGTACGA"], strict=True))


def nexus(matrix, form="datatype=dna", count=2, sites=4):
    return f"#NEXUS\nbegin data;\ndimensions ntax={count} nchar={sites};\nformat {form};\nmatrix\n{matrix}\n;\nend;\n"


def test_nexus_corners(read, caplog):
    matrix = "[a [nested] note]\n'it''s [a] name' A{AG} [here too] C\nb_c ..*\n\n'it''s [a] name' (CT)\n'b c' Z"
    assert read(nexus(matrix, "gap = * missing=Z matchchar=. interleave=yes")) == {
        "it's [a] name": "ARCY",
        "b_c": "AR-N",
    }
    taxa = "#nexus\nbegin taxa; dimensions ntax=2; taxlabels a b; end;\nbegin characters; dimensions nchar=4;\n"
    assert read(f"{taxa}format nolabels; matrix AC\nGT ACGA; end;") == {"a": "ACGT", "b": "ACGA"}
    assert read(nexus("a 0{01}AC\nb 12GT", "datatype=mixed(Standard:1-2, DNA:3-4)")) == {"a": "AC", "b": "GT"}
    assert "only the 2 DNA sites of 4" in caplog.text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "it is empty"),
        ("what\n", "line 1: expected a FASTA header .* found 'what'"),
        (">a\nACGT\n>b\nACGT\n>c\nAC\nG\n", 'line 5: "c" has 3 sites, but the 2 before it have 4'),
        (">a\nACGT\n>b\nAC\nGE\n", "line 5: \"b\" has 'E'.*protein"),
        (">a\nAC#T\n", "line 2: \"a\" has '#'"),
        (">a\n>b\n", 'line 1: "a" has 0 sites'),
        (">a\nAC\n>a\nAC\n", 'line 3: the name "a" is already used on line 1'),
        ("2 4\nalpha     ACGT\nbeta      ACG\n", 'line 3: "beta" has 3 sites, but the header promises 4'),
        ("2 4\nalpha ACGT\nbeta ACGTA\n", 'line 3: "beta" reaches 5 sites here, but the header promises 4'),
        ("3 4\nalpha     ACGT\nbeta      ACGT\n", 'line 1: the header promises 3 .* are 2, ending with "beta"'),
        ("1 4\nalpha     ACGT\nbeta      ACGT\n", 'line 3: the header promises 1 sequences, but "beta" is one more'),
        ("2 4\nalpha     ACGT\nbeta      ...A\n", 'line 3: most sites are "."'),
        ("2 6\nalpha     AC\nbeta      ACGT\nGA\nTT\nCC\n", "line [34]: "),
        ("1 2\na AC\n1 2\na AC\n", "several data sets"),
        ("CLUSTAL W\n\na AC\nb AC\n\na GT\nb G\n", 'line 4: "b" has 3 sites'),
        ("CLUSTAL W\n\na AC\na AC\n", 'line 4: the name "a" is already used on line 3'),
        ("# STOCKHOLM 1.0\na AC\nb AC\n", 'line 3: the file ends without the "//"'),
        (nexus("a ACGT\nb ACG"), 'line 7: "b" has 3 sites, but NCHAR promises 4'),
        (nexus("a ACGTA\nb ACGT"), 'line 6: "a" does not end at the 4 sites'),
        (nexus("a ACGT"), "line 5: NTAX promises 2 sequences, but there are 1"),
        (nexus("a ACGT\nb ACGT\nc ACGT"), 'line 8: NTAX promises 2 sequences, but "c" is one more'),
        (nexus("a MKVL\nb MKVL", "datatype=standard"), "line 5: the data type is standard"),
        (nexus("a ACGT\nb ACGT", "transpose"), "TRANSPOSE is not supported"),
        (nexus("a ACGT\nb ACGT")[:-8], "line 5: the file ends before"),
    ],
)
def test_bad_alignments_are_refused_by_place_and_cause(read, text, message):
    with pytest.raises(gpubio.InputError, match=f"input.*({message})"):
        read(text)


PROTEINS = {"alpha": "MKVLEFPQ-*WX", "beta": "MKILDFPQBZUO"}


@pytest.mark.parametrize("form", FORMS)
def test_proteins_in_each_format_and_in_a_store(cli, read, tmp_path, form):
    proteins = {name: row[:9] for name, row in PROTEINS.items()} if form == "nexus" else PROTEINS
    records = gpubio.alignment(proteins).to_biopython()
    for record in records:
        record.annotations["molecule_type"] = "protein"
    assert read(format(records, form)) == proteins
    assert cli("ingest", "--kind", "alignment", tmp_path / "input", tmp_path / "a.zarr").status == 0
    stored = gpubio.alignment(tmp_path / "a.zarr")
    assert (stored.alphabet, dict(stored.items())) == ("protein", proteins)
    assert zarr.open_array(tmp_path / "a.zarr/census")[:, 2].nonzero()[0].tolist() == [7, 17]  # I and V


def test_the_alphabet_is_guessed_or_named():
    assert gpubio.alignment({"a": "MKVW"}).alphabet == "DNA"
    assert gpubio.alignment({"a": "MKVW"}, "protein").alphabet == "protein"
    with pytest.raises(gpubio.InputError, match="\"alpha\" has 'L', which is not a nucleotide code"):
        gpubio.alignment(PROTEINS, "RNA")
    with pytest.raises(gpubio.InputError, match='"gene" is DNA or RNA, but'):
        gpubio.alignment({"protein": "MEFL" * 10, "gene": "ACGT" * 10})


def test_python_objects_are_alignments(tmp_path):
    path = fasta(tmp_path / "in.fa", SEQUENCES)
    for source in (pd.Series(SEQUENCES), AlignIO.read(path, "fasta"), SeqIO.parse(path, "fasta")):
        assert letters_of(gpubio.alignment(source)) == SEQUENCES
    for letters in (np.array(["AC-T", "acgu"]), np.array([list("AC-T"), list("acgu")])):
        assert letters_of(gpubio.alignment(letters)) == {"0": "AC-T", "1": "ACGT"}
    newer = Align.read(fasta(path, {"a": "AC-T", "b": "A-GT"}), "fasta")
    assert letters_of(gpubio.alignment(newer)) == {"a": "AC-T", "b": "A-GT"}


def test_large_alignments_go_through_a_temporary_store(monkeypatch):
    sequences = related(600, 33)
    expected = gpubio.distance(sequences).compute()
    monkeypatch.setattr(chunks, "_HELD_BYTES", 0)
    stored = gpubio.alignment(sequences)
    folder, copy = Path(chunks_of(stored).content), pickle.dumps(stored)
    assert letters_of(stored) == sequences
    assert folder.exists()
    del stored
    assert not folder.exists()
    assert letters_of(pickle.loads(copy)) == sequences
    assert gpubio.distance(sequences).equals(expected)  # a graph keeps its store


def test_standard_input(cli, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b">a\nACGT\n>b\nACGA\n")))
    assert cli("dnadist", "-", "--model", "snp").out == "    2\na          0 1\nb          1 0\n"


ODD_NAMES = ["plain", "two words", "=1+1", "'quoted'", 'a,"b"', "a\tb", "naïve", "12"]


@pytest.mark.parametrize("suffix", [".tsv", ".csv", ".csv.gz", ".zarr"])
def test_tables_and_stores_keep_odd_names(tmp_path, suffix):
    sequences = dict(zip(ODD_NAMES, related(8, 90).values(), strict=True))
    gpubio.write_distances(sequences, tmp_path / f"out{suffix}", decimals=8)
    found = gpubio.read_distances(tmp_path / f"out{suffix}").distance
    assert found.sequence_a.values.tolist() == found.sequence_b.values.tolist() == ODD_NAMES
    np.testing.assert_allclose(found, matrix(sequences), atol=1e-8)
    if suffix == ".csv":
        assert "'=1+1" in pd.read_csv(tmp_path / "out.csv").columns


@given(st.lists(st.text("ab _~1(é", min_size=1, max_size=13), unique=True, max_size=12), st.booleans())
def test_phylip_names_never_collide(names, strict):
    names = [f"commonstem{name}" if len(name) % 2 else name for name in names]
    written = phylip_names(list(dict.fromkeys(names)), strict)
    assert len(set(written)) == len(set(names))
    assert all(name.split() == [name] and (len(name.encode()) <= 10 or not strict) for name in written)


@pytest.mark.parametrize(
    "text",
    [
        "3\na 0 1 2\nb 1 0 3\nc 2 3 0\n",
        "3\na\nb 1\nc 2 3\n",
        "3\na 0\nb 1 0\nc 2 3 0\n",
        "   3\n    a 0.0 1e0\n 2.0\n    b 1.0 0.0\n 3.0\n    c 2.0 3.0\n 0.0\n",
        ",a,b,c\na,0,1,2\nb,1,0,3\nc,2,3,0\n",
        '"a"\t"b"\t"c"\n"a"\t0\t1\t2\n"b"\t1\t0\t3\n"c"\t2\t3\t0\n',
        "snp-dists 0.8.2\ta\tb\tc\na\t0\t1\t2\nb\t1\t0\t3\nc\t2\t3\t0",
    ],
)
def test_matrices_in_every_layout(cli, tmp_path, text):
    (path := tmp_path / "matrix").write_text(text)
    assert gpubio.read_distances(path).distance.values.tolist() == [[0, 1, 2], [1, 0, 3], [2, 3, 0]]
    assert cli("tree", path).out == "(a:0,b:1,c:2);\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("3\na 0 1 2\nb 1 0 3\n", "line 3: the header promises 3 rows, but the file ends after 2"),
        ("3\na 0 1 2\nb 1 0\nc 2 3 0\n", 'line 3: "b" has 2 distances, but needs 3'),
        ("3\nalpha      0 1 2\nbeta       1 0 x\n", "line 3: the row of \"beta\" has 'x', which is not a number"),
        ("2\na 0 1\nb 1 0\nc 1 1\n", "line 4: expected the end of the matrix"),
        ("3\na 0 1 2\nb 1 0 3\nc 2 4 0\n", 'not symmetric: "b" to "c" is 3, but 4 back'),
        ("3\na 0 1 -2\nb 1 0 3\nc -2 3 0\n", 'between "a" and "c" is negative'),
        ("3\na 0 1 -1\nb 1 0 3\nc -1 3 0\n", '1 pair with no distance, first "a" and "c"'),
        (",a,b\na,1,0.5\nb,0.5,1\n", '"a" is at distance 1 from itself'),
        (",a,b\nb,0,1\na,1,0\n", 'row 1 is "b", but column 1 is "a"'),
        (",a,b\na,0,1\nb,,0\n", 'line 3: "b" has 1 distances, but needs 2'),
    ],
)
def test_bad_matrices_are_refused(cli, tmp_path, text, message):
    (path := tmp_path / "matrix").write_text(text)
    outcome = cli("tree", path, "-o", tmp_path / "out.nwk")
    assert outcome.status == 1
    assert message in outcome.err
    assert [found.name for found in tmp_path.iterdir()] == ["matrix"]
