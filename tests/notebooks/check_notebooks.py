"""The notebooks still give the answers that their text describes, and long work in a real kernel shows a bar."""

import re
from pathlib import Path

import nbformat
import pytest

from tests.notebooks.running import execute

NOTEBOOKS = sorted((Path(__file__).parents[2] / "notebooks").glob("*.ipynb"))


def answers(notebook):
    """Each cell's text, and a mark for each picture. A cell tagged `varies` shows times, addresses or shares."""
    found = {}
    for number, cell in enumerate(notebook.cells):
        if cell.cell_type == "code":
            outputs = [output.get("data") or {"text/plain": output.text} for output in cell.outputs]
            found[number] = ["a picture" if "image/png" in data else data["text/plain"] for data in outputs]
            if "varies" in cell.metadata.get("tags", ()):
                found[number] = [each for each in found[number] if each == "a picture"]
    return found


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_gives_the_outputs_that_it_was_saved_with(path):
    notebook = nbformat.read(path, 4)
    saved = answers(notebook)
    execute(notebook)
    assert answers(notebook) == saved, "if the change is meant, run `make notebooks` and reread the text"
    assert any("a picture" in outputs for outputs in saved.values())
    assert path.stat().st_size < 400_000


def of_cells(*sources):
    return nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(source) for source in sources])


def test_a_notebook_cannot_use_the_network():
    """The event is only announced; nothing is sent."""
    with pytest.raises(Exception, match="must need no network"):
        execute(of_cells("import sys; sys.audit('socket.connect', None, ('example.invalid', 80))"))


PREPARE = """
import time, dask, distributed, gpubio
def nap(seconds):
    time.sleep(seconds)
def slow():
    return gpubio.map_chunks(nap, [0.25] * 12)
dask.config.set(num_workers=1);
"""
CLUSTER = """
cluster = distributed.LocalCluster(
    1, 1, processes=False, host="127.0.0.1", protocol="tcp", dashboard_address="127.0.0.1:0", memory_limit=0
)
client = distributed.Client(cluster)
"""


def test_long_work_shows_a_bar_that_is_gone_when_it_ends():
    cells = {
        "prepare": PREPARE,
        "threads": "slow().compute();",
        "an array": "import dask.array; dask.array.from_delayed(dask.delayed(len)(slow()), (), int).compute();",
        "several short graphs": "for _ in range(10): gpubio.map_chunks(nap, [0.1] * 3).compute()",
        "not ours": "dask.delayed(nap)(2).compute()",
        "switched off": "with dask.config.set({'gpubio.progress': False}): slow().compute()",
        "start": CLUSTER,
        "not ours, on a cluster": "dask.delayed(time.sleep)(2).compute()",
        "cluster": "slow().compute();",
        "stop": "client.close(); cluster.close()",
    }
    notebook = of_cells(*cells.values())
    shown = {list(cells)[number]: bars for number, bars in execute(notebook).items()}

    assert list(shown) == ["threads", "an array", "several short graphs", "cluster"]
    for name in ("threads", "cluster"):
        shares = [int(share) for share in re.findall(r"(\d+)%", "".join(shown[name]))]
        assert shares == sorted(shares) and len(set(shares)) > 1
    assert "nap" in shown["threads"][0] and "on the cluster" in shown["cluster"][0]
    assert {name for name, cell in zip(cells, notebook.cells, strict=True) if cell.outputs} <= {"start", "stop"}
