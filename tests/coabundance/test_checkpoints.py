"""Saved results belong to one job, on one table."""

import dask.array as da
import numpy as np
import pytest

import gpubio
from gpubio.coabundance import writing
from gpubio.coabundance.species import search
from gpubio.graph.lazy import Lazy, plan_of
from tests.coabundance.samples import community

OLD, NEW = (community(120, 40, species=3, seed=seed)[0] for seed in range(2))
JOBS = {
    "pairs": gpubio.write_correlations,
    "against": lambda table, path: gpubio.write_correlations(OLD, path, against=table),
    "against-groups": lambda table, path: gpubio.write_correlations(OLD, path, against=gpubio.species(table), top=1),
    "species": lambda table, path: gpubio.species(table).write(path),
}


def load(path):
    return np.load(path)


@pytest.mark.parametrize("job", JOBS.values(), ids=JOBS)
def test_a_dask_array_whose_file_has_changed_does_not_resume(tmp_path, monkeypatch, job):
    def interrupted(function):
        def call(*args):
            function(*args)
            raise KeyboardInterrupt

        return call

    np.save(path := tmp_path / "t.npy", OLD)
    table = gpubio.read_table(da.map_blocks(load, str(path), chunks=OLD.shape, meta=OLD[:0, :0]))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(writing, "_run", interrupted(writing._run))
        patch.setattr(search, "_reported", interrupted(search._reported))
        patch.setattr("gpubio.graph.resume._discard", lambda _: None)  # as after SIGKILL
        job(table, tmp_path / "found.tsv")
    assert list(tmp_path.glob(".found.tsv.resume/*/done/*"))
    np.save(path, NEW)
    job(table, tmp_path / "found.tsv")
    job(NEW, tmp_path / "expected.tsv")
    assert (tmp_path / "found.tsv").read_text() == (tmp_path / "expected.tsv").read_text()


@pytest.mark.parametrize("job", [JOBS["pairs"], JOBS["species"]], ids=["pairs", "species"])
def test_one_job_for_two_outputs_shares_no_task(tmp_path, monkeypatch, job):
    """A cluster runs a key once, so the second job would wait for results that were saved in the first one's folder."""
    graphs, compute = [], Lazy.compute
    monkeypatch.setattr(Lazy, "compute", lambda lazy: graphs.append(set(plan_of(lazy)[0])) or compute(lazy))
    for name in ("a.tsv", "b.tsv"):
        job(OLD, tmp_path / name)
    assert len(graphs) == 2 and not graphs[0] & graphs[1]
