"""A real ``gpubio worker`` process finds its card, warms it and serves a search."""

from benchmarks.cluster_rig import Rig
from gpubio.search import examples
from tests.gpu.conftest import ON_CARD, beside_fake_driver


def test_a_gpu_worker_gives_the_cpus_report(cli, tmp_path):
    profile, sequences, environment = examples.PROFILE_FILES[0], tmp_path / "piece.faa", {}
    sequences.write_text(f">piece\n{str(next(examples.profiles()).consensus)[20:90]}\n")
    if not ON_CARD:
        (tmp_path / "sitecustomize.py").write_text("import tests.gpu.mock_driver")
        environment = beside_fake_driver(tmp_path)

    with Rig() as rig:
        if environment:
            environment["PYTHONPATH"] = f"{tmp_path}:{rig.environment['PYTHONPATH']}"
        rig.start_scheduler()
        rig.start_worker("box", 1, "--device", "gpu", environment=environment)
        rig.wait_for_workers("box-gpu0", seconds=300)
        found = cli("hmmsearch", profile, sequences, "--domtblout", "-", "--scheduler", rig.address, "--device", "gpu")

    expected = cli("hmmsearch", profile, sequences, "--domtblout", "-", "--device", "cpu")
    assert found.status == 0, found.err
    assert "warning" not in found.err
    rows, expected_rows = ([line for line in each.out.splitlines() if line[0] != "#"] for each in (found, expected))
    assert rows == expected_rows != []
