"""Distances and trees from protein alignments, against a plain reference and PHYLIP's protdist."""

import subprocess

import numpy as np
import pytest
from Bio import AlignIO

import gpubio
from gpubio.errors import InputError, UsageError
from gpubio.phylo.bootstrap import resample
from gpubio.phylo.replacement import rates_of
from gpubio_kernels.phylo.cpu.residues import Residues, count_matches
from gpubio_kernels.phylo.reference import protein_distance
from tests.phylo.samples import branches, case_name, fasta, phylip_text, related, run_phylip

AMINO_ACIDS = list("ACDEFGHIKLMNPQRSTVWY")
WEIGHTS = np.random.default_rng(0).choice([0, 1, 2, 35, 255, 256, 10_000], 300).tolist()


def proteins(count, sites, *, seed=0, change=0.15, odd="---XBZ*"):
    rng = np.random.default_rng(seed)
    rows = [rng.choice(AMINO_ACIDS, sites)]
    while len(rows) < count:
        rows.append(np.where(rng.random(sites) < change, rng.choice(AMINO_ACIDS, sites), rows[rng.integers(len(rows))]))
    letters = np.where(rng.random((count, sites)) < 0.1, rng.choice(list(odd), (count, sites)), rows)
    return {f"s{index}": "".join(row) for index, row in enumerate(letters)}


def values(source, **options):
    return gpubio.distance(source, **options).distance.values


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((name, {}) for name in ("poisson", "kimura", "jukes-cantor", "p", "similarity", "snp", "overlap")),
        *((name, {"gamma": 0.7}) for name in ("poisson", "jukes-cantor")),
        *((name, {"weights": WEIGHTS}) for name in ("kimura", "snp")),
    ],
    ids=case_name,
)
def test_models_equal_the_reference(name, options):
    sequences = proteins(12, 300, change=0.3, odd="---XBZJUO*")
    sequences |= {"far": "W" * 300, "left": "MKLE" + "-" * 296, "right": "-" * 296 + "MKLE"}
    rows = list(sequences.values())
    expected = [[protein_distance(a, b, name, **options) for b in rows] for a in rows]
    np.testing.assert_allclose(values(sequences, model=gpubio.DistanceModel(name, **options)), expected, rtol=2e-7)


@pytest.mark.parametrize("seed", range(12))
def test_counts_equal_a_plain_sum_for_any_shape_and_weights(seed):
    rng = np.random.default_rng(seed)
    count, sites = rng.choice([1, 127, 129, 513, 600]), rng.choice([1, 255, 256, 700])
    letters = rng.integers(0, rng.choice([2, 5, 256]), (count, sites), np.uint8)
    weights = rng.integers(0, rng.choice([2, 4, 1000]), sites, np.int32)
    equal, compared = count_matches(Residues(letters), weights)
    for row in rng.integers(count, size=20):
        both = (letters > 0) & (letters[row] > 0)
        np.testing.assert_array_equal(compared[row], both @ weights)
        np.testing.assert_array_equal(equal[row], (both & (letters == letters[row])) @ weights)


@pytest.mark.parametrize(("name", "typed"), [("kimura", ["P"] * 3), ("similarity", ["P"] * 4)])
def test_models_equal_protdist(peer, cli, tmp_path, name, typed):
    count, odd = (25, "---XBZ*") if name == "kimura" else (6, "-")  # a table of similarities wraps after six columns
    sequences = proteins(count, 200, change=0.5, odd=odd)
    run_phylip(peer("phylip"), "protdist", tmp_path, phylip_text(sequences), typed)
    assert cli("dnadist", tmp_path / "infile", "-o", tmp_path / "ours.phy", "--model", name).status == 0
    ours, theirs = (
        np.array([word for word in (tmp_path / file).read_text().split() if "." in word], float)
        for file in ("ours.phy", "outfile")
    )
    assert len(ours) == count**2
    assert (ours == -1).any() == (name == "kimura")
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=1.01e-6)


def test_every_source_and_tiling_gives_the_same_matrix(cli, tmp_path):
    sequences = proteins(1100, 40, change=0.05)
    expected, rows = values(sequences), list(sequences.values())
    for i, j in np.random.default_rng(0).integers(1100, size=(200, 2)):
        assert expected[i, j] == pytest.approx(protein_distance(rows[i], rows[j], "poisson"))
    lower = fasta(tmp_path / "in.fa", {name: row.lower() for name, row in sequences.items()})
    assert cli("ingest", "--kind", "alignment", lower, tmp_path / "in.zarr").status == 0
    assert cli("dnadist", tmp_path / "in.zarr", "-o", tmp_path / "out.zarr").status == 0
    stored = gpubio.read_distances(tmp_path / "out.zarr")
    assert stored.model == "poisson"
    np.testing.assert_array_equal(stored.distance.values, expected)
    np.testing.assert_array_equal(values(dict(list(sequences.items())[:5]), against=lower), expected[:5])
    assert len(gpubio.close_pairs(lower, 0.1).compute()) == np.triu(expected <= np.float32(0.1), 1).sum() > 0


@pytest.mark.parametrize("form", ["phylip", "phylip-sequential", "nexus", "clustal", "stockholm"])
def test_formats_keep_every_letter(tmp_path, form):
    sequences = proteins(6, 130, odd="--XBZ*")
    written = gpubio.alignment(sequences).to_biopython()
    for record in written:
        record.annotations["molecule_type"] = "protein"
    AlignIO.write(written, tmp_path / "in", form)
    found = gpubio.alignment(tmp_path / "in")
    assert found.alphabet == "protein"
    assert {record.id: str(record.seq) for record in found.to_biopython()} == sequences


def test_support_counts_the_trees_of_resampled_columns():
    sequences = proteins(9, 80, change=0.2)
    tree = gpubio.tree(sequences, bootstrap=20, seed=3).compute()
    seen = []
    for replicate in range(20):
        sites = np.repeat(np.arange(80), resample(np.ones(80, int), 3, replicate))
        drawn = {name: "".join(row[site] for site in sites) for name, row in sequences.items()}
        seen += [side for side, length in branches(gpubio.tree(drawn).compute()).items() if abs(length) > 1e-6]
    inner = list(branches(tree))[9:]
    assert tree.support[9:-1].tolist() == [5 * seen.count(side) for side in inner]
    assert 0 < tree.support[9:-1].min() < 100


def test_an_alignment_of_proteins_feeds_a_tree():
    sequences = {name: row.replace("-", "") for name, row in proteins(6, 60, odd="-").items()}
    assert set(gpubio.tree(gpubio.align(sequences)).compute().names) == set(sequences)


def test_complete_deletion_drops_ambiguous_sites():
    sequences = {"a": "MKLEPQ", "b": "MRL-PE", "c": "XRLEFE"}
    assert values(sequences, model=gpubio.DistanceModel("p", deletion="complete"))[0].tolist() == [0, 0.5, 0.75]


def test_what_is_for_the_other_alphabet_is_refused():
    protein, dna = proteins(3, 60), related(3, 60, unknown=0, partial=0)
    with pytest.raises(UsageError, match=r"of protein, so the model must be one of poisson, .* not f84"):
        gpubio.distance(protein, model="f84")
    with pytest.raises(UsageError, match="ttratio does not apply to kimura"):
        gpubio.distance(protein, model=gpubio.DistanceModel("kimura", ttratio=3))
    with pytest.raises(UsageError, match="poisson is a model for protein"):
        gpubio.distance(dna, model="poisson")
    with pytest.raises(InputError, match=r"is DNA, but .* is protein"):
        gpubio.distance(protein, against=dna)
    with pytest.raises(InputError, match='"gene" is DNA or RNA'):
        gpubio.distance(protein | {"gene": dna["s0"]})


def likeliest(first, second, name, gamma, weights):
    """By golden sections on the likelihood itself, with the exponential of the rates from its eigenvectors."""
    speeds, vectors = np.linalg.eig(rates_of(name)[0])
    sites = [
        (AMINO_ACIDS.index(x), AMINO_ACIDS.index(y), w)
        for x, y, w in zip(first, second, weights, strict=True)
        if {x, y} <= set(AMINO_ACIDS)
    ]
    a, b, weight = np.array(sites).T

    def likelihood(t):
        decay = (1 - speeds * t / gamma) ** -gamma if gamma else np.exp(speeds * t)
        return weight @ np.log(((vectors * decay) @ np.linalg.inv(vectors))[a, b])

    low, high = 1e-6, 20
    while high - low > 1e-8:
        left, right = low + 0.382 * (high - low), low + 0.618 * (high - low)
        low, high = (left, high) if likelihood(left) < likelihood(right) else (low, right)
    return low


@pytest.mark.parametrize(
    ("name", "gamma", "weights"), [("jtt", None, [1] * 300), ("wag", 1.5, [1] * 300), ("lg", None, WEIGHTS)]
)
def test_empirical_models_maximise_the_likelihood(name, gamma, weights):
    rows = list((sequences := proteins(140, 300, change=0.1, odd="---XBZU*")).values())
    found = values(sequences, model=gpubio.DistanceModel(name, gamma=gamma, weights=weights))
    np.testing.assert_array_equal(found, found.T)
    for i, j in [(0, 1), (3, 139), (130, 64), (70, 63), (127, 128)]:
        assert found[i, j] == pytest.approx(likeliest(rows[i], rows[j], name, gamma, weights), rel=1e-6)


def test_empirical_distances_of_identical_saturated_and_disjoint_pairs():
    found = values({"a": "EEEE--", "b": "EEEELL", "c": "FFFFFF", "d": "----LL"}, model="lg")
    np.testing.assert_array_equal(found[0], [0, 0, np.inf, np.nan])


@pytest.mark.parametrize(("gamma", "typed"), [(None, []), (4, ["G", "Y", 0.5])])
def test_jtt_equals_protdist(peer, tmp_path, gamma, typed):
    sequences = proteins(10, 300, change=0.2, odd="-X")
    run_phylip(peer("phylip"), "protdist", tmp_path, phylip_text(sequences), typed)
    ours, theirs = values(sequences, model=gpubio.DistanceModel("jtt", gamma=gamma)), tmp_path / "outfile"
    np.testing.assert_allclose(ours, gpubio.read_distances(theirs).distance, rtol=0, atol=1e-5)


def test_empirical_distances_maximise_phangorns_likelihood(peer, tmp_path):
    """Its own dist.ml stops short of that maximum, by up to 2e-4 of the distance."""
    sequences = proteins(3, 300, change=0.3, odd="-X")
    script = """suppressMessages(library(phangorn))
    x <- read.phyDat("in.fa", "fasta", type = "AA")
    for (model in c("JTT", "WAG", "LG")) for (j in 1:2) {
      fit <- function(t) pml(read.tree(text = sprintf("(s0:%.12f,s%d:0);", t, j)), x[c(1, j + 1)], model = model)$logLik
      cat(sprintf("%.9f ", optimize(fit, c(0.01, 3), maximum = TRUE, tol = 1e-9)$maximum))
    }
    """
    fasta(tmp_path / "in.fa", sequences)
    done = subprocess.run([peer("Rscript"), "-"], input=script, cwd=tmp_path, text=True, capture_output=True)
    if "there is no package called" in done.stderr:
        peer("phangorn, an R package,")
    ours = [values(sequences, model=name)[0, 1:] for name in ("jtt-1992", "wag", "lg")]
    np.testing.assert_allclose(np.ravel(ours), np.array(done.stdout.split(), float), rtol=1e-6)
