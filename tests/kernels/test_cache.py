"""The kernel cache, seen from fresh processes."""

import os
import subprocess
import sys

KERNEL = """
import logging
from gpubio_kernels.jit import kernel
from helper import value
logging.basicConfig(level=logging.INFO)
print(kernel(lambda: value())())
"""
HELPER = "from gpubio_kernels.jit import routine\nvalue = routine(lambda: {})\n"


def test_the_cache_is_reused_until_a_helper_changes_or_it_is_damaged(tmp_path):
    def run():
        environment = os.environ | {"GPUBIO_CACHE_DIR": str(tmp_path / "cache"), "PYTHONDONTWRITEBYTECODE": "1"}
        done = subprocess.run(
            [sys.executable, tmp_path / "main.py"], capture_output=True, text=True, env=environment, check=True
        )
        return int(done.stdout), "compiling kernels" in done.stderr

    (tmp_path / "main.py").write_text(KERNEL)
    (tmp_path / "helper.py").write_text(HELPER.format(1))
    assert [run(), run()] == [(1, True), (1, False)]
    (tmp_path / "helper.py").write_text(HELPER.format(2))
    assert run() == (2, True)
    for file in (tmp_path / "cache").rglob("*.nb?"):
        file.write_bytes(b"damaged")
    assert [run(), run()] == [(2, True), (2, False)]
