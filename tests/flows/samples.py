"""A small flow of a user's own, and ways to look at what runs leave."""

import json
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import yaml

WORDS = '''\
"""Count words."""

import os
import time
from pathlib import Path
from typing import Annotated

import pandas as pd

from gpubio import flow


class Settings(flow.Settings):
    texts: Annotated[list[Path], flow.files(".txt")]
    """What to read."""
    shortest: int = 1


def run(settings, run):
    counts = {path.stem: run.step(f"count {path.stem}", count, path, settings.shortest) for path in settings.texts}
    run.publish(run.step("total", total, counts) / "words.tsv")
    run.report.heading("Words")
    run.report.table(pd.DataFrame({"text": list(counts)}))


def count(step, path, shortest):
    words = path.read_text().split()
    while "HOLD" in words and not os.path.exists("go"):
        Path("held").touch()
        time.sleep(0.02)
    if "ODD" in words:
        flow.log.warning("an odd word")
    with (step.folder / "count").open("a") as file:
        file.write(str(long_enough(words, shortest) // ("BUG" not in words)))


def long_enough(words, shortest):
    return sum(len(word) >= shortest for word in words)


def total(step, counts):
    words = [int((folder / "count").read_text()) for folder in counts.values()]
    flow.write_table(pd.DataFrame({"text": list(counts), "words": words}), step.folder / "words.tsv")
'''


def write_flow(name="f", **settings):
    Path(f"{name}.yaml").write_text(yaml.safe_dump(settings))


def words_flow(**settings):
    Path("texts").mkdir()
    Path("texts/a.txt").write_text("one two three")
    Path("texts/b.txt").write_text("four five")
    Path("words.py").write_text(WORDS)
    write_flow(flow="words.py", texts="texts", **settings)


def record(name="f"):
    return json.loads(Path(f"{name}-results/latest/record.json").read_text())


def ran(cli, *options, name="f"):
    """Run a flow, which must succeed, and return the names of the steps that were not skipped."""
    outcome = cli("run", f"{name}.yaml", *options)
    assert outcome.status == 0, outcome.err
    return [step["name"] for step in record(name)["steps"] if step["state"] == "ran"]


def results(output="f-results"):
    latest = Path(output, "latest")
    names = [result["name"] for result in json.loads((latest / "record.json").read_text())["results"]]
    tops = [latest / name for name in names if not name.endswith(".zarr")]
    paths = [path for top in tops for path in (top, *sorted(top.rglob("*"))) if path.is_file()]
    return {str(path.relative_to(latest)): path.read_bytes() for path in paths}


def table(name):
    return pd.read_csv(f"f-results/latest/{name}", sep="\t", keep_default_na=False)


def history(cli, *places):
    return json.loads(cli("runs", "--json", *places).out)


def start(*arguments):
    return subprocess.Popen([sys.executable, "-m", "gpubio", *arguments], stderr=subprocess.PIPE, text=True)


def wait_for(condition, process):
    deadline = time.monotonic() + 120
    while not condition():
        assert process.poll() is None and time.monotonic() < deadline
        time.sleep(0.05)
