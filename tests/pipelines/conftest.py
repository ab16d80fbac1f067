import os
import subprocess

import pytest

from gpubio.cli import run
from tests.search import samples


@pytest.fixture(scope="session")
def shims(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shims")
    assert run(["shims", str(folder)]) == 0
    return folder


@pytest.fixture
def call(shims, tmp_path, monkeypatch):
    """Runs a program as a pipeline does: by name, with pipes, in a folder that holds the inputs."""
    monkeypatch.chdir(tmp_path)
    samples.write_profiles(tmp_path / "p.hmm", samples.REAL[:1])
    proteins = samples.relatives(0, samples.REAL[0], 8, 0.2)
    samples.write_fasta(tmp_path / "s.faa", {f"protein{n} made up": text for n, text in enumerate(proteins)})

    def called(*command, **environment):
        path = {"PATH": f"{shims}{os.pathsep}{os.environ['PATH']}"}
        return subprocess.run(command, capture_output=True, text=True, env=os.environ | path | environment)

    return called
