"""The examples in the docstrings and in docs/coabundance.md."""

import doctest
import re
import shlex
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

import gpubio
from gpubio.coabundance.warm import warm
from tests.coabundance.samples import as_text, community

PAGE = Path(__file__).parents[2] / "docs" / "coabundance.md"


@pytest.mark.parametrize("module", ["reading", "correlation", "groups"])
def test_docstrings(module):
    warm()
    names, flags = {"gpubio": gpubio, "np": np}, doctest.NORMALIZE_WHITESPACE
    results = doctest.testmod(import_module(f"gpubio.coabundance.{module}"), extraglobs=names, optionflags=flags)
    assert results.attempted and not results.failed


def test_the_manual(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("counts.tsv").write_text(as_text(community(300, 60, species=3)[0]))
    for command in re.findall(r"^gpubio ((?:correlate|species|ingest) .*)", PAGE.read_text(), re.MULTILINE):
        assert cli(*shlex.split(command, comments=True)).status == 0
    assert Path("near.tsv").read_text().count("\tCAG") > 100
    exec(re.search(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)[1], variables := {})
    assert len(variables["large"]) == 3
