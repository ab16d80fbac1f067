"""Each command that writes, when it is killed, when its disk fills, and when its reader goes away."""

import errno
import io
import os
import resource
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from tests.safety.commands import PRINTING, litter, outputs


def spread(items, count):
    return [items[at] for at in np.unique(np.linspace(0, len(items) - 1, count).astype(int))]


def assert_whole_or_absent(folder, job):
    assert outputs(folder).items() <= job.whole.items()


def assert_repeats_cleanly(cli, job):
    assert cli(*job.arguments).status == 0
    assert outputs(".") == job.whole and not litter(".")


@pytest.mark.parametrize("replacing", [False, True])
def test_a_kill_at_any_moment(cli, job, new_folder, home, before_each_change, monkeypatch, replacing):
    """A copy of the folder at some moment is what SIGKILL would leave then."""
    folder, copies = new_folder(), []
    if replacing:
        cli(*job.arguments)

    def copy(*_):
        copies.append(home / f"{folder.name}-{len(copies)}")
        with suppress(shutil.Error):  # another thread has just renamed a chunk
            shutil.copytree(folder, copies[-1])

    with before_each_change(copy):
        assert cli(*job.arguments).status == 0
    for left in copies:
        assert_whole_or_absent(left, job)
        assert outputs(left) == job.whole or not replacing
    for left in spread(copies, 0 if replacing else 5):
        monkeypatch.chdir(left)
        assert_repeats_cleanly(cli, job)


def test_a_disk_that_fills_at_any_moment(cli, job, new_folder, before_each_change):
    def run(room):
        folder, made = new_folder(), []

        def make(event, path):
            if event in ("open", "os.mkdir") and not isinstance(path, int) and folder in Path(path).absolute().parents:
                made.append(path)
                if len(made) > room:
                    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), path)

        with before_each_change(make):
            return cli(*job.arguments), len(made)

    for room in spread(range(run(10**6)[1] - 1), 5):
        outcome, made = run(room)
        if room and made <= room:  # Zarr's threads race to make folders, so a run may take fewer steps than the first
            assert outcome.status == 0
            continue
        assert outcome.status == 1 and "cannot be written: No space left" in outcome.err
        assert_whole_or_absent(".", job)
        assert not litter(".") or "Run the same command again" in outcome.err
    assert_repeats_cleanly(cli, job)


def test_a_file_that_cannot_be_finished(cli, job, new_folder):
    folder, limits = new_folder(), resource.getrlimit(resource.RLIMIT_FSIZE)
    cli(*job.arguments)
    largest = max(path.stat().st_size for path in folder.rglob("*") if path.is_file() and "/." not in str(path))
    for size in (largest // 2, largest - 20):
        new_folder()
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
        try:
            with pytest.MonkeyPatch.context() as patch:
                patch.setattr(sys, "stderr", said := io.StringIO())
                patch.setattr(sys, "stdout", io.StringIO())
                status = cli(*job.arguments).status
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert status == 1 and "cannot be written" in said.getvalue()
        assert_whole_or_absent(".", job)


@pytest.mark.parametrize("command", PRINTING.values(), ids=PRINTING)
def test_a_closed_or_full_standard_output(cli, new_folder, monkeypatch, command):
    new_folder()
    reader, writer = os.pipe()
    os.close(reader)
    for target, status in ((writer, 141), ("/dev/full", 1)):
        with suppress(OSError), open(target, "w") as stream, monkeypatch.context() as patch:  # noqa: PTH123
            patch.setattr(sys, "stdout", stream)
            outcome = cli(*command.split(), "-q")
        assert outcome.status == status
        assert (
            "standard output: cannot be written: No space left" in outcome.err
            if status == 1
            else "error" not in outcome.err
        )


@pytest.mark.parametrize(
    ("redirection", "status", "message"),
    [
        (">&-", 1, "it is closed"),
        (">/dev/full", 1, "No space left"),
        ("2>&- -o out", 0, ""),
        ("2>/dev/full -o out", 0, ""),
    ],
)
def test_the_process_ends_tidily_whatever_its_streams_are(new_folder, redirection, status, message):
    folder = new_folder()
    command = f"{sys.executable} -m gpubio correlate ../in/counts.tsv {redirection}"
    done = subprocess.run(command, shell=True, stderr=subprocess.PIPE, text=True)
    assert done.returncode == status and message in done.stderr
    assert all(line.startswith("gpubio: ") for line in done.stderr.splitlines())
    assert status or (folder / "out").read_text().startswith("gene_a")


@pytest.mark.parametrize(("limit", "threads"), [("-v 1500000", 64), ("-n 64", 16)])
def test_a_limit_of_the_machine_costs_threads_and_not_the_result(cli, new_folder, tmp_path, limit, threads):
    np.save(table := tmp_path / "genes.npy", np.random.default_rng(0).poisson(2, (9000, 12)))
    new_folder()
    assert cli("correlate", table, "-o", "whole.tsv").status == 0
    command = f"ulimit {limit}; {sys.executable} -m gpubio correlate {table} -o out.tsv --threads {threads}"
    done = subprocess.run(command, shell=True, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 0, done.stderr
    assert Path("out.tsv").read_bytes() == Path("whole.tsv").read_bytes()
