"""Adding to an alignment, and sequences of the other strand."""

import subprocess

import dask
import numpy as np
import pytest
from Bio.Seq import Seq

import gpubio
from benchmarks.msa_peers import read_fasta
from benchmarks.msa_scores import same_columns
from gpubio.errors import InputError
from gpubio.io.sequences import ingest
from gpubio.msa import adding
from tests.msa.samples import PROTEIN, evolve, fasta, read, ungapped


def in_columns_of(truth, count):
    """The rows, without the columns in which the first `count` have no residue."""
    letters = np.array([list(row) for row in truth.values()])
    return dict(zip(truth, map("".join, letters[:, (letters[:count] != "-").any(axis=0)]), strict=True))


def split(truth, count):
    return dict(list(in_columns_of(truth, count).items())[:count]), ungapped(dict(list(truth.items())[count:]))


@pytest.mark.parametrize(
    ("letters", "length", "change", "count", "floor"), [(PROTEIN, 150, 0.15, 8, 0.98), ("ACGT", 5000, 0.005, 1, 0.999)]
)
def test_columns_are_kept_and_new_rows_find_theirs(letters, length, change, count, floor):
    truth = evolve(20, length, letters, change=change, indels=change / 15)
    old, new = split(truth, count)
    found = gpubio.add_to_alignment(old, new).compute()
    assert (list(found), found[:count], found.columns) == (list(truth), old, len(old["s0"]))
    assert same_columns(found, in_columns_of(truth, count)) > floor


@pytest.mark.parametrize("count", [1, 6])
def test_skipping_plain_stretches_changes_only_ties(monkeypatch, count):
    old, new = split(evolve(16, 4000, "ACGT", change=0.003, indels=0.0005), count)
    new["s14"], new["s15"] = new["s14"][700:1500] + "N" * 200 + new["s14"][1700:], new["s15"][2000:] + new["s15"][:2000]
    anchored, between = [], adding._columns_between_anchors
    monkeypatch.setattr(
        adding, "_columns_between_anchors", lambda *given: anchored.append(between(*given)) or anchored[-1]
    )
    found = gpubio.add_to_alignment(old, new).compute(scheduler="synchronous")
    assert [columns is None for columns in anchored] == [False] * (len(new) - 1) + [True]
    monkeypatch.setattr(adding, "_columns_between_anchors", lambda *_: None)

    def matches_and_gaps(aligned):
        """A gap within a repeat has several equal places."""
        letters = aligned.to_numpy()
        return (letters == letters[0]).sum(axis=1).tolist(), np.diff(letters == b"-").sum(axis=1).tolist()

    assert matches_and_gaps(found) == matches_and_gaps(gpubio.add_to_alignment(old, new).compute())


def test_genomes_lie_where_mafft_puts_them(peer, tmp_path):
    old, new = split(evolve(8, 3000, "ACGT", change=0.003, indels=0.0002), 1)
    new["s5"] = new["s5"][200:1000] + "N" * 300 + new["s5"][1300:-100]
    paths = fasta(tmp_path / "old.fa", old), fasta(tmp_path / "new.fa", new)
    command = [peer("mafft"), "--quiet", "--keeplength", "--add", paths[1], paths[0]]
    theirs = read_fasta(subprocess.run(command, check=True, capture_output=True, text=True).stdout)
    assert same_columns(gpubio.add_to_alignment(*paths).compute(), theirs) > 0.999


@pytest.mark.parametrize("suffix", ["afa", "aln"])
def test_chunks_windows_and_a_lazy_alignment_change_nothing(tmp_path, monkeypatch, cli, suffix):
    old, new = split(evolve(40, 80, indels=0.03), 4)
    lazy = gpubio.align(ungapped(old))
    whole = gpubio.add_to_alignment(lazy, new)
    assert whole.names == (*old, *new)
    whole.compute().write(expected := tmp_path / f"expected.{suffix}")
    monkeypatch.setattr(adding, "_MOST_RESIDUES", 300)
    monkeypatch.setattr(ingest, "WINDOW_BYTES", 3000)
    lazy.write(reference := tmp_path / "old.sto")
    outcome = cli("align", fasta(tmp_path / "new.fa", new), "--add-to", reference, "-o", tmp_path / f"out.{suffix}")
    assert (outcome.status, (tmp_path / f"out.{suffix}").read_text()) == (0, expected.read_text())


@pytest.mark.parametrize("most", [10, 10_000])
def test_a_first_word_that_is_shared_gives_whole_names_in_any_chunks(monkeypatch, most):
    monkeypatch.setattr(adding, "_MOST_RESIDUES", most)
    lazy = gpubio.add_to_alignment(
        {"a": PROTEIN}, dict.fromkeys(["Homo sapiens", "Pan paniscus", "Homo erectus"], PROTEIN)
    )
    assert lazy.names == lazy.compute().names == ("a", "Homo_sapiens", "Pan", "Homo_erectus")


def test_names_that_run_together_alike_are_different_jobs():
    jobs = [gpubio.add_to_alignment(dict.fromkeys(names, "MKV"), {"c": "MKV"}) for names in (["1", "12"], ["11", "2"])]
    assert [each.names for each in dask.compute(*jobs)] == [("1", "12", "c"), ("11", "2", "c")]


def test_empty_columns_stay_and_the_result_feeds_distances():
    lazy = gpubio.add_to_alignment({"a": "ACGTAC--GTTTGA", "b": "ACGTAC--GATTGA"}, {"c": "ACGTACGTTTGC"})
    assert lazy["c"].compute() == "ACGTAC--GTTTGC"
    assert float(gpubio.distance(lazy, model="snp").distance.loc["b", "c"]) == 2


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ({"a": PROTEIN}, {"a": PROTEIN}, 'repeated: "a"'),
        ({"a": PROTEIN}, {"b": "ACGT" * 9}, "these are DNA or RNA"),
        ({"a": "ACGT" * 9}, {"b": PROTEIN}, 'these are protein: "b"'),
        ({"a": "MKV", "b": "MK"}, {"c": "MK"}, "expected an alignment"),
        ({"a": "MKV"}, {}, "no sequences"),
    ],
)
def test_bad_input_leaves_no_output(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        gpubio.add_to_alignment(old, new).write(tmp_path / "out.afa")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("letters", ["ACGT", "acgu" * 9 + "ry"])
@pytest.mark.parametrize("turned", [["s4"], ["s0", "s7"], ["s1", "s3", "s5", "s6"]])
def test_the_other_strand_gets_a_warning_or_is_turned_round(caplog, letters, turned):
    sequences = ungapped(evolve(8, 300, letters, change=0.08))
    reverse = Seq.reverse_complement if letters == "ACGT" else Seq.reverse_complement_rna
    mixed = sequences | {name: str(reverse(Seq(sequences[name]))) for name in turned}
    expected = gpubio.align(sequences).compute()
    adjusted = gpubio.align(mixed, adjust_direction=True).compute()
    assert (adjusted, adjusted.reversed, "reverse" in caplog.text) == (expected, tuple(turned), False)
    assert ungapped(gpubio.align(mixed).compute()) == mixed
    assert "misaligned: " + ", ".join(f'"{name}"' for name in turned) + "." in caplog.text


def test_added_sequences_follow_the_alignments_strand(tmp_path, cli):
    old, new = split(evolve(4, 300, "ACGT", change=0.05), 1)
    paths = (
        fasta(tmp_path / "old.fa", old),
        fasta(tmp_path / "new.fa", {n: Seq(s).reverse_complement() for n, s in new.items()}),
    )
    assert '"s1", "s2", "s3"' in cli("align", paths[1], "--add-to", paths[0]).err
    assert (
        cli("align", paths[1], "--add-to", paths[0], "--adjust-direction", "-o", tmp_path / "out.afa", "-q").err == ""
    )
    assert read(tmp_path / "out.afa") == dict(gpubio.add_to_alignment(old, new).items())
    assert ">s1 (reverse complement)\n" in (tmp_path / "out.afa").read_text()


def test_hairpins_tails_and_unrelated_sequences_are_not_taken_for_it(caplog):
    arm = evolve(1, 100, "ACGT")["s0"]
    hairpins = {f"h{n}": arm[n:] + str(Seq(arm).reverse_complement()) for n in range(3)}
    tails = {
        f"t{n}": evolve(1, 200, "ACGT", seed=n + 1)["s0"] + tail * 40 for n, tail in enumerate(["A", "T", "CA", "TG"])
    }
    gpubio.align(hairpins | tails).compute()
    assert "reverse" not in caplog.text
