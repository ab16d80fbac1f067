"""What a flow's own code is handed: the run, and each step."""

import logging
import os
import shutil
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Concatenate, ParamSpec

import gpubio
from gpubio.errors import InputError, UsageError
from gpubio.flow.cache import Cache, Result
from gpubio.flow.digests import Digests, digest_of
from gpubio.flow.fingerprints import Code, plain
from gpubio.flow.history import OWN_FILES, Attempt
from gpubio.flow.report import Report

P = ParamSpec("P")
log = logging.getLogger("gpubio.flow")
"""Messages go to the terminal and the run's log. Warnings go to its record and report too."""


@dataclass(frozen=True)
class Step:
    """The first argument of a step's function.

    Attributes
    ----------
    folder
        An empty folder, for the step's results.
    placement
        The run's ``device`` and ``workers``, to pass on: ``gpubio.align(sequences, **step.placement)``.
    """

    folder: Path
    placement: Mapping[str, Any]
    _find_earlier: Callable[[], Result | None] = field(repr=False)
    _inputs: Mapping[str, str] = field(repr=False)

    @property
    def earlier(self) -> Path | None:
        """The latest results of a step with this name, code and arguments, paths aside, if there are any.

        A step may build on them, but must give the same results without them.
        """
        result = self._find_earlier()
        return result.folder if result else None

    def unchanged(self, path: Path) -> bool:
        """Whether this one of its arguments was also one of the `earlier` step's, with the same content."""
        result, name = self._find_earlier(), str(path.absolute())
        return result is not None and name in self._inputs and result.inputs.get(name) == self._inputs[name]


class Run:
    """The second argument of a flow's ``run``.

    Attributes
    ----------
    folder
        What is put here becomes the run's results, if it succeeds.
    previous
        The results of the last successful run, or None.
    report
        The run's `Report`.
    """

    def __init__(
        self, attempt: Attempt, code: Code, cache: Cache, digests: Digests, placement: Mapping[str, Any], force: bool
    ) -> None:
        self.folder, self.previous, self.report = attempt.staging, attempt.previous, Report()
        self._attempt, self._cache, self._digests = attempt, cache, digests
        self._code, self._placement, self._force = code, placement, force
        self._done: dict[str, Result] = {}

    def step(
        self, name: str, function: Callable[Concatenate[Step, P], None], /, *args: P.args, **kwargs: P.kwargs
    ) -> Path:
        """Call ``function(step, *args, **kwargs)``, unless its results are known, and return the folder they are in.

        They are known if gpubio's version, the function's code and the arguments are as in a recent run. A `Path`
        counts by its name and content, so a step must get every file that it reads as a `Path`.
        """
        started, inputs = time.monotonic(), dict[str, str]()

        def identify(path: Path) -> tuple[str, str]:
            inputs[str(path)] = self._digests(path)
            return path.name, inputs[str(path)]

        code, arguments = (gpubio.__version__, self._code.digest_for(function)), [args, dict(sorted(kwargs.items()))]
        key = digest_of(code, plain(arguments, identify))[:32]
        entry: dict[str, Any] = {"name": name, "key": key, "state": "unfinished", "seconds": 0.0}
        self._attempt.record["steps"].append(entry)
        if result := self._done.get(key) or (None if self._force else self._cache.result(key)):
            log.debug(f"{name}: unchanged")
            self._attempt.record["warnings"] += result.warnings
            entry["state"] = "skipped"
        else:
            log.info(name)
            lineage = digest_of(name, code, plain(arguments, lambda _: ...))[:16]
            try:
                result = self._compute(key, lineage, inputs, lambda step: function(step, *args, **kwargs))
            finally:
                entry["seconds"] = round(time.monotonic() - started, 3)
            log.debug(f"{name}: done in {entry['seconds']:.1f} s")
            entry["state"] = "ran"
        self._done[key] = result
        return result.folder

    def _compute(self, key: str, lineage: str, inputs: dict[str, str], call: Callable[[Step], None]) -> Result:
        def earlier() -> Result | None:
            return None if self._force else self._cache.latest(lineage)

        warnings = self._attempt.record["warnings"]
        before = len(warnings)
        call(Step(self._cache.begin(key, resume=not self._force), self._placement, earlier, inputs))
        try:
            for path in inputs:
                self._digests(Path(path))
        except InputError:
            self._cache.abandon(key)
            raise
        return self._cache.finish(key, lineage, inputs, warnings[before:])

    def publish(self, path: Path, name: str | None = None) -> None:
        """Make a step's file or folder one of the run's results, under its own name or `name`. It takes no space."""
        target = Path(os.path.normpath(self.folder / (name or path.name)))
        if self.folder not in target.parents or target.relative_to(self.folder).parts[0] in OWN_FILES:
            raise UsageError(f"a result cannot be named {name or path.name!r}.")
        if target.exists():
            raise UsageError(f"two results are named {name or path.name!r}.")
        target.parent.mkdir(parents=True, exist_ok=True)
        place = _link if self._digests.is_own(path) else shutil.copyfile
        if path.is_dir():
            shutil.copytree(path, target, copy_function=place)
        else:
            place(path, target)


def _link(source: Any, target: Any) -> None:
    try:
        os.link(source, target)
    except OSError:  # some file systems have no hard links
        shutil.copyfile(source, target)
