"""What needs no kernel. `check_notebooks.py` watches the bar in a real one."""

import subprocess
import sys

import pytest

import gpubio
from gpubio.graph.work import Work
from gpubio.runtime.progress import Tally, on_terminal


def test_kinds_count_by_their_tasks_and_tasks_by_their_cost():
    works = {"a": Work("cells", 3e12), "b": Work("cells", 1e12), "c": Work("rows", 1), "d": Work("free", 0)}
    tally, seen = Tally(works), []
    for key in ("light", "a", "c", "c", "b", "d"):
        tally.finish(key)
        seen.append(tally.done)
    assert seen == pytest.approx([0, 3 / 8, 5 / 8, 5 / 8, 6 / 8, 1])


def test_a_terminals_bar_has_its_label_and_is_closed_when_the_job_fails(capsys):
    with on_terminal("counting"), pytest.raises(TypeError):
        gpubio.map_chunks(len, ["ab", 5]).compute()
    assert "counting   0%" in (shown := capsys.readouterr().err)
    assert shown.endswith("\r")  # the line was wiped


def test_a_script_is_silent_and_loads_no_ipython():
    script = "import sys, time, gpubio; gpubio.map_chunks(time.sleep, [1.5]).compute(); exit('IPython' in sys.modules)"
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True)
    assert (ended.returncode, ended.stdout, ended.stderr) == (0, b"", b"")
