"""How much of each job stays on the host, however fast the GPU. It needs no GPU.

    python -m benchmarks.gpu_host [DATA] [--only JOB] [--scale 0.2]

The host share is the CPU time of the whole process with a device that replays recorded answers at once, over that of
the same job on the CPU alone. See gpu_replay.py. The exit status is 1 if their results differ.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

from benchmarks import jobs, timing
from gpubio_kernels.cache import cache_root
from gpubio_kernels.gpu.cuda import nvrtc
from gpubio_kernels.gpu.startup import all_kernels

# For a kernel, the cells that one thread does in a turn of its longest innermost loop.
CELLS = {
    "ssv": lambda macros: 8 * macros["DEPTH"],
    "msv": lambda macros: macros["DEPTH"],
    "viterbi": lambda macros: macros["DEPTH"],
    "forward": lambda macros: macros["DEPTH"],
    "local_scores": lambda _: 32,
    "clustalw_identities": lambda _: 16,
}
# The domain stage goes along a row several times, four cells a turn. Only those loops both store and never divide.
SWEEPS = ("forward_rows", "decode", "align")


def cpu_seconds(command, **environment):
    """Of a run that compiled no kernel. Some variants are needed only by large jobs, or only beside a GPU."""
    cached = set(cache_root().rglob("*"))
    seconds = timing.run(command, **environment).cpu_seconds
    return seconds if set(cache_root().rglob("*")) <= cached else timing.run(command, **environment).cpu_seconds


def host_share(job, data, scale):
    with tempfile.TemporaryDirectory() as name:
        arguments, report = jobs.arguments(job, data, folder := Path(name), scale), folder / "report.json"
        paths = [jobs.output(job, folder, label) for label in ("cpu", "replay")]
        alone = cpu_seconds([*timing.GPUBIO, *arguments, paths[0], "-q", "--device", "cpu"])
        command = [sys.executable, "-m", "benchmarks.gpu_replay", report, *arguments, paths[1], "-q"]
        replayed = cpu_seconds(command, OPENBLAS_NUM_THREADS="1")  # as gpubio sets it, here too late
        found, same = json.loads(report.read_text()), len({*map(jobs.contents, paths)}) == 1
    host, remark = replayed - found["set aside"], "" if same else ", DIFFERENT results"
    print(f"{job}: host share {100 * host / alone:.1f}% ({host:.2f} of {alone:.1f} CPU-seconds){remark}")
    warps = [
        f"{kernel} {median(sizes):,.0f} ({len(sizes)})" for kernel, sizes in found["warps"].items() if max(sizes) > 1
    ]
    print(f"  median warps a launch (launches): {', '.join(warps) or 'none'}")
    return same


def innermost_loops(kernel):
    """The instructions of each, in the machine code for an H100."""
    from cuda import pathfinder

    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(nvrtc.compiled(kernel.path, kernel.macros, 90).image)
        listing = subprocess.check_output(
            [pathfinder.find_nvidia_binary_utility("nvdisasm"), "-c", file.name], text=True
        )
    code = listing.partition(f".text.{kernel.name}:")[2].partition(".section")[0]
    instructions, labels, loops = [], {}, []
    for label, instruction in re.findall(r"^(\.L\w+):|^\s+/\*[0-9a-f]+\*/\s+(.*);", code, re.MULTILINE):
        if label:
            labels[label] = len(instructions)
            continue
        instructions.append(instruction)
        if (target := re.search(r"^@.*BRA\s+`\((\S+)\)", instruction)) and target[1] in labels:
            loops.append(range(labels[target[1]], len(instructions)))
    inner = [
        loop
        for loop in loops
        if not any(other != loop and loop[0] <= other[0] and other[-1] <= loop[-1] for other in loops)
    ]
    return [instructions[loop[0] : loop[-1] + 1] for loop in inner]


def instructions_a_cell():
    found = {}
    for kernel in all_kernels():
        macros = {name: int(value) for name, value in (each[2:].split("=") for each in kernel.macros)}
        if kernel.name in CELLS and not macros.get("TILED"):
            found.setdefault(kernel.name, []).append(
                max(map(len, innermost_loops(kernel))) / CELLS[kernel.name](macros)
            )
        elif kernel.name in SWEEPS:
            texts = ["\n".join(loop) for loop in innermost_loops(kernel)]
            sweeps = [
                text
                for text in texts
                if text.count("STG") >= 4 and "FMUL" in text and "MUFU" not in text and "FFMA" not in text
            ]
            found[kernel.name] = [sum(text.count("\n") + 1 for text in sweeps if text.count("LDG") >= 8) / 4]
    print("Instructions a cell, in the innermost loop for sm_90, over a kernel's variants:")
    print(
        "  " + ", ".join(f"{name} {min(own):.1f}" + f"-{max(own):.1f}" * (len(own) > 1) for name, own in found.items())
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", nargs="?", type=Path)
    parser.add_argument("--only", choices=[*jobs.JOBS, "instructions"], action="append")
    parser.add_argument("--scale", type=float, default=1)
    options = parser.parse_args()
    print(timing.machine())
    chosen = [job for job in jobs.JOBS if job in (options.only or jobs.JOBS)]
    if chosen:  # so that few runs have to be repeated
        subprocess.run(
            [*timing.GPUBIO, "doctor", "--compile", "--device", "cpu"], check=True, stdout=subprocess.DEVNULL
        )
    agreed = [host_share(job, options.data, options.scale) for job in chosen]
    if not options.only or "instructions" in options.only:
        instructions_a_cell()
    return all(agreed)


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
