"""``gpubio align`` and ``gpubio clustalw``, the latter also against ClustalW itself."""

import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from Bio import AlignIO, Phylo

import gpubio
from benchmarks.msa_scores import score
from tests.msa.samples import PROTEIN, check, evolve, fasta, read, ungapped


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def family():
    sequences = ungapped(evolve(8, 90, change=0.2, indels=0.03))
    fasta(Path("in.fa"), sequences)
    return sequences


@pytest.fixture
def clustalw(cli):
    def run(*flags):
        outcome = cli("clustalw", *flags, "--device", "cpu")
        assert outcome.status == 0, outcome.err
        return outcome.out

    return run


@pytest.fixture
def theirs(peer):
    return lambda *flags: subprocess.run([peer("clustalw"), *flags], check=True, capture_output=True, text=True).stdout


def rows_of(path, form="clustal"):
    return {record.id: str(record.seq) for record in AlignIO.read(path, form)}


def test_one_family(cli, family):
    assert cli("align", "in.fa", "-o", "out.afa", "--tree-out", "guide.nwk", "-q") == (0, "", "")
    check(read(Path("out.afa")), family)
    assert cli("align", "in.fa", "--guide-tree", "guide.nwk", "-q").out == Path("out.afa").read_text()
    assert cli("align", "in.fa", "--format", "clustal").out.startswith("CLUSTAL")
    assert cli("align", "in.fa", "-o", "in.fa").status == cli("align", "in.fa", "out.afa").status == 2


def test_an_unknown_suffix_is_refused_unless_the_format_is_named(cli, family):
    outcome = cli("align", "in.fa", "-o", "out.gff3")
    assert (outcome.status, ".afa" in outcome.err, Path("out.gff3").exists()) == (2, True, False)
    assert cli("align", "in.fa", "-o", "out.gff3", "--format", "fasta").status == 0


@pytest.mark.parametrize("word", ["align", "both"])
def test_bioperls_calls(cli, clustalw, family, word):
    assert re.search(r"[\d.]+", cli("clustalw", "--").out)[0] == "2.1"
    assert "Alignment Score" in clustalw(
        word, "-infile=in.fa", "-output=gcg", "-ktuple=2", "-matrix=BLOSUM", "-outfile=out"
    )
    check(rows_of("out", "msf"), family)


def test_a_batch_goes_on_past_a_bad_family_and_a_rerun_does_only_what_is_new(cli):
    families = {f"f{seed}": ungapped(evolve(6, 40, seed=seed)) for seed in range(4)}
    inputs = [fasta(Path(f"{name}.fa"), sequences) for name, sequences in families.items()]
    Path("bad.fa").write_text(">a\nMKV\n>a\nMKL\n")

    def batch(*options):
        outcome = cli("align", "bad.fa", *inputs, "missing.fa", "--outdir", "out", "--device", "cpu", *options)
        assert outcome.status == 1
        assert re.search(r"(?s)error: bad.fa: names must be distinct.*error: missing.fa: cannot be read", outcome.err)
        return re.search(r"(\d+) aligned, (\d+) already done, 2 failed", outcome.err).groups()

    assert batch() == ("4", "0")
    for name, sequences in families.items():
        assert read(Path(f"out/{name}.afa")) == dict(gpubio.align(sequences).items())
    assert batch() == ("0", "4")
    Path("out/f0.afa").unlink()
    Path("out/f1.afa").write_text(">damaged\n")
    fasta(inputs[2], families["f3"])
    assert batch() == ("3", "1")
    assert batch("--force") == batch("--preset", "clustalw") == ("4", "0")


def test_a_batch_refuses_to_write_over_an_input_or_twice_to_one_name(cli, family):
    assert "would both be aligned to" in cli("align", "in.fa", "in.fasta.gz", "--outdir", "out").err
    assert "would overwrite an input" in cli("align", fasta(Path("x.afa"), family), "--outdir", ".").err


@pytest.mark.parametrize("workers", [None, ["second"]])
def test_a_batch_on_a_cluster(workers):
    from distributed import Client, Scheduler, SpecCluster, Worker

    inputs = [fasta(Path(f"f{seed}.fa"), ungapped(evolve(6, 40, seed=seed))) for seed in range(5)]
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    specs = {name: {"cls": Worker, "options": {"nthreads": 1, **local}} for name in ("first", "second")}
    with SpecCluster(specs, {"cls": Scheduler, "options": {"port": 0, **local}}) as cluster, Client(cluster) as client:
        batch = gpubio.align_batch(inputs, "out", device="cpu", workers=workers)
        used = client.run(lambda dask_worker: dask_worker.name if "alignment-" in str(dask_worker.state.log) else None)
    assert not workers or set(used.values()) == {"second", None}
    assert [read(path) for path in batch.written] == [dict(gpubio.align(path).items()) for path in inputs]


def test_flags_in_any_case_write_aln_and_dnd(clustalw, family):
    assert "[in.dnd]" in clustalw("-infile=in.fa", "-Align", "-OUTORDER=input", "-type=Protein")
    assert rows_of("in.aln") == dict(gpubio.align(family, preset="clustalw").items())
    assert list(rows_of("in.aln")) == list(family)
    assert {leaf.name for leaf in Phylo.read("in.dnd", "newick").get_terminals()} == set(family)
    assert clustalw("in.fa", "-quiet", "-quicktree", "-output=fa", "-outfile=x") == ""
    check(read(Path("x")), family)


def test_newtree_alone_writes_only_a_tree_which_usetree_follows(clustalw, family):
    clustalw("-INFILE=in.fa", "-NEWTREE=t.dnd")
    assert sorted(path.name for path in Path().iterdir()) == ["in.fa", "t.dnd"]
    clustalw("-INFILE=in.fa", "-USETREE=t.dnd")
    assert not Path("in.dnd").exists()
    assert rows_of("in.aln") == dict(gpubio.align(family, preset="clustalw").items())


SCORING_FLAGS = (
    "GAPOPEN=1 GAPEXT=9 MATRIX=pam MATRIX=blosum MATRIX=id MATRIX=m.txt NEGATIVE NOWEIGHTS NOPGAP NOHGAP GAPDIST=12 "
    "HGAPRESIDUES=AVL MAXDIV=90 PWGAPOPEN=0 PWGAPEXT=9 PWMATRIX=id PWMATRIX=m.txt CLUSTERING=upgma QUICKTREE"
)


@pytest.mark.parametrize("flag", SCORING_FLAGS.split())
def test_each_scoring_flag_has_an_effect(clustalw, flag):
    sequences = ungapped(evolve(24, 200, change=0.4, indels=0.03))
    fasta(Path("in.fa"), sequences)
    Path("m.txt").write_text("\n".join(" ".join(map(str, row)) for row in [PROTEIN, *(9 * np.eye(20, dtype=int) - 2)]))
    clustalw("in.fa", f"-{flag}")
    check(rows_of("in.aln"), sequences)
    assert rows_of("in.aln") != dict(gpubio.align(sequences, preset="clustalw").items())


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("-helixgap=3", "-HELIXGAP is not supported"),
        ("-nonsense", "no flag -nonsense"),
        ("-out=x", "could be any of"),
        ("-output=gde", "-OUTPUT needs one of"),
        ("-gapopen=nan", "-GAPOPEN needs a number"),
        ("-range=9", "-RANGE needs"),
        ("-outfile=in.fa", "would overwrite an input"),
    ],
)
def test_a_bad_flag_is_refused_by_name(cli, family, flag, message):
    outcome = cli("clustalw", "-infile=in.fa", flag)
    assert (outcome.status, message in outcome.err, [path.name for path in Path().iterdir()]) == (2, True, ["in.fa"])


@pytest.mark.parametrize("adding", [False, True])
def test_profiles_keep_their_columns(clustalw, adding):
    truth = evolve(10, 100, indels=0.03)
    first, second = dict(list(truth.items())[:6]), dict(list(truth.items())[6:])
    fasta(Path("a.fa"), first)
    fasta(Path("b.fa"), ungapped(second) if adding else second)
    clustalw("-profile1=a.fa", "-profile2=b.fa", "-sequences" if adding else "-profile")
    merged = rows_of("b.aln" if adding else "a.aln")
    check(merged, truth)
    assert score(merged, first) == (1, 1) == score(merged, first if adding else second)
    assert score(merged, truth)[0] > (0.945 if adding else 0.995)
    assert (Path("a.dnd").exists(), Path("b.dnd").exists()) == (not adding, True)


@pytest.mark.parametrize("letters", [PROTEIN, "ACGT"])
def test_conservation_numbers_ranges_and_checksums_equal_clustalws(clustalw, theirs, letters):
    # ClustalW counts gaps before a range as residues, so there are none.
    fasta(Path("in.fa"), {name: letters[:4] * 2 + row for name, row in evolve(3, 400, letters, change=0.3).items()})
    for name, run in (("theirs", theirs), ("ours", clustalw)):
        run("-infile=in.fa", "-convert", f"-outfile={name}.aln", "-seqnos=on", "-range=7,390")
        run("-infile=in.fa", "-convert", f"-outfile={name}.msf", "-output=gcg")
    assert Path("ours.aln").read_text().splitlines()[1:] == Path("theirs.aln").read_text().splitlines()[1:]
    ours, expected = (re.findall(r"Check: +(\d+)", Path(f"{name}.msf").read_text()) for name in ("ours", "theirs"))
    assert ours == expected


@pytest.mark.parametrize(
    ("letters", "flags"),
    # ClustalW 2.1 takes C to T for a transversion, so Kimura's distance is compared without T.
    [
        (PROTEIN, []),
        (PROTEIN, ["-kimura"]),
        (PROTEIN, ["-kimura", "-tossgaps"]),
        ("ACGT" * 3 + "N", ["-tossgaps"]),
        ("ACG", ["-kimura"]),
    ],
)
def test_distances_identities_and_trees_equal_clustalws(clustalw, theirs, letters, flags):
    truth = evolve(11, 300, letters, change=0.3 if letters == PROTEIN else 0.1)
    for name, run in (("theirs", theirs), ("ours", clustalw)):
        fasta(Path(f"{name}.fa"), truth)
        for extra in (["-pim"], ["-outputtree=dist"], ["-outputtree=nj"]):
            run(f"-infile={name}.fa", "-tree", *extra, *flags)

    def both(suffix, pattern):
        return [np.array(re.findall(pattern, Path(f"{n}.{suffix}").read_text()), float) for n in ("ours", "theirs")]

    np.testing.assert_allclose(*both("dst", r"\d\.\d+"), atol=0.0011)
    np.testing.assert_allclose(*both("nj", r"DIST = +(\S+);.*length = +(\d+)"), atol=0.00011)
    np.testing.assert_allclose(*both("pim", r"(?m)(?<= )\d+(?= |$)"))
    trees = [Phylo.read(f"{name}.ph", "newick") for name in ("ours", "theirs")]
    np.testing.assert_allclose(*([tree.distance("s0", name) for name in truth] for tree in trees), atol=1e-4)


@pytest.mark.parametrize(
    "flags",
    [
        "-infile=in.fa -output=gcg",
        "-infile=in.fa -newtree=t.dnd",
        "-infile=in.fa -convert -output=pir",
        "-infile=a.fa -tree -pim -outputtree=dist",
        "-infile=a.fa -bootstrap=5 -outputtree=nexus",
        "-profile1=a.fa -profile2=in.fa -sequences -novgap",
    ],
)
def test_the_same_files_appear_as_from_clustalw(clustalw, theirs, family, flags):
    fasta(Path("a.fa"), {f"a{name}": row for name, row in evolve(5, 90, indels=0.03).items()})
    inputs, written = set(Path().iterdir()), []
    for run in (theirs, clustalw):
        run(*flags.split())
        written.append(set(Path().iterdir()) - inputs)
        for path in written[-1]:
            path.unlink()
    assert written[0] == written[1] != set()


def test_kimuras_distance_for_dna_equals_the_distance_workloads(clustalw):
    truth = evolve(5, 300, "ACGT")
    clustalw(fasta(Path("in.fa"), truth), "-tree", "-kimura", "-outputtree=dist")
    found = np.array(re.findall(r"\d\.\d+", Path("in.dst").read_text()), float)
    np.testing.assert_allclose(found, gpubio.distance(truth, model="k80").distance.values.ravel(), atol=0.00051)


def test_the_bootstrap_counts_replicates_whatever_the_threads(clustalw):
    clades = [evolve(3, 200, change=0.05, indels=0, seed=seed) for seed in range(2)]
    fasta(Path("in.fa"), {f"c{index}{name}": row for index, clade in enumerate(clades) for name, row in clade.items()})
    clustalw("in.fa", "-bootstrap=40", "--threads", "1")
    text = Path("in.phb").read_text()
    counts = [int(count) for count in re.findall(r":-?[\d.]+\[(\d+)\]", text)]
    assert (len(counts), max(counts)) == (3, 40)
    clustalw("in.fa", "-bootstrap=40", "--threads", "3")
    assert Path("in.phb").read_text() == text
    clustalw("in.fa", "-bootstrap=40", "-bootlabels=node", "-outputtree=nexus")
    assert max(clade.confidence or 0 for clade in Phylo.read("in.treb", "nexus").find_clades()) == 40
