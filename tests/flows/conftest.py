import pytest

from gpubio import flow


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    (tmp_path / "lab").mkdir()
    monkeypatch.chdir(tmp_path / "lab")
    monkeypatch.syspath_prepend(tmp_path)  # so that what loading a flow appends is undone too


@pytest.fixture
def no_plots(monkeypatch):
    """They take longer than these small analyses."""
    monkeypatch.setattr(flow.Report, "figure", lambda *_: None)
