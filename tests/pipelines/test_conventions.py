"""The ways in which real pipelines call HMMER and ClustalW, and the parsers that they read the results with."""

import io
import os
import re
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from Bio import AlignIO, SearchIO

import gpubio
from gpubio.cli import STAND_INS, run

SEARCHES = {"hmmsearch": "p.hmm", "hmmscan": "p.hmm", "phmmer": "q.faa", "jackhmmer": "q.faa"}


def rows(table):
    return [line for line in table.splitlines() if not line.startswith("#")]


@pytest.fixture
def table(call, cli):
    found = rows(cli("hmmsearch", "-o", os.devnull, "--domtblout", "-", "p.hmm", "s.faa").out)
    assert len(found) > 5
    return found


@pytest.mark.parametrize("program", [name for name in STAND_INS if "hmm" in name])
def test_help_has_the_version_line_that_pipelines_parse(call, program):
    done = call(program, "-h")
    assert (done.returncode, done.stderr) == (0, "")
    assert re.match(r"# HMMER 3\.\d", line := done.stdout.splitlines()[1]) and "gpubio" in done.stdout
    assert float(line.split()[2]) >= 3.1  # as BUSCO reads it


def test_a_file_that_the_caller_holds_open_gets_the_result(call, table):
    with tempfile.NamedTemporaryFile("r", dir=".") as held:
        done = call("hmmsearch", "--cpu", "1", "-o", os.devnull, "--domtblout", held.name, "p.hmm", "s.faa")
        assert (done.returncode, done.stdout, done.stderr) == (0, "", "") and rows(held.read()) == table


def test_a_fifo_gets_the_result(call, table):
    os.mkfifo("fifo")
    with ThreadPoolExecutor() as pool:
        read = pool.submit(subprocess.check_output, ["cat", "fifo"], text=True, timeout=300)
        assert call("hmmsearch", "--domtblout", "fifo", "p.hmm", "s.faa").returncode == 0
        assert rows(read.result()) == table


def test_standard_streams_by_name_and_abbreviated_flags(call, table):
    done = call("sh", "-c", "hmmsearch --tformat fasta --noal -o /dev/null --domtbl /dev/stdout p.hmm - < s.faa")
    assert (done.returncode, done.stderr) == (0, "") and rows(done.stdout) == table


def searched(cli, program):
    """The E-value of each pair of query and target. Also writes the report and the tables."""
    Path("q.faa").write_text(">" + Path("s.faa").read_text().split(">")[1])
    outputs = ["-o", "report", "--tblout", "hits", "--domtblout", "domains"]
    assert cli(program, *outputs, SEARCHES[program], "s.faa") == (0, "", "")
    found = {(row[2], row[0]): float(row[4]) for row in map(str.split, rows(Path("hits").read_text()))}
    assert len(found) > 3
    return found


@pytest.mark.parametrize("program", ["hmmsearch", "hmmscan", "phmmer"])
def test_biopython_reads_the_report_and_the_tables(call, cli, program):
    expected, domains = searched(cli, program), []
    for name, form in (("report", "hmmer3-text"), ("domains", f"{program}3-domtab"), ("hits", "hmmer3-tab")):
        hits = [hit for query in SearchIO.parse(name, form) for hit in query]
        assert {(hit.query_id, hit.id): hit.evalue for hit in hits} == expected
        domains.append(
            [(each.env_start, each.env_end, each.bitscore) for hit in hits for each in hit if name != "hits"]
        )
    assert domains[0] == domains[1] != []


@pytest.fixture
def perl(peer, call):
    def run_script(module, script):
        if call(peer("perl"), f"-M{module}", "-e", "1").returncode:
            peer(module)  # which skips, or fails in CI
        done = call("perl", f"-M{module}", "-e", script)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run_script


@pytest.mark.parametrize("program", ["hmmsearch", "hmmscan", "phmmer"])
def test_bioperl_reads_the_report(perl, cli, program):
    expected = searched(cli, program)
    script = """use Bio::SearchIO;
        my $in = Bio::SearchIO->new(-format => "hmmer", -file => "report");
        while (my $query = $in->next_result) { while (my $hit = $query->next_hit) {
            print join(" ", $query->query_name, $hit->name, $hit->significance, $hit->num_hsps), "\n" } }"""
    found = [line.split() for line in perl("Bio::SearchIO::hmmer3", script).splitlines()]
    assert {(query, hit): float(evalue) for query, hit, evalue, _ in found} == expected
    assert sum(int(row[3]) for row in found) == len(rows(Path("domains").read_text()))


def test_bioperl_finds_clustalws_version_and_aligns_with_it(perl, call):
    script = """use Bio::AlignIO;
        my $clustalw = Bio::Tools::Run::Alignment::Clustalw->new(-quiet => 1);
        print $clustalw->executable, "\n", $clustalw->version, "\n";
        my $out = Bio::AlignIO->new(-format => "fasta", -fh => \\*STDOUT, -displayname_flat => 1);
        $out->write_aln($clustalw->align("s.faa"))"""
    program, version, aligned = perl("Bio::Tools::Run::Alignment::Clustalw", script).split("\n", 2)
    assert "/shims" in program and version.startswith("2.")
    done = call("clustalw2", "-INFILE=s.faa", "-OUTFILE=s.aln")
    assert (done.returncode, done.stderr) == (0, "")
    expected = {record.id: str(record.seq) for record in AlignIO.read("s.aln", "clustal")}
    assert {x.id: str(x.seq).replace(".", "-") for x in AlignIO.read(io.StringIO(aligned), "fasta")} == expected
    assert len(expected) == len(gpubio.read_sequences("s.faa"))


@pytest.mark.parametrize(
    ("command", "start"),
    [
        ("hmmalign - -", "\nERROR: Either <hmmfile> or <seqfile>"),
        ("hmmbuild - s.faa", "hmmbuild cannot write"),
        ("hmmfetch -f - -", "Either <hmmfile> or <keyfile>"),
        ("hmmfetch --index -", "Can't use - with --index"),
        ("phmmer - -", "Either <seqfile> or <seqdb>"),
        ("phmmer s.faa -", "phmmer cannot search"),
        ("jackhmmer s.faa -", "jackhmmer cannot read <seqdb> from"),
    ],
)
def test_a_shim_refuses_the_streams_that_hmmer_does(call, capfd, command, start):
    assert run(command.split(), as_shim=True) == 1 and capfd.readouterr().err.startswith(start)
