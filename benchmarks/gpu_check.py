"""Checks and measures a machine's first GPU. It needs neither make nor an installed gpubio; see docs/gpu.md.

    python -m benchmarks.gpu_check [--data DATA] [--wheels FOLDER] [--out FOLDER] [--emulate]
    python -m benchmarks.gpu_check --pack FOLDER [--data DATA]

Every line goes to gpu-check.txt in the --out folder as it comes. Each step has a time limit, and none stops the next.
--pack gathers, on a machine with a network, the wheels and data for one without.
"""

import argparse
import importlib.metadata
import os
import signal
import subprocess
import sys
import threading
import time
import tomllib
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

ROOT = Path(__file__).parents[1]
MOST_BYTES = 64 << 20  # of the checkout and its pack together
# What a machine for GPU work must have already, because it would not fit. Bokeh only draws the dashboard.
PRESENT = {"numpy", "numba", "scipy", "pandas", "xarray", "bokeh", "aiohttp"}
ALSO_NEEDED = ["cuda-pathfinder", "importlib-metadata", "pyopencl", "pytest", "pytest-xdist", "hypothesis"]


class Check:
    def __init__(self, log, environment, emulate):
        self.log, self.environment, self.emulate = log, environment, emulate
        self.failed, self.start, self.writing = [], time.monotonic(), threading.Lock()

    def say(self, step, text):
        line = f"{time.monotonic() - self.start:5.0f} s  {step:<20}{text.rstrip()}\n"
        with self.writing:
            for file in (self.log, sys.stdout):
                file.write(line)
                file.flush()

    def run(self, step, seconds, *arguments, **environment):
        """Runs Python with these arguments. At the time limit it is stopped, with all that it started."""
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "errors": "replace"}
        command, environment = [sys.executable, "-u", *map(str, arguments)], self.environment | environment
        with subprocess.Popen(command, cwd=ROOT, env=environment, start_new_session=True, **pipes) as process:

            def stop():
                self.say(step, f"stopped after {seconds} s")
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)

            timer = threading.Timer(seconds, stop)
            if not self.emulate:
                timer.start()
            try:
                for line in process.stdout:
                    self.say(step, line)
            except KeyboardInterrupt:
                os.killpg(process.pid, signal.SIGKILL)
                raise
            finally:
                timer.cancel()
        if process.returncode:
            self.failed.append(step)

    def together(self, steps):
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            list(pool.map(lambda step: self.run(*step), steps))

    def everything(self, data):
        """The limits add up to under ten minutes. The answers that matter most come first."""
        first = self.output("survey('gpu')") or "gpu"
        self.self_tests(first, 60)
        options = [*([data] if data else []), *(["--emulate"] if self.emulate else [])]
        self.run("search kernels", 30, "-m", "benchmarks.gpu", "kernels", *options)
        self.run("other kernels", 30, "-m", "benchmarks.gpu", "tiles", *options)
        self.run("short jobs", 60, "-m", "benchmarks.gpu", "jobs", *options, "--scale", 0.1)
        if self.emulate:
            return
        self.tests("cuda" if first.startswith("cuda") else "opencl", first, 100)
        self.run("long jobs", 140, "-m", "benchmarks.gpu", "jobs", *options)
        self.run("threads", 60, "-m", "benchmarks.gpu", "threads", *options, "--scale", 0.2)
        if first.startswith("cuda") and (second := self.output("survey('opencl')")):
            self.self_tests(second, 40)
            self.run("OpenCL kernels", 30, "-m", "benchmarks.gpu", "kernels", *options, "--device", second)
            self.tests("opencl", second, 30)

    def self_tests(self, label, seconds):
        """Side by side, since on a fresh machine most of their time goes to compiling. So do the CPU's kernels."""
        device = f"startup.open_device(startup.survey({label!r}).usable[0])"
        program = "from gpubio_kernels.gpu import startup\n"
        program += "from tests.gpu.emulator import Emulator\nd = Emulator()" if self.emulate else f"d = {device}"
        program += "\nfrom gpubio_kernels.gpu.device import Device\nwith d.stream(): Device.proven_for(d, {!r})"
        program += "\nprint('the same results as the CPU on', d.specification.name)"
        workloads = ("search", "phylo", "coabundance", "msa")
        steps = [(f"{name} test", seconds, "-c", program.format(name)) for name in workloads]
        if not self.emulate and not label.startswith("opencl"):
            steps += [
                (f"{name} on CPU", seconds, "-c", f"from gpubio.{name}.warm import warm; warm()") for name in workloads
            ]
        self.together(steps)

    def tests(self, marker, label, seconds):
        options = ["-q", "--tb=short", "-n", min(len(os.sched_getaffinity(0)), 8), "-m", marker]
        chosen = ["-k", "not amd and not test_opencl", "tests/gpu"]
        self.run(
            f"{marker} tests",
            seconds,
            "-m",
            "pytest",
            *options,
            *chosen,
            GPUBIO_TEST_DEVICE="card",
            GPUBIO_TEST_OPENCL=label,
        )

    def output(self, survey):
        """The label of the first GPU in a survey, or nothing."""
        program = f"from gpubio_kernels.gpu.startup import survey\nfound = {survey}\nprint(*found.problems, sep='; ')\n"
        program += "print(next((each.label for each in found.usable if each.is_gpu), ''))"
        run = subprocess.run([sys.executable, "-c", program], env=self.environment, text=True, capture_output=True)
        problems, _, label = run.stdout.partition("\n")
        self.say("devices", f"{survey}: {label.strip() or 'none'}. {problems} {run.stderr}")
        return label.strip()


def needed_wheels(python):
    """gpubio's requirements and all of theirs, at the versions in this environment."""
    from packaging.requirements import Requirement
    from packaging.utils import canonicalize_name

    waiting = [*tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"], *ALSO_NEEDED]
    found = {}
    while waiting:
        requirement = Requirement(waiting.pop())
        wanted = not requirement.marker or requirement.marker.evaluate({"python_version": python, "extra": ""})
        if wanted and (name := canonicalize_name(requirement.name)) not in {*PRESENT, *found}:
            found[name] = importlib.metadata.version(name)
            waiting += importlib.metadata.requires(name) or []
    return [f"{name}=={version}" for name, version in sorted(found.items())]


def pack(folder, data, python, processor):
    from benchmarks.jobs import copy_data

    for old in (folder / "wheels").glob("*.whl"):
        old.unlink()
    platforms = [
        f"--platform=manylinux{glibc}_{processor}" for glibc in ("2014", "_2_17", "_2_24", "_2_27", "_2_28", "_2_34")
    ]
    options = [
        "-q",
        "--no-deps",
        "--only-binary=:all:",
        f"--python-version={python}",
        *platforms,
        "-d",
        folder / "wheels",
    ]
    subprocess.run([sys.executable, "-m", "pip", "download", *options, *needed_wheels(python)], check=True)
    if data:
        copy_data(data, folder / "data")
    tracked = subprocess.check_output(["git", "ls-files", "-z"], cwd=ROOT, text=True).split("\0")
    size = sum(path.stat().st_size for path in (*folder.rglob("*"), *map(ROOT.joinpath, tracked)) if path.is_file())
    print(f"{folder} and the checkout take {size / 2**20:.1f} MiB of {MOST_BYTES >> 20}.")
    print(
        f"There, run: python3 -m benchmarks.gpu_check --wheels {folder}/wheels" + f" --data {folder}/data" * bool(data)
    )
    return size <= MOST_BYTES


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("--data", "--wheels", "--pack"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--out", type=Path, default=ROOT / "build")
    parser.add_argument("--python", default="3.12", help="of the machine that --pack is for")
    parser.add_argument("--processor", default="x86_64", help="likewise")
    parser.add_argument("--emulate", action="store_true", help="rehearse the steps before the tests on the emulator")
    options = parser.parse_args()
    data = options.data.resolve() if options.data and options.data.is_dir() else None
    if not data:
        print("No data folder: the benchmarks use small or made-up inputs.")
    if options.pack:
        return pack(options.pack, data, options.python, options.processor)

    site = ROOT / "build" / "gpu-site"
    paths = [ROOT, ROOT / "kernels", ROOT / "flows", *[site] * bool(options.wheels), os.environ.get("PYTHONPATH")]
    options.out.mkdir(parents=True, exist_ok=True)
    with (options.out / "gpu-check.txt").open("w") as log:
        check = Check(log, os.environ | {"PYTHONPATH": os.pathsep.join(map(str, filter(None, paths)))}, options.emulate)
        if options.wheels:
            install = [
                "-m",
                "pip",
                "install",
                "-q",
                "--no-index",
                "--no-deps",
                "--no-compile",
                "--upgrade",
                "--target",
                site,
            ]
            check.run("install", 20, *install, *options.wheels.resolve().glob("*.whl"))
        check.everything(data)
        check.say("result", f"FAILED: {', '.join(check.failed)}" if check.failed else "every step passed")
    return not check.failed


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
