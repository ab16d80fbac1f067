"""Stores of every kind, when a file of theirs is lost or altered, and when they come from another version."""

import json
import re
from pathlib import Path

import pytest

import gpubio
from gpubio.io.stores.store import VERSIONS, read_stamp
from tests.safety.commands import COMMANDS

MAKING = COMMANDS | {"species-store": "species ../in/counts.tsv -o out.zarr"}
# For each kind, the command that makes out.zarr, and one that reads all of it.
KINDS = {
    "sequences": ("ingest-sequences", "hmmsearch --noali --max -o /dev/null --hits - ../in/profiles.hmm out.zarr"),
    "profiles": ("ingest-profiles", "hmmsearch --noali --max -o /dev/null --hits - out.zarr ../in/proteins.faa"),
    "alignment": ("ingest-alignment", "dnadist out.zarr"),
    "distances": ("dnadist-store", "tree out.zarr"),
    "table": ("ingest-table", "correlate out.zarr"),
    "pairs": ("correlate-store", "info out.zarr --verify"),
    "groups": ("species-store", "info out.zarr --verify"),
}


@pytest.fixture(params=KINDS)
def reader(request, cli, new_folder):
    new_folder()
    making, reading = KINDS[request.param]
    assert cli(*MAKING[making].split()).status == 0
    return reading.split()


def flipped(data):
    middle = len(data) // 2
    return data[:middle] + bytes([data[middle] ^ 16]) + data[middle + 1 :]


def refused(outcome):
    return outcome.status == 1 and re.search(r"out\.zarr: (the store is damaged|it is not a complete)", outcome.err)


def test_a_lost_or_shortened_file_is_found_on_opening(cli, reader):
    for file in [path for path in Path("out.zarr").rglob("*") if path.is_file()]:
        whole = file.read_bytes()
        file.unlink()
        assert refused(cli(*reader)), file
        file.write_bytes(whole[:-4])
        assert refused(cli(*reader)) and refused(cli("info", "out.zarr")), file
        file.write_bytes(whole)
    assert cli(*reader).status == 0


def test_a_flipped_bit_never_changes_a_result(cli, reader):
    expected = cli(*reader)
    for array in Path("out.zarr").glob("*/c"):
        file = min(path for path in array.rglob("*") if path.is_file())
        file.write_bytes(flipped(whole := file.read_bytes()))
        outcome = cli(*reader)
        assert refused(outcome) or outcome == expected, file
        assert refused(cli("info", "out.zarr", "--verify")), file
        file.write_bytes(whole)
    assert cli("info", "out.zarr", "--verify").status == 0


def test_altered_metadata_is_refused(cli, reader):
    for file in Path("out.zarr").rglob("zarr.json"):
        whole = file.read_text()
        smaller = re.sub(r'("(?:shape|summary)":\D+)(\d+)', lambda found: f"{found[1]}{int(found[2]) - 1}", whole)
        for text in (smaller, "[]", "null"):
            file.write_text(text)
            assert refused(cli(*reader)), file
        file.write_text(whole)


def test_what_other_programs_add_is_not_damage(cli, reader):
    import zarr

    expected = cli(*reader)
    for _, array in zarr.open_group("out.zarr").arrays():
        array.attrs["note"] = "mine"
        Path("out.zarr", array.name[1:], "c", ".DS_Store").touch()
    zarr.open_group("out.zarr").attrs["note"] = "mine"
    assert cli(*reader) == expected


def test_a_newer_store_is_refused_by_name_and_not_replaced(cli, reader):
    root = json.loads(Path("out.zarr/zarr.json").read_text())
    root["attributes"]["gpubio"] = {"kind": root["attributes"]["gpubio"]["kind"], "format_version": 7}
    Path("out.zarr/zarr.json").write_text(json.dumps(root))
    for command in (reader, ["info", "out.zarr"]):
        outcome = cli(*command)
        assert outcome.status == 1 and "out.zarr" in outcome.err and "format version 7" in outcome.err
    assert "from a newer gpubio" in cli("ingest", "../in/family.fa", "out.zarr").err


def test_a_store_of_every_kind_and_version_is_kept_and_whole(cli):
    kept = list(Path(__file__).parents[1].glob("*/stores/*.zarr"))
    found = {(stamp["kind"], stamp["format_version"]) for stamp in map(read_stamp, kept)}
    assert found == {(kind, version + 1) for kind, newest in VERSIONS.items() for version in range(newest)}
    assert all(cli("info", path, "--verify").status == 0 for path in kept) and set(KINDS) == set(VERSIONS)


def test_a_store_that_is_replaced_during_a_job_is_not_mixed_with_the_new_one(new_folder):
    new_folder()
    gpubio.read_table([[1, 2, 3], [1, 2, 4]], store="out.zarr")
    planned = gpubio.correlate("out.zarr")
    gpubio.read_table([[1, 2, 3], [3, 2, 1]], store="out.zarr")
    with pytest.raises(gpubio.GpubioError, match="changed after the job was planned"):
        planned.compute()
