"""Measures the first GPU: kernel rates, then whole searches on the CPU, the GPU and both, beside pyhmmer.

    python -m benchmarks.gpu [DATA] [--emulate]

DATA holds profiles300.hmm.gz, length_ladder.hmm.gz and swissprot60k.faa.gz; without it, pyhmmer's examples stand in.
The exit status is 1 if any run's domains differ from the CPU's. --emulate rehearses every step on a few sequences.
"""

import argparse
import importlib
import pkgutil
import sys
import tempfile
import time
import traceback
from pathlib import Path

import dask.system
import numpy as np
from pyhmmer import easel, plan7

import benchmarks
import gpubio
from benchmarks import gpu_kernels, timing
from gpubio.alphabet import PROTEIN
from gpubio.runtime import devices
from gpubio.search import examples
from gpubio_kernels.gpu.startup import open_card

CELLS_PER_CORE = 2e11  # makes a search last long enough to repay starting a GPU
DEVICES = {"CPU alone": "cpu", "GPU alone": "gpu", "CPU and GPU": "auto"}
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
    parser.add_argument("data", nargs="?", type=Path)
    parser.add_argument("--emulate", action="store_true")
    options = parser.parse_args()
    hmms, proteins = read_inputs(options.data)

    if options.emulate:
        from tests.cuda.emulator import Emulator, machine_of

        device, command, repeats = Emulator(), [sys.executable, "-m", "tests.cuda.emulator"], 0
        machine, (hmms, proteins) = machine_of(device), rehearsal_sample(hmms, proteins)
        print("A rehearsal on the emulator: its times say nothing about any GPU.")
    else:
        (machine := devices.this_machine()).require_gpu()
        device, command, repeats = open_card(machine.usable()[0].number), timing.GPUBIO, 3
    print(f"{device.specification.name}, sm_{device.specification.architecture}; {timing.machine()}")

    cells = sum(hmm.M for hmm in hmms) * sum(map(len, proteins))
    copies = 1 if options.emulate else max(1, round(CELLS_PER_CORE * dask.system.CPU_COUNT / cells))
    # Each other workload has a module NAME_gpu here, with a `report(device)`.
    others = [module.name for module in pkgutil.iter_modules(benchmarks.__path__) if module.name.endswith("_gpu")]
    with devices.using(machine), tempfile.TemporaryDirectory() as folder:
        passed = [
            section(device, gpu_kernels.report, device, hmms, proteins, repeats),
            section(device, whole_searches, Path(folder), command, hmms, proteins, copies, repeats),
            *(section(device, other_workload, name, device) for name in others),
        ]
    return 0 if all(passed) else 1


def section(device, function, *arguments):
    """Returns whether it passed. A failure does not cost the other sections their turn on the card."""
    print()
    try:
        with device.stream():
            return function(*arguments) is not False
    except Exception:
        traceback.print_exc()
        return False


def other_workload(name, device):
    return importlib.import_module(f"benchmarks.{name}").report(device)


def read_inputs(data):
    if data and data.is_dir():
        hmms = [hmm for name in ("profiles300", "length_ladder") for hmm in plan7.HMMFile(data / f"{name}.hmm.gz")]
        path = data / "swissprot60k.faa.gz"
    else:
        print("No data folder: using 20 copies of pyhmmer's example profiles, and 10 of its proteome.")
        hmms, path = [hmm for _ in range(20) for hmm in examples.profiles()], examples.PROTEOME
    with easel.SequenceFile(path, digital=True, alphabet=easel.Alphabet.amino()) as file:
        proteins = [np.array(record.sequence, np.uint8) for record in file]
    return hmms, proteins * (10 if path == examples.PROTEOME else 1)


def rehearsal_sample(hmms, proteins):
    """Profiles from the shortest to the longest; the two shortest hits of each, and a few other proteins."""
    ordered = sorted({hmm.name: hmm for hmm in hmms}.values(), key=lambda hmm: hmm.M)
    wanted = np.geomspace(ordered[0].M, ordered[-1].M, max(len(ordered) // 20, 3)).round()
    hmms = [ordered[index] for index in np.unique(np.searchsorted([hmm.M for hmm in ordered], wanted))]
    short = [each for each in proteins if len(each) < 300]
    hits = gpubio.hmmsearch(hmms, {str(i): _text(each) for i, each in enumerate(short)}, device="cpu").hits.compute()
    chosen = hits.sort_values("sequence_length").groupby("profile").head(2).sequence.astype(int)
    return hmms, [short[index] for index in sorted({*chosen, *range(0, len(short), len(short) // 12)})]


def whole_searches(folder, command, hmms, proteins, copies, repeats):
    """Returns whether every device gave the same table."""
    profiles, sequences, table = folder / "profiles.hmm", folder / "proteins.faa", folder / "domains.txt"
    with profiles.open("wb") as file:
        for hmm in hmms:
            hmm.write(file)
    texts = list(map(_text, proteins))
    with sequences.open("w") as file:
        file.writelines(f">c{copy}p{i}\n{text}\n" for copy in range(copies) for i, text in enumerate(texts))

    def rows():
        return [line.split() for line in table.read_text().splitlines() if not line.startswith("#")]

    lengths, residues = [hmm.M for hmm in hmms], copies * sum(map(len, proteins))
    print(f"{len(hmms)} profiles of {min(lengths)} to {max(lengths)} nodes against {residues:,} residues, in seconds")
    print(f"{'':<14}{'process':>9}{'peer /':>9}{'compute':>9}  domain rows")
    peer = timing.run([sys.executable, "-c", PYHMMER, profiles, sequences, table, dask.system.CPU_COUNT]).seconds
    peer_rows, tables, computing = rows(), [], []
    print(f"{'pyhmmer':<14}{peer:>9.2f}{1:>9.2f}{'':>9}  {len(peer_rows):,}")

    inputs = gpubio.read_profiles(profiles), gpubio.read_sequences(sequences)
    for label, device in DEVICES.items():
        # With inputs read, kernels loaded and, but for the first run, the GPU started and its speed known.
        computing.append(min(_compute_seconds(inputs, device) for _ in range(2 if repeats and device != "cpu" else 1)))
        flags = ["-q", "--device", device, "-o", "/dev/null", "--domtblout", table]
        seconds = timing.run([*command, "hmmsearch", profiles, sequences, *flags], repeats=2 if repeats else 1).seconds
        tables.append(rows())
        agreement = ", ".join(
            f"{'same as' if tables[-1] == other else 'DIFFERENT from'} {name}"
            for name, other in (("pyhmmer", peer_rows), ("the CPU", tables[0]))
            if other is not tables[-1]
        )
        print(
            f"{label:<14}{seconds:>9.2f}{peer / seconds:>9.2f}{computing[-1]:>9.2f}  {len(tables[-1]):,}: {agreement}"
        )
    print(f"Together, they compute at {min(computing[:2]) / computing[2]:.2f} times the speed of the faster alone.")
    return tables[0] == tables[1] == tables[2] != []


def _compute_seconds(inputs, device):
    search, start = gpubio.hmmsearch(*inputs, device=device), time.perf_counter()
    search.compute()
    return time.perf_counter() - start


def _text(codes):
    return np.frombuffer(PROTEIN.symbols.encode(), np.uint8)[codes].tobytes().decode()


if __name__ == "__main__":
    sys.exit(main())
