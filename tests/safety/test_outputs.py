"""What an output may not replace, and two runs that write one output."""

import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import dask
import pytest

import gpubio
from gpubio.cli import run
from gpubio.io.files.output import open_output
from gpubio.io.files.scratch import temporary_folder
from gpubio.io.stores import store
from tests.safety.commands import litter, outputs


def test_an_input_is_never_overwritten(cli, job, new_folder, home):
    source = next(home / "in" / word.rpartition("/")[2] for word in job.arguments if "../in/" in word)
    content = source.read_bytes()
    for name in job.whole:
        for link in (Path.symlink_to, Path.hardlink_to):
            link(new_folder() / name, source)
            outcome = cli(*job.arguments)
            assert outcome.status and ("would overwrite an input" in outcome.err or "not replaced" in outcome.err)
            assert source.read_bytes() == content and list(outputs(".")) == [name]


def test_an_unrelated_folder_is_never_replaced(cli, job, new_folder):
    for name in job.whole:
        (new_folder() / name).mkdir()
        Path(name, "thesis").write_text("precious")
        outcome = cli(*job.arguments)
        assert outcome.status and any(cause in outcome.err for cause in ("folder", "directory", "not a gpubio store"))
        assert sorted(map(str, Path().glob("[!.]*"))) == [name] and Path(name, "thesis").read_text() == "precious"


@pytest.mark.parametrize("locked", ["folder", "file"])
def test_what_is_read_only_is_refused_before_any_work(cli, job, new_folder, monkeypatch, locked):
    path = new_folder()
    if locked == "file":
        (path := path / min(job.whole)).touch()
    if os.geteuid():
        path.chmod(0o555)
    else:  # nothing is read-only to root
        access = os.access
        monkeypatch.setattr(os, "access", lambda asked, mode: asked != path and access(asked, mode))
    outcome = cli(*job.arguments)
    assert outcome.status == 1 and any(cause in outcome.err for cause in ("read-only", "denied", "not replaced"))
    assert not any(outputs(".").values())


def test_two_runs_at_once_leave_one_whole_result(job, new_folder, capfd):
    new_folder()
    with dask.config.set(scheduler="threads", num_workers=1), ThreadPoolExecutor(2) as pool:
        statuses = sorted(pool.map(run, [job.arguments] * 2))
    assert statuses == [0, 0] or (statuses == [0, 1] and "another run is writing" in capfd.readouterr().err)
    assert outputs(".") == job.whole and not litter(".")


def test_writers_of_one_file_never_mix(tmp_path):
    with open_output(tmp_path / "out") as first:
        first.write(b"first " * 10_000)
        with open_output(tmp_path / "out") as second:
            second.write(b"second")
        assert outputs(tmp_path) == {"out": b"second"}
    assert outputs(tmp_path) == {"out": b"first " * 10_000} and not litter(tmp_path)


def test_a_redirected_input_is_not_overwritten(new_folder):
    (new_folder() / "in.fa").write_text(text := ">a\nACGT\n>b\nACGA\n")
    for ending in ("- -o in.fa < in.fa", "in.fa >> in.fa"):
        done = subprocess.run(f"{sys.executable} -m gpubio dnadist {ending}", shell=True, stderr=subprocess.PIPE)
        assert b"would overwrite an input" in done.stderr and Path("in.fa").read_text() == text


@pytest.mark.parametrize("swaps", [True, False])
def test_a_store_replaces_only_a_store_that_holds_nothing_else(cli, new_folder, monkeypatch, swaps):
    if not swaps:
        monkeypatch.setattr(store, "_exchange", lambda *_: False)
    new_folder()
    for source in ("counts.tsv", "family.fa"):
        assert cli("ingest", f"../in/{source}", "out.zarr").status == 0
    Path("out.zarr/notes.fa").write_text(">a\nMKV\n")
    assert "also holds notes.fa" in cli("ingest", "../in/counts.tsv", "out.zarr").err
    assert "would overwrite an input" in cli("ingest", "out.zarr/notes.fa", "out.zarr").err
    assert "would overwrite an input" in cli("align", "out.zarr", "-o", "out.zarr/zarr.json").err
    assert "cannot be written" in cli("align", "../in/family.fa", "-o", "out.zarr").err
    assert len(gpubio.read_sequences("out.zarr")) == 5 and not litter(".")


def test_a_link_is_followed_and_a_private_file_stays_private(tmp_path):
    (tmp_path / "real").touch(0o600)
    (tmp_path / "link").symlink_to("real")
    with open_output(tmp_path / "link") as stream:
        stream.write(b"new")
    assert (tmp_path / "link").is_symlink() and (tmp_path / "real").read_bytes() == b"new"
    assert (tmp_path / "real").stat().st_mode & 0o777 == 0o600


def test_odd_names_of_outputs(cli, new_folder):
    (new_folder() / "loop").symlink_to("loop")
    assert "form a loop" in cli("correlate", "../in/counts.tsv", "-o", "loop").err
    for name in ("é" * 127, "a*[b", os.fsdecode(b"\xff")):
        assert cli("correlate", "../in/counts.tsv", "-o", name).status == 0 and Path(name).stat().st_size
    assert not litter(".")


def test_the_temporary_folder_of_a_killed_run_is_removed_by_the_next(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with temporary_folder() as first, temporary_folder() as second:
        assert first.is_dir() and first != second
        shutil.copytree(first.parent, tmp_path / "copy")
    (tmp_path / "copy").rename(first.parent)
    with temporary_folder():
        assert not first.exists()
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("kept", [None, "out.zarr"])
def test_the_functions_spare_what_their_argument_was_read_from(new_folder, kept):
    new_folder()
    table = gpubio.read_table(shutil.copy("../in/counts.tsv", "."), store=kept)
    alignment = gpubio.alignment(shutil.copy("../in/dna.fa", "."))
    for write, path in (
        (partial(gpubio.write_correlations, table), kept or "counts.tsv"),
        (gpubio.species(table).compute().write, kept or "counts.tsv"),
        (partial(gpubio.write_distances, alignment), "dna.fa"),
    ):
        with pytest.raises(gpubio.GpubioError, match="would overwrite an input"):
            write(path)
