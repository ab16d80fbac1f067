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
    Path("backwards").write_text("RREFam006.1\nStand_Alone_Lasso_RRE\n")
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
        "hmmbuild --popen 0.1 --pextend 0.3 out1 family.afa",
        "hmmbuild --pextend 0 --mx PAM30 --amino out1 one.afa",
        "phmmer --popen 0 --pextend 0 q.faa s.faa",
        "hmmbuild --wnone -O out2 out1 family.afa",
        "hmmbuild --dna --informat afa out1 dna.afa",
        "hmmfetch many.hmm RREFam006.1",
        "hmmfetch -f -o out1 many.hmm keys",
        "hmmfetch -f many.hmm backwards",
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


def test_distances_take_a_lazy_alignment_to_a_profile(monkeypatch):
    lazy = gpubio.hmmalign(gpubio.hmmbuild("family.afa").compute(), "s.faa", trim=True)
    expected = gpubio.distance(dict(lazy.compute()), model="p").compute()
    with monkeypatch.context() as patched:
        patched.setattr(type(lazy), "compute", None)
        planned = gpubio.distance(lazy, model="p")
    assert planned.compute().equals(expected)


def test_lazy_inputs_give_what_computed_ones_do(monkeypatch):
    monkeypatch.setattr("gpubio.search.programs.aligning._CELLS_A_TASK", 200_000)
    queries, targets = (dask.delayed(gpubio.read_sequences)(name) for name in ("q.faa", "s.faa"))
    built = gpubio.hmmbuild(dask.delayed(str)("family.afa"), name="mine")
    expected = gpubio.hmmalign(built.compute()["mine"], "s.faa", mapali="family.afa").compute().to_text()
    for sequences in ("s.faa", targets):
        assert gpubio.hmmalign(built, sequences, mapali="family.afa").compute().to_text() == expected
    assert gpubio.phmmer(queries, targets).hits.compute().equals(gpubio.phmmer("q.faa", "s.faa").hits.compute())
    found = gpubio.jackhmmer("q.faa", "s.faa", rounds=2).compute()
    lazy = gpubio.jackhmmer("q.faa", targets, rounds=2)
    assert lazy.hits.compute().equals(found.hits) and lazy.domains.columns == tuple(found.domains)
    assert lazy["first"].compute().hits.equals(found.hits.query("profile == 'first'"))
    for refused in (lambda: gpubio.jackhmmer(queries, "s.faa"), lambda: gpubio.hmmfetch(built, "mine")):
        with pytest.raises(gpubio.UsageError, match=r"compute\(\) first"):
            refused()


def test_a_list_of_files_gives_a_profile_of_each_alignment():
    assert [hmm.name for hmm in gpubio.hmmbuild(["two.sto", Path("family.afa")]).compute()] == ["a", "b", "family"]


def test_an_alignment_that_was_read_gives_the_profile_of_its_file():
    first, second = (gpubio.hmmbuild(x).compute()[0] for x in ("family.afa", gpubio.alignment("family.afa")))
    assert first.match_emissions == second.match_emissions


def test_the_function_phmmer_writes_phmmers_report_and_spares_its_queries(cli):
    (search := gpubio.phmmer("q.faa", "s.faa")).write(report="out")
    assert Path("out").read_text().startswith("# phmmer ::")
    assert INCIDENTAL.sub("", Path("out").read_text()) == INCIDENTAL.sub("", cli("phmmer", "q.faa", "s.faa").out)
    with pytest.raises(gpubio.UsageError, match="would overwrite an input"):
        search.write(report="q.faa")


def test_results_are_not_written_over_their_inputs():
    Path("c.fna").write_text(">c\n" + "ATGAAACGT" * 50)
    results = {
        "family.sto": gpubio.hmmbuild(["two.sto", "family.sto"]),
        "s.faa": gpubio.hmmalign("p.hmm", "s.faa"),
        "q.faa": gpubio.hmmalign(gpubio.hmmbuild("family.sto"), "q.faa"),
        "c.fna": gpubio.call_genes("c.fna"),
    }
    computed = [(path, result.compute()) for path, result in results.items()]
    computed += [
        ("s.faa", gpubio.hmmalign("p.hmm", gpubio.read_sequences("s.faa")).compute()),
        ("family.sto", gpubio.hmmbuild("family.sto", alignments=True).compute().alignments[0]),
        ("s.faa", gpubio.jackhmmer("q.faa", "s.faa", rounds=1).compute().rounds[0][0].alignment),
    ]
    for path, result in computed:
        with pytest.raises(gpubio.UsageError, match="would overwrite an input"):
            result.write(path)


def test_jackhmmer_resumes_after_its_finished_rounds(cli, monkeypatch):
    command, searched, filter_chunk = ("jackhmmer", "-N3", "-o", "out", "q.faa", "s.faa"), set(), tasks.filter_chunk

    def counted(*given):
        searched.add(given[4])
        if len(searched) > allowed:
            raise OSError("the machine failed")
        return filter_chunk(*given)

    monkeypatch.setattr(tasks, "filter_chunk", counted)
    Path("q.faa").write_text(">" + Path("q.faa").read_text().split(">")[1])
    allowed = 3
    assert cli(*command).status == 0
    expected, rounds, allowed = Path("out").read_text(), len(searched), 1
    Path("out").unlink()
    searched.clear()
    assert cli(*command).status == 1 and not Path("out").exists()
    searched.clear()
    allowed = rounds - 1
    assert cli(*command).status == 0 and Path("out").read_text() == expected and not list(Path().glob(".*"))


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
