"""Runs every self-test under Oclgrind, which reports races, divergent barriers and accesses out of bounds."""

import subprocess
import sys
import tempfile
from pathlib import Path

from gpubio_kernels.gpu import startup

PROGRAM = """
import importlib, sys
from gpubio_kernels.gpu import startup
[adapter] = [each for each in startup.survey("opencl").usable if "Oclgrind" in each.name]
with (device := startup.open_device(adapter)).stream():
    for kernel, right in importlib.import_module(f"gpubio_kernels.{sys.argv[1]}.gpu.selftest").checks(device):
        print(kernel, "is right" if right else "is WRONG", flush=True)
        assert right
"""


def is_clean(workload):
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "log")
        options = ["--data-races", "--uniform-writes", "--log", log, "--build-options", "-Drestrict="]
        status = subprocess.run(["oclgrind", *options, sys.executable, "-c", PROGRAM, workload]).returncode
        print(report := log.read_text()[:10_000] if log.exists() else "", end="")
    return not status and not report


if __name__ == "__main__":
    sys.exit(not all([is_clean(workload) for workload in sys.argv[1:] or startup.WORKLOADS]))  # noqa: C419
