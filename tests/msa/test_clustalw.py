"""ClustalW's result: the pair kernel against its plain statement, and every stage against the real program."""

import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from Bio import AlignIO

import gpubio
from gpubio.msa.clustalw import aligner
from gpubio.msa.clustalw.scoring import Scoring
from gpubio_kernels.msa import reference
from gpubio_kernels.msa.cpu.clustalw import pairs
from gpubio_kernels.msa.cpu.clustalw.layout import CODES, PairCosts
from tests.msa.samples import PROTEIN, coded, each, evolve, fasta, ungapped


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("codes", "scale", "opening", "extension", "kept_bytes"),
    [
        (CODES, 1, 7, 1, 1 << 20),
        (3, 1, 2, 1, 1 << 20),  # many ties
        (3, 1, 3, 0, 1 << 20),
        (4, 600, 2000, 1, 1 << 20),  # some scores pass 16 bits
        (4, 1, 5, 1, 0),
    ],
)
def test_identities_equal_the_reference(monkeypatch, codes, scale, opening, extension, kept_bytes):
    monkeypatch.setattr(pairs, "MOST_KEPT_BYTES", kept_bytes)
    rng = np.random.default_rng(codes)
    matrix = np.tril(rng.integers(-5, 1, (CODES, CODES)), -1)
    matrix = (scale * (matrix + matrix.T + 5 * np.eye(CODES))).astype(np.int32)
    costs = PairCosts(matrix, (opening + np.arange(50) // 20).astype(np.int32), extension)
    rows, columns = coded([1, 17, 43], codes, seed=1), coded([1, 2, *range(9, 42, 2)], codes, seed=1)
    ranks = rng.permutation(22)

    def expected(first, second):
        (_, a), (_, b) = sorted([first, second])
        return reference.clustalw_identities(a, b, matrix.tolist(), int(costs.opens[min(len(a), len(b))]), extension)

    ranked = list(zip(ranks, each(rows) + each(columns), strict=True))
    found = pairs.identities(rows, columns, costs, ranks[:3], ranks[3:])
    assert found.tolist() == [[expected(row, column) for column in ranked[3:]] for row in ranked[:3]]
    square = pairs.identities(columns, columns, costs, ranks[3:], ranks[3:])
    np.testing.assert_array_equal(pairs.identities(columns, None, costs, ranks[3:], ranks[3:]), np.tril(square, -1))


def test_a_small_family_has_the_columns_that_clustalw_printed():
    printed = {
        "s0": "-TCEFETVNACHKP-LGEQ--------RADLIVMKKQN--ERSYS-GHPQQVGWACYWG---DHAV-",
        "s3": "-TCYFERINADHKR-LGE--------------FMKIPD--EFSQS-VHPQRVGQECYFGWARKPPIV",
        "s4": "-TCSEEHCWWCHKPPRAEH--------KFHPTCVQIVAM-KYSER-CYSYNYQLPGRAGYILDMIE-",
        "s2": "-TIECEET-PFDQTHRGYRRHVKLIKMKLMSFMLGMMEFYDVENQYLQCGGISQHGHAFYWQE----",
        "s6": "DDRNMEQCFELKGTCKGKRGEVKLIKAKHRSCMVGMMCF-DYQNTHLWVNGISQHAHTFIWRE----",
        "s1": "-TIECEERNAVHDPLKEQR------------YLIAMLRM--WNTRGMYPGENQQVGCAHYWGD----",
        "s5": "-GWEAPNYWACEGMKLGDE---------LADLIVVSSDY--FQVS-IHMQEDT-ACCTGADGQ----",
    }
    found = gpubio.align(ungapped(dict(sorted(printed.items()))), preset="clustalw", order="tree").compute()
    assert list(found.items()) == list(printed.items())


def rows_of(path):
    """In their order, and without the empty columns that ClustalW can leave between two profiles."""
    records = AlignIO.read(path, "clustal")
    letters = np.array([list(record.seq) for record in records])
    kept = letters[:, (letters != "-").any(axis=0)]
    return [(record.id, "".join(row)) for record, row in zip(records, kept, strict=True)]


def assert_same(peer, *flags, trees=("in.dnd",)):
    printed = subprocess.run([peer("clustalw"), *flags, "-outfile=theirs.aln"], check=True, capture_output=True).stdout
    their_trees = [re.sub(r"\s", "", Path(path).read_text()) for path in trees]
    run = gpubio.clustalw(*flags, "-outfile=ours.aln", device="cpu")
    assert [re.sub(r"\s", "", Path(path).read_text()) for path in trees] == their_trees
    assert rows_of("ours.aln") == rows_of("theirs.aln")
    return run, printed.decode()


def family(letters, seed, count=14):
    """With two sequences that are divergent enough to be delayed."""
    rows = ungapped(evolve(count, 110, letters, change=0.35 if letters == PROTEIN else 0.2, indels=0.04, seed=seed))
    return rows | {f"far{n}": evolve(1, 70 + 60 * n, letters, seed=seed + 100 + n)["s0"] for n in range(2)}


PROTEIN_FLAGS = (
    "align,quicktree,quicktree ktuple=2 window=3 topdiags=9 pairgap=4,quicktree score=absolute,matrix=blosum,"
    "matrix=pam,matrix=id,matrix=m.txt pwmatrix=m.txt,pwmatrix=blosum,pwmatrix=id pwgapopen=3 pwgapext=0,"
    "negative,noweights,"
    "nopgap nohgap,gapdist=9 gapopen=4 gapext=1.5,gapdist=0 hgapresidues=AVL,maxdiv=60,maxdiv=100,outorder=input"
)
DNA_FLAGS = "align,quicktree,quicktree ktuple=4,dnamatrix=clustalw pwdnamatrix=clustalw,transweight=0.1,negative"


@pytest.mark.parametrize(
    ("letters", "flags"),
    [(PROTEIN, flags) for flags in PROTEIN_FLAGS.split(",")]
    + [(letters, flags) for letters in ("ACGT", "ACGU" * 6 + "NR") for flags in DNA_FLAGS.split(",")],
)
def test_the_tree_the_columns_and_the_order_are_clustalws(peer, letters, flags):
    scores = np.pad(9 * np.eye(20, dtype=int) - np.add.outer(range(20), range(20)) % 4, (0, 1))
    Path("m.txt").write_text("\n".join(" ".join(map(str, row)) for row in [f"{PROTEIN}*", *scores]) + "\n")
    for seed in range(2):
        fasta(Path("in.fa"), family(letters, seed))
        assert_same(peer, "-infile=in.fa", *(f"-{flag}" for flag in flags.split()))


@pytest.mark.parametrize("count", [2, 3, 4])
def test_few_sequences_and_the_printed_score(peer, count):
    for seed in range(4):
        fasta(Path("in.fa"), ungapped(evolve(count, 90, PROTEIN + "BZX", change=0.5, indels=0.05, seed=seed)))
        run, printed = assert_same(peer, "-infile=in.fa", trees=["in.dnd"] * (count > 2))
        assert f"Alignment Score {run.score}\n" in printed


@pytest.mark.parametrize(
    "tree",
    [
        "((s3:.1,s0:.2):.1,((s1:.3,s4:.1):.05,s2:.4):.1);",
        "(s4:.5,(s1:.1,s0:.1):.1,(s3:.2,s2:.1):.2);",
        "((s3,s0),((s1,s4),s2));",
    ],
)
def test_a_given_tree(peer, tree):
    fasta(Path("in.fa"), ungapped(evolve(5, 120, change=0.5, indels=0.05)))
    Path("t.dnd").write_text(tree + "\n")
    assert_same(peer, "-infile=in.fa", "-usetree=t.dnd", trees=())


@pytest.mark.parametrize("letters", [PROTEIN, "ACGT"])
@pytest.mark.parametrize(("first", "second"), [(7, 4), (3, 8), (5, 1), (1, 1), (2, 2)])
def test_profiles_and_sequences_added_to_one(peer, letters, first, second):
    rows = list(family(letters, first).items())
    for name, own in (("a", rows[:first]), ("b", rows[first : first + second])):
        fasta(Path(f"{name}.fa"), dict(gpubio.align(dict(own)).items()))
    trees = [f"{name}.dnd" for name, count in (("a", first), ("b", second)) if count > 2]
    # ClustalW takes a first profile of one sequence for protein, unless it is told.
    flags = "-profile1=a.fa", "-profile2=b.fa", f"-type={'protein' if letters == PROTEIN else 'dna'}"
    assert_same(peer, *flags, "-profile", trees=trees)
    fasta(Path("b.fa"), dict(rows[first : first + second]))
    assert_same(peer, *flags, "-sequences", trees=["b.dnd"] * (first + second > 2))


def test_a_family_beyond_its_reach_gets_the_default_method_and_a_warning(monkeypatch, caplog):
    monkeypatch.setattr(aligner, "MOST_SEQUENCES", 5)
    sequences = family(PROTEIN, 0)
    assert gpubio.align(sequences, preset="clustalw").compute() == gpubio.align(sequences).compute()
    assert "too large for ClustalW's method" in caplog.text


def test_gap_costs_grow_with_the_length_of_proteins_only():
    assert Scoring(protein=True).pair_costs(100).opens[[1, 100]].tolist() == [1640, 2395]
    assert set(Scoring(protein=False).pair_costs(100).opens) == {3000}
