"""Real signals, a real full disk, and real second writers, against every command that writes. It takes minutes.

python -m tests.safety.stress [ROUNDS [NAME ...]]

The full and the read-only disk are a tmpfs in a mount namespace of its own, which needs ``unshare``.
"""

import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.safety.commands import COMMANDS, litter, make_inputs, outputs


def start(name, folder):
    command = [sys.executable, "-m", "gpubio", *COMMANDS[name].split()]
    return subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)


def finish(process, folder, whole):
    """Whatever happened, there is no traceback, and all that can be seen is whole."""
    said = process.communicate(timeout=600)[1]
    assert "Traceback" not in said and "Exception" not in said, said
    assert outputs(folder).items() <= whole.items(), f"{folder} has a wrong result"
    assert process.returncode or (outputs(folder) == whole), f"{folder} lacks a result"
    return process.returncode, said


def stress(name, home, rounds, rng):
    def new_folder():
        return Path(tempfile.mkdtemp(dir=home))

    def until_it_writes(process, folder):
        while not any(folder.iterdir()) and process.poll() is None:
            time.sleep(0.001)

    process = start(name, folder := new_folder())
    until_it_writes(process, folder)
    began = time.monotonic()
    assert process.wait() == 0, process.stderr.read()
    writing, whole, stopped = time.monotonic() - began, outputs(folder), 0

    for _ in range(rounds):
        for number in (signal.SIGKILL, rng.choice([signal.SIGINT, signal.SIGTERM, signal.SIGHUP])):
            process = start(name, folder := new_folder())
            until_it_writes(process, folder)
            time.sleep(writing * rng.random() ** 2)
            process.send_signal(number)
            finish(process, folder, whole)
            stopped += outputs(folder) != whole
            assert number == signal.SIGKILL or not list(folder.glob(".*.partial")), f"{number!r} left {litter(folder)}"
            results = sorted(finish(each, folder, whole) for each in [start(name, folder) for _ in range(2)])
            assert results[0][0] == 0 and (results[1][0] == 0 or "another run" in results[1][1]), results
            assert not litter(folder), litter(folder)

    size = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
    for options in ("ro", *(f"size={rng.randrange(4096, max(size, 4097))}" for _ in range(rounds))):
        subprocess.run(["mount", "-t", "tmpfs", "-o", options, "tmpfs", disk := new_folder()], check=True)
        status, said = finish(start(name, disk), disk, whole)
        assert (status == 1 and "gpubio: error: " in said) or (status == 0 and options != "ro"), said
        subprocess.run(["umount", disk], check=True)
    print(f"{name}: passed; {stopped} of {2 * rounds} signals came before the end", flush=True)


def enter_own_mounts(module):
    if not os.environ.get("GPUBIO_OWN_MOUNTS"):
        command = ["unshare", "--map-root-user", "--mount", sys.executable, "-m", module, *sys.argv[1:]]
        os.execvpe("unshare", command, os.environ | {"GPUBIO_OWN_MOUNTS": "1"})


def main(rounds=3, *names):
    enter_own_mounts(__spec__.name)
    with tempfile.TemporaryDirectory() as home:
        make_inputs(Path(home, "in"), scale=40)
        for name in names or COMMANDS:
            stress(name, home, int(rounds), random.Random(name))


if __name__ == "__main__":
    main(*sys.argv[1:])
