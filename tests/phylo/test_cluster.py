"""Distances and trees on real worker processes."""

import numpy as np

import gpubio
from benchmarks.cluster_rig import Rig
from gpubio.phylo import tree_plan
from tests.phylo.samples import fasta, matrix, related


def test_a_cluster_gives_the_results_of_one_machine(cli, tmp_path, monkeypatch):
    sequences = related(600, 120, change=0.03)
    store, expected = tmp_path / "in.zarr", matrix(sequences)
    gpubio.alignment(fasta(tmp_path / "in.fa", sequences), store=store)
    commands = [("tree", store, "--bootstrap", 4), ("dnadist", tmp_path / "in.fa", "--max-distance", 0.02)]
    commands += [("dnadist", store, "--lower"), ("dnadist", store, "--clusters", "0.01,0.02")]
    newick = gpubio.tree(sequences).compute().to_newick()
    gpubio.distance(sequences).to_zarr(tmp_path / "plain.zarr", consolidated=False)
    alone = [cli(*command).out for command in commands]

    with (tmp_path / "processes.log").open("w") as log, Rig(stderr=log) as rig:
        rig.start_scheduler()
        for name in ("one", "two"):
            rig.start_worker(name)
        rig.wait_for_workers()
        on_cluster = ("--scheduler", rig.address)

        assert [cli(*command, *on_cluster).out for command in commands] == alone
        assert cli("dnadist", store, "-o", tmp_path / "out.zarr", *on_cluster, "--workers", "two").status == 0
        assert "one, two" in cli("dnadist", store, *on_cluster, "--workers", "three").err
        with gpubio.connect(rig.address):
            np.testing.assert_array_equal(gpubio.distance(store, workers=["one"]).distance, expected)
            monkeypatch.setattr(tree_plan, "_HELD_TAXA", 10)
            assert gpubio.tree(gpubio.distance(sequences)).compute().to_newick() == newick
            np.testing.assert_array_equal(gpubio.read_distances(tmp_path / "out.zarr").distance, expected)
            assert gpubio.tree(tmp_path / "plain.zarr").compute().to_newick() == newick
