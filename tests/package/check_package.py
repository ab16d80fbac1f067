"""gpubio as users install it: from a wheel and from git, read-only, outside the checkout, and with CUDA's packages.

uv fetches the dependencies, because it is many times quicker. pip installs gpubio, and checks that they are all there.
"""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
UV, PIP = [sys.executable, "-m", "uv", "-q"], [sys.executable, "-m", "pip", "-q"]
PACKAGES = {"gpubio/": "gpubio/", "kernels/gpubio_kernels/": "gpubio_kernels/", "flows/gpubio_flows/": "gpubio_flows/"}
# Root may write anywhere, unless it gives that right up.
MODEST = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"] if os.geteuid() == 0 else []


def call(*command, **options):
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True, **options)
    assert done.returncode == 0, f"{command}\n{done.stdout}\n{done.stderr}"
    return done.stdout


def interpreter(version):
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    for path in filter(None, [shutil.which(f"python{version}"), *pyenv.glob(f"versions/{version}.*/bin/python")]):
        if subprocess.run([path, "-c", ""], capture_output=True).returncode == 0:  # pyenv's stand-ins can refuse
            return path
    return (pytest.fail if os.environ.get("GPUBIO_REQUIRE_PEERS") else pytest.skip)(f"there is no Python {version}")


@pytest.mark.parametrize(
    ("version", "source", "extra", "flow"), [("3.11", "git", None, "annotate"), ("3.13", "wheel", "plot", "outbreak")]
)
def test_a_read_only_install_runs_the_demo_and_a_flow(tmp_path, version, source, extra, flow):
    venv, home, work, scratch = (tmp_path / name for name in ("venv", "home", "work", "tmp"))
    call(interpreter(version), "-m", "venv", "--without-pip", venv)
    python, extras = venv / "bin/python", ["--extra", extra] if extra else []
    needs = ["-r", ROOT / "pyproject.toml", "-c", ROOT / "constraints.txt", *extras]
    call(*UV, "pip", "install", "--python", python, "--link-mode", "copy", *needs)
    if source == "wheel":
        call(*UV, "build", "--out-dir", tmp_path, ROOT)  # by way of the source distribution
    package = next(tmp_path.glob("*.whl")) if source == "wheel" else f"git+{ROOT.as_uri()}"
    call(*PIP, "--python", python, "install", "--no-deps", package)
    call(*PIP, "--python", python, "check")

    for folder in (home, work, scratch):
        folder.mkdir()
    environment = {"PATH": f"{venv}/bin:/usr/bin:/bin", "HOME": str(home), "TMPDIR": str(scratch)}
    environment["PYTHONPYCACHEPREFIX"] = str(scratch / "bytecode")  # or each command would compile NumPy anew

    def gpubio(*arguments):
        return call(*MODEST, "gpubio", *arguments, cwd=work, env=environment)

    call("chmod", "-R", "a-w", venv, home)
    try:
        assert subprocess.run([*MODEST, "touch", venv / "x"], capture_output=True).returncode
        assert "2-Hacid_dh_C" in gpubio("demo")
        assert len(gpubio("run", "--list").splitlines()) == 6
        gpubio("run", "--example", flow)
        gpubio("run", f"{flow}-example/{flow}.yaml")
    finally:
        call("chmod", "-R", "u+w", venv, home)
        shutil.rmtree(venv)
    latest = work / f"{flow}-example/{flow}-results/latest"
    record = json.loads((latest / "record.json").read_text())
    assert record["versions"]["python"].startswith(version) and len(record["results"]) >= 3
    assert ("<img" in (latest / "report.html").read_text()) == bool(extra)
    assert ["'.[plot]'" in warning for warning in record["warnings"]] == ([] if extra else [True])


def test_the_wheel_has_every_file_of_the_packages_and_no_other(tmp_path):
    call(*UV, "build", "--wheel", "--out-dir", tmp_path, ROOT)
    sources = call("git", "ls-files", "--cached", "--others", "--exclude-standard", *PACKAGES, cwd=ROOT).splitlines()
    expected = {name.replace(old, new, 1) for name in sources for old, new in PACKAGES.items() if name.startswith(old)}
    with zipfile.ZipFile(next(tmp_path.glob("*-py3-none-any.whl"))) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info/" not in name} == expected


@pytest.mark.parametrize("machine", ["x86_64", "aarch64"])
@pytest.mark.parametrize(("extra", "version"), [(x, v) for x in ("cuda12", "cuda13") for v in ("3.11", "3.13")])
def test_the_cuda_extras_resolve_to_wheels(machine, extra, version):
    target = ["--python-platform", f"{machine}-manylinux_2_28", "--python-version", version, "--only-binary", ":all:"]
    chosen = call(*UV[:-1], "pip", "compile", ROOT / "pyproject.toml", "--extra", extra, "--extra", "plot", *target)
    assert f"\ncupy-{extra}x==" in chosen and "\ndask-cuda==" in chosen
