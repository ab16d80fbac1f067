"""Whole searches on the GPU give the CPU's output, to the byte."""

import numpy as np
import pytest

import gpubio
from gpubio.alphabet import PROTEIN
from gpubio.runtime import devices
from gpubio.search import examples, plan, writing
from gpubio_kernels.gpu.adapters import Adapter
from tests.gpu.emulator import Emulator, machine_of
from tests.gpu.search_data import hmm_of_length, proteome, read_hmms, relative, relatives

STAGES = {"ssv", "msv", "bias", "viterbi", "forward", "forward_rows", "decode", "sample", "align"}
FLOAT_STAGES = STAGES - {"ssv", "msv", "viterbi"}


def text(residues):
    return "".join(PROTEIN.symbols[code] for code in residues)


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    """Profiles of 5 to 2,400 nodes, and a hit or more for each among unrelated proteins."""
    folder, rng = tmp_path_factory.mktemp("search"), np.random.default_rng(0)
    hmms = [hmm_of_length(5), *read_hmms("PF02826.hmm", "RREFam.hmm")[:3], hmm_of_length(2400)]
    arrays = [np.array([], int), *(each[:80] for each in proteome()[:12]), *relatives(rng, hmms[1], 5, 70)]
    arrays += [relative(rng, hmm, 50, 0.9) for hmm in hmms]
    arrays += [np.tile(np.asarray(hmms[2].match_emissions)[11:41].argmax(axis=1), 2)]  # a region that must be sampled
    with (folder / "profiles.hmm").open("wb") as file:
        for hmm in hmms:
            hmm.write(file)
    (folder / "proteins.faa").write_text("".join(f">p{i}\n{text(each)}\n" for i, each in enumerate(arrays)))
    return folder / "profiles.hmm", folder / "proteins.faa"


def report(cli, command, *arguments):
    """The main report, with its alignments and each filter's count, less the lines about the run."""
    outcome = cli(command, *arguments)
    assert outcome.status == 0, outcome.err
    return [line for line in outcome.out.splitlines() if not line.startswith("#")], outcome.err


@pytest.mark.parametrize(
    ("command", "flags", "unused"),
    [
        ("hmmsearch", [], set()),
        ("hmmscan", ["--nobias", "--F1", "0.1"], {"bias"}),
        ("hmmsearch", ["--exact"], {"forward_rows", "decode", "sample", "align"}),
    ],
)
def test_the_report_is_the_cpus(cli, gpu, inputs, command, flags, unused):
    if gpu.specification.api == "opencl":
        unused = unused | ({"forward"} if gpu.specification.exact_floats else FLOAT_STAGES)
    expected, _ = report(cli, command, *inputs, *flags, "--device", "cpu")
    assert not gpu.launches

    found, _ = report(cli, command, *inputs, *flags, "--device", "gpu")

    assert found == expected
    assert sum(line.startswith(">> ") for line in found) >= 6
    assert STAGES & set(gpu.launches) == STAGES - unused


def test_a_device_without_doubles_runs_the_integer_stages(cli, gpu, limit, inputs):
    limit(exact_floats=False, shared_memory=30 << 10)

    assert (
        report(cli, "hmmsearch", *inputs, "--device", "gpu")[0]
        == report(cli, "hmmsearch", *inputs, "--device", "cpu")[0]
    )
    assert STAGES & set(gpu.launches) == STAGES - FLOAT_STAGES


def test_the_cpu_and_the_gpu_together_give_the_same_report(cli, gpu, inputs, monkeypatch):
    expected, _ = report(cli, "hmmsearch", *inputs, "--device", "cpu")
    monkeypatch.setattr(plan, "FEWEST_CELLS", 1000)
    monkeypatch.setattr("gpubio.runtime.sharing.START_SECONDS", 0)

    assert report(cli, "hmmsearch", *inputs, "--threads", 3)[0] == expected
    assert gpu.launches


@pytest.mark.parametrize(("kind", "larger"), [({}, True), ({"shares_memory": True}, False), ({"is_gpu": False}, False)])
def test_beside_a_card_a_long_search_has_larger_tasks_and_the_same_report(cli, inputs, monkeypatch, kind, larger):
    def counted(*arguments):
        made = plan.plan_search(*arguments)
        sizes.append(len(made.chunks))
        return made

    sizes, adapter = [], Adapter("cuda", 0, "emulator", 1 << 30)._replace(**kind)
    for name, value in (("FEWEST_CELLS", 1000), ("USUAL_CELLS", 100_000), ("_USUAL_SECONDS", 0.001)):
        monkeypatch.setattr(plan, name, value)
    monkeypatch.setattr(writing, "plan_search", counted)
    monkeypatch.setattr(Emulator, "proven_for", lambda device, _: device)
    expected, _ = report(cli, "hmmsearch", *inputs, "--threads", 1, "--device", "cpu")
    with devices.using(machine := devices.Machine([adapter], open_device=lambda _: Emulator())):
        assert report(cli, "hmmsearch", *inputs, "--threads", 1)[0] == expected

    assert (sizes[1] < sizes[0] / 4 and machine.is_open) if larger else sizes[1] == sizes[0]


def test_a_gpu_that_is_too_small_hands_the_search_to_the_cpu(cli, inputs):
    with devices.using(machine_of(Emulator(memory=100_000))):
        found, messages = report(cli, "hmmsearch", *inputs, "--device", "gpu")

    assert found == report(cli, "hmmsearch", *inputs, "--device", "cpu")[0]
    assert "warning: emulator ran out of memory" in messages


def test_the_python_api_uses_the_gpu(gpu):
    hmm = next(examples.profiles())
    sequences = {"piece": str(hmm.consensus)[20:90]}

    domains = gpubio.hmmsearch(hmm, sequences, device="gpu").domains.compute()

    assert len(domains) == 1
    assert domains.equals(gpubio.hmmsearch(hmm, sequences, device="cpu").domains.compute())
    assert gpu.launches["align"] == gpu.specification.exact_floats
