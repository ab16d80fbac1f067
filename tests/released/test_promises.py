"""What was released keeps working. Each kind of store that a release wrote is opened by its own folder's tests."""

import tarfile
from pathlib import Path

import pytest

from tests.flows.samples import WORDS, history, ran, results
from tests.released.surface import surface

HERE = Path(__file__).parent


@pytest.mark.parametrize("release", sorted(HERE.glob("[0-9]*.txt")), ids=lambda path: path.stem)
def test_every_released_name_argument_flag_and_key_is_still_there(release):
    released = set(release.read_text().splitlines())
    assert len(released) > 500
    assert sorted(released - set(surface())) == []


def test_a_flow_goes_on_in_the_folder_that_a_release_left(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    with tarfile.open(HERE / "flow-0.1.0.tar.gz") as archive:
        archive.extractall(filter="tar")
    Path("words.py").write_text(WORDS)
    stored = {path: path.read_bytes() for path in Path("f-results/runs").rglob("*") if path.is_file()}

    assert [(run["run"], run["status"]) for run in history(cli, "f.yaml")] == [(1, "done"), (2, "failed")]
    assert results() == {"words.tsv": b"text\twords\na\t3\nb\t2\n"}
    Path("texts/c.txt").write_text("six")
    assert "count c" in ran(cli)
    assert results() == {"words.tsv": b"text\twords\na\t3\nb\t2\nc\t1\n"}
    assert [run["run"] for run in history(cli, "f.yaml")] == [1, 2, 3]
    assert {path: path.read_bytes() for path in stored} == stored
