"""The shipped flows, killed at each moment of a run that builds on an earlier one."""

import os
from pathlib import Path

import pytest

from tests.flows.kills import moments_survived

# What the first run goes without.
LATE = {
    "annotate": "proteomes/reductases.faa",
    "gene-family": "proteomes/polyketide_synthases.faa",
    "outbreak": "genomes/simulated_week2.fasta",
    "phylogeny": None,
    "species": None,
}


@pytest.mark.usefixtures("no_plots")
@pytest.mark.parametrize(("name", "late"), LATE.items())
def test_a_kill_at_any_moment_resumes_to_the_same_result(cli, name, late):
    assert cli("run", "--example", name).status == 0
    folder = Path(f"{name}-example")
    (folder / f"{name}.yaml").rename(folder / "f.yaml")
    if late:
        (folder / late).rename("late")
        assert cli("run", folder / "f.yaml").status == 0
        Path("late").rename(folder / late)
    stride = int(os.environ.get("KILL_STRIDE", 1))
    print(name, count := moments_survived(folder, stride))
    assert count * stride > 50
