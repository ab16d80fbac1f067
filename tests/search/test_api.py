"""The Python API and its graph."""

import dataclasses
import inspect
import shutil
import subprocess
import sys

import dask
import pandas as pd
import pyhmmer
import pytest
from Bio import AlignIO, SearchIO, SeqIO
from dask.callbacks import Callback

import gpubio
from gpubio.io.files.source import Source
from gpubio.io.profiles import library as profiles
from gpubio.io.sequences import chunks, ingest
from gpubio.search import examples, job, plan
from gpubio.search.options import Options
from tests.search import samples
from tests.search.test_domains import assert_same


@pytest.fixture(scope="module")
def expected(profile_file, sequence_file):
    return {
        mode: getattr(gpubio, mode)(profile_file, sequence_file, alignments=True).compute()
        for mode in ("hmmsearch", "hmmscan")
    }


def heavy_tasks(search, kind):
    return [task.args[0] for key, task in search.__dask_graph__().items() if key[0].startswith(kind)]


def test_hits_are_pyhmmers(expected):
    names = [name.split()[0] for name in samples.targets()]
    theirs = [
        (
            hits.query.name,
            names[int(hit.name)],
            hit.score,
            pytest.approx(hit.evalue, rel=1e-12),
            len(hit.domains.reported),
        )
        for hits in pyhmmer.hmmsearch(samples.REAL, samples.block(samples.targets().values()), cpus=1)
        for hit in hits.reported
    ]
    ours = expected["hmmsearch"].hits[["profile", "sequence", "score", "evalue", "reported_domains"]]
    assert list(ours.itertuples(index=False, name=None)) == theirs


def test_nothing_runs_before_compute(profile_file, sequence_file, expected):
    ran = []
    with Callback(pretask=lambda key, *_: ran.append(key)):
        search = gpubio.hmmsearch(profile_file, sequence_file, alignments=True)
        hits, domains = search.hits, search.domains
        assert "not computed" in repr(search) and "evalue" in repr(hits)
        assert not ran
        frames = dask.compute(hits, domains)
    assert len(ran) == len(set(ran)) > 3
    for table, frame, name in zip((hits, domains), frames, ("hits", "domains"), strict=True):
        assert table.columns == tuple(frame.columns)
        pd.testing.assert_frame_equal(frame, getattr(expected["hmmsearch"], name))


@pytest.mark.parametrize("mode", ["hmmsearch", "hmmscan"])
@pytest.mark.parametrize(("chunk", "window", "threads"), [(700, 1 << 30, 1), (5000, 20_000, 3), (1 << 20, 1 << 30, 8)])
def test_results_do_not_depend_on_chunks_or_threads(
    monkeypatch, tmp_path, profile_file, sequence_file, expected, mode, chunk, window, threads
):
    monkeypatch.setattr(chunks, "CHUNK_COST", chunk)
    for module in (ingest, profiles):
        monkeypatch.setattr(module, "WINDOW_BYTES", window)
    for name, value in {"FEWEST_CELLS": 1e5, "FEWEST_NODES": 50, "MOST_SHARED_RESIDUES": 0, "FAN_IN": 3}.items():
        monkeypatch.setattr(plan, name, value)
    with dask.config.set(num_workers=threads):
        search = getattr(gpubio, mode)(profile_file, sequence_file, alignments=True)
        found = search.compute()
    assert len(heavy_tasks(search, "filter")) >= 6 * threads
    assert_same(found, expected[mode])
    found.write(tmp_path / "ours", "report")
    expected[mode].write(tmp_path / "expected", "report")
    assert (tmp_path / "ours").read_text() == (tmp_path / "expected").read_text()


def test_both_shapes_of_job_are_cut_for_every_core():
    with dask.config.set(num_workers=4):
        one_profile = gpubio.hmmsearch(samples.REAL[3], dict(enumerate([*samples.PROTEOME.values()] * 8)))
        one_sequence = gpubio.hmmscan(samples.REAL * 16, {"only": "MKVLAAGIVGLLLAQW"})
    assert len(heavy_tasks(one_profile, "filter")) >= 4
    assert len(heavy_tasks(one_sequence, "prepare")) >= 4


def test_records_stores_and_pressed_files_are_inputs_too(tmp_path, profile_file, sequence_file, expected):
    pyhmmer.hmmpress(samples.REAL, tmp_path / "pressed.hmm")
    gpubio.read_profiles(profile_file, store=tmp_path / "p.zarr")
    gpubio.read_sequences(sequence_file, store=tmp_path / "s.zarr")
    for inputs in [
        (samples.REAL, SeqIO.parse(sequence_file, "fasta")),
        (tmp_path / "p.zarr", tmp_path / "s.zarr"),
        (tmp_path / "pressed.hmm", samples.targets()),
        (tmp_path / "pressed.hmm.h3m", pd.Series(samples.targets())),
    ]:
        assert_same(gpubio.hmmsearch(*inputs, alignments=True).compute(), expected["hmmsearch"])


@pytest.mark.parametrize("mode", ["hmmsearch", "hmmscan"])
@pytest.mark.parametrize(
    ("ours", "theirs"), [("report", "hmmer3-text"), ("tblout", "hmmer3-tab"), ("domtblout", "{}3-domtab")]
)
def test_biopython_parses_the_outputs(tmp_path, expected, mode, ours, theirs):
    expected[mode].write(tmp_path / "out", ours)
    queries = list(SearchIO.parse(tmp_path / "out", theirs.format(mode)))
    parsed = {(query.id, hit.id): hit.bitscore for query in queries for hit in query}
    sides = ["profile", "sequence"] if mode == "hmmsearch" else ["sequence", "profile"]
    assert parsed == pytest.approx(expected[mode].hits.set_index(sides).score.to_dict(), abs=0.051)
    if ours == "report":
        aligned = [str((hsp.hit if mode == "hmmsearch" else hsp.query).seq) for query in queries for hsp in query.hsps]
        assert (queries[0].program, aligned) == (mode, expected[mode].domains.aligned_sequence.tolist())


def test_biopython_parses_the_alignments(tmp_path, expected):
    expected["hmmsearch"].write(tmp_path / "out", "stockholm")
    rows = [str(row.seq) for alignment in AlignIO.parse(tmp_path / "out", "stockholm") for row in alignment]
    included = expected["hmmsearch"].domains.query("included").aligned_sequence
    assert [row.replace("-", "") for row in rows] == included.str.replace("-", "").tolist()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"E": 0}, "E must be a number above 0"),
        ({"E": 1, "T": 3}, "E and T set the same"),
        ({"cutoffs": "ga", "domT": 3}, "domT and cutoffs"),
        ({"cutoffs": "gathering"}, "'ga', 'tc' or 'nc'"),
        ({"max": True, "F2": 0.1}, "cannot be given with F2"),
        ({"device": "tpu"}, "device must be one of"),
    ],
)
def test_bad_options_are_refused_by_name(options, message):
    with pytest.raises(gpubio.UsageError, match=message):
        gpubio.hmmsearch(samples.REAL, {}, **options)


def test_options_are_named_in_the_signature():
    for function in (gpubio.hmmsearch, gpubio.hmmscan):
        parameters = inspect.signature(function).parameters
        assert {field.name: field.default for field in dataclasses.fields(Options)}.items() <= {
            name: parameter.default for name, parameter in parameters.items()
        }.items()
    with pytest.raises(TypeError, match="evalue"):
        gpubio.hmmsearch(samples.REAL, {}, evalue=1)


def test_lists_of_paths_are_one_library_and_one_database(tmp_path, expected):
    items = list(samples.targets().items())
    halves = [
        samples.write_fasta(tmp_path / f"{at}.faa", dict(part)) for at, part in enumerate((items[:99], items[99:]))
    ]
    assert_same(gpubio.hmmsearch(examples.PROFILE_FILES, halves, alignments=True).compute(), expected["hmmsearch"])


@pytest.mark.parametrize("mode", ["hmmsearch", "hmmscan"])
def test_lazy_inputs_are_computed_once_and_only_with_the_search(tmp_path, profile_file, sequence_file, expected, mode):
    calls = []

    def later(value):
        return dask.delayed(lambda: calls.append(value) or value)()

    both = getattr(gpubio, mode)(later(profile_file), later(sequence_file), alignments=True)
    one = getattr(gpubio, mode)(
        profile_file, gpubio.map_chunks(lambda record: record, SeqIO.parse(sequence_file, "fasta"))
    )
    assert not calls and "not read yet" in repr(both)
    assert_same(both.compute(), expected[mode])
    assert sorted(calls) == sorted([profile_file, sequence_file])
    one.write(hits=tmp_path / "hits.tsv")
    assert (tmp_path / "hits.tsv").read_text() == expected[mode].text("hits")


def test_results_are_looked_up_and_filtered_with_their_evalues_as_they_were(
    tmp_path, profile_file, sequence_file, expected
):
    results, search = expected["hmmsearch"], gpubio.hmmsearch(profile_file, sequence_file, alignments=True)
    hits, domains = results.hits, results.domains
    for choose, condition in [
        (lambda found: found["KR"], "profile == 'KR'"),
        (lambda found: found["PF02826.20"]["made0"], "profile == '2-Hacid_dh_C' and sequence == 'made0'"),
        (lambda found: found.filter(profiles=["KR", "LuxC"], score=30), "profile in ['KR', 'LuxC'] and score >= 30"),
        (lambda found: found.filter(evalue=0.5, included=False), "evalue <= 0.5 and not included"),
        (lambda found: found.filter(sequences="made4"), "sequence == 'made4'"),
    ]:
        rows, chosen = hits.query(condition).reset_index(drop=True), choose(results)
        assert 0 < len(rows) < len(hits)
        pd.testing.assert_frame_equal(chosen.hits, rows)
        pd.testing.assert_frame_equal(chosen.domains, domains.merge(rows[["profile", "sequence"]]))
    choose(search).write(tmp_path / "report", "report")
    assert (tmp_path / "report").read_text() == chosen.text("report")
    assert "KR" in results and "made0" in results and "absent" not in results and results["absent"].hits.empty
    pd.testing.assert_frame_equal(search.persist()["KR"].head(2), results["KR"].head(2))
    table = search.hits.query("score > 100")[["sequence", "score"]]
    pd.testing.assert_frame_equal(table.head(3), hits.query("score > 100")[list(table.columns)].head(3))


def test_large_files_are_read_once_and_only_when_the_search_runs(
    tmp_path, profile_file, sequence_file, expected, monkeypatch
):
    monkeypatch.setattr(job, "READ_AT_ONCE", 1000)
    opened, real = [], Source.__enter__
    monkeypatch.setattr(Source, "__enter__", lambda source: opened.append(source.name) or real(source))
    proteins = shutil.copy(sequence_file, tmp_path / "proteins.faa")

    search, other = (gpubio.hmmsearch(profile_file, proteins, alignments=True) for _ in range(2))
    table = search["KR"].hits.query("included")
    with pytest.raises(gpubio.GpubioError, match="does not exist"):
        search.write(tblout=tmp_path / "absent" / "hits.txt")
    assert not opened and "not read yet" in repr(search) and "not computed" in search._repr_html_()

    results, rows = dask.compute(search, table)
    search.write(tblout=tmp_path / "hits.txt")
    assert opened == [str(profile_file), str(proteins)]
    assert_same(results, expected["hmmsearch"])
    pd.testing.assert_frame_equal(rows, results["KR"].hits.query("included"))
    proteins.write_text(">another\nMKV\n")
    with pytest.raises(gpubio.GpubioError, match=r"proteins\.faa: it was changed or removed"):
        other.compute()


def test_a_library_is_indexed_by_number_name_or_accession(profile_file):
    library = gpubio.read_profiles(profile_file)
    assert [library[which].name for which in (-1, "KR", "PF02826.20")] == [samples.REAL[-1].name, "KR", "2-Hacid_dh_C"]
    with pytest.raises(KeyError, match="no profile with the name"):
        library["absent"]


def test_a_small_search_imports_no_large_package(tmp_path, profile_file, sequence_file, expected):
    script = f"""
import sys, gpubio.cli
gpubio.cli.run(["hmmsearch", "-o", "o", "--hits", "h.tsv", {str(examples.PROFILE_FILES[0])!r}, {str(sequence_file)!r}])
print([name for name in ("pandas", "xarray", "zarr", "pyhmmer", "dask", "Bio") if name in sys.modules])
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, cwd=tmp_path).stdout == "[]\n"
    assert "made0" in (tmp_path / "h.tsv").read_text()


def test_warming_loads_every_kernel():
    script = """
import sys
from gpubio.search.warm import warm
warm()
modules = [module for name, module in sys.modules.items() if name.startswith("gpubio_kernels.search.cpu.")]
values = [value for module in modules for value in vars(module).values()]
kernels = {value for value in values if type(value).__name__ == "Kernel"}
print(len(kernels) > 8, [kernel for kernel in kernels if not kernel.signatures])
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "True []\n"
