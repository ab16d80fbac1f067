"""Laziness, hand-overs, slices, writing in parts and resuming."""

import pickle

import dask
import dask.dataframe
import numpy as np
import pandas as pd
import pytest

import gpubio
from gpubio.errors import InputError
from gpubio.msa import inputs, plan, writing
from gpubio.msa.progressive import Progressive
from tests.msa.samples import check, evolve, fasta, read, ungapped

ROWS = {"a": "ACGTACGTTTGA--", "b": "ACGTACGATTGA--", "c": "ACGTACGTTTGACC", "d": "ACGTAC-TTTGACC"}


@pytest.fixture
def path(tmp_path):
    return fasta(tmp_path / "in.fa", ungapped(ROWS))


def forbid(monkeypatch, owner, name):
    monkeypatch.setattr(owner, name, lambda *_: pytest.fail(f"{name} was called"))


def test_nothing_is_read_or_aligned_before_it_is_computed(path, monkeypatch):
    with monkeypatch.context() as patched:
        forbid(patched, Progressive, "compare")
        with monkeypatch.context() as inner:
            forbid(inner, inputs, "_read")
            lazy = gpubio.align(path)
            again = gpubio.align(lazy, preset="accurate")
        assert (lazy.names, lazy.alphabet) == (tuple(ROWS), "DNA")
        distances, tree = gpubio.distance(lazy, model="snp"), gpubio.tree(lazy)
        guided = gpubio.align(path, guide_tree=tree)
        added = gpubio.distance(gpubio.add_to_alignment(lazy, {"new": ROWS["a"].replace("-", "")}), model="snp")
    assert float(added.distance.loc["new", "b"]) == 1
    rows, distances, tree, again, guided = dask.compute(lazy, distances, tree, again, guided)
    assert dict(rows) == dict(again) == dict(guided) == ROWS
    assert (float(distances.distance.loc["a", "b"]), set(tree.names)) == (1, set(ROWS))


def test_planning_on_a_lazy_alignment_uses_no_scheduler(path, monkeypatch):
    reference = {"reference": ROWS["c"]}
    with monkeypatch.context() as patched, dask.config.set(scheduler=lambda *_, **__: pytest.fail("it computed")):
        forbid(patched, Progressive, "compare")
        lazy = gpubio.align(path, order="tree")
        added = gpubio.add_to_alignment(reference, lazy)
        each = [gpubio.distance(x, model="snp") for x in (lazy, gpubio.align(lazy), added)]
    assert [float(matrix.distance.loc["a", "b"]) for matrix in each] == [1, 1, 1]
    assert dict(added.compute()) == reference | ROWS
    assert added[:3].names == added.compute().names[:3] == ("reference", *lazy.compute().names[:2])


def test_integer_names_are_integers_again_in_distances():
    rows = dict(zip([7, 30, 4, 100], ungapped(ROWS).values(), strict=True))
    lazy = gpubio.align(rows)
    added = gpubio.add_to_alignment(lazy[:3], {100: rows[100]})
    for aligned in (lazy, lazy.compute(), lazy.compute()[:, 1:], gpubio.align(lazy), added, added.compute()):
        assert aligned.names == ("7", "30", "4", "100")
        assert gpubio.distance(aligned).sequence_a.values.tolist() == list(rows)
    assert gpubio.distance(gpubio.add_to_alignment(lazy, {"5": rows[4]})).sequence_a.dtype == object


def test_a_dask_series_and_a_data_array_are_named_by_their_index():
    series = pd.Series(ungapped(ROWS))
    for source in (dask.dataframe.from_pandas(series, 2), series.astype(object).to_xarray().chunk(2)):
        assert dict(gpubio.align(source).compute()) == ROWS
        assert dict(gpubio.add_to_alignment({"old": ROWS["c"]}, source).compute()[1:]) == ROWS


def test_the_input_of_a_lazy_alignment_is_not_overwritten(path):
    lazy = gpubio.align(path)
    for write in (
        gpubio.align(lazy).write,
        gpubio.add_to_alignment(lazy, {"new": "ACGT"}).write,
        lambda output: gpubio.write_trees(lazy, output),
        lambda output: gpubio.write_distances(lazy, output, format="tsv"),
    ):
        with pytest.raises(gpubio.GpubioError, match="input"):
            write(path)
    assert read(path) == ungapped(ROWS)


def test_lists_of_alignments_are_put_together(path, tmp_path):
    aligned = gpubio.align(path).compute()
    assert dict(gpubio.alignment([aligned[:1], aligned[1:]]).items()) == ROWS
    paths = [fasta(tmp_path / f"{name}.afa", {name: ROWS[name]}) for name in "abc"]
    assert dict(gpubio.add_to_alignment(paths, ungapped(aligned[3:])).compute()) == ROWS
    assert gpubio.add_to_alignment(paths[:1], ungapped(aligned[3:])).names == ("a", "d")


def test_a_result_of_another_kind_is_refused(path):
    tree, matrix = gpubio.tree(ROWS), gpubio.distance(ROWS)
    for wrong in (tree, matrix, matrix.distance, None):
        with pytest.raises(gpubio.UsageError, match="an alignment is needed here, but this is"):
            gpubio.distance(wrong)
    with pytest.raises(gpubio.UsageError, match="the lazy input gave <Tree"):
        gpubio.align(tree).compute()


def test_a_missing_file_is_refused_at_once(tmp_path):
    with pytest.raises(InputError, match=r"missing\.fa: cannot be read"):
        gpubio.align(tmp_path / "missing.fa")


@pytest.mark.parametrize("name", ["in.fa", "in.zarr"])
def test_tasks_read_the_input_themselves_and_notice_if_it_has_changed(tmp_path, name):
    def save(sequences):
        return gpubio.read_sequences(sequences, store=path) if name == "in.zarr" else fasta(path, sequences)

    sequences, path = ungapped(evolve(12, 3000, indels=0)), tmp_path / name
    save(sequences)
    lazy = gpubio.align(path)
    assert len(pickle.dumps(lazy.__dask_graph__())) < len(pickle.dumps(sequences)) / 2
    save(sequences | {"s0": "MKV"})
    with pytest.raises(gpubio.GpubioError, match="changed after the job was planned"):
        lazy.compute()


def test_a_list_of_paths_is_one_family(path, tmp_path):
    other = fasta(tmp_path / "other.fa", {"e": "ACGTACGTTTGACC"})
    assert dict(gpubio.align([path, other]).items()) == ROWS | {"e": ROWS["c"]}
    with pytest.raises(InputError, match=r'repeated: "a" \(line 1\), "a" \(line 3\)'):
        gpubio.align([path, fasta(other, {"e": "ACGT", "a": "ACGT"})]).compute()


def test_headers_that_share_their_first_word_are_used_whole():
    assert gpubio.align({"Homo sapiens": "MKV", "Homo erectus": "MKL", "Pan x": "MK"}).names == (
        "Homo_sapiens",
        "Homo_erectus",
        "Pan",
    )


@pytest.mark.parametrize(
    ("key", "expected"),
    [
        ("d", ROWS["d"]),
        (-1, ROWS["d"]),
        (("d", slice(4, 8)), "AC-T"),
        (slice(1, 3), {"b": ROWS["b"], "c": ROWS["c"]}),
        (["d", "a"], {"d": ROWS["d"], "a": ROWS["a"]}),
        ((np.array([True, False, False, True]), slice(-3, None)), {"a": "A--", "d": "ACC"}),
        ((slice(None), [13, 6]), {"a": "-G", "b": "-G", "c": "CG", "d": "C-"}),
        ((["a"], slice(12, 14)), {"a": "--"}),
        ((["a"], slice(0, 0)), {"a": ""}),
    ],
)
def test_rows_and_columns_are_picked_before_or_after_computing(path, tmp_path, key, expected):
    lazy = gpubio.align(path)
    assert lazy.compute()[key] == lazy[key].compute() == expected
    if isinstance(expected, dict):
        assert lazy[key].names == lazy.compute()[key].names == tuple(expected)
        lazy[key].write(tmp_path / "part.afa")
        assert read(tmp_path / "part.afa") == expected


def test_head_and_lookups(path):
    lazy = gpubio.align(path, order="tree")
    aligned = lazy.compute()
    assert lazy.head(2).names == aligned.head(2).names == aligned.names[:2]
    assert ("a" in aligned, "x" in aligned, aligned.get("x"), aligned.to_numpy().shape) == (True, False, None, (4, 14))
    with pytest.raises(IndexError, match="no row 4"):
        aligned[4]


@pytest.mark.parametrize("suffix", ["afa", "aln", "phy", "nex", "msf", "pir", "sto"])
def test_a_file_is_the_same_in_any_number_of_parts(tmp_path, monkeypatch, suffix):
    lazy = gpubio.align({f"é{name} about it": row for name, row in ungapped(evolve(5, 150, indels=0.03)).items()})
    lazy.compute().write(whole := tmp_path / f"whole.{suffix}")
    monkeypatch.setattr(writing, "_RESIDUES_PER_PART", 100)
    lazy.write(parts := tmp_path / f"parts.{suffix}")
    assert parts.read_bytes() == whole.read_bytes()


@pytest.mark.parametrize("force", [False, True])
def test_a_killed_alignment_goes_on_from_its_finished_tasks(tmp_path, monkeypatch, force):
    monkeypatch.setattr(writing, "_WORTH_RESUMING", 0)
    monkeypatch.setattr(plan, "_LEAST_SECONDS", 1e-9)
    sequences, output, compared = ungapped(evolve(60, 50)), tmp_path / "out.afa", []
    path, compare = fasta(tmp_path / "in.fa", sequences), Progressive.compare
    with monkeypatch.context() as patched, dask.config.set(num_workers=2, scheduler="synchronous"):
        patched.setattr(Progressive, "finish", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            gpubio.align(path, device="cpu").write(output)
    monkeypatch.setattr(Progressive, "compare", lambda *arguments: compared.append(1) or compare(*arguments))
    with dask.config.set(num_workers=3):
        gpubio.align(path, device="cpu").write(output, force=force)
    assert (bool(compared), sorted(each.name for each in tmp_path.iterdir())) == (force, ["in.fa", "out.afa"])
    check(read(output), sequences)
    assert read(output) == dict(gpubio.align(path).items())
