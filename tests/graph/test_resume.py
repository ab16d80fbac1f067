import dask
import numpy as np
import pytest
from dask.callbacks import Callback

from gpubio.errors import GpubioError
from gpubio.graph.lazy import Lazy
from gpubio.graph.nodes import List, Task, TaskRef
from gpubio.graph.resume import resuming

WHOLE = [10 * number for number in range(6)]


def run(output, how, job="job", stop_after=None, edge=10):
    """Returns the result, and the chunks that were computed."""
    computed = []

    def chunk(number, size):
        if len(computed) == stop_after:
            raise KeyboardInterrupt
        computed.append(number)
        return {"values": np.full(size, number)}

    with dask.config.set(scheduler="sync"), resuming(output, job) as saved:
        edge = saved.setting("edge", edge)
        graph = {("chunk", number): Task(("chunk", number), chunk, number, edge) for number in range(6)}
        keys = list(graph)
        if how == "keep":
            after, chunks = saved.keep(graph, keys), map(TaskRef, keys)
        else:
            after, chunks = List(*saved.spill(graph, keys, len)), map(saved.load, keys)
        graph["sums"] = Task("sums", lambda chunks, _: [each["values"].sum() for each in chunks], List(*chunks), after)
        return Lazy(graph, "sums").compute(), computed


@pytest.mark.parametrize("how", ["keep", "spill"])
def test_a_stopped_job_goes_on_from_its_intact_chunks_with_its_first_settings(tmp_path, how):
    with pytest.raises(KeyboardInterrupt):
        run(tmp_path / "out", how, stop_after=4)
    kept = [path for path in tmp_path.glob(".out.resume/*/done/*") if not path.suffix]
    assert len(kept) == 4
    kept[0].write_bytes(kept[0].read_bytes()[:-1])
    sums, computed = run(tmp_path / "out", how, edge=99)
    assert sums == WHOLE and len(computed) == 3
    assert not any(tmp_path.iterdir())


def test_no_two_runs_share_a_key(tmp_path):
    """A worker that remembers a killed run's task would wait for its inputs, which a resumed one does not compute."""
    runs = []
    with Callback(start=lambda graph: runs.append(set(graph))):
        with pytest.raises(KeyboardInterrupt):
            run(tmp_path / "out", "keep", stop_after=4)
        run(tmp_path / "out", "keep")
    assert len(runs[0]) > 6 and not runs[0] & runs[1]


def test_a_job_that_cannot_be_repeated_keeps_nothing(tmp_path):
    with pytest.raises(KeyboardInterrupt), resuming(tmp_path / "out", "job", repeatable=False) as saved:
        graph = {"chunk": Task("chunk", int)}
        Lazy(graph, saved.keep(graph, ["chunk"]).key).compute()
        assert any(tmp_path.glob(".out.resume/*/done/*"))
        raise KeyboardInterrupt
    assert not any(tmp_path.iterdir())


def test_another_job_takes_nothing_over(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        run(tmp_path / "out", "spill", stop_after=4, edge=7)
    sums, computed = run(tmp_path / "out", "spill", job="another")
    assert sums == WHOLE and len(computed) == 6


def test_two_runs_cannot_share_an_output(tmp_path):
    with resuming(tmp_path / "out"), pytest.raises(GpubioError, match="another run is writing this output"):
        run(tmp_path / "out", "keep")
    assert run(None, "spill")[0] == WHOLE
