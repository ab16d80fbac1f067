"""Several hosts, as network namespaces: a real sshd, real TLS, a board without the files, and a pulled cable."""

import json
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
import yaml

from benchmarks.cluster_rig import GPUBIO, ROOT
from tests.cluster import jobs
from tests.cluster.jobs import until

# Runs a job over the store in argv[2], and prints its texts and workers.
CLIENT = """
import json, sys, gpubio
from gpubio.graph.work import Placement
from tests.cluster import jobs
with gpubio.connect(sys.argv[1]):
    results = jobs.grid(sys.argv[2], 20, 4, float(sys.argv[3]), Placement(workers=sys.argv[4])).compute()
print(json.dumps([jobs.texts(results), sorted(jobs.workers_of(results))]))
"""


@pytest.fixture
def sshd(rig, network, peer, tmp_path):
    """Starts an sshd on a new host, on which `hidden` is empty. Returns the worker entry's keys for reaching it."""
    for key in ("host", "user"):
        subprocess.run([peer("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / key], check=True)
    (tmp_path / "known").write_text(f"* {(tmp_path / 'host.pub').read_text()}")

    def start(name, hidden):
        address = network.add(name)
        settings = [f"ListenAddress={address}", f"AuthorizedKeysFile={tmp_path}/user.pub", "StrictModes=no"]
        settings += ["PasswordAuthentication=no", "UsePAM=yes", "PidFile=none", f"SetEnv=PYTHONPATH={ROOT}"]
        server = [peer("sshd"), "-De", "-f", "/dev/null", "-h", tmp_path / "host", *(f"-o{s}" for s in settings)]
        prepare = 'mount -t tmpfs none "$0" && mount -t tmpfs none /run && mkdir /run/sshd && exec "$@"'
        process = rig.start([*network.on(name), "sh", "-c", prepare, hidden, *server])  # in mounts of its own
        until(lambda: network.listening(name) or process.poll() is not None)
        options = ["-F", "/dev/null", "-i", str(tmp_path / "user"), "-o", f"UserKnownHostsFile={tmp_path}/known"]
        return {"ssh": address, "ssh-options": options, "python": sys.executable, "warm": False, "threads": 1}

    return start


def test_a_cluster_over_ssh(rig, network, sshd, tmp_path):
    private = tmp_path / "private"
    store, config = jobs.make_store(private / "store", 20), private / "ssh.yaml"
    head = network.add("head")
    shipped = yaml.safe_load((ROOT / "cluster-configs/ssh.yaml").read_text())
    server, node, _, board = shipped["workers"]
    refused = {**sshd("locked", private), "name": "locked"}
    refused["ssh-options"][3] = str(tmp_path / "host")  # not the user's key
    workers = [{**server, "warm": False, "threads": 1}, node | sshd("node1", private), board | sshd("pi", private)]
    config.write_text(yaml.safe_dump({"scheduler": {"host": head}, "workers": [*workers, refused]}))
    servers = network.pids("node1") | network.pids("pi")

    def on_head(*command):
        return rig.start([*network.on("head"), *command], stderr=subprocess.PIPE)

    def cluster(*arguments):
        output = (process := on_head(*GPUBIO, "cluster", *arguments, config)).communicate(timeout=300)
        assert process.returncode == 0, output[1]
        return output

    def status():
        return json.loads(cluster("status", "--json")[0])

    def job(cost, names):
        return on_head(sys.executable, "-c", CLIENT, config, store, cost, names)

    cluster("init")
    try:
        address, said = cluster("up")
        assert address == f"tls://{head}:8786\n"
        assert "worker locked did not start" in said and "Permission denied" in said
        assert [worker["name"] for worker in status()["workers"]] == ["node1", "pi", "server"]

        # The scheduler, its dashboard on loopback, and one port a worker. Each of the others has its sshd too.
        ports = network.listening("head")
        assert len(ports) == 3 and {f"{head}:8786", "127.0.0.1:8787"} < set(ports)
        for name in ("node1", "pi"):
            assert [port.partition(":")[0] for port in network.listening(name)] == [network.addresses[name]] * 2

        stranger = [*network.on("locked"), *GPUBIO, "cluster", "status", address.strip()]
        on_head(*GPUBIO, "cluster", "init", tmp_path / "other.yaml").wait()
        attempt = rig.start(stranger, {"GPUBIO_TLS": tmp_path / "other.state/tls"}, stderr=subprocess.PIPE)
        assert "cannot join the scheduler" in attempt.communicate(timeout=120)[1]

        assert json.loads(job(0.001, "pi").communicate(timeout=300)[0]) == [jobs.expected(20, 4), ["pi"]]

        running = job(0.4, "")
        until(lambda: (latest := status()["jobs"][0])["state"] == "running" and latest["shares"].get("node1"))
        network.plug("node1", False)
        assert json.loads(running.communicate(timeout=300)[0])[0] == jobs.expected(20, 4)
        until(lambda: "node1" not in [worker["name"] for worker in status()["workers"]])
        network.plug("node1", True)
        until(lambda: "node1" in [worker["name"] for worker in status()["workers"]], 300)
    finally:
        cluster("down")
    until(lambda: network.pids("head") | network.pids("node1") | network.pids("pi") == servers)


def test_the_insecure_flag_opens_the_cluster_and_says_so(rig, network):
    head, _ = network.add("head"), network.add("node")
    scheduler = rig.start_scheduler("--host", head, "--insecure", prefix=network.on("head"), stderr=subprocess.PIPE)
    program = [*network.on("node"), *GPUBIO]
    assert rig.start_worker("unasked", program=program).wait(120) == 2
    rig.start_worker("node", 1, "--no-warm", "--insecure", program=program)
    until(lambda: "\nnode " in subprocess.check_output([*program, "cluster", "status", rig.address], text=True))
    assert network.listening("head") == [rig.address.removeprefix("tcp://"), "127.0.0.1:8787"]
    scheduler.terminate()
    assert f"warning: anyone who can reach {rig.address} can run code" in scheduler.communicate(timeout=60)[1]


SLURM = """
ClusterName=test
SlurmctldHost={name}({address})
NodeName=node NodeHostname={name} NodeAddr={address} CPUs=16 RealMemory=40000
PartitionName=all Nodes=node Default=YES
SlurmdParameters=config_overrides
AuthInfo=socket={folder}/munge.socket
SlurmUser=root
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
MpiDefault=none
MailProg=/bin/true
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
"""


def test_a_cluster_on_slurm(rig, network, peer, tmp_path):
    address, name = network.add("login"), socket.gethostname().partition(".")[0]
    (tmp_path / "slurm.conf").write_text(SLURM.format(name=name, address=address, folder=tmp_path))
    (tmp_path / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")  # never used, but otherwise looked for
    (tmp_path / "spool").mkdir()
    rig.environment["SLURM_CONF"] = str(tmp_path / "slurm.conf")
    login = network.on("login")
    subprocess.run([peer("mungekey"), "--keyfile", tmp_path / "munge.key"], check=True)
    files = {"key-file": "key", "socket": "socket", "pid-file": "pid", "seed-file": "seed"}
    rig.start([*login, peer("munged"), "-Ff", *(f"--{flag}={tmp_path}/munge.{end}" for flag, end in files.items())])
    until(Path(tmp_path, "munge.socket").exists)
    daemons = [rig.start([*login, peer("slurmctld"), "-D"]), rig.start([*login, peer("slurmd"), "-D", "-N", "node"])]

    def output(*command):
        return rig.start([*login, *command]).communicate(timeout=300)[0]

    until(lambda: "idle" in output("sinfo") or any(daemon.poll() is not None for daemon in daemons))
    assert all(daemon.poll() is None for daemon in daemons)
    shipped = yaml.safe_load((ROOT / "cluster-configs/slurm.yaml").read_text())
    shipped["scheduler"]["host"] = address
    shipped["slurm"][0].update(jobs=2, warm=False)  # the node has room for one, so the other stays in the queue
    (config := tmp_path / "slurm.yaml").write_text(yaml.safe_dump(shipped))
    store = jobs.make_store(tmp_path / "store", 20)

    output(*GPUBIO, "cluster", "init", config)
    try:
        assert output(*GPUBIO, "cluster", "up", config) == f"tls://{address}:8786\n"
        result = output(sys.executable, "-c", CLIENT, config, store, 0.01, "")
        assert json.loads(result) == [jobs.expected(20, 4), ["cpu-0"]]
        assert sorted(output("squeue", "-ho", "%T").split()) == ["PENDING", "RUNNING"]
        (worker,) = [p for p in map(psutil.Process, network.pids("login")) if "cpu-0" in p.cmdline()]
    finally:
        output(*GPUBIO, "cluster", "down", config)
    until(lambda: not output("squeue", "-h") and not jobs.is_alive(worker))
