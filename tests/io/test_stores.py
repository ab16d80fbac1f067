"""Stores of sequences and of profiles: round trips, damage, and the versions that must keep opening."""

import hashlib
import json
import shutil
from pathlib import Path

import pytest

import gpubio
from gpubio.search import examples

KEPT = Path(__file__).parent / "stores"
READERS = {"sequences": gpubio.read_sequences, "profiles": gpubio.read_profiles}


@pytest.fixture(params=READERS)
def store(request, tmp_path):
    """A copy of a kept store, and its reader."""
    return shutil.copytree(KEPT / f"{request.param}-1.zarr", tmp_path / "copy.zarr"), READERS[request.param]


def test_version_1_stores_open_whole():
    sequences, profiles = (
        gpubio.read_sequences(KEPT / "sequences-1.zarr"),
        gpubio.read_profiles(KEPT / "profiles-1.zarr"),
    )
    expected = [("long one with a motif", "GGSGGSWHCYMFWKHCDEWAAG"), ("empty", ""), ("short", "mkv*")]
    assert [(record.description, str(record.seq)) for record in sequences] == expected
    assert [(hmm.name, hmm.consensus.upper()) for hmm in profiles] == [("motif", "WHCYMFWKHCDEW")]
    domains = gpubio.hmmsearch(profiles, sequences, cutoffs="ga").domains.compute()
    assert domains[["sequence", "ali_from", "ali_to"]].to_numpy().tolist() == [["long", 7, 19]]


@pytest.mark.parametrize(
    ("file", "kind", "count"), [(examples.PROTEOME, "sequences", 2100), (examples.PROFILE_FILES[-1], "profiles", 10)]
)
def test_ingest_finds_the_kind_and_records_the_source(cli, tmp_path, file, kind, count):
    for _ in range(2):  # an older store is replaced
        assert cli("ingest", file, tmp_path / "s.zarr").status == 0
    stamp = json.loads(cli("info", "--json", tmp_path / "s.zarr").out)
    assert (stamp["kind"], stamp["format_version"], stamp["summary"][kind]) == (kind, 1, count)
    assert stamp["provenance"]["sources"] == [
        {"name": str(file), "sha256": hashlib.sha256(file.read_bytes()).hexdigest()}
    ]
    assert f"{count:,}" in cli("info", tmp_path / "s.zarr").out
    assert [path.name for path in tmp_path.iterdir()] == ["s.zarr"]
    assert list(map(repr, READERS[kind](tmp_path / "s.zarr"))) == list(map(repr, READERS[kind](file)))


@pytest.mark.parametrize(
    "harm", [Path.unlink, lambda path: path.write_bytes(path.read_bytes()[:-4])], ids=["lost", "cut"]
)
def test_damage_to_any_file_never_passes_as_data(store, harm):
    path, read = store
    for file in [file for file in path.rglob("*") if file.is_file()]:
        whole = file.read_bytes()
        harm(file)
        with pytest.raises(gpubio.InputError, match=r"copy\.zarr: (the store is damaged|it is not a complete)"):
            list(read(path))
        file.write_bytes(whole)
    assert list(read(path))


def test_a_newer_format_is_refused_by_name(store):
    path, read = store
    root = json.loads((path / "zarr.json").read_text())
    root["attributes"]["gpubio"]["format_version"] = 99
    (path / "zarr.json").write_text(json.dumps(root))
    with pytest.raises(gpubio.InputError, match="format version 99"):
        read(path)


def test_a_store_of_the_wrong_kind_is_refused():
    with pytest.raises(gpubio.InputError, match="a store of sequences, but a store of profiles is needed"):
        gpubio.hmmsearch(KEPT / "sequences-1.zarr", KEPT / "profiles-1.zarr")


def test_ingest_never_replaces_another_folder_nor_leaves_half_a_store(cli, tmp_path):
    (tmp_path / "thesis").mkdir()
    (tmp_path / "thesis" / "draft").write_text("precious")
    (tmp_path / "bad.faa").write_text(">a\nMKV\n>b\nM%V\n")
    assert "not a gpubio store" in cli("ingest", examples.PROTEOME, tmp_path / "thesis").err
    assert cli("ingest", tmp_path / "bad.faa", tmp_path / "s.zarr").status == 1
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["bad.faa", "draft", "thesis"]
