"""What a newcomer tries first either works, or says what to do instead."""

from pathlib import Path

import pytest

import gpubio
from gpubio.search.examples import PROFILE_FILES

ROWS = {"a": "ACGTACGTACGTTTGA", "b": "ACGTACGAACGTTTGA", "c": "ACCTACGAACGTTAGA"}
GAPPED = ROWS | {"c": "ACCTAC--ACGTTAGA"}
COUNTS = "1,4,2,8\n", "2,8,4,17\n", "9,1,7,0\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, rows in (("plain.fa", ROWS), ("gapped.fa", GAPPED)):
        Path(name).write_text("".join(f">{label}\n{row}\n" for label, row in rows.items()))
    Path("counts.csv").write_text("gene,w,x,y,z\n" + "".join(f"g{i},{row}" for i, row in enumerate(COUNTS)))


@pytest.mark.parametrize(("name", "kind"), [("plain.fa", "sequences"), ("gapped.fa", "alignment")])
@pytest.mark.parametrize("command", ["dnadist", "tree", "align"])
def test_an_ingested_fasta_file_serves_every_command_that_the_file_does(cli, name, kind, command):
    assert kind in cli("ingest", name, "x.zarr").err.splitlines()[0]

    from_store, from_file = (cli(command, source, "-o", "-") for source in ("x.zarr", name))

    assert (from_store.status, from_store.out) == (0, from_file.out)


def test_sequences_that_lost_their_gaps_are_no_alignment(cli):
    gpubio.read_sequences({"a": "AC-GT", "b": "ACG-T"}, store="x.zarr")

    outcome = cli("dnadist", "x.zarr", "-o", "-")

    assert outcome.status == 1 and "--kind alignment" in outcome.err


def test_a_distance_matrix_is_taken_neither_for_a_table_nor_for_sequences(cli):
    cli("dnadist", "plain.fa", "-o", "d.phy")

    for outcome in (cli("ingest", "d.phy", "d.zarr"), cli("dnadist", "d.phy", "-o", "-")):
        assert outcome.status == 1 and "distance matrix" in outcome.err


@pytest.mark.parametrize(
    "line",
    ["dnadist plain.fa d.parquet", "tree plain.fa t.pdf", "align plain.fa a.zarr", "correlate counts.csv r.xlsx"],
)
def test_a_suffix_that_the_content_would_belie_is_refused(cli, line):
    command, source, output = line.split()

    outcome = cli(command, source, "-o", output)

    assert outcome.status == 2 and f"cannot be written as {Path(output).suffix}" in outcome.err
    assert not Path(output).exists()


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ("flow: annotate\nevalue: 0.1\ncutoffs: ga", "same threshold"),
        ("flow: gene-family\nmodel: f84", "of protein"),
        ("flow: gene-family\nmodel: similarity", "needs distances"),
    ],
)
def test_settings_that_cannot_work_together_are_found_before_a_run(cli, settings, said):
    Path("p.hmm").touch()
    Path("f.yaml").write_text(f"{settings}\nprofiles: p.hmm\nproteomes: plain.fa\n")

    outcome = cli("run", "--check", "f.yaml")

    assert outcome.status and said in outcome.err


def test_a_result_is_not_written_over_its_own_input():
    Path("p.faa").write_text(">p\nMEFLIKQ\n")
    aligned, searched = gpubio.align("plain.fa").compute(), gpubio.hmmsearch(PROFILE_FILES[0], "p.faa").compute()

    with pytest.raises(gpubio.UsageError, match="overwrite an input"):
        aligned.write("plain.fa")
    with pytest.raises(gpubio.UsageError, match="overwrite an input"):
        searched.write("p.faa", "tblout")
