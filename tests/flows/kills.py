"""Kills a run before each change that it makes to the disk, runs it again, and checks the results."""

import itertools
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import dask.threaded

from gpubio import flow
from gpubio.cli import run
from gpubio.flow.history import History
from tests.flows.samples import results

CHANGES = {"os.rename", "os.mkdir", "os.link", "os.symlink", "os.remove", "os.rmdir", "os.chmod"}


def moments_survived(folder, stride):
    """Try every `stride`th moment of `folder`'s f.yaml. It forks for each, so it needs a process of its own."""
    command = [sys.executable, "-m", "tests.flows.kills", folder.absolute(), str(stride)]
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    return int(subprocess.check_output(command, cwd=folder.absolute().parent, env=environment))


def killed_at(moment):
    """Whether a run lasted until then."""
    if child := os.fork():
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        assert status in (0, -signal.SIGKILL), status
        return status != 0
    changes = itertools.count()

    def watch(event, arguments):
        writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        if (writes or event in CHANGES) and next(changes) == moment:
            os.kill(os.getpid(), signal.SIGKILL)

    dask.threaded.pools.clear()  # their threads were not forked
    sys.addaudithook(watch)
    os._exit(run(["run", "-q", "trial/f.yaml"]))


def sweep(folder, stride):
    def afresh():
        shutil.rmtree("trial", ignore_errors=True)
        shutil.copytree(folder, "trial", symlinks=True)

    output = Path("trial/f-results")
    afresh()
    before = results(output) if output.exists() else None
    earlier = len(list(History(output).successes()))
    assert run(["run", "-q", "trial/f.yaml"]) == 0
    expected = results(output)
    assert run(["run", "-q", "trial/f.yaml"]) == 0
    repeated = results(output)  # differs in what it calls new
    assert expected != before
    for tried, moment in enumerate(itertools.count(0, stride)):
        afresh()
        if not killed_at(moment):
            return tried
        assert (results(output) if (output / "latest").exists() else None) in (before, expected), moment
        finished = len(list(History(output).successes())) > earlier
        assert run(["run", "-q", "trial/f.yaml"]) == 0, moment
        assert results(output) == (repeated if finished else expected), moment
        assert not list(output.glob(".gpubio/steps/.*")) + list(output.glob("runs/*/.*")), moment


if __name__ == "__main__":
    flow.Report.figure = lambda *_: None
    print(sweep(sys.argv[1], int(sys.argv[2])))
