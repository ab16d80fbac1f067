"""Help and small jobs start at once because they import nothing heavy."""

import subprocess
import sys

import pytest

from benchmarks.startup import tiny_jobs

SHOW_ALL_HELP = """
import sys
before = set(sys.modules)
from gpubio.cli import root, run
for command in [[], *([name] for name in root.list_commands(None) if name != "clustalw")]:
    assert run([*command, "--help"]) == 0
print(*{name.partition(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)
"""


def test_help_imports_no_library_but_click():
    imported = subprocess.check_output([sys.executable, "-c", SHOW_ALL_HELP], text=True).splitlines()[-1]
    assert set(imported.split()) == {"click", "gpubio", "lazy_loader"}


RUN_A_JOB = """
import sys
before = set(sys.modules)
from gpubio.cli import run
assert run(sys.argv[1:]) == 0
print(*{name.partition(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)
"""
LARGE = {"Bio", "dask", "fsspec", "numba", "pandas", "pydantic", "pyhmmer", "scipy", "xarray", "xopen", "yaml", "zarr"}


@pytest.mark.parametrize("job", ["hmmsearch", "clustalw", "dnadist"])
def test_a_tiny_job_imports_neither_numba_nor_dask_nor_any_other_large_library(cli, tmp_path, job):
    arguments = tiny_jobs(tmp_path)[job]
    assert cli(*arguments).status == 0  # which fills the cache
    imported = subprocess.check_output([sys.executable, "-c", RUN_A_JOB, *arguments], text=True).splitlines()[-1]
    assert "gpubio_kernels" in imported and not LARGE & set(imported.split())
