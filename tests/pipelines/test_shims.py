"""The executables themselves."""

import os
from pathlib import Path

from gpubio.cli import STAND_INS


def test_every_program_gets_an_executable_that_can_be_written_again(cli, tmp_path):
    for _ in range(2):
        assert cli("shims", tmp_path / "a b") == (0, f"export PATH='{tmp_path}/a b':\"$PATH\"\n", "")
    written = {path.name for path in (tmp_path / "a b").iterdir() if os.access(path, os.X_OK)}
    assert written == set(STAND_INS) >= {"hmmsearch", "hmmscan", "clustalw", "clustalw2"}


def test_only_the_named_programs_are_written(cli, tmp_path):
    assert cli("shims", tmp_path, "hmmscan").status == 0
    assert [path.name for path in tmp_path.iterdir()] == ["hmmscan"]


def test_another_program_is_never_replaced(cli, tmp_path):
    (tmp_path / "clustalw").write_bytes(b"\x7fELF")
    status, _, said = cli("shims", tmp_path)
    assert status == 2 and "clustalw: another program is there already" in said
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"\x7fELF"]


def test_the_pipelines_own_python_and_modules_do_no_harm(call):
    Path("click.py").write_text("raise SystemExit('the wrong module')")
    done = call("hmmsearch", "p.hmm", "s.faa", PYTHONPATH=str(Path.cwd()), PYTHONHOME="/nowhere")
    assert (done.returncode, done.stderr) == (0, "") and done.stdout.endswith("[ok]\n")


def test_a_shim_warns_only_if_it_fails_and_gpubio_always_does(call, cli):
    Path("gapped.faa").write_text(">a\nMKVLW--AAGHEFFPQ\n")
    assert call("hmmalign", "p.hmm", "gapped.faa").stderr == ""
    failed = call("hmmalign", "-o", "/dev/full", "p.hmm", "gapped.faa")
    assert failed.returncode == 1 and "error: /dev/full" in failed.stderr and "warning: gapped.faa" in failed.stderr
    said = cli("hmmalign", "p.hmm", "gapped.faa").err
    assert said.startswith("gpubio: warning: gapped.faa") and said.count("\n") == 1
