"""Whole alignments through the Python API."""

import random

import dask
import numpy as np
import pytest
from Bio import AlignIO, SeqIO
from hypothesis import given, settings
from hypothesis import strategies as st

import gpubio
from benchmarks.msa_scores import score
from gpubio import limits
from gpubio.errors import InputError, UsageError
from gpubio.msa import linkage, measures, plan
from gpubio.msa.guide import joins_of
from gpubio.msa.inputs import read_family
from gpubio.msa.options import PRESETS
from gpubio.msa.warm import warm
from tests.msa.samples import PROTEIN, check, evolve, fasta, ungapped

every_preset = pytest.mark.parametrize("preset", PRESETS)


def aligned(sequences, **options):
    result = gpubio.align(ungapped(sequences), device="cpu", **options).compute()
    check(result, sequences)
    return result


def mean_scores(truths, **options):
    return np.mean([score(aligned(truth, **options), truth) for truth in truths], axis=0)


# Every floor is within 0.01 of the measured score, and no lower than a peer's mean SP on the same four families. The
# better of Kalign 4.0.0 and pyfamsa 0.7.0 has 0.944, 0.862 and 0.924, and MAFFT 7's L-INS-i 0.964, 0.873 and 0.919.
@pytest.mark.parametrize("preset", ["default", "accurate"])
@pytest.mark.parametrize(
    ("letters", "change", "floors"),
    [
        (PROTEIN, 0.15, {"default": 0.944, "accurate": 0.964}),
        ("ACGT", 0.15, {"default": 0.922, "accurate": 0.922}),
        ("ACGT", 0.06, {"default": 0.943, "accurate": 0.946}),
        ("ACGU", 0.06, {"default": 0.929, "accurate": 0.94}),
    ],
)
def test_the_true_alignment_is_recovered_as_well_as_by_the_peers(preset, letters, change, floors):
    truths = [evolve(30, 150, letters, change=change, seed=seed) for seed in range(4)]
    assert mean_scores(truths, preset=preset)[0] > floors[preset]


@pytest.mark.parametrize(("letters", "alphabet"), [(PROTEIN, "protein"), ("ACGT", "DNA"), ("ACGU", "RNA")])
def test_the_alphabet_is_found_and_rows_keep_their_order(letters, alphabet):
    result = aligned(truth := evolve(12, 60, letters))
    assert (list(result), result.alphabet) == (list(truth), alphabet)


@every_preset
def test_the_result_depends_on_neither_threads_nor_input_order(preset, monkeypatch):
    monkeypatch.setattr(linkage, "_LEAST_SECONDS", 1e-9)
    monkeypatch.setattr(plan, "_LEAST_SECONDS", 1e-9)
    sequences = ungapped(evolve(120, 60, change=0.2))
    sequences |= {f"twin{name}": sequences[name] for name in ("s3", "s9")}
    with dask.config.set(num_workers=1):
        alone = aligned(sequences, preset=preset)
    is_exact = preset == "clustalw"  # whose ties go by the input's order, and whose merges are one task
    with dask.config.set(num_workers=12):
        lazy = gpubio.align(sequences if is_exact else dict(reversed(sequences.items())), preset=preset, device="cpu")
        stages = [key[0].partition("-")[0] for key in lazy.__dask_graph__() if isinstance(key, tuple)]
        assert min(stages.count("similarities"), 3 if is_exact else stages.count("subtrees")) > 2
        assert dict(lazy.compute()) == dict(alone)


@every_preset
@pytest.mark.parametrize(
    "sequences",
    [
        {"only": "MKVLAAG"},
        {"a": "M", "b": "M", "c": "W"},
        {"a": "MKUVLOJAAG*", "b": "MKCVLKLAAG*", "c": "mkvBZXaag", "d": "XXXX", "e": "*"},
        {"a": "ACGTNNRYacgt", "b": "ACGUACGU", "c": "NNNNNN"},
        {"a": "A" * 300, "b": "A" * 3, "c": "AC" * 90},
    ],
    ids=["one", "single letters", "odd residues", "odd bases", "repeats"],
)
def test_awkward_sequences_come_back_letter_for_letter(preset, sequences):
    aligned(sequences, preset=preset)


@every_preset
def test_identical_and_nearly_identical_sequences(preset):
    text = evolve(1, 120)["s0"]
    same = {f"s{index}": text for index in range(40)}
    assert dict(aligned(same, preset=preset)) == same
    nearly = same | {"changed": f"{text[:50]}W{text[51:]}", "shorter": text[:30] + "---" + text[33:]}
    assert dict(aligned(nearly, preset=preset)) == nearly


def fragmented(letters, seed):
    truth = evolve(40, 400, letters, change=0.05, indels=0.002, seed=seed)
    width = len(truth["s0"])
    for index, (name, row) in enumerate(truth.items()):
        start, end = (0, width) if index < 3 else (100, 300) if index < 30 else (index * 40 - 1200, index * 40 - 1120)
        truth[name] = row[start:end].rjust(min(end, width), "-").ljust(width, "-")
    return truth


# The best peer, L-INS-i, has SP 0.991 and TC 0.69 on these proteins, and 0.977 and 0.52 on the DNA.
@pytest.mark.parametrize(("letters", "floors"), [(PROTEIN, (0.991, 0.97)), ("ACGT", (0.985, 0.816))])
def test_fragments_and_overhangs_find_their_place(letters, floors):
    assert (mean_scores([fragmented(letters, seed) for seed in range(4)]) > floors).all()


@settings(max_examples=40)
@given(st.lists(st.text("ACDEWX*u", min_size=1, max_size=40), min_size=1, max_size=6), st.sampled_from(list(PRESETS)))
def test_any_sequences_give_a_valid_alignment(texts, preset):
    aligned({f"s{index}": text for index, text in enumerate(texts)}, preset=preset, alphabet="protein")


@pytest.mark.parametrize("preset", ["default", "accurate"])
def test_long_genomes_are_aligned_in_a_band(preset, monkeypatch):
    monkeypatch.setattr(measures, "_MOST_CELLS_IF_LONG", 0)
    truth = evolve(6, 20_000, "ACGT", change=0.01, indels=0.0005)
    truth["s1"] = "-" * 700 + truth["s1"][700:9000] + "-" * 1500 + truth["s1"][10_500:]
    assert score(aligned(truth, preset=preset), truth)[0] > 0.999


def test_long_distant_and_unrelated_sequences():
    truth = evolve(3, 6000, "ACGT", change=0.3, indels=0.005)
    assert score(aligned(truth), truth)[0] > 0.985
    aligned({f"s{seed}": evolve(1, length, "ACGT", seed=seed)["s0"] for seed, length in enumerate((9000, 7000, 30))})


def test_a_repeat_that_overflows_the_probabilities_takes_the_best_path():
    first, second, third = (evolve(1, 250, seed=seed)["s0"] for seed in range(3))
    rows = {"a": first + "-" * 250 + second + third, "b": first[::-1] + first[:100].ljust(250, "-") + second + third}
    result = aligned(rows | {"b": rows["b"] + evolve(1, 600, seed=9)["s0"]})
    assert result["a"].index(second + third) == result["b"].index(second + third)


def test_a_band_round_words_is_kept_even_if_it_lacks_only_a_few_cells(tmp_path):
    rng, letters = random.Random(1), "ACDEFGHIKLMNPQRSTVWY"
    long, between = ("".join(rng.choices(letters, k=length)) for length in (4800, 40))
    wordless = "".join(letters[letters.index(x) - 19] if at % 5 == 4 else x for at, x in enumerate(long[:185]))
    (tmp_path / "guide.nwk").write_text("(long:0.01,short:0.01);")
    family = {"long": long, "short": f"{long[:12]}W{between}{wordless}"}

    result = gpubio.align(family, guide_tree=tmp_path / "guide.nwk").compute()

    assert result["long"][:11] == result["short"][:11] == long[:11]


def test_a_deep_family_of_close_neighbours_with_a_whole_and_a_sampled_tree(monkeypatch):
    truths = [evolve(200, 80, change=0.12, seed=seed) for seed in range(4)]
    assert mean_scores(truths)[0] > 0.89  # Kalign has 0.852 and pyfamsa 0.846
    whole = aligned(truths[0]).guide_tree.to_newick()
    monkeypatch.setattr(linkage, "MOST_SECONDS", 0)
    monkeypatch.setattr(linkage, "SAMPLE", 24)
    assert mean_scores(truths)[0] > 0.898
    in_one_part = aligned(truths[0]).guide_tree.to_newick()
    monkeypatch.setattr(plan, "_MOST_SECONDS", 2e-4)
    assert aligned(truths[0]).guide_tree.to_newick() == in_one_part != whole


def test_a_rare_insertion_that_close_relatives_share_is_aligned():
    core, insertion = evolve(60, 600, "ACGT", change=0.002, indels=0), evolve(1, 30, "ACGT", seed=1)["s0"]
    rows = {name: row[:300] + insertion * (name in ("s7", "s50")) + row[300:] for name, row in core.items()}
    assert aligned(rows).columns == 630


def test_fasta_names_that_look_like_pir(tmp_path):
    rows = {"P1;size=9": "MKVL", "P1;size=2": "MKL"}
    check(gpubio.align(fasta(tmp_path / "in.fa", rows)).compute(), rows)


def test_rare_insertions_keep_their_order_and_leave_the_core_aligned():
    core = evolve(150, 100, change=0.3, indels=0)
    rows = {name: f"{row[:at]}{'WWW' * (at % 7 == 0)}{row[at:]}" for at, (name, row) in enumerate(core.items())}
    result = aligned(rows)
    plain = {name: row for name, row in core.items() if rows[name] == row}
    assert score(result, plain)[0] > 0.995


def test_gapped_input_and_long_names(tmp_path):
    rows = {f"{'long_' * 8}{name}/80-127": row for name, row in evolve(5, 60, indels=0.05).items()}
    check(gpubio.align(fasta(tmp_path / "in.fa", rows)).compute(), rows)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "there are no sequences"),
        (">a\nMKV\n>b\n\n>c\n---\n", r'no residues: "b" \(line 3\), "c" \(line 5\)'),
        (">a\nMKV\n>b\nMKV\n>a\nMKL\n", r'repeated: "a" \(line 1\), "a" \(line 5\)'),
        (f">p\n{PROTEIN}\n>r\n{'ACGU' * 9}\n", r'Protein: "p" \(line 1\). DNA or RNA: "r" \(line 3\)'),
        (">a\nMK#V\n", "has '#'"),
        ("CLUSTAL\n\na MKV\nb MK\n", '"b" has 2 sites'),
    ],
)
def test_bad_input_names_the_records(tmp_path, text, message):
    (tmp_path / "in.fa").write_text(text)
    with pytest.raises(InputError, match=f"in.fa.*{message}"):
        gpubio.align(tmp_path / "in.fa").compute()


@pytest.mark.parametrize("option", ["preset", "order", "alphabet", "device"])
def test_a_bad_option_is_named(option):
    with pytest.raises(UsageError, match=f"{option} must be one of"):
        gpubio.align({"a": "MKV"}, **{option: "odd"})


def test_a_store_and_records_give_the_same(tmp_path):
    sequences = ungapped(evolve(12, 50))
    gpubio.read_sequences(sequences, store=tmp_path / "s.zarr")
    records = SeqIO.parse(fasta(tmp_path / "in.fa", sequences), "fasta")
    assert (
        dict(gpubio.align(tmp_path / "s.zarr").items())
        == dict(gpubio.align(records).items())
        == dict(aligned(sequences))
    )


@pytest.mark.parametrize(
    ("limit", "subject"), [("FAMILY", "in.fa"), ("FAMILY_LENGTH", '"b"'), ("ALIGNED_CELLS", "rows")]
)
def test_limits_are_named(tmp_path, monkeypatch, limit, subject):
    monkeypatch.setattr(getattr(limits, limit), "most", 2)
    with pytest.raises(InputError, match=f"{subject}.* over the limit of 2 "):
        gpubio.align(fasta(tmp_path / "in.fa", {"a": "MK", "b": "MKL", "c": "ML"})).write(tmp_path / "out.afa")


def test_a_given_tree_sets_the_order_and_must_have_the_names():
    sequences, tree = ungapped(evolve(4, 30)), gpubio.Tree.from_newick("((s3,s0),(s1,s2));")
    assert list(aligned(sequences, guide_tree=tree, order="tree")) == ["s3", "s0", "s1", "s2"]
    with pytest.raises(InputError, match='lacks the sequence "x"'):
        gpubio.align(sequences | {"x": "MKV"}, guide_tree=tree).compute()


def test_an_unrooted_tree_is_rooted_where_depths_balance_and_its_branches_are_shared():
    joins = joins_of(gpubio.Tree.from_newick("(a:1,b:3,(c:1,d:1):7);"))
    assert {frozenset(pair) for pair in joins.pairs[:2]} == {frozenset([0, 1]), frozenset([2, 3])}
    assert joins.depths[-1] == pytest.approx(5)
    np.testing.assert_allclose(joins.weights(), np.array([2.5, 4.5, 3, 3]) / 3.25, atol=0.01)


def test_the_result_feeds_distances_and_biopython():
    lazy = gpubio.align({"a": "ACGTACGTTTGA", "b": "ACGTACGATTGA", "c": "ACGTACGTTTGACC"})
    for source in (lazy, lazy.compute()):
        assert float(gpubio.distance(source, model="snp").distance.loc["a", "b"]) == 1
        assert {record.id: str(record.seq) for record in source.to_biopython()} == dict(source.items())


def test_the_result_keeps_its_alphabet_when_its_letters_could_be_dna():
    lazy = gpubio.align({"a": "MKRAGSTDKHW", "b": "MKRAGTDKHW", "c": "MRRAGSTDKYW"}, alphabet="protein")
    for source in (lazy, lazy.persist(), lazy.compute()):
        assert gpubio.distance(source).attrs["model"] == "poisson"


@pytest.mark.parametrize("letters", [PROTEIN, "ACGU"])
@pytest.mark.parametrize(
    ("suffix", "form"),
    [
        ("afa", "fasta"),
        ("aln", "clustal"),
        ("phy", "phylip-relaxed"),
        ("nex", "nexus"),
        ("msf", "msf"),
        ("pir", "pir"),
        ("sto", "stockholm"),
    ],
)
def test_every_format_is_read_by_biopython_and_by_us(tmp_path, suffix, form, letters):
    result = aligned(
        {f"a_rather_long_name_{name}/80-127": row for name, row in evolve(4, 130, letters, indels=0.05).items()}
    )
    result.write(path := tmp_path / f"out.{suffix}")
    assert {record.id: str(record.seq) for record in AlignIO.read(path, form)} == dict(result)
    assert dict(gpubio.align(path).items()) == dict(result)
    if letters != PROTEIN and suffix not in ("msf", "pir"):
        assert gpubio.alignment(path).names == tuple(result)


def test_words_tell_about_the_identity_and_ignore_unknown_runs():
    rows = evolve(2, 20_000, "ACGT", change=0.08, indels=0) | {"other": evolve(1, 20_000, "ACGT", seed=1)["s0"]}
    family = read_family({name: row + "N" * 5000 for name, row in rows.items()})
    tile = measures.Words(4, 25_000).tile(None, family.coded(), None)
    assert (tile[0, 0], tile[0, 1]) == (1, pytest.approx(0.94, abs=0.01))
    assert tile[0, 2] < 0.78


def test_warming_up_leaves_no_kernel_to_compile():
    from gpubio_kernels.msa.cpu import consensus, linkage, pairs, progressive, rows, strands
    from gpubio_kernels.msa.cpu.clustalw import pairs as exact
    from gpubio_kernels.msa.cpu.clustalw import profiles

    warm()
    kernels = [pairs._local, pairs._common, linkage._span, linkage._link, progressive._run, progressive._place]
    kernels += [consensus._chain, rows._spread, strands._judge, profiles._merge, exact._identities]
    assert [len(kernel.signatures) for kernel in kernels[1:]] == [1] * 9 + [2]
    assert kernels[0].signatures
