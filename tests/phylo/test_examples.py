"""The examples in the docstrings and in docs/phylo.md."""

import doctest
import re
import shlex
from importlib import import_module
from pathlib import Path

import pytest

import gpubio
from tests.phylo.samples import fasta, related

MANUAL = (Path(__file__).parents[2] / "docs" / "phylo.md").read_text()


@pytest.mark.parametrize("module", ["alignments", "models", "distances", "pairs", "inference"])
def test_docstrings(module):
    failed, attempted = doctest.testmod(import_module(f"gpubio.phylo.{module}"), extraglobs={"gpubio": gpubio})
    assert attempted
    assert not failed


def test_the_manual(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("16s.fasta", "genomes.fasta", "new.fasta"):
        fasta(Path(name), related(8, 300, change=0.02))
    commands = re.findall(r"^gpubio (.*)", MANUAL, re.MULTILINE)
    assert [cli(*shlex.split(command, comments=True)).status for command in commands] == [0] * max(len(commands), 1)
    (example,) = re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL)
    exec(example, {})
    assert len(gpubio.Tree.read("16s.nwk").names) == 8
