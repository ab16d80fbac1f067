import dask
import numpy as np
import pandas as pd
import pytest

import gpubio
from gpubio.coabundance.species import centres, plan
from gpubio_kernels.coabundance.reference import correlations
from tests.coabundance.samples import as_text, community

COUNTS, LABELS = community(1200, 80, species=8)


def rows_of(groups):
    return [group.gene.str[4:].astype(int).to_numpy() for _, group in groups.genes.groupby("group", observed=True)]


@pytest.mark.parametrize("method", ["pearson", "spearman"])
def test_planted_species_are_recovered(method):
    groups = gpubio.species(COUNTS, method=method, min_genes=10).compute()
    found = rows_of(groups)
    assert sorted(np.median(LABELS[rows]) for rows in found) == list(range(8))
    for rows in found:
        same = LABELS[rows] == np.median(LABELS[rows])
        assert same.mean() >= 0.95 and same.sum() >= 0.9 * (np.median(LABELS[rows]) == LABELS).sum()
    r = correlations(COUNTS[np.concatenate(found)], groups.profiles, method)
    np.testing.assert_allclose(groups.genes.r, r[np.arange(len(r)), groups.genes.group.cat.codes], atol=1e-6)
    assert groups.summary.genes.tolist() == sorted(map(len, found), reverse=True) and groups.genes.gene.is_unique


def test_groups_do_not_depend_on_how_the_work_is_cut(monkeypatch):
    whole = gpubio.species(COUNTS).compute()
    monkeypatch.setattr(plan, "_SMALLEST_BLOCK_CELLS", 9000)
    monkeypatch.setattr(plan, "_SHUFFLED_CELLS", 0)
    monkeypatch.setattr(centres, "_BATCH_CELLS", 2000)
    with dask.config.set(num_workers=3):
        cut = gpubio.species(COUNTS).compute()
    assert all(getattr(cut, x).equals(getattr(whole, x)) for x in ("genes", "classes", "profiles", "abundance"))


def test_a_chain_of_genes_does_not_join_two_species():
    rng = np.random.default_rng(0)
    a, b = rng.gamma(2, 50, (2, 100))
    shares = np.r_[np.zeros(40), np.ones(40), np.linspace(0, 1, 12)][:, None]
    table = rng.poisson(a * shares + b * (1 - shares))
    assert (np.diag(correlations(table[80:]), 1) > 0.9).all()
    found = [set(rows) for rows in rows_of(gpubio.species(table).compute())]
    assert sorted(min(rows) for rows in found[:2]) == [0, 40]
    assert all(rows & set(range(80)) in (set(range(40)), set(range(40, 80))) for rows in found[:2])


def test_one_abundant_sample_does_not_join_two_species():
    profiles = np.zeros((2, 60))
    profiles[:, 0], profiles[0, 1:20], profiles[1, 20:40] = 1000, 30, 30
    table = np.random.default_rng(0).poisson(np.repeat(profiles, 15, axis=0))
    assert gpubio.species(table).compute().summary.genes.tolist() == [15, 15]
    assert gpubio.species(table, root_check=False).compute().summary.genes.tolist() == [30]


def test_noisy_genes_are_recruited_unless_that_is_turned_off():
    rng = np.random.default_rng(0)
    table = rng.poisson(rng.gamma(2, 1, 200) * np.r_[np.full(20, 30), np.full(10, 2.8)][:, None])
    recruited, strict = (gpubio.species(table, recruit=least).compute().genes for least in (None, 0.9))
    assert len(strict) == 20 and strict.r.min() >= 0.9
    assert len(recruited) > 26 and recruited.r.min() >= 0.8


def test_a_profile_is_the_upper_quartile():
    table = np.outer([1, 2, 3, 5, 8, 9], [9, 0, 4, 7, 0, 5, 8, 6])
    np.testing.assert_allclose(gpubio.species(table).compute().profiles.iloc[0], np.quantile(table, 0.75, axis=0))


def test_genes_in_too_few_samples_form_no_group(cli, tmp_path):
    (tmp_path / "t.tsv").write_text(as_text(np.outer([1, 2, 3, 0], [5, 9, 0, 0, 0, 0])))
    outcome = cli("species", tmp_path / "t.tsv", "--summary", tmp_path / "s.tsv", "--profiles", tmp_path / "p.tsv")
    assert outcome.out == "group\tgene\tr\n" and "4 of 4 genes" in outcome.err


def test_the_command_writes_both_layouts(cli, tmp_path):
    np.save(table := tmp_path / "t.npy", COUNTS)
    groups = gpubio.species(COUNTS).compute()
    paths = [tmp_path / name for name in ("g.tsv", "p.csv", "s.tsv")]
    assert cli("species", table, "-o", paths[0], "--profiles", paths[1], "--summary", paths[2]).status == 0
    pd.testing.assert_frame_equal(pd.read_table(paths[0]), groups.genes.astype({"group": str, "r": float}))
    np.testing.assert_allclose(pd.read_csv(paths[1], index_col=0), groups.profiles, rtol=1e-6)
    pd.testing.assert_frame_equal(pd.read_table(paths[2], index_col=0), groups.summary)
    plain = cli("species", table, "--canopy", "--profiles", tmp_path / "c.tsv").out
    assert plain == groups.genes[["group", "gene"]].to_csv(sep="\t", header=False, index=False)
    assert pd.read_table(tmp_path / "c.tsv", header=None).shape == (len(groups), 81)
    assert cli("correlate", table, "--against", paths[1], "--top", 1).out.count("\tCAG") > 1000
    assert cli("species", table, "--recruit", 0.95).status == 2


def best_groups(groups, labels):
    """For each species, the share of its genes in its best group, and the share of that group that they are."""
    rows = rows_of(groups)
    shared = np.array([np.bincount(labels[each] + 1, minlength=labels.max() + 2)[1:] for each in rows])
    sizes = np.array([len(each) for each in rows])[shared.argmax(axis=0)]
    return shared.max(axis=0) / np.bincount(labels[labels >= 0]), shared.max(axis=0) / sizes


def coverages(profiles, sizes, seed=0):
    """Windows of genomes, where a read adds 0.15."""
    rng, labels = np.random.default_rng(seed), np.repeat(np.arange(len(sizes)), sizes)
    means = np.array(profiles)[labels] * rng.lognormal(0, 0.2, (len(labels), 1))
    return 0.15 * rng.poisson(means / 0.15 * rng.lognormal(0, 0.08, means.shape)), labels


def test_genomes_that_few_samples_make_alike_are_told_apart():
    profiles = [[40, 3, 25, 9, 30, 2, 14, 20], [40, 7, 25, 4, 30, 5, 14, 13]]
    assert np.corrcoef(profiles)[0, 1] > 0.96
    table, labels = coverages(profiles, [500, 200])
    assert np.min(best_groups(gpubio.species(table).compute(), labels)) > 0.97
    assert gpubio.species(table, merge=0.9).summary.genes[:1].tolist() == [700]


def test_genomes_in_one_or_two_samples_are_found():
    profiles = np.zeros((4, 10))
    profiles[0], profiles[1, :2], profiles[2, 5], profiles[3, 5] = np.arange(10) + 1, (30, 20), 12, 60
    table, labels = coverages(profiles, [200] * 4)
    assert np.min(best_groups(gpubio.species(table).compute(), labels)) > 0.95
    assert len(gpubio.species(table, narrow_groups=False).genes) <= 200


def test_unrelated_rare_genes_make_no_species():
    rng = np.random.default_rng(0)
    table = np.zeros((900, 30))
    table[np.arange(900), rng.integers(3, size=900)] = np.ceil(rng.lognormal(3, 1, 900))
    assert len(gpubio.species(table)) == 0


def test_species_with_few_reads_are_whole():
    rng, labels = np.random.default_rng(0), np.repeat(np.arange(4), 150)
    profiles = rng.lognormal(0, 1.3, (4, 150)) * (rng.random((4, 150)) < 0.15)
    table = rng.poisson(profiles[labels] * rng.lognormal(-0.3, 0.6, (600, 1)))
    assert np.min(best_groups(gpubio.species(table).compute(), labels)) > 0.9
    assert best_groups(gpubio.species(table, recruit=0.9).compute(), labels)[0].min() < 0.7


@pytest.mark.parametrize("unit", [1, 3e-7])
def test_core_accessory_and_shared_genes(unit):
    rng = np.random.default_rng(0)
    own, other = rng.lognormal(3, 1, (2, 80)) * (rng.random((2, 80)) < 0.5)
    means = [np.tile(own, (200, 1)), np.tile(own * (rng.random(80) < 0.4), (30, 1)), own * (rng.random((30, 80)) < 0.6)]
    means += [np.tile(own + 0.3 * other, (25, 1)), np.tile(other, (200, 1))]
    table = rng.poisson(np.concatenate(means) * rng.lognormal(0, 0.3, (485, 1))) * unit
    classes = gpubio.species(table).classes
    found = classes["class"][classes.group == "CAG1"].set_axis(
        classes.gene[classes.group == "CAG1"].str[4:].astype(int)
    )
    expected = np.repeat(["core", "accessory", "shared"], [200, 60, 25])
    assert found.sort_index().index.tolist() == list(range(285))
    assert pd.Series(found.sort_index() == expected).groupby(expected).mean().min() > 0.9


def test_log_ratios_invent_no_species():
    table = gpubio.read_table(COUNTS * np.random.default_rng(0).integers(1, 30, 80)).normalise(transform="clr")
    groups = gpubio.species(table, min_genes=10).compute()
    assert len(groups) == 8 and np.min(best_groups(groups, LABELS)) > 0.9


def test_negative_values_are_grouped_by_r_alone():
    rng, labels = np.random.default_rng(0), np.repeat(np.arange(3), 60)
    groups = gpubio.species(rng.normal(size=(3, 40))[labels] + rng.normal(0, 0.1, (180, 40))).compute()
    assert np.min(best_groups(groups, labels)) == 1 and set(groups.classes["class"]) == {"core"}
