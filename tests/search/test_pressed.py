"""Pressed libraries: they give the text's results, with less read, and never stale ones."""

import os
import re
import shutil
import subprocess

import pyhmmer
import pytest

import gpubio
from gpubio.io.profiles import hmmfile, pressed
from gpubio.search import tasks
from tests.search import samples

FEW = {"dehydrogenase": samples.REAL[0].consensus[:90], "empty": "", "other": "MKVLAAGIVGLLLAQW"}


@pytest.fixture
def library(tmp_path, profile_file, monkeypatch):
    monkeypatch.setattr(pressed, "SMALL_TEXT", 0)
    monkeypatch.setattr(tasks, "_SCREENED_NODES", 500)
    return shutil.copy(profile_file, tmp_path / "lib.hmm")


def report(mode, library, sequences):
    return getattr(gpubio, mode)(library, sequences, alignments=True).compute().text("report")


def press_as_hmmer(library):
    pyhmmer.hmmpress(list(gpubio.read_profiles(library)), library)


@pytest.mark.parametrize("mode", ["hmmsearch", "hmmscan"])
@pytest.mark.parametrize("press", [gpubio.hmmpress, press_as_hmmer])
def test_pressed_files_give_the_texts_report_from_the_profiles_that_can_match(library, monkeypatch, mode, press):
    inputs = FEW, {"none": "W"}, dict(list(samples.targets().items())[-60:])
    expected = [report(mode, library, sequences) for sequences in inputs]
    press(library)
    gpubio.read_profiles(library)  # compares the two, once
    monkeypatch.setattr(hmmfile, "read_records", None)
    loaded, real = [], tasks.read_profile
    monkeypatch.setattr(tasks, "read_profile", lambda *given, **more: loaded.append(given) or real(*given, **more))

    counts = []
    for sequences, text in zip(inputs, expected, strict=True):
        assert report(mode, library, sequences) == text
        counts.append(len(loaded) - sum(counts))

    assert ">> " in expected[0] and 0 < counts[0] < 4 and counts[1:] == [0, len(samples.REAL)]


CHANGES = {
    "a cutoff": lambda text: re.sub(rb"(\nGA +)\d", rb"\g<1>9", text, count=1),
    "one probability": lambda text: re.sub(rb"(\n     50 +\d\.\d)\d", rb"\g<1>0", text, count=1),
    "a name": lambda text: text.replace(b"NAME  LuxC", b"NAME  LuxD"),
    "one fewer": lambda text: text[: text.rindex(b"HMMER3")],
    "one more": lambda text: text + text[: text.index(b"HMMER3", 1)],
}


@pytest.mark.parametrize("change", CHANGES)
def test_stale_files_are_never_used_whatever_their_dates(library, tmp_path, caplog, change):
    gpubio.hmmpress(library)
    before, text = library.stat(), library.read_bytes()
    assert CHANGES[change](text) != text
    library.write_bytes(CHANGES[change](text))
    os.utime(library, ns=(before.st_atime_ns, before.st_mtime_ns))

    found = list(gpubio.read_profiles(library))

    assert "pressed files hold other profiles, and are not used" in caplog.text
    assert found == list(gpubio.read_profiles(shutil.copy(library, tmp_path / "alone.hmm")))


def test_hmmer_reads_our_pressed_files_and_we_read_its(cli, peer, library, tmp_path, caplog):
    samples.write_fasta(tmp_path / "few.faa", FEW)
    scan, rows = ["--domtblout", "/dev/stdout", "-o", "/dev/null", library, tmp_path / "few.faa"], []
    for press in (
        lambda: cli("hmmpress", library),
        lambda: subprocess.run([peer("hmmpress"), "-f", library], check=True),
    ):
        press()
        texts = subprocess.check_output([peer("hmmscan"), *scan], text=True), cli("hmmscan", *scan).out
        rows += [text.partition("# Program")[0] for text in texts]
    assert len(set(rows)) == 1 and "dehydrogenase" in rows[0] and "not used" not in caplog.text


def test_pressing_replaces_nothing_unasked_and_leaves_nothing_when_it_fails(cli, library, tmp_path):
    assert (
        f"Pressed and indexed {len(samples.REAL)} HMMs ({len(samples.REAL)} names and" in cli("hmmpress", library).out
    )
    assert "is pressed already" in cli("hmmpress", library).err
    assert cli("hmmpress", "-f", library).status == 0
    files = {path: path.read_bytes() for path in tmp_path.glob("*.h3?")}
    library.write_bytes(CHANGES["one more"](library.read_bytes()))
    assert 'profile "2-Hacid_dh_C" has the name of an earlier one' in cli("hmmpress", "-f", library).err
    assert {path: path.read_bytes() for path in tmp_path.iterdir() if path != library} == files and len(files) == 4


def test_missing_or_damaged_filters_and_replaced_profiles(library):
    expected = report("hmmscan", library, FEW)
    filters = gpubio.hmmpress(library)[2]
    filters.write_bytes(bytes(filters.stat().st_size))
    with pytest.raises(gpubio.InputError, match=r"lib\.hmm\.h3f: cannot be read"):
        report("hmmscan", library, FEW)
    filters.unlink()
    assert report("hmmscan", library, FEW) == expected
    opened = gpubio.read_profiles(library)
    gpubio.hmmpress(library, force=True)
    with pytest.raises(gpubio.GpubioError, match="changed or removed after it was opened"):
        gpubio.hmmscan(opened, FEW)
