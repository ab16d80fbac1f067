"""Reading FASTA, and cutting it into chunks."""

import struct
import tracemalloc
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gpubio
from gpubio.io.files.source import Source
from gpubio.io.sequences import chunks, ingest
from gpubio.io.sequences.fasta import read_fasta
from gpubio_kernels.text.fasta import split_records
from gpubio_kernels.text.strings import Strings


def test_letters_and_descriptions_are_kept_as_written(tmp_path):
    (tmp_path / "in.faa").write_text(">één first protein\n  1 MK VL\n  5 AAGW\n>empty\n>third\nmkv*\n")
    found = [(record.description, str(record.seq)) for record in gpubio.read_sequences(tmp_path / "in.faa")]
    assert found == [("één first protein", "MKVLAAGW"), ("empty", ""), ("third", "mkv*")]


@given(
    records=st.lists(
        st.tuples(st.text("ab> ", max_size=5), st.lists(st.text("MK", max_size=4).map("A".__add__), max_size=3))
    ),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    block=st.integers(1, 9),
)
def test_records_and_line_numbers_do_not_depend_on_where_blocks_end(tmp_path_factory, records, ending, block):
    path = tmp_path_factory.getbasetemp() / "blocks.fasta"
    lines = ["", *(line for header, body in records for line in (f">{header}", *body))]
    path.write_bytes(ending.join(lines).encode())
    with mock.patch("gpubio.io.files.source.BLOCK_BYTES", block), Source(path) as source:
        read = list(read_fasta(source))
    assert [(record.header.decode(), record.body.decode().split()) for record in read] == records
    assert [record.line for record in read] == [number for number, line in enumerate(lines, 1) if line.startswith(">")]


def test_chunks_cost_about_the_same_even_with_a_titin(monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_COST", 100_000)
    lengths = [*np.random.default_rng(0).integers(30, 600, 3000), 35_000]
    texts = Strings.of([b"A" * length for length in lengths]), Strings.of([b"name"] * len(lengths))
    cut = chunks.by_length(chunks.Chunk.of(*texts, np.arange(len(lengths))))
    costs = [len(chunk.residues) + chunks.START_COST * len(chunk) for chunk in cut]
    assert len(cut) > 8 and max(costs) < 1.05 * min(costs)
    assert np.concatenate([chunk.lengths for chunk in cut]).tolist() == sorted(lengths)


def test_ingest_holds_a_window_and_not_the_file(monkeypatch, tmp_path):
    monkeypatch.setattr(ingest, "WINDOW_BYTES", 1 << 20)
    gpubio.read_sequences({"a": "MKV"}, store=tmp_path / "imports.zarr")
    with (tmp_path / "large.faa").open("w") as file:
        file.writelines(f">s{number}\n{'MKVLAAGW' * (400 + number % 200)}\n" for number in range(20_000))
    tracemalloc.start()
    sequences = gpubio.read_sequences(tmp_path / "large.faa")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < (tmp_path / "large.faa").stat().st_size / 2
    assert [record.id for record in sequences] == [f"s{number}" for number in range(20_000)]


@pytest.mark.parametrize(
    ("given", "message"), [(["MKV"], "item 1 is a str"), ({"a": b"MKV", "b": np.nan}, '"b" is nan')]
)
def test_objects_that_are_not_sequences_are_refused(given, message):
    with pytest.raises(gpubio.InputError, match=message):
        gpubio.read_sequences(given)


@given(
    st.lists(st.one_of(st.text("aZ*", max_size=40), st.text("b >", max_size=20).map(">".__add__), st.text("A@[`{-1 ")))
)
def test_the_kernel_reads_usual_records_and_no_others(lines):
    text = "\n".join([">first", *lines, ""])
    records = [record.split("\n") for record in text[1:].split("\n>")]
    is_usual = all(header[:1].strip() and not "".join(body).strip("aAZ*") for header, *body in records)

    found = split_records(text.encode())

    assert (found is not None) == is_usual
    if found:
        assert found.headers.decoded() == [header for header, *_ in records]
        assert found.residues.decoded() == ["".join(body) for _, *body in records]


def test_a_list_of_files_and_stores_is_one_input_whose_faults_name_their_file(tmp_path):
    (tmp_path / "a.faa").write_text(">long\nMKVLAAGW\n>short\nMK\n")
    (tmp_path / "bad.faa").write_text(">fine\nMKV\n>bad\nM%K\n")
    gpubio.read_sequences({"third": "WWWWW", "fourth": "W"}, store=tmp_path / "b.zarr")

    sequences = gpubio.read_sequences([tmp_path / "a.faa", tmp_path / "b.zarr", str(tmp_path / "a.faa")])

    assert [record.id for record in sequences] == ["long", "short", "third", "fourth", "long", "short"]
    assert repr(sequences).endswith("a.faa and 2 more: 6 sequences, 26 residues>")
    with pytest.raises(gpubio.InputError, match=r"bad\.faa, line 4"):
        gpubio.read_sequences([tmp_path / "a.faa", tmp_path / "bad.faa"])


def write_blast_database(path, proteins, version):
    """An index; ASN.1 headers with a title and a local name; and the residues in NCBI's codes, between zeros."""

    def nested(tags, content):
        return b"".join(bytes([tag, 0x80]) for tag in tags) + content + b"\0\0" * len(tags)

    def header(name, title):
        own = nested(b"\xa1\x30\xa0\xa1", b"\x1a%c%s" % (len(name), name))
        return nested(
            b"\x30\x30", nested(b"\xa0", b"\x1a%c%s" % (len(title), title)) + own + nested(b"\xa2", b"\2\1\0")
        )

    headers = [header(*names.encode().split(b" ", 1)) for names in proteins]
    bodies = [bytes(map("-ABCDEFGHIKLMNPQRSTVWXYZ".index, text)) + b"\0" for text in proteins.values()]
    offsets = np.concatenate([np.cumsum([0, *map(len, headers)]), np.cumsum([1, *map(len, bodies)])]).astype(">u4")
    sizes = struct.pack("<Q", sum(map(len, proteins.values()))) + struct.pack(">I", max(map(len, proteins.values())))
    start = struct.pack(">III4sI4sI", version, 1, 4, b"test", 4, b"date", len(proteins))
    files = {".pin": start + sizes + offsets.tobytes(), ".phr": b"".join(headers), ".psq": b"\0" + b"".join(bodies)}
    for suffix, content in files.items():
        path.with_suffix(suffix).write_bytes(content)
    return path


def test_a_blast_database_is_read_by_its_name(tmp_path):
    proteins = {"one a first protein": "MKVLAAGW", "two another": "WXY"}
    read = gpubio.read_sequences(write_blast_database(tmp_path / "old", proteins, 4))
    assert {record.description: record.seq for record in read} == proteins
    with pytest.raises(gpubio.InputError, match="new: this BLAST database is damaged, or is not of version 4"):
        gpubio.read_sequences(write_blast_database(tmp_path / "new", proteins, 5))
