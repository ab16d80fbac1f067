"""Every output against the real hmmsearch and hmmscan, line for line."""

import re
import shutil
import subprocess

import numpy as np
import pytest
from pyhmmer import easel, plan7

from gpubio.search import examples, targets
from tests.search import samples

ABOUT_THE_RUN = re.compile(r"^(# (CPU time|Mc/sec)|#=GF AU).*\n|^# Program:(.|\n)*|\A# hmms(.*\n)*?\n", re.MULTILINE)
FLAGS = [
    "",
    "--exact",
    "-E 1e-8 --domE 1e-6 --incE 1e-20 --incdomE 1e-12 --acc --notextw",
    "-T 25 --domT 15.5 --incT 60 --incdomT 40 --textw 150",
    "-Z 1e6 --domZ 5000 --noali --nonull2",
    "--F1 0.2 --F2 0.05 --F3 0.01 --nobias --seed 11 -T -5",
]


def compare(cli, peer, folder, program, flags, profiles, sequences):
    outputs = ["-o", "--tblout", "--domtblout", "--pfamtblout", *(["-A"] if program == "hmmsearch" else [])]
    files = [argument for flag in outputs for argument in (flag, folder / flag.strip("-"))]

    def written():
        return [ABOUT_THE_RUN.sub("", path.read_text()).splitlines() for path in files[1::2]]

    assert cli(program, *flags.split(), *files, profiles, sequences).status == 0
    ours = written()
    for path in files[1::2]:
        path.unlink()
    if program == "hmmscan":
        profiles = shutil.copy(profiles, folder / "pressed")
        subprocess.run([peer("hmmpress"), profiles], check=True, capture_output=True)
    subprocess.run(
        [peer(program), "--cpu", "0", *flags.replace("--exact", "").split(), *files, profiles, sequences], check=True
    )
    for flag, mine, theirs in zip(outputs, ours, written(), strict=True):
        assert mine == theirs, flag
    assert len(ours[2]) > 5


@pytest.mark.parametrize("program", ["hmmsearch", "hmmscan"])
@pytest.mark.parametrize("flags", FLAGS)
def test_outputs_equal_hmmers(cli, peer, tmp_path, program, flags, profile_file, sequence_file):
    compare(cli, peer, tmp_path, program, flags, profile_file, sequence_file)


@pytest.mark.parametrize("program", ["hmmsearch", "hmmscan"])
@pytest.mark.parametrize("flags", ["--cut_ga", "--cut_tc", "--cut_nc", "--max"])
def test_cutoffs_and_max(cli, peer, tmp_path, program, flags, sequence_file):
    hmms = [hmm.copy() for hmm in samples.REAL[:2]]
    hmms[1].cutoffs.gathering, hmms[1].cutoffs.trusted, hmms[1].cutoffs.noise = (40, 20), (90, 90), (5, 30)
    compare(cli, peer, tmp_path, program, flags, samples.write_profiles(tmp_path / "two.hmm", hmms), sequence_file)


def test_hmmer2_profiles(cli, peer, tmp_path, sequence_file):
    compare(cli, peer, tmp_path, "hmmsearch", "", examples.DATA / "hmms" / "txt2" / "Thioesterase.hmm2", sequence_file)


def test_repeated_names_and_empty_records(cli, peer, tmp_path, profile_file):
    text = samples.REAL[0].consensus
    (tmp_path / "in.faa").write_text(
        f">twin\n{text}\n>empty\n>twin  again \n{text}\n>a\n{text}\n>b\n{text[:90]}X{text[90:]}\n"
    )
    compare(cli, peer, tmp_path, "hmmsearch", "", profile_file, tmp_path / "in.faa")


@pytest.mark.parametrize(("program", "least"), [("hmmsearch", 0), ("hmmsearch", 4000), ("hmmscan", 0)])
def test_identical_sequences_are_all_counted_and_shown(cli, peer, tmp_path, monkeypatch, program, least, profile_file):
    monkeypatch.setattr(targets, "WORTH_A_TALLY", least)
    texts = [*list(samples.targets().values())[:20], *list(samples.targets().values())[-20:]]
    copies = {f"copy{99 - at}": text for at, text in enumerate([*texts, *texts[::2], *map(str.lower, texts[::3])])}
    compare(cli, peer, tmp_path, program, "", profile_file, samples.write_fasta(tmp_path / "in.faa", copies))


@pytest.mark.parametrize(("program", "flags"), [("hmmsearch", ""), ("hmmsearch", "--acc"), ("hmmscan", "--acc")])
def test_accessions_of_sequences(cli, peer, tmp_path, program, flags, profile_file):
    entries = [
        f"ID   NAME{at}_HUMAN   Reviewed;  {len(text)} AA.\n{f'AC   A0A000000{at}.12; Q2;{chr(10)}' * (at % 3 > 0)}"
        f"DE   Protein {at}.\nSQ   SEQUENCE   {len(text)} AA;\n     {text}\n//\n"
        for at, text in enumerate(samples.relatives(0, samples.REAL[0], 9, 0.3))
    ]
    (tmp_path / "in.dat").write_text("".join(entries))
    compare(cli, peer, tmp_path, program, flags, profile_file, tmp_path / "in.dat")
    assert " A0A000000" in (tmp_path / "tblout").read_text()


@pytest.mark.parametrize("alphabet", [easel.Alphabet.dna(), easel.Alphabet.rna()], ids=["DNA", "RNA"])
def test_nucleotide_profiles(cli, peer, tmp_path, alphabet):
    rng = np.random.default_rng(5)
    repeat = samples.random_protein(rng, 70, "ACGT")
    query = easel.TextSequence(name="repeat", sequence=repeat).digitize(alphabet)
    hmm = plan7.Builder(alphabet).build(query, plan7.Background(alphabet))[0]
    copies = [
        "".join(rng.choice(list("ACGUNRY")) if rng.random() < 0.15 else base for base in repeat) for _ in range(12)
    ]
    texts = {f"s{n}": samples.random_protein(rng, 40 * n, "acgt").join(copies[n : n + 3]) for n in range(10)}
    inputs = samples.write_profiles(tmp_path / "in.hmm", [hmm]), samples.write_fasta(tmp_path / "in.fna", texts)
    compare(cli, peer, tmp_path, "hmmsearch", "", *inputs)
