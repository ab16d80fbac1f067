"""hmmsearch and hmmscan on the command line, with good input and bad."""

import gzip
import os
import pty
import re
import subprocess
import sys

import pandas as pd
import pytest
from pyhmmer import plan7

import gpubio
from gpubio import limits
from gpubio.cli import run
from gpubio.io.profiles.hmmfile import binary
from gpubio.search import examples
from tests.search import samples

GPUBIO = [sys.executable, "-m", "gpubio"]
WHOLE = samples.REAL[0].consensus.upper()


def rows(text):
    return [line for line in text.splitlines() if not line.startswith("#")]


@pytest.fixture
def table(cli, profile_file, tmp_path):
    """The outcome of searching FASTA text, with the domain table as its output."""

    def search(text, *flags):
        (tmp_path / "in.faa").write_text(text)
        return cli("hmmsearch", "-q", "--domtblout", "-", *flags, profile_file, tmp_path / "in.faa")

    return search


def test_the_demo_shows_real_hits(cli):
    outcome = cli("demo")
    best = plan7.Pipeline(samples.AMINO).search_hmm(samples.REAL[0], samples.block(samples.PROTEOME.values()))[0]
    assert outcome.status == 0
    assert f"2-Hacid_dh_C {list(samples.PROTEOME)[int(best.name)]} {best.evalue:.2g}" in " ".join(outcome.out.split())


def test_compressed_standard_input(cli, profile_file, sequence_file):
    expected = rows(cli("hmmsearch", "--tblout", "-", profile_file, sequence_file).out)
    for inputs, piped in (((profile_file, "-"), sequence_file), (("-", sequence_file), profile_file)):
        command = [*GPUBIO, "hmmsearch", "-q", "--cpu", "1", "--tblout", "-", *inputs]
        done = subprocess.run(command, input=gzip.compress(piped.read_bytes()), capture_output=True, check=True)
        assert (rows(done.stdout.decode()), done.stderr) == (expected, b"")
    assert len(expected) > 50


def test_a_terminal_gets_a_progress_bar_and_a_closed_pipe_costs_no_file(profile_file, tmp_path):
    ours, theirs = pty.openpty()
    command = [*GPUBIO, "hmmsearch", "--tblout", tmp_path / "hits", profile_file, examples.PROTEOME]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=theirs, env=os.environ | {"TQDM_NCOLS": "60", "TQDM_NROWS": "9"}
    ) as process:
        process.stdout.close()
    shown = os.read(ours, 65536)
    assert b"hmmsearch   0%" in shown and b"Traceback" not in shown
    assert (tmp_path / "hits").read_text().endswith("# [ok]\n")
    assert [path.name for path in tmp_path.iterdir()] == ["hits"]


@pytest.mark.parametrize("suffix", [".tsv", ".csv.gz", ".parquet"])
def test_real_tables(cli, profile_file, sequence_file, tmp_path, suffix):
    paths = {name: tmp_path / f"{name}{suffix}" for name in ("hits", "domains")}
    assert (
        cli("hmmscan", "--hits", paths["hits"], "--domains", paths["domains"], profile_file, sequence_file).status == 0
    )
    expected = gpubio.hmmscan(profile_file, sequence_file).compute()
    for name, path in paths.items():
        text_options = {"sep": "\t" if suffix == ".tsv" else ",", "keep_default_na": False}
        read = pd.read_parquet(path) if suffix == ".parquet" else pd.read_csv(path, **text_options)
        pd.testing.assert_frame_equal(read, getattr(expected, name), check_dtype=False, atol=0)


def test_gaps_are_dropped_with_one_warning(table):
    clean = table(f">a\n{WHOLE}\n>b\n{WHOLE[9:]}\n")
    gapped = table(f">a\n{WHOLE[:30]}\n--{WHOLE[30:]}\n>b\n..{WHOLE[9:]}~\n")
    assert rows(gapped.out) == rows(clean.out) != []
    assert gapped.err.count("\n") == 1
    assert 'gap characters were dropped from "a" (line 3) and 1 more' in gapped.err


@pytest.mark.parametrize("flags", [(), ("--max",), ("--exact",), ("--max", "--exact")])
def test_stops_and_empty_records_cost_nothing(table, tmp_path, flags):
    outcome = table(f">empty\n>stop\n{WHOLE[:90]}*{WHOLE[90:]}*\n>stops\n***\n>last", "-A", tmp_path / "a.sto", *flags)
    assert (outcome.status, outcome.err) == (0, "")
    assert {row.split()[0] for row in rows(outcome.out)} == {"stop"}
    assert "*" in (tmp_path / "a.sto").read_text().split("\nstop/")[1].splitlines()[0]


@pytest.mark.parametrize("program", ["hmmsearch", "hmmscan"])
def test_an_empty_file_gives_whole_outputs_with_no_rows(cli, profile_file, tmp_path, program):
    (tmp_path / "empty.faa").touch()
    outcome = cli(
        program, "--domtblout", tmp_path / "d", "--hits", tmp_path / "h", profile_file, tmp_path / "empty.faa"
    )
    assert outcome.status == 0 and outcome.out.endswith("[ok]\n") and "there are no sequences" in outcome.err
    assert rows((tmp_path / "d").read_text()) == [] and pd.read_csv(tmp_path / "h", sep="\t").empty


def test_a_target_past_the_limit_is_an_error_that_names_it(table):
    outcome = table(f">protein\n{WHOLE}\n>chromosome\n{WHOLE}{'AGSL' * (limits.SEARCH_TARGET.most // 4)}\n")
    assert (outcome.status, outcome.out) == (1, "")
    assert 'in.faa: "chromosome", of 1,000,178 residues, is over the limit of 1,000,000' in outcome.err


def test_profile_files_may_mix_format_versions(cli, sequence_file, tmp_path):
    texts = [
        (examples.DATA / "hmms" / name).read_bytes()
        for name in ("txt/KR.hmm", "txt2/Thioesterase.hmm2", "txt/LuxC.hmm")
    ]
    expected = []
    for text in [*texts, b"\n# a comment\n".join(texts)]:
        (tmp_path / "in.hmm").write_bytes(text)
        expected.append(rows(cli("hmmsearch", "--tblout", "-", tmp_path / "in.hmm", sequence_file).out))
    assert all(expected) and expected[3] == expected[0] + expected[1] + expected[2]


def _damage(old, new):
    return lambda text: text.replace(old, new, 1)


BAD_INPUT = {
    "truncated gzip": (None, lambda text: gzip.compress(text)[:-500], [], "in.faa: the file is truncated"),
    "truncated profile gzip": (lambda text: gzip.compress(text)[:-9], None, [], "in.hmm: the file is truncated"),
    "truncated profile": (lambda text: text[:-3000], None, [], 'has no closing "//"'),
    "no profiles": (lambda _: b"", None, [], "in.hmm: there are no profiles"),
    "no cutoffs": (None, None, ["--cut_ga"], 'profile "Thioesterase" has no GA cutoffs'),
    "no statistics": (
        lambda text: text.replace(b"STATS", b"COM  "),
        None,
        [],
        'line 1: profile "2-Hacid_dh_C" has no STATS',
    ),
    "no length": (_damage(b"LENG ", b"COM  "), None, [], "in.hmm, line 1: this profile has no LENG line"),
    "missing node": (_damage(b"\n      7 ", b"\n      8 "), None, [], 'line 1: profile "2-Hacid_dh_C" cannot be read'),
    "not a number": (lambda text: re.sub(rb"\n      7 +\S+", b"\n      7 nan", text), None, [], "is not a number"),
    "truncated pressed file": (lambda _: binary(samples.REAL[3])[:-5], None, [], "in.hmm: profile 1 is truncated"),
    "two alphabets": (
        _damage(b"ALPH  amino", b"ALPH  DNA"),
        None,
        [],
        "is for protein, but those before it are for DNA",
    ),
    "DNA": (None, lambda _: b">gene\n" + b"ATGGCGTTAN" * 30, [], "in.faa: the sequences are DNA or RNA"),
    "protein": (lambda _: (examples.DATA / "hmms/txt/RF00001.hmm").read_bytes(), None, [], "which is not a nucleotide"),
    "stray letter": (None, lambda _: b">a\nMKV\n>b\nMK\nV%L\n", [], "in.faa, line 5: \"b\" has '%'"),
    "no name": (None, lambda _: b">a\nMKV\n>\nMKV\n", [], "in.faa, line 3: this record has no name"),
    "FASTQ": (None, lambda _: b"\n@read\nACGT\n+\nIIII\n", [], "in.faa, line 2: expected a FASTA header"),
}


@pytest.mark.parametrize("case", BAD_INPUT)
def test_bad_input_is_named_and_leaves_older_output_alone(cli, profile_file, sequence_file, tmp_path, case):
    *changes, flags, message = BAD_INPUT[case]
    inputs = [tmp_path / "in.hmm", tmp_path / "in.faa"]
    for path, original, change in zip(inputs, (profile_file, sequence_file), changes, strict=True):
        path.write_bytes((change or bytes)(original.read_bytes()))
    (tmp_path / "old").write_text("kept")

    outcome = cli("hmmsearch", "-q", *flags, "--tblout", tmp_path / "old", "--domtblout", tmp_path / "new", *inputs)

    assert (outcome.status, outcome.out) == (1, "")
    assert outcome.err.startswith("gpubio: error: ") and message in outcome.err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.faa", "in.hmm", "old"]
    assert (tmp_path / "old").read_text() == "kept"


def test_flags_may_be_shortened_as_in_hmmer(cli, table, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = f">a\n{WHOLE[:30]}\n>b\n{WHOLE}\n"
    short = table(text, "--tbl", "--dom", "--incdomT=5", "--nob", "--s", "7", "--tf", "FASTA", "--domT", "100")
    assert rows(short.out) == rows(table(text, "--domT", "100").out) != rows(table(text).out)
    assert len(rows((tmp_path / "--dom").read_text())) >= 2
    assert "--dom could mean any of --domtblout, --domE, --domT, --domZ" in table(text, "--dom", "1").err
    assert table(text, "--tformat", "sam").status == table(text, "--exa").status == 2


@pytest.mark.parametrize("program", ["hmmsearch", "hmmscan", "hmmpress"])
def test_the_help_starts_with_the_version_that_pipelines_parse(cli, program):
    first, second = cli(program, "-h").out.splitlines()[:2]
    assert first.startswith(f"# {program} :: ") and second.startswith(f"# HMMER 3.4 (gpubio {gpubio.__version__})")


@pytest.mark.parametrize("flags", ["--domains d.gff3", "--hits h.h5ad", "--tblout t.parquet", "--hits - --domains -"])
def test_an_output_that_cannot_be_what_its_name_says_is_refused(
    cli, profile_file, sequence_file, tmp_path, monkeypatch, flags
):
    monkeypatch.chdir(tmp_path)
    outcome = cli("hmmsearch", *flags.split(), profile_file, sequence_file)
    assert (outcome.status, outcome.out, list(tmp_path.iterdir())) == (2, "", [])


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("hmmscan - gapped.faa", "hmmscan cannot read"),
        ("hmmsearch - -", "Either <hmmfile> or <seqdb>"),
        ("hmmsearch {} -", "hmmsearch cannot search standard input"),
        ("hmmsearch {} gapped.faa", 'gpubio: error: gapped.faa, line 3: "a" has a gap'),
        ("hmmsearch --tformat afa {} gapped.faa", ""),
        ("hmmsearch {} dotted.faa", ""),
    ],
)
def test_a_shim_refuses_what_hmmer_does(capfd, profile_file, tmp_path, monkeypatch, arguments, said):
    monkeypatch.chdir(tmp_path)
    for name, gap in (("gapped", "-"), ("dotted", "_")):
        samples.write_fasta(tmp_path / f"{name}.faa", {"a": f"{WHOLE[:50]}\n{gap}{WHOLE[50:]}"})
    status = run(arguments.format(profile_file).split(), as_shim=True)
    out, err = capfd.readouterr()
    assert (status, err[: len(said) or None], ">> a" in out) == (bool(said), said, not said)


def test_swapped_arguments(cli, profile_file, sequence_file):
    outcome = cli("hmmsearch", sequence_file, profile_file)
    assert outcome.status == 1 and "the profiles come first, then the sequences" in outcome.err


def test_a_full_disk_names_its_file_and_leaves_no_other(cli, profile_file, sequence_file, tmp_path):
    outcome = cli("hmmsearch", "--tblout", tmp_path / "first", "--domtblout", "/dev/full", profile_file, sequence_file)
    assert outcome.status == 1 and "/dev/full: cannot be written: No space left" in outcome.err
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "flags", ["-E 1 -T 1", "--cut_ga --cut_tc", "--textw 130 --notextw", "-E -1", "--workers a", "-o {}", "-o /"]
)
def test_bad_usage_exits_with_2(cli, profile_file, sequence_file, flags):
    outcome = cli("hmmsearch", *flags.format(sequence_file).split(), profile_file, sequence_file)
    assert (outcome.status, outcome.out) == (2, "") and outcome.err


def test_unusual_but_sound_profiles_and_proteins(cli, tmp_path):
    text = examples.PROFILE_FILES[3].read_bytes().replace(b"CONS  yes", b"CONS  no").replace(b"\n//", b"\n// end")
    (tmp_path / "in.hmm").write_bytes(text.replace(b"NAME  LuxC", b" NAME  Lux\xe9"))
    samples.write_fasta(tmp_path / "hit.faa", {"whole": samples.REAL[3].consensus})
    samples.write_fasta(tmp_path / "silk.faa", {"silk": "GAGAGAGAAAGTGAGAGCGAGAAAAGAGQ"})
    assert cli("ingest", tmp_path / "in.hmm", tmp_path / "in.zarr").status == 0
    assert rows(cli("hmmscan", "--tblout", "-", tmp_path / "in.zarr", tmp_path / "hit.faa").out)[0].startswith("Luxé ")
    assert cli("hmmsearch", tmp_path / "in.hmm", tmp_path / "silk.faa").status == 0


def test_outputs_overwrite_neither_a_pressed_input_nor_an_open_log(cli, profile_file, sequence_file, tmp_path):
    pressed = samples.write_profiles(tmp_path / "only.h3m", samples.REAL, binary=True)
    assert "would overwrite an input" in cli("hmmscan", "-o", pressed, tmp_path / "only", sequence_file).err
    with (tmp_path / "log").open("a") as log:
        print("earlier", file=log, flush=True)
        assert cli("hmmscan", "--tblout", f"/dev/fd/{log.fileno()}", profile_file, sequence_file).status == 0
    assert (tmp_path / "log").read_text().startswith("earlier\n#")


def test_an_impossible_file_name_gets_no_traceback(cli, profile_file):
    outcome = cli("hmmsearch", profile_file, "x" * 300)
    assert outcome.status == 1 and "File name too long" in outcome.err
