"""Closed by default. Every server here binds loopback; tests/cluster/system/ checks other addresses."""

import http.client
import socket
import ssl
import stat
from datetime import timedelta
from urllib.parse import urlsplit

import distributed
import psutil
import pytest

import gpubio
from gpubio.cluster import security
from gpubio.cluster.addresses import Address
from tests.cluster import jobs

NOT_LOOPBACK = "0.0.0.0"  # always refused before anything is bound


def listening(*processes):
    parents = [psutil.Process(process.pid) for process in processes]
    family = [member for parent in parents for member in (parent, *parent.children(recursive=True))]
    return sorted(
        c.laddr for member in family for c in member.net_connections("inet") if c.status == psutil.CONN_LISTEN
    )


@pytest.fixture
def certificates(tmp_path):
    security.make_certificates(tmp_path / "tls", "ours")
    return tmp_path / "tls"


def test_by_default_only_the_needed_ports_are_open_and_only_on_loopback(rig, certificates):
    rig.start_scheduler("--dashboard-port", 0)
    worker = rig.start_worker("w")
    rig.wait_for_workers()
    dashboard = urlsplit(rig.status()["dashboard"]).port

    assert listening(rig.scheduler) == sorted(
        [("127.0.0.1", Address.parse(rig.address).port), ("127.0.0.1", dashboard)]
    )
    assert [address.ip for address in listening(worker)] == ["127.0.0.1"]

    def get(path, **headers):
        connection = http.client.HTTPConnection("127.0.0.1", dashboard)
        connection.request("GET", path, headers=headers)
        with connection.getresponse() as response:
            connection.close()
            return response.status

    assert [get(path) for path in ("/gpubio", "/gpubio.js", "/gpubio.css", "/gpubio.json", "/health")] == [200] * 5
    assert get("/gpubio.json", Host="localhost:9000") == 200  # through an SSH tunnel
    assert get("/gpubio.json", Host="site.invalid") == get("/status/ws", Origin="http://site.invalid") == 403

    with pytest.raises(gpubio.GpubioError, match="does not use TLS"):
        gpubio.connect(rig.address.replace("tcp", "tls"), tls=certificates)


def test_another_address_needs_tls_or_the_insecure_flag(cli):
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        for command in (["scheduler"], ["worker", f"127.0.0.1:{ours.getsockname()[1]}"]):
            status, _, message = cli(*command, "--host", NOT_LOOPBACK)
            assert status == 2 and "--tls FOLDER" in message and "--insecure" in message


def test_either_is_enough_but_not_both():
    security.check_exposure(NOT_LOOPBACK, encrypted=True, insecure=False)
    security.check_exposure(NOT_LOOPBACK, encrypted=False, insecure=True)
    with pytest.raises(ValueError, match="contradict"):
        security.check_exposure(NOT_LOOPBACK, encrypted=True, insecure=True)


def test_only_holders_of_the_clusters_certificates_get_in(rig, certificates, tmp_path, cli, monkeypatch):
    rig.start_scheduler("--no-dashboard", "--tls", certificates)
    worker = rig.start_worker("w", 1, "--no-warm", "--device", "cpu", "--tls", certificates)
    address = Address.parse(rig.address)
    with monkeypatch.context() as patch:
        patch.setenv("GPUBIO_TLS", str(certificates))
        rig.wait_for_workers()
    with gpubio.connect(rig.address, tls=certificates):
        assert gpubio.map_chunks(jobs.here, [1]).compute() == ["w"]
    assert address.encrypted and len(listening(rig.scheduler)) == 1

    security.make_certificates(other := tmp_path / "other", "theirs")
    for server in listening(rig.scheduler, worker):
        for folder in (None, other, certificates):
            context = ssl.create_default_context(cafile=certificates / "ca.pem")
            context.check_hostname = False
            if folder:
                context.load_cert_chain(folder / "client.pem", folder / "client.key")
            try:
                with context.wrap_socket(socket.create_connection(server, timeout=60)) as connection:
                    greeted = bool(connection.recv(1))
            except (ssl.SSLError, ConnectionError):
                greeted = False
            assert greeted == (folder == certificates)

    with pytest.raises((OSError, TimeoutError)):
        distributed.Client(f"tcp://127.0.0.1:{address.port}", timeout=0.5)
    with pytest.raises(gpubio.GpubioError, match="its certificate does not go with ours"):
        gpubio.connect(rig.address, tls=other)
    assert "this needs a certificate. Set GPUBIO_TLS" in cli("cluster", "status", rig.address).err
    assert "this needs a certificate" in cli("worker", rig.address).err
    monkeypatch.setattr("gpubio.cluster.addresses._KNOCK", 0.3)
    assert "If it uses TLS" in cli("cluster", "status", f"127.0.0.1:{address.port}").err


def test_keys_are_private_and_the_authoritys_is_not_kept(certificates):
    assert sorted(path.name for path in certificates.glob("*.key")) == ["client.key", "scheduler.key", "worker.key"]
    assert not any(stat.S_IMODE(path.stat().st_mode) & 0o077 for path in (certificates, *certificates.iterdir()))


def test_unusable_certificates_are_explained(certificates, cli, monkeypatch):
    (certificates / "scheduler.key").write_text((certificates / "client.key").read_text())
    assert "do not fit together" in cli("scheduler", "--tls", certificates).err
    (certificates / "scheduler.pem").write_text("nonsense")
    assert "scheduler.pem: this is not a certificate" in cli("scheduler", "--tls", certificates).err
    assert "ca.pem: cannot be read" in cli("scheduler", "--tls", certificates / "missing").err
    monkeypatch.setattr(security, "_VALIDITY", timedelta(hours=-1))
    security.make_certificates(certificates, "old")
    assert "it expired on" in cli("scheduler", "--tls", certificates).err


@pytest.mark.parametrize(
    ("text", "parsed"),
    [
        ("node", "tcp://node:8786"),
        ("node:9", "tcp://node:9"),
        ("tls://node:9/", "tls://node:9"),
        ("[::1]:9", "tcp://[::1]:9"),
    ],
)
def test_addresses(text, parsed):
    assert str(Address.parse(text)) == parsed


@pytest.mark.parametrize("text", ["http://node:9", "node:port", "node:99999", "", "tcp://"])
def test_bad_addresses(cli, text):
    status, _, message = cli("worker", text)
    assert status == 2 and "a scheduler's address is HOST:PORT" in message


def test_a_taken_port_and_an_absent_scheduler_are_explained(cli):
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        port = ours.getsockname()[1]
        status, _, message = cli("cluster", "status", f"127.0.0.1:{port}")
        assert status == 1 and f"tcp://127.0.0.1:{port}: no scheduler answers there" in message
        assert "no scheduler answers there" in cli("worker", f"127.0.0.1:{port}", "--wait", 0).err
        ours.listen()
        status, _, message = cli("scheduler", "--port", port, "--no-dashboard")
        assert status == 1 and f"cannot listen on 127.0.0.1:{port}: Address already in use" in message
