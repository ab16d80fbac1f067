import os
import sys
import threading
from contextlib import contextmanager
from typing import NamedTuple

import pytest

from tests.safety.commands import COMMANDS, make_inputs, outputs

_watchers = []


@pytest.fixture(scope="session")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("safety")
    make_inputs(folder / "in")
    return folder


@pytest.fixture
def new_folder(home, monkeypatch):
    """Makes an empty folder beside the inputs, and goes there."""

    def make():
        (folder := home / os.urandom(6).hex()).mkdir()
        monkeypatch.chdir(folder)
        return folder

    return make


class Job(NamedTuple):
    arguments: list[str]
    whole: dict  # what an undisturbed run writes


@pytest.fixture(params=COMMANDS)
def job(request, cli, new_folder, _results={}):  # noqa: B006
    arguments = COMMANDS[request.param].split()
    arguments += [] if arguments[0] == "ingest" else ["--threads", "1", "--device", "cpu"]
    if request.param not in _results:
        folder = new_folder()
        assert cli(*arguments).status == 0
        _results[request.param] = outputs(folder)
    return Job(arguments, _results[request.param])


@pytest.fixture(scope="session")
def before_each_change():
    """Within the block, calls a function with the event just before any file is written, renamed or removed."""
    busy, turn = threading.local(), threading.Lock()

    def hook(event, arguments):
        if not _watchers or getattr(busy, "now", False):
            return
        writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        if writes or event in ("os.rename", "os.mkdir", "os.remove", "os.rmdir"):
            busy.now = True
            try:
                with turn:
                    for watcher in _watchers:
                        watcher(event, arguments[0])
            finally:
                busy.now = False

    @contextmanager
    def watching(watcher):
        _watchers.append(watcher)
        try:
            yield
        finally:
            _watchers.remove(watcher)

    sys.addaudithook(hook)
    return watching
