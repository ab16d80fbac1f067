"""Flows that are killed at each moment of a run, which builds on an earlier one where it can."""

import os
from pathlib import Path

import pytest

from tests.flows.kills import moments_survived
from tests.flows.samples import ran, words_flow

# What the first run goes without.
LATE = {
    "annotate": "proteomes/reductases.faa",
    "gene-family": "proteomes/polyketide_synthases.faa",
    "outbreak": "genomes/simulated_week2.fasta",
    "phylogeny": None,
    "species": None,
    "species-tree": "proteomes/simulated_b22.faa",
}


STRIDE = int(os.environ.get("KILL_STRIDE", 1))


def test_a_users_flow_that_drops_old_results(cli):
    words_flow(keep=1)
    ran(cli)
    Path("texts/b.txt").write_text("changed")
    assert moments_survived(Path.cwd(), STRIDE) * STRIDE > 40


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
    print(name, count := moments_survived(folder, STRIDE))
    assert count * STRIDE > 40
