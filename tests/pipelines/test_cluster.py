"""The programs and the annotation on a real worker process, which gets everything by pickle."""

import re
from pathlib import Path

import gpubio
from benchmarks.cluster_rig import Rig
from tests.pipelines.samples import contigs_with_domains
from tests.search import samples


def test_a_cluster_gives_the_results_of_one_machine(call, cli):
    Path("q.faa").write_text(">" + Path("s.faa").read_text().split(">")[1])
    samples.write_fasta(Path("c.fna"), contigs_with_domains(samples.REAL[:1]))
    assert cli("hmmalign", "-o", "a.sto", "p.hmm", "s.faa").status == 0
    commands = ["phmmer q.faa s.faa", "jackhmmer q.faa s.faa", "hmmalign p.hmm s.faa", "hmmbuild - a.sto"]

    def printed(*where):
        outcomes = [cli(*command.split(), *where) for command in [*commands, "annotate p.hmm c.fna"]]
        assert [outcome.status for outcome in outcomes] == [0] * 5, outcomes
        return [re.sub(r"(?m)^DATE .*", "", outcome.out) for outcome in outcomes]

    alone, annotated = printed(), gpubio.annotate("p.hmm", "c.fna").compute()
    with Path("processes.log").open("w") as log, Rig(stderr=log) as rig:
        rig.start_scheduler()
        rig.start_worker("one", 1, "--no-warm")
        rig.wait_for_workers()
        assert printed("--scheduler", rig.address) == alone
        with gpubio.connect(rig.address):
            assert gpubio.annotate("p.hmm", "c.fna", workers=["one"]).compute().domains.equals(annotated.domains)
            gpubio.jackhmmer("q.faa", "s.faa").write(report="resumable.txt")
            assert Path("resumable.txt").read_text().partition("Query:")[2] == alone[1].partition("Query:")[2] != ""
            chained = gpubio.hmmalign(gpubio.hmmbuild("a.sto"), gpubio.call_genes("c.fna"))
            assert list(chained.compute()) == annotated.best.sequence.tolist()
