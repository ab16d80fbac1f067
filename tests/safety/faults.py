"""Seeded faults on a real cluster: kills at random moments of every workload and of a flow, and a full temporary disk.

    python -m tests.safety.faults KILLS [SEED]

Each run must give the clean result or a clear error, go on to the clean result when repeated, and leave no process.
Processes are forked from one that has done the imports, so that most of a run is the job itself.
"""

import json
import multiprocessing
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from itertools import zip_longest
from pathlib import Path

import psutil

from gpubio.cli import main as gpubio_main
from gpubio.cli.cluster import WARM_UPS
from tests.cluster.jobs import is_alive, until
from tests.flows.samples import results
from tests.safety.commands import COMMANDS, litter, make_inputs, outputs
from tests.safety.stress import enter_own_mounts

JOBS = {name: COMMANDS[name] for name in ("hmmsearch", "dnadist", "tree", "correlate", "species", "align")}
JOBS["flow"] = "run ../in/flow.yaml --set output=results"
FLOW = "flow: outbreak\ngenomes: dna.fa\nmax_snps: 4\n"
VICTIMS = ["worker", "worker", "client", "client", "scheduler"]
FORKS = multiprocessing.get_context("forkserver")
SERVERS = ["gpubio.cluster.deploy.scheduler", "gpubio.cluster.deploy.worker", "gpubio.cluster.connection"]
LIBRARIES = ["pandas", "xarray", "zarr", "dask.array", "gpubio.flow.runner", "gpubio_flows.outbreak"]


def _become(arguments, folder, log, environment):
    import gpubio.flow

    gpubio.flow.Report.figure = lambda *_: None
    os.chdir(folder)
    os.environ.update(environment)
    tempfile.tempdir = None
    for number, suffix in ((1, ".out"), (2, ".err")):
        os.dup2(os.open(log.with_suffix(suffix), os.O_WRONLY | os.O_CREAT), number)
    sys.argv = ["gpubio", *arguments]
    gpubio_main()


class Command:
    def __init__(self, home, arguments, folder=None, **environment):
        self.log = home / "logs" / os.urandom(6).hex()
        self.process = FORKS.Process(target=_become, args=(arguments.split(), folder or home, self.log, environment))
        self.process.start()

    def said(self, suffix=".err"):
        with suppress(FileNotFoundError):
            return self.log.with_suffix(suffix).read_text()
        return ""

    def end(self, number=None):
        if number:
            with suppress(ProcessLookupError):
                os.kill(self.process.pid, number)
        self.process.join(120)
        assert self.process.exitcode is not None, f"it hangs: {self.said()}"
        return self.process.exitcode


class Cluster:
    def __init__(self, home):
        self.home, self.workers = home, []
        self.scheduler = Command(home, "scheduler --port 0 --no-dashboard")
        self.address = until(lambda: self.scheduler.said(".out")).strip()
        for _ in range(2):
            self.add_worker()

    def add_worker(self):
        options = f"--name w{os.urandom(3).hex()} --threads 1 --device cpu --no-warm --wait 1"
        self.workers.append(Command(self.home, f"worker {self.address} {options}"))

    def close(self):
        for each in (*self.workers, self.scheduler):
            each.end(signal.SIGKILL)


class Trials:
    def __init__(self, home, seed):
        self.home, self.rng, self.cluster = home, random.Random(seed), Cluster(home)
        self.whole, self.seconds, self.counts = {}, {}, Counter()
        for name in JOBS:
            folder = self.new_folder()
            assert (alone := Command(home, JOBS[name], folder)).end() == 0, alone.said()
            self.whole[name] = self.results(name, folder)
            for _ in range(2):  # the first time, workers load their kernels
                began = time.monotonic()
                assert self.finish(name, *self.start(name)) == 0
                self.seconds[name] = time.monotonic() - began

    def new_folder(self):
        return Path(tempfile.mkdtemp(dir=self.home))

    def start(self, name, folder=None, **environment):
        folder = folder or self.new_folder()
        return Command(self.home, f"{JOBS[name]} --scheduler {self.cluster.address}", folder, **environment), folder

    @staticmethod
    def results(name, folder):
        if name != "flow":
            return outputs(folder)
        return results(folder / "results") if (folder / "results/latest").exists() else {}

    def finish(self, name, client, folder):
        status, said = client.end(), client.said()
        assert "Traceback" not in said, said
        assert status in (0, -signal.SIGKILL) or (status == 1 and "gpubio: error: " in said), (status, said)
        found = self.results(name, folder)
        for file, content in found.items():
            lines = zip_longest(content.splitlines(), self.whole[name][file].splitlines())
            assert content == self.whole[name][file], (name, file, next(pair for pair in lines if pair[0] != pair[1]))
        assert status or found == self.whole[name], f"{name} lacks a result in {folder}"
        return status

    def resume(self, name, folder):
        if name == "flow" and any('"done"' in x.read_text() for x in folder.glob("results/runs/*/record.json")):
            return  # a second run would rightly report nothing as new
        client, _ = self.start(name, folder)
        assert self.finish(name, client, folder) == 0, client.said()
        assert name == "flow" or not litter(folder), litter(folder)

    def kill(self, name, victim):
        client, folder = self.start(name)
        time.sleep(self.rng.random() * self.seconds[name])
        in_time = client.process.is_alive()
        if victim == "worker":
            self.cluster.workers.pop(self.rng.randrange(2)).end(signal.SIGKILL)
            self.cluster.add_worker()
            assert self.finish(name, client, folder) == 0, client.said()
        else:
            (client if victim == "client" else self.cluster.scheduler).end(signal.SIGKILL)
            self.finish(name, client, folder)
            if victim == "scheduler":
                for worker in self.cluster.workers:
                    worker.end(signal.SIGTERM)
                self.cluster = Cluster(self.home)
            self.resume(name, folder)
        self.counts[victim] += in_time

    def fill_temporary_disk(self, name):
        size = self.rng.randrange(1, 8) * 4096
        subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={size}", "tmpfs", disk := self.new_folder()], check=True)
        client, folder = self.start(name, TMPDIR=str(disk))
        if self.finish(name, client, folder):
            assert "No space left" in client.said(), client.said()
            self.resume(name, folder)
        subprocess.run(["umount", disk], check=True)

    def stop_cluster_up(self):
        (config := self.new_folder() / "lab.yaml").write_text(
            json.dumps({"scheduler": {"port": 0, "dashboard": False}, "workers": [{"name": "a", "warm": False}]})
        )
        up = Command(self.home, f"cluster up {config}", MARK=str(config))
        time.sleep(3 * self.rng.random())
        up.end(number := self.rng.choice([signal.SIGINT, signal.SIGTERM, signal.SIGKILL]))
        assert "Traceback" not in up.said(), up.said()
        if number == signal.SIGKILL or up.process.exitcode == 0:  # the cluster comes up all the same
            until(lambda: (config.parent / "lab.state/running.json").exists() or not marked(config))
            Command(self.home, f"cluster down {config}").end()
        until(lambda: not marked(config))


def marked(mark):
    processes = psutil.process_iter(["environ"])
    return [each for each in processes if (each.info["environ"] or {}).get("MARK") == str(mark) and is_alive(each)]


def main(kills, seed=0):
    enter_own_mounts(__spec__.name)
    FORKS.set_forkserver_preload(
        ["tests.safety.stress", "tests.flows.samples", *SERVERS, *LIBRARIES, *(x.partition(":")[0] for x in WARM_UPS)]
    )
    with tempfile.TemporaryDirectory() as name:
        home = Path(name)
        (home / "logs").mkdir()
        os.environ |= {"XDG_STATE_HOME": str(home / "state"), "OPENBLAS_NUM_THREADS": "1"}
        (make_inputs(home / "in", scale=10) / "flow.yaml").write_text(FLOW)
        try:
            trials, jobs = Trials(home, seed), list(JOBS)
            for number in range(10 * kills):
                if (done := trials.counts.total()) >= kills:
                    break
                trials.kill(jobs[number % len(jobs)], VICTIMS[number % len(VICTIMS)])
                if number % 25 == 0:
                    trials.fill_temporary_disk(trials.rng.choice(jobs))
                    trials.stop_cluster_up()
                    print(f"{done} kills", flush=True)
            trials.cluster.close()
            assert not multiprocessing.active_children()
        finally:
            for process in multiprocessing.active_children():
                process.kill()
        assert trials.counts.total() >= kills
        print(f"no wrong, torn or lost result in {trials.counts.total()} kills during a job: {dict(trials.counts)}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
