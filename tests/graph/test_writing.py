import os
import subprocess
import tempfile
import time

import numpy as np
import pytest
from xopen import xopen

from gpubio.errors import GpubioError, UsageError
from gpubio.graph.lazy import Lazy
from gpubio.graph.nodes import Task
from gpubio.graph.writing import ordered_output
from gpubio.io.files.output import choose_format
from gpubio.runtime import threads

TEXT = b"head\n" + b"".join(b"%d\n" % number for number in range(30))


def line(number):
    return [np.frombuffer(b"%d" % number, np.uint8), b"", b"\n"]


def write(path, make=line):
    with ordered_output(path) as output:
        graph = {}
        size = output.append(graph, [b"head\n", *(Task(None, make, number) for number in range(30))])
        return Lazy(graph, size.key).compute()


@pytest.mark.parametrize("name", ["out", "out.gz", "out.bz2", "out.xz", "out.zst"])
def test_parts_are_written_in_order(tmp_path, name):
    assert write(tmp_path / name) == (tmp_path / name).stat().st_size
    with xopen(tmp_path / name, "rb") as stream:
        assert stream.read() == TEXT
    assert len(list(tmp_path.iterdir())) == 1


def test_few_parts_are_made_while_an_early_one_is_late(tmp_path):
    made = []

    def make(number):
        time.sleep(0.3 * (number == 0))
        made.append(number)
        return line(number)

    with threads.using(2):
        write(tmp_path / "out", make)
    assert made.index(0) <= 6


def test_a_failure_leaves_the_older_file(tmp_path):
    (tmp_path / "out").write_text("older")
    with pytest.raises(ZeroDivisionError):
        write(tmp_path / "out", lambda number: line(1 // (20 - number)))
    assert (tmp_path / "out").read_text() == "older" and len(list(tmp_path.iterdir())) == 1


def test_a_caller_that_holds_the_file_open_reads_the_result(tmp_path):
    with tempfile.NamedTemporaryFile(dir=tmp_path) as held:
        write(held.name)
        assert held.read() == TEXT


def test_a_pipe_is_written_directly(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with subprocess.Popen(["cat", tmp_path / "pipe"], stdout=subprocess.PIPE) as reader:
        write(tmp_path / "pipe")
        assert reader.stdout.read() == TEXT


def test_a_full_device_is_named():
    with pytest.raises(GpubioError, match=r"^/dev/full: cannot be written: No space left"):
        write("/dev/full")


def test_the_suffix_chooses_the_format_and_an_unknown_one_is_refused(caplog):
    def chosen(name, given=None):
        return choose_format(name, {".csv": "csv"}, "tsv", given)

    assert [chosen(name) for name in ("a.CSV.gz", "a", "a.txt", "a.2", "-")] == ["csv", *["tsv"] * 4]
    assert chosen("a.mine", "csv") == "csv" and not caplog.text
    assert chosen("a.phy") == "tsv" and "a.phy: this is written as tsv" in caplog.text
    with pytest.raises(UsageError, match=r"a.h5ad: cannot be written as .h5ad. End its name with one of .csv, .txt"):
        chosen("a.h5ad")
