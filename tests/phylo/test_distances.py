"""The lazy graph, the stores, resuming, and ``gpubio dnadist``."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import dask
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from dask.callbacks import Callback

import gpubio
from gpubio.graph.resume import resuming
from gpubio.graph.tasks import run_work
from gpubio.phylo import writing
from gpubio.phylo.warm import warm
from gpubio_kernels.phylo import devices
from tests.phylo.samples import fasta, matrix, related

STORES = Path(__file__).parent / "stores"
SEQUENCES = related(1100, 160, change=0.03)  # three tiles a side
NAMES = list(SEQUENCES)


@pytest.fixture(scope="module")
def expected():
    return matrix(SEQUENCES)


@pytest.fixture
def source(tmp_path):
    return fasta(tmp_path / "in.fa", SEQUENCES)


@pytest.fixture
def computed(monkeypatch):
    """The shape of each tile that is computed."""
    shapes, original = [], devices.cpu.distances

    def recording(*arguments):
        shapes.append((tile := original(*arguments)).shape)
        return tile

    monkeypatch.setattr(devices.cpu, "distances", recording)
    return shapes


def test_the_matrix_is_lazy_labelled_and_computes_each_tile_once(expected, computed):
    result = gpubio.distance(SEQUENCES).distance
    assert not computed
    assert float(result.loc["s1099", "s600"]) == expected[1099, 600]
    assert len(computed) == 1

    np.testing.assert_array_equal(result.values, expected, strict=True)
    assert len(computed) == 1 + 6


def test_tiles_reach_the_scheduler_unfused_on_their_way_to_zarr(tmp_path, expected):
    graphs = []
    with Callback(start=graphs.append):
        gpubio.distance(SEQUENCES).to_zarr(tmp_path / "out.zarr", consolidated=False)
    assert sum(getattr(task, "func", None) is run_work for graph in graphs for task in graph.values()) == 6
    np.testing.assert_array_equal(xr.open_zarr(tmp_path / "out.zarr", consolidated=False).distance, expected)


def test_new_sequences_against_earlier_ones_equal_a_full_run(cli, tmp_path, expected):
    items = list(SEQUENCES.items())
    old, new = fasta(tmp_path / "old.fa", dict(items[:700])), fasta(tmp_path / "new.fa", dict(items[700:]))
    np.testing.assert_array_equal(gpubio.distance(new, against=old).distance, expected[700:, :700])
    assert cli("dnadist", new, "--against", old, "-o", tmp_path / "out.zarr").status == 0
    stored = gpubio.read_distances(tmp_path / "out.zarr").distance
    np.testing.assert_array_equal(stored, expected[700:, :700])
    assert (stored.sequence_a[0], stored.sequence_b[0]) == ("s700", "s0")
    with pytest.raises(gpubio.InputError, match=r"has 4 sites, but .* has 160"):
        gpubio.distance(new, against={"short": "ACGT"})


@pytest.mark.parametrize(
    "flags", [["-o", "out.phy"], ["-o", "out.phy", "--lower"], ["-o", "out.tsv"], ["-o", "out.zarr"]]
)
def test_each_output_holds_the_matrix_and_nothing_is_left_over(cli, tmp_path, source, expected, monkeypatch, flags):
    monkeypatch.chdir(tmp_path)
    assert cli("dnadist", source, *flags).status == 0
    found = gpubio.read_distances(flags[1]).distance
    assert found.sequence_b.values.tolist() == NAMES
    np.testing.assert_allclose(found, expected, rtol=0, atol=5.01e-7)
    assert {path.name for path in tmp_path.iterdir()} == {"in.fa", flags[1]}


def test_xarray_opens_our_store_and_it_says_where_it_came_from(cli, tmp_path, source, expected):
    cli("dnadist", source, "-o", tmp_path / "out.zarr", "--ttratio", 2)
    stored = xr.open_zarr(tmp_path / "out.zarr", consolidated=False)
    np.testing.assert_array_equal(stored.distance.loc[NAMES, NAMES], expected)
    provenance = stored.attrs["gpubio"]["provenance"]
    assert provenance["parameters"] == {"model": "f84", "ttratio": 2}
    assert len(provenance["sources"][0]["sha256"]) == 64


def test_close_pairs_are_those_of_the_matrix(cli, tmp_path, source, expected):
    a, b = np.nonzero(np.triu(expected <= np.float32(0.05), 1))
    table = gpubio.close_pairs(source, 0.05).compute()
    assert table.values.tolist() == [[NAMES[i], NAMES[j], expected[i, j]] for i, j in zip(a, b, strict=True)]
    assert cli("dnadist", source, "--max-distance", 0.05, "-o", tmp_path / "out.csv").status == 0
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "out.csv"), table, check_dtype=False, atol=6e-7)


def test_unknowns_case_and_partial_codes_are_never_snps(cli, tmp_path):
    source = fasta(tmp_path / "in.fa", {"a": "ACGTAAAAAC", "b": "acguWN-?.G"})
    assert cli("dnadist", source, "--model", "snp", "--max-distance", 1).out.splitlines()[1:] == ["a\tb\t1"]


def test_saturated_and_disjoint_pairs_are_counted_in_one_warning(cli, tmp_path):
    source = fasta(tmp_path / "in.fa", {"a": "AAAA----", "b": "CCCCGGGG", "c": "----GGGG"})
    outcome = cli("dnadist", source, "-q")
    assert outcome.out.splitlines()[1].split() == ["a", "0.000000", "-1.000000", "-1.000000"]
    warning = "1 pair too far apart for the model and 1 pair with no site to compare: written as -1."
    assert (outcome.status, outcome.err) == (0, f"gpubio: warning: {warning}\n")
    assert cli("dnadist", source, "--format", "tsv").out.splitlines()[1] == "a\t0.000000\tinf\tnan"


def test_one_sequence_and_huge_values_without_exponents(cli, tmp_path):
    assert cli("dnadist", fasta(tmp_path / "in.fa", {"a": "ACGT"})).out == "    1\na          0.000000\n"
    source = fasta(tmp_path / "in.fa", {"a": "AAAAAAAAAA", "b": "AAACCCCCCC"})
    value = cli("dnadist", source, "--model", "jukes-cantor", "--gamma", 0.05).out.split()[3]
    assert float(value) > 1e20
    assert "e" not in value


def test_several_sets_of_weights_and_choosing_a_data_set(cli, tmp_path):
    source, weights = fasta(tmp_path / "in.fa", {"a": "AAAA", "b": "ACAC"}), tmp_path / "weights"
    weights.write_text("1111\n0A 02\n")
    command = ("dnadist", source, "--model", "snp", "--weights", weights)
    assert cli(*command, "--lower").out.split() == ["2", "a", "b", "2", "2", "a", "b", "12"]
    assert cli("tree", *command[1:]).out == "(a:1,b:1);\n(a:6,b:6);\n"
    assert cli(*command, "--format", "tsv", "--data-set", 2).out.split()[-2:] == ["12", "0"]
    assert "several data sets" in cli(*command, "--format", "tsv").err
    assert "fewer than 3 data sets" in cli(*command, "--data-set", 3).err


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        (["--model", "snp", "--ttratio", 3], 2, "ttratio does not apply to snp, only to f84, kimura"),
        (["--frequencies", "0.5,0.5,0.5,0.5"], 2, "four shares that sum to 1"),
        (["--gamma", 0], 2, "gamma must be"),
        (["--gamma", 1, "--gamma-cv", 1], 2, "not both"),
        (["--invariant", 1], 2, "invariant must be"),
        (["--rates", "1,2"], 2, "rates and categories must be given together"),
        (["--rates", "1,2", "--categories", "three"], 2, "site 3 has category 3, of 2 rates"),
        (["--weights", "three"], 1, "there are 3 weights, but the alignment has 4 sites"),
        (["--weights", "in.fa"], 1, "in.fa, line 1: expected 0 to 9 or A to Z"),
        (["--deletion", "complete"], 1, "complete deletion leaves no site"),
        (["--max-distance", 1, "-o", "out.zarr"], 2, "can be tsv, csv, but not zarr"),
        (["--max-distance", 1, "--model", "similarity"], 2, "not a distance"),
        (["--lower", "-o", "out.csv"], 2, "only to PHYLIP"),
        (["-o", "in.fa"], 2, "would overwrite an input"),
        (["-o", "three", "--format", "zarr"], 1, "not a gpubio store"),
    ],
)
def test_bad_options_are_refused_before_anything_is_written(cli, tmp_path, monkeypatch, flags, status, message):
    monkeypatch.chdir(tmp_path)
    Path("three").write_text("123")
    outcome = cli("dnadist", fasta(Path("in.fa"), {"a": "AC--", "b": "--GT"}), *flags)
    assert (outcome.status, outcome.out) == (status, "")
    assert message in outcome.err
    assert {path.name for path in tmp_path.iterdir()} == {"in.fa", "three"}


KILLED_AT_THE_FOURTH_TILE = """
import itertools, os, signal, sys
from gpubio.cli import run
from gpubio_kernels.phylo import devices

original, calls = devices.distances, itertools.count()
devices.distances = lambda *a: os.kill(os.getpid(), signal.SIGKILL) if next(calls) == 3 else original(*a)
run(sys.argv[1:])
"""


@pytest.mark.parametrize("flags", [["-o", "out.zarr"], ["-o", "out.tsv", "--max-distance", "0.1"]])
def test_a_killed_run_resumes(cli, tmp_path, source, computed, monkeypatch, flags):
    monkeypatch.chdir(tmp_path)
    killed = subprocess.run([sys.executable, "-c", KILLED_AT_THE_FOURTH_TILE, "dnadist", source, "--threads=1", *flags])
    assert killed.returncode == -9
    assert not Path(flags[1]).exists()

    assert "3 of 6 chunks were already done" in cli("dnadist", source, *flags).err
    assert len(computed) == 3

    cli("dnadist", source, *flags[2:], "-o", f"whole{Path(flags[1]).suffix}")
    read = gpubio.read_distances if flags[1].endswith("zarr") else pd.read_table
    assert read(flags[1]).equals(read(f"whole{Path(flags[1]).suffix}"))
    assert not list(tmp_path.glob(".*"))


@pytest.mark.parametrize("harm", [Path.unlink, lambda path: path.write_bytes(b"1" + path.read_bytes()[1:])])
def test_damaged_tiles_are_computed_again(cli, tmp_path, source, expected, monkeypatch, harm):
    def stop(*_):
        raise KeyboardInterrupt

    command = ["dnadist", source, "-o", tmp_path / "out.zarr"]
    with monkeypatch.context() as patch:
        patch.setattr(writing, "publish", stop)
        assert cli(*command).status == 130
    harm(next(tmp_path.glob(".*/*/data/*/distance/c/2/1")))
    assert "5 of 6 chunks were already done" in cli(*command, "--device", "cpu").err
    np.testing.assert_array_equal(gpubio.read_distances(tmp_path / "out.zarr").distance, expected)


def test_tiles_of_another_job_are_not_reused(tmp_path, monkeypatch, caplog):
    original, calls = devices.cpu.distances, []

    def interrupted(*arguments):
        calls.append(1)
        if len(calls) == 4:
            raise KeyboardInterrupt
        return original(*arguments)

    monkeypatch.setattr(devices.cpu, "distances", interrupted)
    with dask.config.set(scheduler="synchronous"), pytest.raises(KeyboardInterrupt):
        gpubio.write_distances(SEQUENCES, tmp_path / "out.zarr", model="snp")
    assert "finished chunks are kept" in caplog.text

    changed = SEQUENCES | dict.fromkeys(NAMES[::100], SEQUENCES["s9"])
    gpubio.write_distances(changed, tmp_path / "out.zarr", model="snp")
    np.testing.assert_array_equal(gpubio.read_distances(tmp_path / "out.zarr").distance, matrix(changed, "snp"))


def test_a_second_writer_of_one_output_is_refused(cli, tmp_path, source):
    with resuming(tmp_path / "out.zarr", "another job"):
        outcome = cli("dnadist", source, "-o", tmp_path / "out.zarr")
    assert outcome.status == 1
    assert "another run is writing this output" in outcome.err


def test_an_alignment_store_gives_the_same_distances(tmp_path, source, expected):
    gpubio.alignment(source, store=tmp_path / "in.zarr")
    stored = gpubio.alignment(tmp_path / "in.zarr")
    assert [str(record.seq) for record in stored.to_biopython()] == list(SEQUENCES.values())
    np.testing.assert_array_equal(gpubio.distance(stored).distance, expected)
    with pytest.raises(gpubio.GpubioError, match="would overwrite an input"):
        gpubio.write_distances(stored, tmp_path / "in.zarr")


def test_stores_of_the_first_format_version_stay_readable(cli):
    stored = gpubio.alignment(STORES / "alignment-1.zarr").to_biopython()
    assert {record.id: str(record.seq) for record in stored} == {"a": "ACGTN-RA", "b": "ACGAACGT", "c": "TCGAACGG"}
    assert gpubio.read_distances(STORES / "distances-1.zarr").distance.values.tolist() == [
        [0, 2, 3],
        [2, 0, 2],
        [3, 2, 0],
    ]
    assert (
        cli("tree", STORES / "distances-1.zarr").out == cli("tree", STORES / "alignment-1.zarr", "--model", "snp").out
    )


@pytest.mark.parametrize("harm", ["lost", "changed", "cut short"])
@pytest.mark.parametrize(
    "chunk",
    [
        "alignment-1.zarr/letters/c/0/0",
        "alignment-1.zarr/census/c/1/0",
        "distances-1.zarr/distance/c/0/0",
        "distances-1.zarr/sequence_a/c/0",
    ],
)
def test_a_damaged_store_is_an_error_and_never_data(cli, tmp_path, chunk, harm):
    path = shutil.copytree(STORES, tmp_path / "stores") / chunk
    data = bytearray(path.read_bytes())
    data[-6] ^= 1
    path.unlink() if harm == "lost" else path.write_bytes(data[:-3] if harm == "cut short" else data)
    outcome = cli("tree", tmp_path / "stores" / chunk.split("/")[0])
    assert outcome.status == 1
    assert "the store is damaged" in outcome.err


@pytest.mark.parametrize("name", ["alignment-1.zarr", "distances-1.zarr"])
def test_a_store_from_a_newer_version_is_refused(cli, tmp_path, name):
    metadata = shutil.copytree(STORES / name, tmp_path / name) / "zarr.json"
    content = json.loads(metadata.read_text())
    content["attributes"]["gpubio"]["format_version"] += 1
    metadata.write_text(json.dumps(content))
    assert "format version 2" in cli("tree", tmp_path / name).err


def test_warming_runs_both_kinds_of_formula(computed):
    warm()
    assert len(computed) == 2
