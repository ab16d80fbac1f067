"""Past a limit, a command refuses quickly, clearly, and in little memory."""

import gzip
import io
import json
import lzma
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import gpubio
from gpubio import limits
from gpubio_kernels.coabundance.arrays import MAX_SAMPLES
from gpubio_kernels.phylo.cpu.layout import MAX_SITES
from tests.inputs import formats

MEGABYTE = 1 << 20
# Runs each command line in one process, whose address space and CPU time are capped.
CAPPED = """
import contextlib, io, json, resource, sys
resource.setrlimit(resource.RLIMIT_AS, (2_500_000_000,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (90,) * 2)
from gpubio.cli import run
for arguments in json.loads(sys.argv[1]):
    with contextlib.redirect_stderr(io.StringIO()) as said:
        status = run(arguments)
    print(json.dumps([status, said.getvalue()]), flush=True)
"""


def bomb(start, repeated):
    """8 GB of text."""
    return gzip.compress(start) + gzip.compress(repeated * (4 * MEGABYTE // len(repeated))) * 2000


def claiming_biom():
    import h5py

    with h5py.File(stream := io.BytesIO(formats.biom2(formats.COUNTS)), "a") as file:
        del file["observation/matrix/data"]
        file.create_dataset("observation/matrix/data", (10**12,), "f8", chunks=(1000,))
    return stream.getvalue()


def claiming_npy():
    header = {"descr": "<f8", "fortran_order": False, "shape": (10**11, 100)}
    return formats.saved(lambda stream: np.lib.format.write_array_header_1_0(stream, header))


SEARCH, DISTANCES, TREE = ["ingest", "--kind", "sequences", "in", "out.zarr"], ["dnadist", "in"], ["tree", "in"]
PROFILES, TABLE = ["ingest", "--kind", "profiles", "in", "out.zarr"], ["correlate", "in", "-o", "out.tsv"]
NEXUS = b"#NEXUS\nbegin data; dimensions ntax=%d nchar=%d; matrix a ACGT;"
PAST_A_LIMIT = {
    "a line without end": (SEARCH, lambda: bomb(b">a\n", b"A"), "the line at byte 4 is over the limit of 300,000,000"),
    "a record without end": (DISTANCES, lambda: bomb(b">a\n", b"A" * 999 + b"\n"), "line 1: the record is over"),
    "a profile without end": (PROFILES, lambda: bomb(b"HMMER3/f\n", b"1" * 999 + b"\n"), "the record is over"),
    "blank lines": (TREE, lambda: bomb(b"3\n", b" " * 99 + b"\n"), "blank bytes in a row"),
    "zeros": (TABLE, lambda: bomb(b"id\t", b"\0"), "byte 4 is zero"),
    "nested compression": (
        DISTANCES,
        lambda: lzma.compress(bomb(b"#NEXUS\n", b"x" * 999 + b"\n"), preset=0),
        "10,000 bytes from each compressed byte",
    ),
    "a format that is read whole": (TABLE, lambda: bomb(b"{", b"[1,2],"), "read whole, so this file needs more than"),
    "one record over and over": (DISTANCES, lambda: bomb(b"", b">a\nA\n"), 'line 3: the name "a" is already used'),
    "a huge family": (["align", "in"], lambda: bomb(b"", b">a\nA\n"), "1,000,000 sequences to align"),
    "more rows than promised": (DISTANCES, lambda: bomb(b"1 4\n", b"a ACGT\n"), '"a" is one more'),
    "PHYLIP's count": (DISTANCES, lambda: b"99999999999 4\na ACGT\n", "sequences in an alignment"),
    "PHYLIP's sites": (DISTANCES, lambda: b"2 99999999999\na ACGT\n", "sites in an alignment"),
    "PHYLIP just within": (DISTANCES, lambda: b"50000000 200000000\na ACGT\n", "the header promises"),
    "NTAX": (DISTANCES, lambda: NEXUS % (10**11, 4), "NTAX is over the limit"),
    "NCHAR": (DISTANCES, lambda: NEXUS % (1, 10**11), "NCHAR is over the limit"),
    "a matrix's size": (TREE, lambda: b"99999999999\na 0\n", "1,000,000 rows or columns"),
    "a matrix too large to hold": (
        TREE,
        lambda: b"900000\n" + b"".join(b"a%d%s\n" % (row, b" 1" * row) for row in range(20)),
        "900,000 by 900,000 needs more than the 2.5 GB",
    ),
    "LENG": (
        PROFILES,
        lambda: formats.profile("a", [[0.25] * 4]).replace("LENG  1", "LENG  999999999").encode(),
        "cannot have 999,999,999 nodes",
    ),
    "a wide table": (TABLE, lambda: b"id" + b"\ts" * 300_000 + b"\n", "65,520 samples"),
    "a wider one": (
        [*TABLE, "--samples-in-rows"],
        lambda: gzip.compress(b"id" + b",s" * 21_000_000, 1),
        "20,000,000 columns",
    ),
    "an array's header": (TABLE, lambda: gzip.compress(claiming_npy()), "does not fit in memory"),
    "an HDF5 array's size": (TABLE, claiming_biom, "bytes for a format that is read whole"),
    "deep JSON": (TABLE, lambda: b'{"rows":' + b"[" * MEGABYTE, "cannot be read as a BIOM table"),
    "a deep tree": (
        ["align", "family.fa", "--guide-tree", "in"],
        lambda: gzip.compress(b"(" * 21_000_000, 1),
        "20,000,000 nodes in a tree",
    ),
}


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("limits")
    (folder / "family.fa").write_text(formats.fasta(formats.PROTEINS))
    commands = []
    for name, (command, content, _) in PAST_A_LIMIT.items():
        (folder / name).write_bytes(content())
        commands.append([name if word == "in" else word for word in command])
    environment = {**os.environ, "OPENBLAS_NUM_THREADS": "1", "MALLOC_ARENA_MAX": "2", "CUDA_VISIBLE_DEVICES": ""}
    capped = [sys.executable, "-c", CAPPED, json.dumps(commands)]
    done = subprocess.run(capped, cwd=folder, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert {path.name for path in folder.iterdir()} == {*PAST_A_LIMIT, "family.fa"}
    return dict(zip(PAST_A_LIMIT, map(json.loads, done.stdout.splitlines()), strict=True))


@pytest.mark.parametrize("case", PAST_A_LIMIT)
def test_refusal_under_a_cap_on_memory_and_time(outcomes, case):
    status, said = outcomes[case]
    assert status == 1 and f"gpubio: error: {case}" in said and PAST_A_LIMIT[case][2] in said


@pytest.mark.parametrize(
    ("limit", "size", "read", "content"),
    [
        (limits.SEQUENCES, 6, formats.read_sequences, formats.fasta(formats.PROTEINS)),
        (limits.PROFILES, 6, *formats.TEXTS["profiles"][:2]),
        (limits.PROFILE_NODES, 3, *formats.TEXTS["profiles"][:2]),
        (limits.ALIGNMENT_ROWS, 6, formats.read_alignment, formats.fasta(formats.DNA)),
        (limits.ALIGNMENT_ROWS, 6, formats.read_sequences, formats.clustal(formats.DNA)),
        (limits.ALIGNMENT_SITES, 47, formats.read_alignment, formats.fasta(formats.DNA)),
        (limits.MATRIX_SIDE, 6, formats.read_distances, formats.delimited(formats.DISTANCES)),
        (limits.GENES, 6, formats.read_table, formats.delimited(formats.COUNTS)),
        (limits.SPARSE_CELLS, 30, formats.read_table, formats.biom(formats.COUNTS)),
        (limits.SHEET_ROWS, 7, formats.read_table, formats.workbook(formats.COUNTS)),
    ],
    ids=lambda value: getattr(value, "unit", ""),
)
def test_counts_are_taken_up_to_their_limit_and_no_further(file, monkeypatch, limit, size, read, content):
    monkeypatch.setattr(limit, "most", size)
    assert len(read(file(content))) == 6
    monkeypatch.setattr(limit, "most", size - 1)
    with pytest.raises(gpubio.InputError, match=f"input.* is over the limit of {size - 1} {limit.unit}"):
        read(file(content))


def test_a_tree_may_be_as_deep_as_it_is_large(file):
    text = "(" * 20_000 + "a" + "".join(f",b{leaf})" for leaf in range(20_000)) + ";"
    written = gpubio.Tree.read(file(text)).to_newick()
    assert written.count("(") == 20_000 and "(a,b0)" in written


def test_an_output_needs_room_on_its_disk(tmp_path):
    limits.check_disk(1, tmp_path / "new" / "out")
    with pytest.raises(gpubio.GpubioError, match=r"out needs 1,000,000\.0 TB, but its disk has"):
        limits.check_disk(1e18, tmp_path / "new" / "out")


def test_the_limits_are_the_kernels_and_the_manuals():
    assert (limits.ALIGNMENT_SITES.most, limits.SAMPLES.most) == (MAX_SITES - 1, MAX_SAMPLES)
    manual = (Path(__file__).parents[2] / "docs" / "limits.md").read_text()
    stated = {f"{limit.most:,} {limit.unit}" for limit in vars(limits).values() if isinstance(limit, limits.Limit)}
    assert stated == set(re.findall(r"^\| (\d[\d,]* [^|]+) \|", manual, re.MULTILINE))
