"""Checks that need root or large programs. Their names keep them out of `make test`; see mk/cluster.mk."""

import os
import secrets
import subprocess

import pytest


class Network:
    """Hosts as network namespaces on one bridge. None has a route out, and the machine's own network is untouched."""

    def __init__(self, ip):
        self._ip, self._prefix, self.addresses = ip, f"gpubio-{secrets.token_hex(3)}-", {}
        self._spaces = []
        self._create("switch")
        self._configure("switch", "link add bridge up type bridge")

    def _create(self, name):
        subprocess.run([self._ip, "netns", "add", self._prefix + name], check=True)
        self._spaces.append(self._prefix + name)
        self._configure(name, "link set lo up")

    def _configure(self, name, command):
        subprocess.run([self._ip, "-n", self._prefix + name, *command.split()], check=True)

    def add(self, name):
        self._create(name)
        self.addresses[name] = address = f"10.77.0.{len(self._spaces)}"
        self._configure("switch", f"link add {name} up master bridge type veth peer eth0 netns {self._prefix}{name}")
        self._configure(name, f"address add {address}/24 dev eth0")
        self._configure(name, "link set eth0 up")
        return address

    def plug(self, name, plugged):
        """Without its cable a host's packets vanish, and no connection is told."""
        self._configure("switch", f"link set {name} {'master bridge' if plugged else 'nomaster'}")

    def on(self, name):
        """What to put before a command to run it on this host."""
        return [self._ip, "netns", "exec", self._prefix + name]

    def listening(self, name):
        lines = subprocess.check_output([*self.on(name), "ss", "-Hltun"], text=True).splitlines()
        return sorted(line.split()[4] for line in lines)

    def pids(self, name):
        return set(map(int, subprocess.check_output([self._ip, "netns", "pids", self._prefix + name]).split()))

    def close(self):
        for space in self._spaces:
            subprocess.run([self._ip, "netns", "delete", space], check=True)


@pytest.fixture
def network(peer):
    if os.geteuid():
        (pytest.fail if os.environ.get("GPUBIO_REQUIRE_PEERS") else pytest.skip)("network namespaces need root")
    network = Network(peer("ip"))
    yield network
    network.close()
