"""An input may be at a URL, or under ``~``. A store is flushed to the disk."""

import functools
import gzip
import os
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import fsspec
import pytest

import gpubio
from gpubio.io.files.source import Source
from gpubio.io.stores.store import read_stamp
from tests.inputs import formats
from tests.inputs.formats import PROTEINS, TEXTS


class Quiet(SimpleHTTPRequestHandler):
    """Like many servers, it lists no folders and ignores ranges."""

    def log_message(self, *_):
        pass

    def list_directory(self, _):
        self.send_error(403)


@pytest.fixture
def served(tmp_path, monkeypatch):
    """The URL of `tmp_path`."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Quiet, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize(
    "form", ["proteins in FASTA", "alignment in NEXUS", "table in CSV", "matrix in PHYLIP", "profiles", "tree"]
)
def test_files(tmp_path, served, monkeypatch, form):
    read, text, value = TEXTS[form]
    (tmp_path / "in").write_bytes(content := gzip.compress(text.encode()))
    fsspec.filesystem("memory").pipe("/in", content)
    monkeypatch.setenv("HOME", str(tmp_path))
    for place in (f"{served}/in", "memory://in", f"file://{tmp_path}/in", "~/in"):
        assert read(place) == value, place


def test_a_store_at_a_url_is_checked_like_any_other(tmp_path, served):
    gpubio.read_sequences(PROTEINS, store=tmp_path / "a.zarr")
    gpubio.read_sequences(PROTEINS, store=tmp_path / "b.zarr")
    (tmp_path / "b.zarr/residues/c/0").unlink()

    assert read_stamp(f"{served}/a.zarr") == read_stamp(tmp_path / "a.zarr")
    with pytest.raises(gpubio.InputError, match=r"http.*b\.zarr: the store is damaged: 'residues' has 0 chunks"):
        read_stamp(f"{served}/b.zarr")


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("{}/none.fa", "(?i)not found|no such file"),
        ("{}/none.zarr", "(?i)not found|no such file"),
        ("memory://none.fa", "No such file"),
        ("nosuch://a.fa", "Protocol not known"),
    ],
)
def test_what_cannot_be_reached_is_named(served, url, cause):
    with pytest.raises(gpubio.InputError, match=cause) as caught:
        gpubio.read_sequences(url.format(served))
    assert str(caught.value).startswith(f"{url.format(served)}: cannot be read: ")


def test_a_urls_secrets_stay_out_of_provenance(tmp_path, served):
    (tmp_path / "in").write_text(formats.fasta(PROTEINS))
    with Source(served.replace("//", "//me:secret@") + "/in?key=secret") as source:
        assert source.text().startswith(b">") and source.provenance()["name"] == f"{served}/in"


def test_a_store_is_on_the_disk_before_it_has_its_name(tmp_path, monkeypatch):
    flushed, store = [], tmp_path / "a.zarr"
    monkeypatch.setattr(os, "fsync", lambda file: flushed.append((os.fstat(file).st_ino, store.exists())))
    gpubio.read_sequences(PROTEINS, store=store)
    assert {(path.stat().st_ino, False) for path in (store, *store.rglob("*"))} <= set(flushed)
    assert flushed[-1] == (tmp_path.stat().st_ino, True)


def test_what_other_programs_leave_in_a_store_does_no_harm(tmp_path):
    gpubio.read_sequences(PROTEINS, store=(store := tmp_path / "a.zarr"))
    for name in (".snakemake_timestamp", "._zarr.json", "residues/c/.DS_Store"):
        (store / name).touch()
    assert formats.read_sequences(store) == PROTEINS
    gpubio.read_sequences({"a": "MKV"}, store=store)
    assert formats.read_sequences(store) == {"a": "MKV"}


def test_every_kind_of_store_is_read_from_a_url(cli, tmp_path, served):
    for form in ("proteins in GenBank", "alignment in NEXUS", "table in CSV", "profiles"):
        read, text, value = TEXTS[form]
        (tmp_path / "in").write_text(text)
        assert cli("ingest", f"{served}/in", tmp_path / "a.zarr").status == 0
        assert read(f"{served}/a.zarr") == value, form
