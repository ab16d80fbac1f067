"""Searches that go straight to files: pages, many databases, resuming, and what is left uncomputed."""

import gzip
import re
import tracemalloc

import cloudpickle
import dask
import distributed
import pandas as pd
import pytest

import gpubio
from gpubio.runtime import threads
from gpubio.search import pages, plan, tasks, writing
from gpubio.search.outputs import FORMATS
from gpubio_kernels.search import devices
from tests.search import samples

MODES = ["hmmsearch", "hmmscan"]


def undated(text):
    return re.sub(r"(?m)^# (Date|Option settings|command line):.*\n", "", text)


@pytest.fixture
def many_chunks(monkeypatch):
    for name, value in {"FEWEST_CELLS": 1e5, "FEWEST_NODES": 300}.items():
        monkeypatch.setattr(plan, name, value)
    monkeypatch.setattr(plan, "TASKS_PER_THREAD", 4)


@pytest.fixture
def filtered(monkeypatch):
    """How many pairs each call of the filters got."""
    calls, real = [], devices.filter_pairs

    def counting(device, profiles, sequences, settings):
        calls.append(len(profiles) * len(sequences))
        return real(device, profiles, sequences, settings)

    monkeypatch.setattr(devices, "filter_pairs", counting)
    return calls


@pytest.mark.parametrize("mode", MODES)
def test_outputs_do_not_depend_on_pages_or_spilled_chunks(monkeypatch, tmp_path, profile_file, mode, request):
    texts = list(samples.targets().values())[-75:]
    twins = {f"{'long' * (at == 5)}name{at * 7 % 50}": text for at, text in enumerate(texts[:10] * 2)}
    inputs = profile_file, {f"s{at} about {at}": text for at, text in enumerate(texts)} | twins
    whole = getattr(gpubio, mode)(*inputs, alignments=True, incE=1e-12).compute()
    formats = [format for format in FORMATS if format != "stockholm"]
    expected = {format: undated(whole.text(format)) for format in formats + ["stockholm"] * (mode == "hmmsearch")}
    request.getfixturevalue("many_chunks")
    monkeypatch.setattr(pages, "PAGE_BYTES", 6000 if mode == "hmmsearch" else 30_000)
    monkeypatch.setattr(pages, "STRETCH_BYTES", 500)
    monkeypatch.setattr(writing, "MOST_SPILLED_CHUNKS", 5)
    parts, real = [], writing.added_up
    monkeypatch.setattr(writing, "added_up", lambda each: parts.append(each) or real(each))

    search = getattr(gpubio, mode)(*inputs, alignments=True, incE=1e-12)
    search.write(**{format: tmp_path / f"{format}.gz" for format in formats})
    search.write(
        domains=tmp_path / "domains.parquet", stockholm=tmp_path / "stockholm.gz" if mode == "hmmsearch" else None
    )

    for format, text in expected.items():
        assert undated(gzip.decompress((tmp_path / f"{format}.gz").read_bytes()).decode()) == text, format
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "domains.parquet"), whole.domains)
    assert bool(parts) == (mode == "hmmsearch")
    assert not list(tmp_path.glob(".*"))


@pytest.mark.parametrize("mode", MODES)
def test_each_of_many_files_gets_the_outputs_of_its_own_search(
    cli, tmp_path, profile_file, mode, many_chunks, monkeypatch
):
    monkeypatch.setattr(writing, "_MOST_OPEN_FILES", 4)
    items = list(samples.targets().items())[-60:]
    shares = {"a.1": items[:40], "none": [], "b": items[25:] + items[:3]}
    paths = [samples.write_fasta(tmp_path / f"{name}.faa", dict(part)) for name, part in shares.items()]
    flags = ["-o", tmp_path / "{}.report", "--domtblout", tmp_path / "{}.domtblout", "--hits", tmp_path / "all.csv"]

    assert cli(mode, *flags, profile_file, *paths).status == 0

    alone = [getattr(gpubio, mode)(profile_file, path, alignments=True).compute() for path in paths]
    for name, results in zip(shares, alone, strict=True):
        for format in ("report", "domtblout"):
            assert undated((tmp_path / f"{name}.{format}").read_text()) == undated(results.text(format))
    expected = pd.concat([each.hits.assign(source=str(path)) for each, path in zip(alone, paths, strict=True)])
    found = getattr(gpubio, mode)(profile_file, paths, separately=True).hits.compute()
    pd.testing.assert_frame_equal(found, expected[found.columns].reset_index(drop=True))
    assert pd.read_csv(tmp_path / "all.csv").source.tolist() == found.source.tolist()


def test_files_whose_outputs_would_have_one_name_are_refused(cli, tmp_path, profile_file):
    paths = [samples.write_fasta(tmp_path / name, {"a": "MKVLW"}) for name in ("x.faa", "x.fa")]
    outcome = cli("hmmsearch", "--tblout", tmp_path / "{}.txt", profile_file, *paths)
    assert outcome.status == 2 and "x.txt: writing here would overwrite another output" in outcome.err


def test_identical_sequences_are_searched_once(tmp_path, filtered):
    proteins = dict(list(samples.targets().items())[-30:])
    paths = [samples.write_fasta(tmp_path / f"{name}.faa", proteins) for name in "abc"]

    gpubio.hmmsearch(samples.REAL, paths, separately=True).write(tblout=tmp_path / "{}.txt")

    assert sum(filtered) == len(samples.REAL) * len(set(proteins.values()))
    assert len({(tmp_path / f"{name}.txt").read_text().partition("# Program")[0] for name in "abc"}) == 1


@pytest.mark.parametrize(
    ("outputs", "kept"),
    [
        ({"tblout": "t"}, (False, False, False)),
        ({"pfamtblout": "p"}, (False, False, True)),
        ({"report": "r", "style": gpubio.ReportStyle(alignments=False)}, (False, True, True)),
        ({"report": "r"}, (True, True, True)),
    ],
)
def test_only_what_is_printed_is_kept(tmp_path, monkeypatch, outputs, kept):
    monkeypatch.chdir(tmp_path)
    found, real = [], tasks.define_domains
    monkeypatch.setattr(tasks, "define_domains", lambda *given: found.append(real(*given)) or found[-1])

    gpubio.hmmscan(samples.REAL[0], {"hit": samples.REAL[0].consensus, "other": "MKVLW"}).write(**outputs)

    (chunk,) = found
    assert (len(chunk.alignments) > 0, len(chunk.counted) > 0, len(chunk.positions) == 2) == kept


def test_the_domains_of_long_sequences_are_shared_out_and_give_the_same_report(tmp_path, monkeypatch):
    pieces = samples.relatives(0, samples.REAL[0], 48, 0.3)
    search = {f"s{at}": "".join(pieces[at : at + 12 + at % 5]) for at in range(0, 36, 3)}
    gpubio.hmmsearch(samples.REAL, search).write(report=tmp_path / "whole")
    found, real = [], tasks.define_domains
    monkeypatch.setattr(tasks, "define_domains", lambda *given: found.append(real(*given)) or found[-1])
    monkeypatch.setattr(tasks, "_LEAST_SHARE", 1000)
    monkeypatch.setattr(plan, "FEWEST_CELLS", 1e6)
    monkeypatch.setattr(plan, "_cut", lambda nodes, *_: ([range(len(nodes))], [range(1)], 1e12))

    gpubio.hmmsearch(samples.REAL, search).write(report=tmp_path / "shared")

    assert sum(len(chunk.hits) > 0 for chunk in found) == plan.SHARES
    assert undated((tmp_path / "shared").read_text()) == undated((tmp_path / "whole").read_text())


def test_chunks_are_not_resumed_by_a_search_that_is_cut_otherwise_or_may_have_other_data(profile_file, sequence_file):
    def identity(sequences, device):
        return gpubio.hmmsearch(profile_file, sequences, device=device)._job.identity

    assert identity(sequence_file, "cpu") == identity(sequence_file, "auto") != identity(sequence_file, "gpu")
    foreign = dask.delayed(dict, pure=True)(a="MKV")
    assert identity(foreign, "cpu") != identity(foreign, "cpu")


@pytest.mark.parametrize("cut_otherwise", [False, True])  # as by another version
def test_a_search_that_was_stopped_resumes_on_other_hardware(
    cli, tmp_path, profile_file, sequence_file, many_chunks, filtered, monkeypatch, cut_otherwise
):
    monkeypatch.setattr(plan, "TASKS_PER_THREAD", 16)
    command = ["hmmsearch", "-o", tmp_path / "report", profile_file, sequence_file]
    assert cli(*command, "--threads", 1).status == 0
    expected, everything = (tmp_path / "report").read_text(), len(filtered)
    (tmp_path / "report").unlink()
    filtered.clear()

    def stop_near_the_end(*given, real=tasks.filter_chunk):
        if len(filtered) >= 0.8 * everything:
            raise KeyboardInterrupt
        return real(*given)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tasks, "filter_chunk", stop_near_the_end)
        assert cli(*command, "--threads", 1).status == 130
    assert [path.name for path in tmp_path.iterdir()] == [".report.resume"]
    filtered.clear()
    monkeypatch.setattr(plan, "TASKS_PER_THREAD", 64 if cut_otherwise else 16)
    monkeypatch.setattr(plan, "has_card", lambda: True)

    assert cli(*command, "--threads", 3).status == 0

    assert len(filtered) > everything if cut_otherwise else 0 < len(filtered) < everything / 2
    assert (tmp_path / "report").read_text() == expected
    assert [path.name for path in tmp_path.iterdir()] == ["report"]


def test_a_cluster_writes_the_same_and_gets_no_data_with_the_graph(tmp_path, profile_file, sequence_file, many_chunks):
    expected = gpubio.hmmsearch(profile_file, sequence_file, alignments=True).compute()
    settings = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None, "n_workers": 1}
    with distributed.Client(processes=False, threads_per_worker=1, **settings) as client:
        search = gpubio.hmmsearch(profile_file, sequence_file)
        with client._refcount_lock:  # as when it submits
            assert len(cloudpickle.dumps(search.__dask_graph__())) < profile_file.stat().st_size / 10
        search.write(report=tmp_path / "report")
        search.compute().write(hits=tmp_path / "hits.tsv")
    assert (tmp_path / "report").read_text() == expected.text("report")
    assert (tmp_path / "hits.tsv").read_text() == expected.text("hits")


def test_writing_holds_pages_and_not_all_hits(tmp_path, monkeypatch):
    monkeypatch.setattr(pages, "PAGE_BYTES", 1 << 20)
    monkeypatch.setattr(
        plan, "_cut", lambda nodes, *_: ([range(at, at + 1) for at in range(len(nodes))], [range(1)], 1e9)
    )
    hmm, peaks = samples.built_profile(33), []
    proteins = gpubio.read_sequences({f"copy{at}": hmm.consensus for at in range(2000)})
    for count in (2, 2, 20):  # the first run loads what is needed
        with threads.using(1):
            search = gpubio.hmmsearch([hmm] * count, proteins)
            if peaks:
                tracemalloc.start()
            search.write(report=tmp_path / "report")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert (tmp_path / "report").read_text().count("\n>> copy") == 2000 * count
    assert peaks[2] < 1.5 * peaks[1]
