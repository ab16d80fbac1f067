"""Each shipped flow gives what the plain analysis gives, however its inputs arrived."""

import itertools
import os
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gpubio
from gpubio.search.examples import DATA, PROFILE_FILES, PROTEOME
from tests.flows.samples import ran, record, results, table, write_flow

pytestmark = pytest.mark.usefixtures("no_plots")
DEHYDROGENASE, THIOESTERASE, KR, LUXC, RREFAM = PROFILE_FILES


def write_fasta(path, sequences):
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text("".join(f">{name}\n{letters}\n" for name, letters in sequences.items()))


def assert_equals_a_fresh_run(cli, but=()):
    shutil.copy("f.yaml", "fresh.yaml")
    shutil.rmtree("fresh-results", ignore_errors=True)
    ran(cli, name="fresh")
    assert results() | dict.fromkeys(but) == results("fresh-results") | dict.fromkeys(but)


@pytest.fixture(scope="module")
def proteomes():
    """Three parts of a real proteome: all its proteins with hits, weak ones too, and some without."""
    proteins = {protein.id: str(protein.seq) for protein in gpubio.read_sequences(PROTEOME)}
    hits = [gpubio.hmmsearch(path, proteins).hits.compute().sequence for path in (DEHYDROGENASE, KR)]
    names = list(dict.fromkeys([*itertools.chain(*hits), *list(proteins)[:90]]))
    parts = {label: {name: proteins[name] for name in names[start::3]} for start, label in enumerate("abc")}
    parts["c"] |= {protein.id: str(protein.seq) for protein in gpubio.read_sequences(DATA / "seqs/PKSI.faa")}
    return parts


def assert_equals_hmmsearch(labels, proteomes, **options):
    profiles = [hmm for path in sorted(Path("profiles").iterdir()) for hmm in gpubio.read_profiles(path)]
    full = gpubio.hmmsearch(profiles, {k: v for x in labels for k, v in proteomes[x].items()}, **options).compute()
    for name, keys in (("hits", ["profile", "sequence"]), ("domains", ["profile", "sequence", "number"])):
        gpubio.flow.write_table(getattr(full, name), "full.tsv")
        expected, found = pd.read_csv("full.tsv", sep="\t", keep_default_na=False), table(f"{name}.tsv")
        found = found[found.proteome.isin(list(labels))].drop(columns="proteome")
        assert len(found)
        pd.testing.assert_frame_equal(
            *(x.sort_values(keys, ignore_index=True) for x in (found, expected)), rtol=0, atol=0
        )


def test_annotate_searches_only_what_is_new_and_equals_one_search_of_all(cli, proteomes, monkeypatch):
    searched, search = [], gpubio.hmmsearch

    def spy(profiles, proteins, **options):
        profiles = list(profiles)
        searched.append(([hmm.name for hmm in profiles], len(proteins)))
        return search(profiles, proteins, **options)

    def searches(**settings):
        searched.clear()
        write_flow(flow="annotate", profiles="profiles", proteomes="proteomes", **settings)
        with monkeypatch.context() as patch:
            patch.setattr(gpubio, "hmmsearch", spy)
            ran(cli)
        return searched

    sizes = {label: len(proteins) for label, proteins in proteomes.items()}
    Path("profiles").mkdir()
    shutil.copy(DEHYDROGENASE, "profiles")
    write_fasta("proteomes/b.faa", proteomes["b"])
    assert searches() == [(["2-Hacid_dh_C"], sizes["b"])]
    write_fasta("proteomes/a.faa", proteomes["a"])
    write_fasta("proteomes/c.faa", proteomes["c"])
    assert searches() == [(["2-Hacid_dh_C"], sizes[label]) for label in "ac"]
    shutil.copy(KR, "profiles")
    assert searches() == [(["KR"], size) for size in sizes.values()]
    assert_equals_hmmsearch("abc", proteomes, E=0.01, domE=0.01)
    assert_equals_a_fresh_run(cli)
    hits, counts = table("hits.tsv"), table("counts.tsv").set_index("profile")
    assert counts.c.to_dict() == hits[hits.proteome == "c"].profile.value_counts().to_dict()

    assert searches(evalue=10, domain_evalue=1e-4, search_space=1e5) == []
    assert_equals_hmmsearch("abc", proteomes, E=10, domE=1e-4, Z=1e5)
    assert searches(evalue=1e-4, domain_evalue=10, search_space="each") == []
    assert_equals_hmmsearch("c", proteomes, E=1e-4, domE=10)

    Path("profiles/KR.hmm").unlink()
    Path("proteomes/a.faa").unlink()
    write_fasta("proteomes/b.faa", proteomes["a"] | proteomes["b"])
    assert searches() == [(["2-Hacid_dh_C"], sizes["a"] + sizes["b"])]
    assert_equals_hmmsearch("abc", proteomes, E=0.01, domE=0.01)
    searches(cutoffs="ga")
    assert_equals_hmmsearch("abc", proteomes, cutoffs="ga")


def test_annotate_without_hits_and_with_profiles_that_it_cannot_use(cli):
    write_fasta("one/protein.faa", {"x": "MKVLEEFP"})
    write_fasta("two/protein.faa", {})
    write_flow(flow="annotate", profiles=str(KR), proteomes="*/protein.faa")
    ran(cli)
    assert table("hits.tsv").empty and results()["counts.tsv"] == b"profile\tone/protein\ttwo/protein\nKR\t0\t0\n"
    write_flow(flow="annotate", profiles=[str(KR), shutil.copy(KR, "again.hmm")], proteomes="one")
    assert 'again.hmm: a profile is named "KR", as is one in' in cli("run", "f.yaml").err
    write_flow(flow="annotate", profiles=str(THIOESTERASE), proteomes="one", cutoffs="ga")
    assert 'Thioesterase.hmm: "Thioesterase" has no GA cutoffs' in cli("run", "f.yaml").err
    write_flow(flow="annotate", profiles=str(DATA / "hmms/txt/RF00001.hmm"), proteomes="one")
    assert "is for nucleotides" in cli("run", "f.yaml").err


def test_gene_family_cuts_aligns_and_joins_each_familys_domains(cli, proteomes):
    Path("odd.hmm").write_text(KR.read_text().replace("NAME  KR", "NAME  ../KR"))
    profiles = ["odd.hmm", str(LUXC), str(THIOESTERASE)]
    write_flow(flow="gene-family", profiles=profiles, proteomes="proteomes", bootstrap=10, min_coverage=0.3)
    write_fasta("proteomes/the c.faa", proteomes["c"])
    shutil.copy(DATA / "seqs/LuxC.faa", "proteomes")
    ran(cli)
    write_fasta("proteomes/a.faa", proteomes["a"] | proteomes["b"])
    new = ["search proteomes/a.faa", "cut domains from a", "choose members", "align ../KR", "tree of ../KR"]
    assert ran(cli) == new
    assert_equals_a_fresh_run(cli)
    assert record()["warnings"] == ["no tree is built from fewer than three members: Thioesterase."]

    members = table("members.tsv").query("family == '../KR'")
    proteins = proteomes["a"] | proteomes["b"] | proteomes["c"]
    cut = {x.name: proteins[x.sequence][x.env_from - 1 : x.env_to].rstrip("*") for x in members.itertuples()}
    assert set(members.proteome) == {"a", "the c"} and members.coverage.min() >= 0.3
    assert {x.id: str(x.seq) for x in gpubio.read_sequences("f-results/latest/_._KR.faa")} == cut
    tree = gpubio.tree(gpubio.align(cut).compute(), bootstrap=10, midpoint=True, replace_undefined=3).compute()
    assert results()["_._KR.nwk"].decode().strip() == tree.to_newick()

    Path("proteomes/twice.faa").write_text((DATA / "seqs/LuxC.faa").read_text() * 2)
    assert "twice.faa: several proteins are named" in cli("run", "f.yaml").err


def genomes(count, seed):
    """Two-letter genomes so short that chance makes chains of links."""
    rng = np.random.default_rng(seed)
    return {f"g{seed}_{n}": "".join(rng.choice(list("ACN"), 14, p=[0.48, 0.48, 0.04])) for n in range(count)}


def test_phylogeny_equals_the_commands(cli):
    rng = np.random.default_rng(0)
    gene = rng.choice(list("ACGT"), 200)
    rows = {f"it's({n})": "".join(np.where(rng.random(200) < 0.1, "A", gene))[n:] for n in range(6)}
    write_fasta("all.fa", rows)
    for name, start in (("a", 0), ("b", 3)):
        write_fasta(f"genes/{name}.fa", dict(list(rows.items())[start : start + 3]))
    write_flow(flow="phylogeny", sequences="genes", model="k80", gamma=0.5, bootstrap=20, matrix="csv")
    ran(cli)
    model = ("--model", "k80", "--gamma", 0.5)
    cli("align", "all.fa", "-o", "aligned.afa")
    cli("dnadist", "aligned.afa", "-o", "distances.csv", *model)
    cli("tree", "aligned.afa", "-o", "tree.nwk", "--bootstrap", 20, "--midpoint", *model)
    assert results() == {name: Path(name).read_bytes() for name in ("aligned.afa", "distances.csv", "tree.nwk")}
    assert set(gpubio.Tree.read("tree.nwk").names) == set(rows)

    write_flow(flow="phylogeny", alignment="aligned.afa", model="k80", gamma=0.5, method="upgma", matrix="none")
    assert ran(cli) == ["build the tree"]
    write_flow(flow="phylogeny", sequences=["genes", "all.fa"])
    assert re.search(r"all.fa: the name .* is already used in .*a.fa", cli("run", "f.yaml").err)


def test_species_equals_the_command(cli):
    assert cli("run", "--example", "species").status == 0
    counts = Path("species-example/simulated_counts.tsv")
    Path("lengths.tsv").write_text("".join(f"gene{n:04}\t{500 + n}\n" for n in range(1, 4000)))
    settings = {"flow": "species", "table": str(counts), "gene_lengths": "lengths.tsv", "skip_columns": ["2-4"]}
    write_flow(**settings)
    ran(cli)
    write_flow(**settings, threshold=0.95, min_genes=5)
    assert ran(cli) == ["find groups"]
    options = ("--gene-lengths", "lengths.tsv", "--skip-columns", "2-4", "--threshold", 0.95, "--min-genes", 5)
    cli("species", counts, "-o", "groups.tsv", "--profiles", "profiles.tsv", "--summary", "summary.tsv", *options)
    assert results() == {name: Path(name).read_bytes() for name in ("groups.tsv", "profiles.tsv", "summary.tsv")}
    assert len(table("summary.tsv")) == 8


def assert_equals_plain_counting(everything, limit):
    names = list(everything)
    snps = {
        (a, b): sum(x != y and "N" not in x + y for x, y in zip(everything[a], everything[b], strict=True))
        for a, b in itertools.combinations(names, 2)
    }
    links = [(a, b, count) for (a, b), count in snps.items() if count <= limit]
    assert list(table("pairs.tsv").itertuples(index=False, name=None)) == links
    clusters = {name: {name} for name in names}
    for a, b, _ in links:
        clusters |= dict.fromkeys(joined := clusters[a] | clusters[b], joined)
    for row in table("genomes.tsv").itertuples():
        own = clusters[row.genome]
        near = [(count, names.index(a if b == row.genome else b)) for a, b, count in links if row.genome in (a, b)]
        assert (row.cluster, row.cluster_size) == (min(own, key=names.index) if near else "", len(own))
        assert (row.nearest, str(row.snps)) == ((names[min(near)[1]], str(min(near)[0])) if near else ("", ""))
    assert 1 < len(table("clusters.tsv")) == len({frozenset(own) for own in clusters.values() if len(own) > 1})


def test_outbreak_compares_only_new_genomes_and_equals_plain_counting(cli):
    def compared():
        said = cli("run", "f.yaml").err
        assert_equals_plain_counting({k: v for _, file in sorted(files.items()) for k, v in file.items()}, 2)
        return [int(count) for count in re.search(r"to compare: (\d+), .* with (\d+) earlier", said).groups()]

    def put(name, sequences):
        files[name] = sequences
        write_fasta(f"genomes/{name}.fasta", sequences)

    files = {}
    write_flow(flow="outbreak", genomes="genomes", max_snps=2)
    put("b", genomes(30, 1))
    assert compared() == [30, 0]
    put("a", genomes(10, 2))  # before the others, so that every place shifts
    put("b", files["b"] | genomes(5, 3))
    assert compared() == [15, 30]
    assert set(table("new.tsv").genome) == {*files["a"], *genomes(5, 3)}
    put("c", dict(list(files["b"].items())[:12]) | {"g2_0": files["b"]["g1_20"]})  # moved, and corrected
    put("b", dict(list(files["b"].items())[15:]))  # three are withdrawn
    put("a", dict(list(files["a"].items())[1:]))
    assert compared() == [1, 41]
    assert table("new.tsv").genome.tolist() == ["g2_0"]
    assert_equals_a_fresh_run(cli, but=["new.tsv"])
    assert ran(cli) == [] and table("new.tsv").empty


def test_outbreak_keeps_news_through_a_failure_and_leaves_out_poor_genomes(cli):
    write_flow(flow="outbreak", genomes="genomes", max_snps=1)
    write_fasta("genomes/1.fa", {"poor": "NNNNNNAC"})
    ran(cli)
    assert table("pairs.tsv").empty and "missing: poor." in record()["warnings"][0]
    write_fasta(os.fsdecode(b"genomes/2\xe9.fa"), {"NA": "ACGTACAC", "007": "ACGTACAC"})
    for wrong, said in [
        ({"short": "ACGT"}, '3.fa: "short" has 4 sites, but other genomes have 8.'),
        ({"NA": "ACGTACGT"}, '3.fa: the name "NA" is already used in'),
        ({"protein": "MEFPQLIE"}, "3.fa"),
    ]:
        write_fasta("genomes/3.fa", wrong)
        status, _, error = cli("run", "f.yaml")
        assert status == 1 and said in error, error
    Path("genomes/3.fa").unlink()
    ran(cli, "-q")
    assert results()["pairs.tsv"] == b"genome_a\tgenome_b\tsnps\nNA\t007\t0\n"
    assert table("new.tsv").genome.tolist() == ["NA", "007"]
