"""Runs the examples of the README, of each page under docs/, and of each docstring.

A page runs from top to bottom in an empty folder, with the inputs of `docs_inputs`. A block whose first line is a
comment that only names a file is saved as that file. What cannot run here is checked as far as it can be: `make` and
`pip` lines, whatever never ends or reaches outside the folder, and any block under ``<!-- not run: REASON -->``.
"""

import doctest
import glob
import os
import re
import shlex
import subprocess
import sys
import tomllib
from contextlib import ExitStack
from importlib import import_module
from itertools import takewhile
from pathlib import Path
from runpy import run_path
from typing import NamedTuple

import click
import numpy as np
import pytest

import gpubio
from gpubio.cli import root
from tests.docs_inputs import ROOT, VARIABLES, make_inputs

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
MODULES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__").removeprefix("flows.")
    for folder in ("gpubio", "flows")
    for path in sorted((ROOT / folder).rglob("*.py"))
    if re.search(r"^ *>>> ", path.read_text(), re.MULTILINE)
]
BLOCK = re.compile(r"^( *<!-- not run: [^\n]+ -->\n+)?( *)```(\w*)\n(.*?)^ *```", re.MULTILINE | re.DOTALL)
NOT_HERE = re.compile(
    r"gpubio (scheduler|worker) |gpubio schedule \S+ *$|\bjupyter "  # never ends
    r"|\w://|--scheduler[ =](?!\S+\.yaml)|\b(ssh|scp|curl|wget|uv|pip) "  # reaches another machine
    r"|(^|[|;&] *)(crontab|systemctl|loginctl|sudo) |(^|[ >=])(~|\$HOME|/(?!dev/null))",  # or outside the folder
    re.MULTILINE,
)
DATA = ("", "text", "yaml", "json", "toml", "ini")


class Block(NamedTuple):
    line: int
    language: str
    text: str
    runs: bool


def blocks_of(page):
    for match in BLOCK.finditer(page):
        text = re.sub(f"(?m)^{match[2]}", "", match[4])
        elsewhere = match[3] != "sh" and re.search(r"(tcp|tls)://", re.sub("#.*", "", text))
        yield Block(page.count("\n", 0, match.start(4)), match[3], text, not (match[1] or elsewhere))


class Reader:
    """Does what a page says."""

    def __init__(self, name, cli):
        self.name, self.cli, self.at_end = name, cli, ExitStack()
        self.variables = {"__name__": "example", "gpubio": gpubio, **VARIABLES}

    def follow(self, page):
        make_inputs(page)
        with self.at_end:
            for block in blocks_of(page):
                if block.runs and (saved := re.match(r"# (\w[\w/-]*\.\w+)\n", block.text)):
                    Path(saved[1]).parent.mkdir(parents=True, exist_ok=True)
                    Path(saved[1]).write_text(block.text)
                if block.language == "python":
                    self.python(block)
                elif block.language == "sh":
                    for line in block.text.replace("\\\n", " ").splitlines():
                        self.shell(line, block.runs and not NOT_HERE.search(line.partition(" #")[0]))
                else:
                    assert block.language in DATA, f"{self.name}, line {block.line}: cannot run {block.language}"

    def python(self, block):
        if not block.text.startswith(">>>"):
            code = compile("\n" * block.line + block.text, self.name, "exec")
            if block.runs:
                exec(code, self.variables)
        elif block.runs:
            test = doctest.DocTestParser().get_doctest(block.text, self.variables, self.name, self.name, block.line)
            report = []
            assert not doctest.DocTestRunner(False, False).run(test, out=report.append, clear_globs=False).failed, (
                report
            )
            self.variables = test.globs

    def shell(self, line, runs):
        words = shlex.split(line, comments=True)
        match words if runs else [word for word in words if not re.match(r"[A-Z_]+=", word)]:
            case []:
                pass
            case ["make", *_]:
                subprocess.run([*words, "-n"], cwd=ROOT, check=True, stdout=subprocess.DEVNULL)
            case ["pip", "install", *_]:
                known = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
                assert {x for extras in re.findall(r"\[(.*?)\]", line) for x in extras.split(",")} <= set(known), line
            case ["gpubio", *arguments] if not runs:
                parse(arguments)
            case _ if not runs:
                subprocess.run(["bash", "-n", "-c", line], check=True)
            case ["gpubio", "cluster", "down", *_]:
                parse(words[1:])  # the page may go on to use the cluster, which ends with it
            case ["gpubio", *arguments] if not set("".join(words)) & set("|&;<$`"):
                if arguments[:2] == ["cluster", "up"]:
                    self.at_end.callback(self.gpubio, ["cluster", "down", arguments[2]])
                self.gpubio(arguments)
            case _:
                path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
                subprocess.run(["bash", "-eo", "pipefail", "-c", line], env=os.environ | {"PATH": path}, check=True)

    def gpubio(self, words):
        """In this process, which saves seconds of imports for each command."""
        target = None
        if words[-2:-1] == [">"]:
            *words, _, target = words
        outcome = self.cli(*(path for word in words for path in sorted(glob.glob(word)) or [word]))  # noqa: PTH207
        assert outcome.status == 0, f"{self.name}: gpubio {shlex.join(words)}\n{outcome.err}"
        if target:
            Path(target).write_text(outcome.out)


def parse(arguments):
    """Check the names of a command and its options, and that nothing is left over."""
    command, arguments = root, list(takewhile(lambda word: word not in ("|", ">", ">>", "&&", "&"), arguments))
    while isinstance(command, click.Group):
        _, command, arguments = command.resolve_command(click.Context(command), arguments)
    context = click.Context(command, **command.context_settings)
    assert not command.make_parser(context).parse_args(list(arguments))[1] or context.allow_extra_args


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / ".state"))


@pytest.mark.parametrize("page", [page for page in PAGES if "```" in page.read_text()], ids=lambda page: page.name)
def test_a_page_runs_as_written(page, cli):
    Reader(page.name, cli).follow(page.read_text())


@pytest.mark.parametrize(
    "wrong",
    [
        "```python\n>>> 1 + 1\n3\n```",
        "```python\ngpubio.no_such_function()\n```",
        "1. In a list:\n   ```sh\n   gpubio tree missing.phy -o tree.nwk\n   ```",
        "```sh\nfalse | cat\n```",
        "```sh\nmake no-such-target\n```",
        "```sh\npip install '.[plot,no-such-extra]'\n```",
        "```sh\nA=1 gpubio scheduler --no-such-option\n```",
        "<!-- not run: it needs a card -->\n```sh\ngpubio cluster sideways lab.yaml\n```",
        "<!-- not run: it needs a card -->\n```python\nif\n```",
        "```bash\ntrue\n```",
    ],
)
def test_a_wrong_example_fails(wrong, cli):
    with pytest.raises((AssertionError, AttributeError, SyntaxError, subprocess.CalledProcessError, click.UsageError)):
        Reader("a page", cli).follow(wrong)


@pytest.mark.parametrize("module", MODULES)
def test_docstrings_run_as_written(module):
    names, flags = {"gpubio": gpubio, "np": np}, doctest.NORMALIZE_WHITESPACE
    results = doctest.testmod(import_module(module), extraglobs=names, optionflags=flags, verbose=False)
    assert results.attempted and not results.failed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", BLOCK.sub("", page.read_text())):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings], target


def test_every_public_name_exists_and_is_documented():
    assert [name for name in gpubio.__all__ if not getattr(gpubio, name).__doc__] == []


def test_the_api_reference_is_current():
    assert (ROOT / "docs/api.md").read_text() == run_path(str(ROOT / "docs/api.py"))["page"](), "run make api"
