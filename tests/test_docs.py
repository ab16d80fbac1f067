"""The examples in the README and the search manual run as shown."""

import doctest
from pathlib import Path

import pytest

import gpubio
from gpubio.io import sequences

ROOT = Path(__file__).parent.parent


@pytest.mark.parametrize("page", ["README.md", "docs/search.md"])
def test_examples_in_the_manual(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    failed, attempted = doctest.testfile(str(ROOT / page), module_relative=False)
    assert attempted and not failed


def test_examples_in_docstrings():
    assert doctest.testmod(sequences, extraglobs={"gpubio": gpubio}) == (0, 1)


def test_every_public_name_exists_and_is_documented():
    assert [name for name in gpubio.__all__ if not getattr(gpubio, name).__doc__] == []
