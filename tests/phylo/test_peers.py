"""The commands against PHYLIP's dnadist and neighbor, QuickTree, and R's ape."""

import subprocess
from itertools import product

import numpy as np
import pytest

import gpubio
from gpubio_kernels.phylo import reference
from tests.phylo.samples import branches, case_name, every_option, fasta, matrix, phylip_text, related, run_phylip

SITES = 400
DNADIST_MODELS = ["f84", "kimura", "jukes-cantor", "logdet", "similarity"]


def site_file(path, values):
    path.write_text("".join(np.base_repr(value, 36) for value in values) + "\n")
    return path


def typed_and_flags(folder, name, options):
    """What to type at dnadist's menu, and our flags, for the same options."""
    typed, flags = ["D"] * DNADIST_MODELS.index(name), ["--model", name]
    for option, value in options.items():
        if option in ("weights", "categories"):
            value = site_file(folder / option, value)
            typed += ["W"] * (option == "weights")
        elif option == "rates":
            typed += ["C", len(value), " ".join(map(str, value))]
        elif option == "frequencies":
            typed += ["F", " ".join(map(str, value))]
        else:
            typed += ["T", value] if option == "ttratio" else ["G"]
        flags += [f"--{option}", ",".join(map(str, value)) if isinstance(value, list) else value]
    typed += ["Y", options["gamma"] ** -0.5] if "gamma" in options else []
    return typed + ([options["invariant"]] if "invariant" in options else []), flags


def read_rows(path, count):
    """A square matrix that names only its rows."""
    return np.array([word for word in path.read_text().split()[1:] if word[0] != "s"], float).reshape(count, count)


def both(peer, cli, folder, sequences, name, options):
    typed, flags = typed_and_flags(folder, name, options)
    run_phylip(peer("phylip"), "dnadist", folder, phylip_text(sequences), typed)
    assert cli("dnadist", folder / "infile", "-o", folder / "ours.phy", *flags).status == 0
    return read_rows(folder / "ours.phy", len(sequences)), folder / "outfile"


COMPARABLE = [
    (name, options)
    for name, options in every_option(SITES)
    if name in DNADIST_MODELS[:3] and "invariant" not in options and not {"gamma", "rates"} <= set(options)
]


@pytest.mark.parametrize(("name", "options"), COMPARABLE, ids=case_name)
def test_likelihood_models_equal_dnadist(peer, cli, tmp_path, name, options):
    sequences = related(30, SITES)
    ours, theirs = both(peer, cli, tmp_path, sequences, name, options)
    np.testing.assert_allclose(ours, read_rows(theirs, 30), rtol=0, atol=1.01e-6)


@pytest.mark.parametrize(("name", "options"), [*product(DNADIST_MODELS[:3], [{}, {"gamma": 0.5}])], ids=case_name)
def test_distant_saturated_and_disjoint_pairs_equal_dnadist(peer, cli, tmp_path, name, options):
    sequences = related(40, 150, change=0.4) | {"s40": "ACGT" * 5 + "-" * 130, "s41": "N" * 130 + "ACGT" * 5}
    ours, theirs = both(peer, cli, tmp_path, sequences, name, options)
    assert (ours == -1).sum() > 2
    np.testing.assert_allclose(ours, read_rows(theirs, 42), rtol=1e-7, atol=1.01e-6)


def test_logdet_equals_dnadist_where_nothing_is_missing(peer, cli, tmp_path):
    ours, theirs = both(peer, cli, tmp_path, related(20, SITES, unknown=0, partial=0), "logdet", {})
    np.testing.assert_allclose(ours, read_rows(theirs, 20), rtol=0, atol=1.01e-6)


def test_similarity_equals_dnadist(peer, cli, tmp_path):
    ours, theirs = both(peer, cli, tmp_path, related(6, SITES), "similarity", {})
    table = [word for word in theirs.read_text().split() if "." in word]
    np.testing.assert_allclose(ours.ravel(), np.array(table, float), rtol=0, atol=1.01e-6)


def test_dnadist_counts_unknowns_as_a_in_logdet_and_we_do_not(peer, cli, tmp_path):
    whole = related(1, 500, unknown=0)["s0"]
    ours, theirs = both(peer, cli, tmp_path, {"s0": whole, "s1": "N" * 100 + whole[100:]}, "logdet", {})
    assert ours[0, 1] == 0
    assert read_rows(theirs, 2)[0, 1] > 0.1


@pytest.mark.parametrize("name", DNADIST_MODELS[:3])
def test_gamma_with_invariant_sites_is_right_where_dnadist_is_not(peer, cli, tmp_path, name):
    sequences, options = related(8, SITES, partial=0), {"gamma": 0.8, "invariant": 0.2}
    ours, theirs = both(peer, cli, tmp_path, sequences, name, options)
    np.testing.assert_allclose(ours, reference.distances(list(sequences.values()), name, **options), atol=1e-6)
    # Only its closed form for Jukes-Cantor includes gamma.
    assert (abs(ours - read_rows(theirs, 8)).max() < 2e-6) == (name == "jukes-cantor")


def test_several_data_sets_and_the_lower_triangle_equal_dnadist(peer, cli, tmp_path):
    text = "".join(phylip_text(related(5, 200 + seed, seed=seed)) for seed in range(3))
    run_phylip(peer("phylip"), "dnadist", tmp_path, text, ["M", "D", 3, "L"])
    ours, theirs = (
        cli("dnadist", tmp_path / "infile", "--lower").out.split(),
        (tmp_path / "outfile").read_text().split(),
    )
    assert [word for word in ours if "." not in word] == [word for word in theirs if "." not in word]
    ours, theirs = ([float(word) for word in words if "." in word] for words in (ours, theirs))
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=1.01e-6)


def test_textbook_models_equal_ape(peer, tmp_path):
    sequences, names = (
        related(12, 600, unknown=0.02, partial=0.01),
        {"k80": "K80", "tn93": "TN93", "p": "raw", "snp": "N"},
    )
    cases = [(name, deletion, None) for name in names for deletion in ("pairwise", "complete")]
    cases += [("k80", "pairwise", 0.6), ("tn93", "pairwise", 0.6)]
    script = [f"x <- ape::read.dna('{fasta(tmp_path / 'in.fa', sequences)}', 'fasta')"]
    for name, deletion, gamma in cases:
        options = f"pairwise.deletion={str(deletion == 'pairwise').upper()}, gamma={gamma or 'FALSE'}, as.matrix=TRUE"
        script.append(f"cat(format(ape::dist.dna(x, '{names[name]}', {options}), digits=12), fill=1e6)")
    (tmp_path / "ape.R").write_text("\n".join(script))
    printed = subprocess.run([peer("Rscript"), tmp_path / "ape.R"], capture_output=True, text=True, check=True).stdout

    for (name, deletion, gamma), line in zip(cases, printed.splitlines(), strict=True):
        ours = matrix(sequences, name, deletion=deletion, gamma=gamma)
        np.testing.assert_allclose(ours.ravel(), np.array(line.split(), float), rtol=2e-7, err_msg=f"{name} {deletion}")


@pytest.mark.parametrize("lower", [False, True])
@pytest.mark.parametrize(("method", "model"), [("nj", "f84"), ("upgma", "f84"), ("nj", "snp")])  # counts tie often
def test_neighbor_reads_our_matrix_and_builds_our_tree(peer, cli, tmp_path, method, model, lower):
    source, ours = fasta(tmp_path / "in.fa", related(150, 500, change=0.03)), tmp_path / "ours.phy"
    cli("dnadist", source, "-o", ours, "--model", model, *["--lower"] * lower)
    run_phylip(peer("phylip"), "neighbor", tmp_path, ours.read_text(), ["N"] * (method == "upgma") + ["L"] * lower)

    found = branches(gpubio.Tree.from_newick(cli("tree", ours, "--method", method).out))

    assert found == pytest.approx(branches(gpubio.Tree.read(tmp_path / "outtree")), abs=6e-6)


def test_we_read_the_wrapped_matrix_of_dnadist(peer, tmp_path):
    sequences = {f"Sample {index}": letters for index, letters in enumerate(related(23, 200).values())}
    for typed in ([], ["L"]):
        run_phylip(peer("phylip"), "dnadist", tmp_path, phylip_text(sequences), typed)
        read = gpubio.read_distances(tmp_path / "outfile").distance
        assert read.sequence_a.values.tolist() == list(sequences)
        np.testing.assert_allclose(read, matrix(sequences), atol=1e-6)


def test_neighbor_reads_strict_names_and_quicktree_reads_long_ones(peer, cli, tmp_path):
    sequences = {f"Zika_virus/Brazil/{index}": row for index, row in enumerate(related(12, 300).values())}
    source, ours = fasta(tmp_path / "in.fa", sequences), tmp_path / "ours.phy"
    expected = branches(gpubio.tree(source).compute())

    cli("dnadist", source, "-o", ours, "--strict-names")
    run_phylip(peer("phylip"), "neighbor", tmp_path, ours.read_text())
    full = dict(line.split("\t") for line in (tmp_path / "ours.phy.names.tsv").read_text().splitlines())
    tree = gpubio.Tree.read(tmp_path / "outtree")
    renamed = gpubio.Tree(tuple(full[name] for name in tree.names), tree.parents, tree.lengths, tree.support)
    assert branches(renamed) == pytest.approx(expected, abs=1e-5)

    for flags in ([], ["--lower"]):
        cli("dnadist", source, "-o", ours, *flags)
        printed = subprocess.run([peer("quicktree"), "-in", "m", ours], capture_output=True, text=True, check=True)
        assert branches(gpubio.Tree.from_newick(printed.stdout)).keys() == expected.keys()
