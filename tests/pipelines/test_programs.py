"""phmmer, jackhmmer, hmmalign, hmmbuild and hmmfetch, against HMMER's own."""

import gzip
import pickle
import re
import shutil
import subprocess
from pathlib import Path

import dask
import pyhmmer
import pytest
from Bio import AlignIO

import gpubio
from gpubio.search import tasks
from gpubio.search.examples import DATA, PROFILE_FILES
from tests.search import samples

# What differs between two runs or two versions of HMMER.
INCIDENTAL = re.compile(r"(?m)^(#(?!=| STOCK).*|#=GF AU.*|DATE .*|COM  .*|DESC  (of two|again)|HMMER3/f.*|)\n")


@pytest.fixture(autouse=True)
def inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    near, far = (samples.relatives(seed, samples.REAL[0], 12, change) for seed, change in ((1, 0.25), (2, 0.55)))
    proteins = {f"p{n}{' a relative' * (n % 2)}": text + "*" * (n % 3 == 0) for n, text in enumerate(near + far)}
    samples.write_fasta(Path("s.faa"), proteins)
    queries = {"first of two": samples.relatives(5, samples.REAL[0], 3, 0.3)[0], "alone": "MKVLWAAGHEFPWWCHKDE*"}
    queries |= {"near": near[2][:90], "near again": near[3][:90]}
    samples.write_fasta(Path("q.faa"), queries)
    shutil.copy(PROFILE_FILES[0], "p.hmm")
    shutil.copy(PROFILE_FILES[-1], "many.hmm")
    aligned = pyhmmer.hmmalign(samples.REAL[0], samples.block(near), trim=True)
    for name, form in (("family.sto", "stockholm"), ("family.afa", "afa")):
        with Path(name).open("wb") as file:
            aligned.write(file, form)
    entries = [Path("family.sto").read_text().replace("1.0\n", f"1.0\n#=GF ID {x}\n#=GF GA 25 20\n", 1) for x in "ab"]
    Path("two.sto").write_text("".join(entries))
    Path("one.afa").write_text(">a\nMKVLWAAGHEFPWWCHKDE\n")
    Path("dna.afa").write_text(">a\nACGTTGCAACGTAGCTAGCTAGGATC\n>b\nACGTTGCA--GTAGCTAGCTAGCATC\n")
    Path("keys").write_text("# two of them\nStand_Alone_Lasso_RRE\n\nRREFam006.1 by accession\n")


@pytest.mark.parametrize(
    "command",
    [
        "phmmer --tblout out1 --domtblout out2 -A out3 --pfamtblout out4 q.faa s.faa",
        "phmmer --mx PAM70 --popen 0.05 --pextend 0.6 -E 1e-3 --seed 7 --noali -o out1 q.faa s.faa",
        "jackhmmer --tblout out1 --domtblout out2 -A out3 --chkhmm out --chkali out q.faa s.faa",
        "jackhmmer -N 2 --incE 1e-9 --incdomE 1e-9 --wnone --enone --notextw -A out1 q.faa s.faa",
        "hmmalign p.hmm s.faa",
        "hmmalign --trim --outformat A2M -o out1 p.hmm s.faa",
        "hmmbuild -O out2 out1 family.afa",
        "hmmbuild --hand --wblosum --wid 0.8 --eset 3 --plaplace --fragthresh 0.9 -n x -O out2 out1 family.sto",
        "hmmbuild --cpu 2 -o out2 out1 two.sto",
        "hmmbuild --singlemx --popen 0.1 --amino out1 one.afa",
        "hmmbuild --dna --informat afa out1 dna.afa",
        "hmmfetch many.hmm RREFam006.1",
        "hmmfetch -f -o out1 many.hmm keys",
    ],
)
def test_every_output_is_hmmers(cli, peer, monkeypatch, command):
    def outputs(printed):
        found = {path.name: path.read_text() for path in Path().glob("out*")} | {"stdout": printed}
        for path in Path().glob("out*"):
            path.unlink()
        return {name: INCIDENTAL.sub("", text).splitlines() for name, text in found.items()}

    monkeypatch.setattr("gpubio.search.programs.aligning._CELLS_A_TASK", 200_000)
    program, *arguments = command.split()
    expected = outputs(subprocess.check_output([peer(program), *arguments], text=True))
    status, printed, said = cli(program, *arguments)
    assert (status, said) == (0, "") and sum(map(len, expected.values())) > 20
    assert outputs(printed) == expected


def test_mapali_keeps_the_alignment_that_the_profile_was_built_of(cli, peer):
    assert cli("hmmbuild", "b.hmm", "family.afa").status == 0
    arguments = ["--mapali", "family.afa", "b.hmm", "s.faa"]
    assert cli("hmmalign", *arguments).out == subprocess.check_output([peer("hmmalign"), *arguments], text=True)


def test_the_functions_take_each_others_results():
    family = gpubio.align(dict(list(enumerate(samples.relatives(1, samples.REAL[0], 12, 0.25)))[:4]))
    built = pickle.loads(pickle.dumps(gpubio.hmmbuild(family, name="mine").compute()))
    built.write("lazy.hmm")
    gpubio.hmmbuild(family.compute(), name="mine").compute().write("computed.hmm")
    assert len({INCIDENTAL.sub("", Path(name).read_text()) for name in ("lazy.hmm", "computed.hmm")}) == 1
    aligned = pickle.loads(pickle.dumps(gpubio.hmmalign(built, "s.faa").compute()))
    assert {len(row) for row in aligned.match_columns().values()} == {built[0].M}
    assert [re.sub("[-.]", "", row).upper() for row in aligned.values()] == [
        x.seq for x in gpubio.read_sequences("s.faa")
    ]
    aligned.write("a.afa")
    assert {record.id: str(record.seq) for record in AlignIO.read("a.afa", "fasta")} == aligned
    again = gpubio.hmmbuild(aligned, options=gpubio.BuildOptions(architecture="hand")).compute()
    assert again[0].M == built[0].M and len(gpubio.hmmsearch(again, "s.faa").compute().hits) > 10


def test_an_index_is_hmmers_own_and_a_stale_one_misleads_nobody(cli, peer, monkeypatch):
    expected = gpubio.hmmfetch("many.hmm", keys := ["RREFam006.1", "Stand_Alone_Lasso_RRE"])
    assert cli("hmmfetch", "--index", "many.hmm").status == 0
    assert b"\nACC   RREFam006.1\n" in subprocess.check_output([peer("hmmfetch"), "many.hmm", keys[0]])
    with monkeypatch.context() as patch:
        patch.setattr("gpubio.search.programs.fetching.profile_records", None)
        assert gpubio.hmmfetch("many.hmm", keys) == expected
    samples.write_profiles(Path("many.hmm"), expected)
    assert [hmm.name for hmm in gpubio.hmmfetch("many.hmm", keys)] == [hmm.name for hmm in expected]


def test_a_compressed_alignment_names_its_profile():
    Path("my family.afa.gz").write_bytes(gzip.compress(Path("family.afa").read_bytes()))
    assert gpubio.hmmbuild("my family.afa.gz").compute()[0].name == "my_family"


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        ("hmmalign many.hmm s.faa", 1, "many.hmm: it has 10 profiles, and one is needed"),
        ("hmmalign --dna p.hmm s.faa", 1, "p.hmm: the profile is for protein, not DNA"),
        ("hmmalign --mapali family.afa p.hmm s.faa", 1, "family.afa: the checksum"),
        ("hmmalign --outformat nexus p.hmm s.faa", 2, "format must be one of"),
        ("hmmalign -o s.faa p.hmm s.faa", 2, "would overwrite an input"),
        ("hmmbuild out s.faa", 1, "s.faa: it is not a valid alignment"),
        ("hmmbuild out p.hmm", 1, "p.hmm: expected an alignment"),
        ("hmmbuild --hand out family.afa", 1, "family.afa: no profile can be built"),
        ("hmmbuild -n x out two.sto", 2, "two.sto: it has 2 alignments"),
        ("hmmbuild out unnamed.sto", 1, "this alignment needs a name"),
        ("hmmbuild --symfrac 2 out family.afa", 2, "symfrac must be from 0 to 1"),
        ("hmmfetch -o out many.hmm nothing", 1, 'many.hmm: "nothing" is not the name or accession'),
        ("phmmer -o out genes.fna s.faa", 1, "genes.fna: the queries are DNA or RNA"),
        ("phmmer -o q.faa q.faa s.faa", 2, "would overwrite an input"),
        ("jackhmmer --mx BLOSUM1 q.faa s.faa", 2, "score_matrix must be one of"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(cli, command, status, message):
    Path("unnamed.sto").write_text(Path("two.sto").read_text() + Path("family.sto").read_text())
    shutil.copy(DATA / "seqs/bmyD.fna", "genes.fna")
    outcome = cli(*command.split())
    assert (outcome.status, outcome.out) == (status, "") and message in outcome.err and not Path("out").exists()


def test_rounds_after_convergence_search_nothing(monkeypatch):
    searched, filter_chunk = set(), tasks.filter_chunk
    monkeypatch.setattr(tasks, "filter_chunk", lambda *given: searched.add(given[4]) or filter_chunk(*given))
    lazy = gpubio.jackhmmer("q.faa", "s.faa", rounds=8)
    assert not searched
    found = pickle.loads(pickle.dumps(dask.compute(lazy)[0]))
    together, namesake = found.rounds[:3], found.rounds[3]
    assert len(searched) == max(map(len, together)) + len(namesake) < 16
    assert all(own[-1].converged for own in found.rounds)
    first, last = found.rounds[0][0], found.rounds[0][-1]
    assert first.results.hits.equals(gpubio.phmmer("q.faa", "s.faa", incE=1e-3, incdomE=1e-3)["first"].hits.compute())
    assert found.hits.query("profile == 'first' and included").sequence.tolist() == last.included
