import asyncio
import shlex
from pathlib import Path

import pytest

from gpubio.cli.cluster import worker as worker_command_line
from gpubio.cluster.deploy.config import SlurmConfig, WorkerConfig, read_config
from gpubio.cluster.deploy.slurm import make_job, submitted_jobs
from gpubio.cluster.deploy.supervisor import uses_tls, worker_command
from gpubio.cluster.state import State
from gpubio.errors import GpubioError

SHIPPED = Path(__file__).parents[2] / "cluster-configs"
WORKER = "workers:\n  - name: a\n"


@pytest.fixture
def config(tmp_path):
    def write(text):
        (path := tmp_path / "lab.yaml").write_text(text)
        return path

    return write


def test_the_shipped_files_say_what_their_comments_do():
    laptop, slurm, ssh, workstation = map(read_config, sorted(SHIPPED.glob("*.yaml")))
    assert not uses_tls(laptop) and uses_tls(workstation)
    assert [(worker.name, worker.memory) for worker in ssh.workers[2:]] == [("orin", 6e9), ("pi", 1.5e9)]
    assert (slurm.slurm[0].walltime, slurm.scheduler.wait_for_workers) == ("04:00:00", 12 * 3600)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "lab.yaml: a cluster's file has `key: value` lines, and needs at least `workers`"),
        ("\0", "lab.yaml: expected text, but byte 1 is zero"),
        ("workers: [", "line 1: this is not valid YAML"),
        ("- a", "lab.yaml: a cluster's file has `key: value` lines"),
        ("security: auto", "lab.yaml: a cluster needs at least one entry"),
        ("workers: a", "line 1: workers must be a list"),
        ("workers:\n  - threads: 1", "line 2: name is missing"),
        (WORKER + "    thread: 2", 'line 3: there is no setting "thread". Is it threads?'),
        (WORKER + "zzz: 1", 'line 3: there is no setting "zzz". There are: scheduler, security, workers, slurm'),
        (WORKER + "    name: b", "line 3: name is already set, on line 2"),
        (WORKER + "  - name: a", "line 3: the name a is used twice"),
        (WORKER + "    threads: 0", "line 3: threads must be greater than or equal to 1, not '0'"),
        (WORKER + "    threads: [1]", "line 3: threads must be a valid integer"),
        (WORKER + "    memory: 2", "line 3: memory must be an amount such as 2GB, not '2'"),
        (WORKER + "    memory: much", "line 3: memory must be an amount"),
        (WORKER + "    device: tpu", "line 3: device must be one of auto, cpu, gpu"),
        (WORKER + "    warm: maybe", "line 3: warm must be a valid boolean"),
        (WORKER + "    ssh: -v", "line 3: ssh must be HOST or USER@HOST"),
        (WORKER + "    ssh-options: [-p, 22]", "line 2: a has ssh-options, but no ssh host"),
        (WORKER + "    ssh: pi@board", "line 2: a is on another machine, which cannot reach a scheduler on 127.0.0.1"),
        ("workers:\n  - name: a,b", "line 2: name must be a name of letters"),
        (WORKER + "scheduler: {port: 70000}", "line 3: port must be less than or equal to 65535"),
        (WORKER + "scheduler: {wait-for-workers: ''}", "line 3: wait-for-workers must be a time"),
        ("slurm:\n  - jobs: 1", "line 2: cores is missing"),
    ],
)
def test_mistakes_are_named_with_their_line(cli, config, text, message):
    for command in ("init", "up"):
        status, _, said = cli("cluster", command, config(text))
        assert status == 1 and message in said


@pytest.mark.parametrize(
    ("text", "encrypted"),
    [
        ("scheduler: {host: localhost}\n" + WORKER, False),
        ("scheduler: {host: 0.0.0.0}\n" + WORKER, True),
        (WORKER + "    host: 0.0.0.0", True),
        ("scheduler: {host: 0.0.0.0}\nsecurity: insecure\n" + WORKER, False),
    ],
)
def test_tls_is_on_beyond_loopback_unless_the_file_says_insecure(config, text, encrypted):
    assert uses_tls(read_config(config(text))) == encrypted


def parsed(words):
    return worker_command_line.make_context("worker", words[words.index("worker") + 1 :]).params


def test_a_remote_command_survives_the_shell():
    worker = WorkerConfig(
        name="pi", threads=2, ssh="me@board", ssh_options=("-p", "2222"), python="~/my env/bin/python"
    )
    *ssh, remote = worker_command(worker, "tls://[::1]:9", insecure=False)
    assert ssh[:3] == ["ssh", "-p", "2222"] and ssh[-2:] == ["--", "me@board"]
    assert remote.startswith("exec ~/'my env/bin/python' ")
    assert {"address": "tls://[::1]:9", "name": "pi", "threads": 2}.items() <= parsed(shlex.split(remote)).items()


def test_a_slurm_job_asks_for_its_resources_and_starts_our_worker(tmp_path):
    group = SlurmConfig(jobs=1, cores=8, memory=2**34, gpus=2, partition="gpu", prologue=("module load cuda",))
    state = State(tmp_path / "my lab.yaml")
    *header, command = make_job(group, 3, "tls://login:8786", state, True, False).job_script().splitlines()

    wanted = {"-p gpu", "--cpus-per-task=8", "--mem=16G", "-t 01:00:00", "--gres=gpu:2"}
    assert {*(f"#SBATCH {line}" for line in wanted), "module load cuda"} <= set(header)
    options = {"name": "slurm-3", "threads": 8, "tls": str(state.certificates), "device": "auto", "insecure": False}
    assert options.items() <= parsed(shlex.split(command)).items()


def test_slurms_refusal_is_passed_on(tmp_path, monkeypatch):
    async def submit():
        group = SlurmConfig(jobs=1, cores=1, memory=10**9)
        async with submitted_jobs(group, "tcp://login:1", State(tmp_path / "a.yaml"), False, False):
            pass

    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(GpubioError, match="sbatch was not found"):
        asyncio.run(submit())
    (tmp_path / "sbatch").write_text("#!/bin/sh\necho 'invalid partition' >&2; exit 1")
    (tmp_path / "sbatch").chmod(0o700)
    with pytest.raises(GpubioError, match=r"SLURM refused the job: invalid partition$"):
        asyncio.run(submit())
