"""Joining, support, rooting and Newick."""

import io
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from Bio import Phylo
from hypothesis import given
from hypothesis import strategies as st

import gpubio
from gpubio.phylo.bootstrap import resample
from gpubio.phylo.joining import join_pieces
from gpubio.phylo.options import TreeOptions
from gpubio_kernels.phylo import reference
from gpubio_kernels.phylo.cpu import joining, triangle
from tests.phylo.samples import branches, fasta, matrix, related


def random_matrix(taxa, kind, seed):
    rng = np.random.default_rng(seed)
    if kind == "points":
        points = rng.normal(size=(taxa, 4))
        return np.linalg.norm(points[:, None] - points, axis=-1)
    upper = np.triu(rng.integers(0, 4, (taxa, taxa)) if kind == "ties" else rng.lognormal(0, 2, (taxa, taxa)), 1)
    return (upper + upper.T).astype(float)


def expected_branches(values, method):
    names, expected = frozenset(map(str, range(len(values)))), {}
    for leaves, length in reference.branches(values, method == "upgma").items():
        side = frozenset(map(str, leaves))
        expected[names - side if method == "nj" and "0" in side else side] = length
    return expected


@pytest.mark.parametrize("taxa", [3, 4, 5, 16, 17, 70])
@pytest.mark.parametrize(
    ("method", "kind"),
    [("nj", "points"), ("nj", "not metric"), ("nj", "ties"), ("upgma", "points"), ("upgma", "not metric")],
)
def test_joining_equals_the_search_of_every_pair(method, kind, taxa):
    for seed in range(3):
        values = random_matrix(taxa, kind, seed)
        found = branches(gpubio.tree(values, method=method).compute())
        assert found == pytest.approx(expected_branches(values, method), abs=1e-9)


def path_lengths(tree):
    between = np.zeros((len(tree.parents), len(tree.parents)))
    for node in reversed(range(len(tree.parents) - 1)):
        between[node, node + 1 :] = between[node + 1 :, node] = (
            between[tree.parents[node], node + 1 :] + tree.lengths[node]
        )
    return between


def random_tree(leaves, seed):
    rng, texts = np.random.default_rng(seed), [str(leaf) for leaf in range(leaves)]
    while len(texts) > 2 + seed % 2:
        a, b = (texts.pop(rng.integers(len(texts))) for _ in range(2))
        texts.append(f"({a}:{rng.uniform(0.01, 1)},{b}:{rng.uniform(0.01, 1)}){rng.integers(100)}")
    return gpubio.Tree.from_newick(f"({','.join(f'{text}:{rng.uniform(0.01, 1)}' for text in texts)});")


def test_neighbour_joining_recovers_a_large_tree_from_its_path_lengths():
    truth = random_tree(700, 1)
    order = np.argsort([int(name) for name in truth.names])
    found = gpubio.tree(path_lengths(truth)[np.ix_(order, order)]).compute()
    assert branches(found) == pytest.approx(branches(truth), abs=1e-9)


@pytest.mark.parametrize("method", ["nj", "upgma"])
def test_one_two_and_identical_sequences(method):
    def newick(sequences, **options):
        return gpubio.tree(sequences, model="snp", method=method, bootstrap=2, **options).compute().to_newick()

    assert newick({"a": "ACGT"}) == newick({"a": "ACGT"}, midpoint=True) == "a;"
    assert newick({"a": "ACGT", "b": "ACGA"}) == newick({"a": "ACGT", "b": "ACGA"}, midpoint=True) == "(a:0.5,b:0.5);"
    same = gpubio.tree(dict.fromkeys("abcde", "ACGT"), method=method, bootstrap=5).compute()
    assert not same.lengths.any()
    assert not same.support[5:-1].any()  # their order of joining is no evidence


def test_every_source_gives_one_tree(tmp_path):
    sequences = related(600, 200, change=0.02)
    distances = gpubio.distance(sequences)
    gpubio.write_distances(sequences, tmp_path / "d.zarr")
    expected = gpubio.tree(sequences).compute().to_newick()
    sources = [distances, distances.distance.chunk(250), distances.compute(), distances.distance.to_pandas()]
    for source in (*sources, tmp_path / "d.zarr", gpubio.read_distances(tmp_path / "d.zarr")):
        assert gpubio.tree(source).compute().to_newick() == expected


def support_by_branch(tree):
    lengths = np.nan_to_num(tree.support, nan=-1)
    return branches(gpubio.Tree(tree.names, tree.parents, lengths, tree.support, tree.rooted))


@pytest.mark.parametrize("method", ["nj", "upgma"])
def test_support_counts_the_trees_of_resampled_alignments(method):
    sequences, seen = related(12, 150), Counter()
    for replicate in range(20):
        weights = resample(np.ones(150, int), 7, replicate)
        drawn = {name: "".join(np.repeat(list(letters), weights)) for name, letters in sequences.items()}
        seen.update(branches(gpubio.tree(drawn, method=method).compute()).keys())

    found = support_by_branch(gpubio.tree(sequences, method=method, bootstrap=20, seed=7).compute())

    inner = {branch: support for branch, support in found.items() if support >= 0}
    assert inner == {branch: 5 * seen[branch] for branch in inner}
    assert len(inner) == (9 if method == "nj" else 10)
    assert len(set(inner.values())) > 2


def test_resampling_draws_only_weighted_sites_and_keeps_their_total():
    weights = np.array([0, 1, 5, 0, 2])
    draws = np.array([resample(weights, 1, replicate) for replicate in range(400)])
    assert set(draws.sum(axis=1)) == {8}
    np.testing.assert_allclose(draws.mean(axis=0), weights, rtol=0.15)


def test_support_depends_on_the_seed_and_not_on_threads(cli, tmp_path):
    command = ("tree", fasta(tmp_path / "in.fa", related(15, 120)), "--bootstrap", 30)
    assert cli(*command, "--threads", 1).out == cli(*command, "--threads", 3).out != cli(*command, "--seed", 2).out


def test_undefined_distances_never_reach_a_tree_silently(cli, tmp_path):
    sequences = {"a": "ACGTAC--", "b": "ACGTACGT", "c": "ACGAACGT", "d": "------GT"}
    refused = cli("tree", fasta(tmp_path / "in.fa", sequences))
    assert (refused.status, refused.out) == (1, "")
    assert '1 pair with no distance, first "a" and "d"' in refused.err

    replaced = cli("tree", tmp_path / "in.fa", "--replace-undefined", 2)
    assert replaced.status == 0
    assert 'first "a" and "d": replaced by 2' in replaced.err

    barely = cli("tree", fasta(tmp_path / "in.fa", sequences | {"d": "-----CGT"}), "--model", "p", "--bootstrap", 20)
    assert "of 20 replicates had undefined distances" in barely.err


@pytest.mark.parametrize("seed", range(12))
def test_midpoint_rooting_centres_the_tree_and_changes_nothing_else(seed):
    tree = random_tree(3 + 2 * seed, seed)
    rooted, leaves = tree.rooted_at_midpoint(), len(tree.names)
    before, after = path_lengths(tree), path_lengths(rooted)

    np.testing.assert_allclose(after[:leaves, :leaves], before[:leaves, :leaves])
    assert after[-1, :leaves].max() == pytest.approx(before[:leaves, :leaves].max() / 2)
    assert {len(children) for children in rooted.children()} == {0, 2}
    if not tree.rooted:
        unrooted = gpubio.Tree(rooted.names, rooted.parents, rooted.lengths, rooted.support)
        expected = support_by_branch(tree)
        assert all(value in (expected[side], 2 * expected[side]) for side, value in support_by_branch(unrooted).items())


def test_midpoint_rooting_drops_a_stem():
    assert gpubio.Tree.from_newick("(((a:1,b:3):2):5);").rooted_at_midpoint().to_newick() == "(a:2,b:2);"


def test_negative_branches_pass_their_length_to_their_sibling():
    tree = gpubio.Tree.from_newick("((a:-1,b:3):2,c:-0.5,(d:-2,e:1):1);")
    assert tree.without_negative_branches().to_newick() == "(c:0,(a:0,b:2):1.5,(d:0,e:0):1);"
    values = random_matrix(20, "not metric", 0)
    assert gpubio.tree(values).compute().lengths.min() < 0
    assert gpubio.tree(values, negative_branches=False).compute().lengths.min() == 0


@pytest.mark.parametrize("taxa", [3, 4, 5, 9])
def test_no_order_of_a_table_hides_a_sibling_at_the_root(taxa):
    for seed in range(8):
        table = pd.DataFrame(random_matrix(taxa, "not metric", seed))
        orders = [np.random.default_rng(number).permutation(taxa) for number in range(4)]
        first, *others = (gpubio.tree(table.iloc[x, x], negative_branches=False).compute() for x in orders)
        assert all(branches(tree) == pytest.approx(branches(first)) for tree in others)


def test_a_negative_branch_at_the_root_shortens_its_sibling(cli, tmp_path):
    (path := tmp_path / "in.csv").write_text(",a,b,c,e\na,0,4,6,14\nb,4,0,6,14\nc,6,6,0,6\ne,14,14,6,0\n")
    assert cli("tree", path).out == "(c:-1,e:7,(a:2,b:2):5);\n"
    assert cli("tree", path, "--no-negative").out == "(c:0,e:6,(a:2,b:2):5);\n"


@given(st.lists(st.text("ab _'():;,[]\n\"é", max_size=6), min_size=3, max_size=3, unique=True))
def test_any_name_survives_newick(names):
    tree = gpubio.Tree(tuple(names), np.array([3, 3, 3, -1]), np.array([1e-9, 2e5, -1e-12, 0]), np.full(4, np.nan))
    read = gpubio.Tree.from_newick(tree.to_newick())
    assert (read.names, read.lengths.tolist()) == (tree.names, [1e-9, 2e5, 0, 0])


def test_biopython_reads_our_newick_and_converts_both_ways():
    names = ["plain", "two words", "it's", "a(b):c;", "x,y", "under_score"]
    tree = gpubio.tree(dict(zip(names, related(6, 200).values(), strict=True)), bootstrap=10).compute()
    for theirs in (tree.to_biopython(), Phylo.read(io.StringIO(tree.to_newick()), "newick")):
        back = gpubio.Tree.from_biopython(theirs)
        assert branches(back) == pytest.approx(branches(tree), abs=1e-9)
        assert support_by_branch(back) == support_by_branch(tree)


def test_depth_is_no_limit():
    depth = 20_000
    tree = gpubio.Tree.from_newick("(" * depth + "first:1" + "".join(f",n{i}:1):1" for i in range(depth)) + ";")
    rooted = gpubio.Tree.from_newick(tree.rooted_at_midpoint().to_newick())
    assert len(rooted.names) == depth + 1
    assert rooted.lengths.sum() == tree.lengths.sum()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "ends without"),
        ("(a,b)", "ends without"),
        ("((a,b);", "unexpected ';'"),
        ("(a,b));", r"unexpected '\)'"),
        ("(a b,c);", "unexpected 'b'"),
        ("(a:x,b);", "expected a branch length"),
        ("(a,'b);", 'unexpected "\'"'),
        ("(a,b);\n(a,b);", "line 2: expected one tree"),
        ("(a,a);", '2 leaves are named "a"'),
    ],
)
def test_bad_newick_is_refused(text, message):
    with pytest.raises(gpubio.InputError, match=message):
        gpubio.Tree.from_newick(text)


def test_what_is_not_a_distance_gives_no_tree():
    sequences = related(4, 50)
    with pytest.raises(ValueError, match="similarity is not a distance"):
        gpubio.tree(gpubio.distance(sequences, model="similarity"))
    with pytest.raises(ValueError, match="bootstrap needs an alignment"):
        gpubio.tree(matrix(sequences), bootstrap=10)


def test_several_matrices_are_not_sent_to_the_reader_of_alignments(tmp_path):
    (path := tmp_path / "two.phy").write_text("2\na 0 1\nb 1 0\n" * 2)
    with pytest.raises(gpubio.InputError, match=r"several data sets, but one is needed here\.$"):
        gpubio.tree(path)


@pytest.mark.parametrize("method", ["nj", "upgma"])
@pytest.mark.parametrize("kind", ["points", "ties"])
def test_float32_is_joined_as_exactly_as_float64_in_any_room_and_on_threads(monkeypatch, method, kind):
    values = random_matrix(200, kind, 0).astype(np.float32)
    expected = gpubio.tree(values.astype(float), method=method).compute()
    monkeypatch.setattr(triangle, "_AMPLE", 0)
    monkeypatch.setattr(joining, "_ROWS_PER_THREAD", 10)
    found = join_pieces([(0, 0, values)], expected.names, TreeOptions(method), threads=3).tree
    np.testing.assert_array_equal(found.parents, expected.parents)
    np.testing.assert_allclose(found.lengths, expected.lengths, rtol=0, atol=1e-13)


@pytest.mark.parametrize("seed", range(6))
def test_any_clade_can_be_the_outgroup(seed, caplog):
    tree = random_tree(5 + seed, seed)
    names, before = frozenset(tree.names), path_lengths(tree)[: len(tree.names), : len(tree.names)]
    for outgroup in {side for branch in branches(tree) for side in (branch, names - branch)}:
        found = branches(rooted := tree.rooted_at(outgroup))
        assert found[outgroup] == pytest.approx(found[names - outgroup])
        np.testing.assert_allclose(path_lengths(rooted)[: len(names), : len(names)], before)
    assert not caplog.text


def test_an_outgroup_that_is_absent_or_no_clade(cli, tmp_path, caplog):
    tree = gpubio.Tree.from_newick("((a:1,b:1)90:2,(c:1,d:1)80:4,(e:1,f:1)70:1);")
    assert tree.rooted_at(["c", "d"]).to_newick() == "((c:1,d:1)80:2,((a:1,b:1)90:2,(e:1,f:1)70:1)80:2);"
    assert frozenset("abcd") in branches(tree.rooted_at(["a", "c"]))
    assert "the outgroup is not a clade: the root is on a branch that has 2 more leaves" in caplog.text
    command = (
        "tree",
        fasta(tmp_path / "in.fa", {"human": "AAAA", "chimp": "AAAC", "gibbon": "GGAA"}),
        "--model",
        "snp",
    )
    assert cli(*command, "--outgroup", "gibbon").out == "(gibbon:1,(human:0,chimp:1):1);\n"
    assert (
        'the outgroup "gibon" is not among the 3 names. The nearest is "gibbon"'
        in cli(*command, "--outgroup", "gibon").err
    )
    assert "not both" in cli(*command, "--outgroup", "gibbon", "--midpoint").err
    with pytest.raises(gpubio.InputError, match="every leaf"):
        tree.rooted_at(tree.names)


def test_pruning_keeps_the_distances_between_leaves():
    tree = random_tree(20, 3)
    between, kept = path_lengths(tree), [1, 4, 5, 11, 19]
    pruned = tree.pruned(tree.names[leaf] for leaf in kept)
    np.testing.assert_allclose(path_lengths(pruned)[:5, :5], between[np.ix_(kept, kept)])
    assert min(map(len, pruned.children()[5:])) == 2
    assert pruned.distance(*pruned.names[1:3]) == pytest.approx(between[4, 5])
    assert (tree.names[1] in pruned, tree.names[2] in pruned, tree.pruned("7").to_newick()) == (True, False, "7;")
