"""An aarch64 worker, under qemu-user, in an x86 cluster. `make test-arm` builds its Python."""

import os
import subprocess
from pathlib import Path

import numpy as np

from benchmarks.cluster_rig import ROOT
from gpubio.search import examples

PYTHON = Path(os.environ.get("ARM_ROOT", ROOT / "build/arm"), "python").absolute()


def test_the_vector_module_passes_its_tests():
    command = [PYTHON, "-m", "pytest", "-q", "-p", "no:cacheprovider", "tests/kernels/test_vector.py"]
    subprocess.run(command, cwd=ROOT, check=True)


def write_inputs(folder):
    """Profiles with mutated copies of their consensus among random proteins, and a family of DNA sequences."""
    rng, letters = np.random.default_rng(0), np.array(list("ACDEFGHIKLMNPQRSTVWY"))

    def mutated(sequence, share, letters):
        return "".join(np.where(rng.random(len(sequence)) < share, rng.choice(letters, len(sequence)), list(sequence)))

    proteins = [mutated("A" * rng.integers(30, 400), 1, letters) for _ in range(200)]
    with (folder / "profiles.hmm").open("wb") as stream:
        for profile in examples.profiles():
            profile.write(stream)
            for share in (0.2, 0.5, 0.6, 0.7):
                proteins += [mutated(str(profile.consensus).upper() * copies, share, letters) for copies in (1, 2)]
    family = [mutated("A" * 700, 1, list("ACGT"))]
    while len(family) < 40:
        family.append(mutated(family[rng.integers(len(family))], 0.05, list("ACGT-")))
    for name, sequences in (("proteins.faa", proteins), ("family.fa", family)):
        (folder / name).write_text("".join(f">s{number}\n{text}\n" for number, text in enumerate(sequences)))


def test_a_board_gives_the_same_results(rig, cli, tmp_path):
    write_inputs(tmp_path)
    assert cli("ingest", tmp_path / "proteins.faa", tmp_path / "proteins.zarr").status == 0
    rig.environment["DASK_GPUBIO__WORKER_TIMEOUT"] = "120s"  # emulation is far slower than any board
    rig.start_scheduler()
    rig.start_worker("server", 1, "--no-warm", "--device", "cpu")
    rig.start_worker("board", 1, "--no-warm", "--memory", "2GB", program=[PYTHON, "-m", "gpubio"])
    rig.wait_for_workers()
    assert rig.status()["workers"][0]["architecture"] == "aarch64"

    for command in (
        ["hmmsearch", "-o", os.devnull, "--domtblout", "-", tmp_path / "profiles.hmm", tmp_path / "proteins.zarr"],
        ["dnadist", tmp_path / "family.fa", "-o", "-"],
    ):
        results = []
        for where in ([], ["--scheduler", rig.address, "--workers", "board"], ["--scheduler", rig.address]):
            status, output, said = cli(*command, "--device", "cpu", *where)
            assert status == 0, said
            results.append([line for line in output.splitlines() if not line.startswith("#")])
        assert len(results[0]) > 20 and results[0] == results[1] == results[2]
        assert set(rig.status()["jobs"][1]["shares"]) == {"board"}
