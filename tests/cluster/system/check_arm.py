"""An aarch64 worker, under qemu-user, in an x86 cluster. `make test-arm` builds its Python."""

import os
import subprocess
from pathlib import Path

from benchmarks.cluster_rig import ROOT
from tests.cluster.inputs import write_inputs

PYTHON = Path(os.environ.get("ARM_ROOT", ROOT / "build/arm"), "python").absolute()


def test_the_vector_module_passes_its_tests():
    command = [PYTHON, "-m", "pytest", "-q", "-p", "no:cacheprovider", "tests/kernels/test_vector.py"]
    subprocess.run(command, cwd=ROOT, check=True)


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
