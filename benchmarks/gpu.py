"""Measures a GPU: each kernel's rate, or whole jobs on the CPU, the GPU and both; or the CPU's use of its cores.

    python -m benchmarks.gpu {kernels,tiles,jobs,threads} [DATA] [--device opencl:0] [--scale 0.3] [--emulate]

The exit status is 1 if a result differs from the CPU's. --emulate rehearses it on the emulator, with tiny inputs.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import dask.system
import numpy as np
from pyhmmer import plan7

from benchmarks import gpu_kernels, gpu_tiles, jobs, timing
from gpubio.alphabet import PROTEIN
from gpubio.runtime import devices
from gpubio_kernels.gpu import startup

PYHMMER = """
import sys, pyhmmer
with pyhmmer.plan7.HMMFile(sys.argv[1]) as hmms, open(sys.argv[3], "wb") as table:
    amino = pyhmmer.easel.Alphabet.amino()
    targets = pyhmmer.easel.SequenceFile(sys.argv[2], digital=True, alphabet=amino).read_block()
    for hits in pyhmmer.hmmsearch(hmms, targets, cpus=int(sys.argv[4])):
        hits.write(table, format="domains", header=False)
"""


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=["kernels", "tiles", "jobs", "threads"])
    parser.add_argument("data", nargs="?", type=Path)
    parser.add_argument("--device", default="gpu")
    parser.add_argument("--scale", type=float, default=1, help="of whole jobs")
    parser.add_argument("--emulate", action="store_true")
    options = parser.parse_args()

    if options.part == "threads":
        print(f"Threads on {timing.machine()}")
        counts = {max(dask.system.CPU_COUNT // share, 1) for share in (8, 2, 1)}
        columns = {str(count): ["--device", "cpu", "--threads", count] for count in sorted(counts)}
        return whole_jobs(timing.GPUBIO, options.data, options.scale, columns, with_peer=False)
    columns = {"CPU": ["--device", "cpu"], "GPU": ["--device", options.device], "both": ["--device", "auto"]}
    if options.emulate:
        from tests.gpu.emulator import Emulator

        print("A rehearsal on the emulator: its times say nothing about any GPU.")
        if options.part == "jobs":
            return whole_jobs([sys.executable, "-m", "tests.gpu.emulator"], None, None, columns, with_peer=True)
        device = Emulator()
    else:
        (machine := devices.this_machine(options.device)).require(options.device)
        print(f"{machine.usable()[0].title}, {machine.usable()[0].details}; {timing.machine()}")
        if options.part == "jobs":
            return whole_jobs(timing.GPUBIO, options.data, options.scale, columns, with_peer=True)
        device = startup.open_device(machine.usable()[0])
    with device.stream():
        if options.part == "tiles":
            return gpu_tiles.report(device, options.data, options.emulate)
        hmms, texts = list(plan7.HMMFile(jobs.profiles(options.data))), jobs.proteins(options.data)
        if options.emulate:
            texts = [*(text[:50] for text in texts[:30]), str(hmms[0].consensus)[:50].encode()]
        proteins = [np.frombuffer(text.translate(PROTEIN.codes), np.uint8) for text in texts]
        gpu_kernels.report(device, hmms, proteins, repeats=0 if options.emulate else 3)
        return True


def whole_jobs(program, data, scale, columns, with_peer):
    """Each is a whole process, from file to file, for each column's flags. Returns whether all gave the same result."""
    print(f"{f'Seconds, at scale {scale}' if scale else 'Seconds':<24}{''.join(f'{name:>8}' for name in columns)}")
    agreed = []
    with tempfile.TemporaryDirectory() as name:
        for job in jobs.JOBS:
            arguments, results = jobs.arguments(job, data, folder := Path(name), scale or jobs.TINY[job]), set()
            print(f"{job:<24}", end="")
            for label, flags in columns.items():
                path = jobs.output(job, folder, label)
                print(f"{timing.run([*program, *arguments, path, '-q', *flags]).seconds:>8.2f}", end="")
                results.add(jobs.contents(path))
            agreed.append(len(results) == 1)
            print("  same results" if agreed[-1] else "  DIFFERENT results")
            if job == "search" and with_peer:
                peer = [sys.executable, "-c", PYHMMER, *arguments[1:3], folder / "peer.txt", dask.system.CPU_COUNT]
                print(f"{'  pyhmmer':<24}{timing.run(peer).seconds:>8.2f}")
    return all(agreed)


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
