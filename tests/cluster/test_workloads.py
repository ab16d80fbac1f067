"""The real commands give on a cluster what they give alone, even if no worker sees their files."""

import sys

import numpy as np

from tests.cluster.inputs import write_inputs

# A worker for which no path is the one that the client means.
BLIND = "from gpubio.graph import tasks; tasks._mark = lambda path: None; from gpubio.cli import main; main()"


def test_each_workload_gives_its_local_result(rig, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_inputs(tmp_path)
    np.save("genes.npy", np.random.default_rng(0).random((30, 8)))
    (tmp_path / "few.fa").write_text(">a\nMKVLWAAGHE\n>b\nMKVLAAGHE\n>c\nMRVLWAAGHD\n>d\nMRILWGHD\n")
    assert cli("ingest", "proteins.faa", "proteins.zarr").status == 0
    commands = [
        ["hmmsearch", "-o", "report.txt", "--domtblout", "out.tsv", "profiles.hmm", "proteins.zarr"],
        ["dnadist", "family.fa", "-o", "out.tsv"],
        ["tree", "family.fa", "-o", "out.tsv"],
        ["correlate", "genes.npy", "--threshold", "0.5", "-o", "out.tsv"],
        ["species", "genes.npy", "--threshold", "0.5", "-o", "out.tsv"],
        ["align", "few.fa", "-o", "out.tsv"],
    ]

    def result(*command):
        status, _, said = cli(*command, "--device", "cpu")
        assert status == 0, said
        return [line for line in (tmp_path / "out.tsv").read_text().splitlines() if not line.startswith("#")]

    alone = [result(*command) for command in commands]
    rig.start_scheduler()
    rig.start_worker("blind", program=[sys.executable, "-c", BLIND])
    rig.wait_for_workers()
    for command, expected in zip(commands, alone, strict=True):
        before = len(rig.status()["jobs"])
        assert result(*command, "--scheduler", rig.address, "--workers", "blind") == expected != []
        assert len(rig.status()["jobs"]) == before + 1, command
        status, _, said = cli(*command, "--scheduler", rig.address, "--workers", "typo")
        assert status == 2 and "no worker named typo. Its workers are: blind." in said
