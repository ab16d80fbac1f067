import os
import shutil
from typing import NamedTuple

import pytest
from hypothesis import settings

from gpubio.cli import run

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """xdist cannot send a log that has a file name which is not UTF-8."""
    report = yield
    report.sections = [(title, text.encode(errors="backslashreplace").decode()) for title, text in report.sections]
    return report


@pytest.fixture(scope="session")
def peer():
    """Finds a peer program. Without it the test skips, except in CI, where it fails."""

    def find(name):
        if path := shutil.which(name):
            return path
        return (pytest.fail if os.environ.get("GPUBIO_REQUIRE_PEERS") else pytest.skip)(f"{name} is not installed")

    return find


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capfd):
    """Runs a gpubio command line in this process."""

    def invoke(*arguments):
        capfd.readouterr()
        status = run([str(argument) for argument in arguments])
        return Outcome(status, *capfd.readouterr())

    return invoke
