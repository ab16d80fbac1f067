"""The results of steps, kept between runs. A result is a folder, which gets its name only when it is whole."""

import json
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from gpubio.errors import InputError
from gpubio.flow.digests import Digests, files_in
from gpubio.io.files.scratch import flush, remove

_MANIFEST, _FILES = "step.json", "files"


class Result(NamedTuple):
    folder: Path
    inputs: dict[str, str]  # the digest of each path that the step was given
    warnings: list[str]


class Cache:
    """A result is named KEY.LINEAGE. The key covers all that it depends on, and the lineage all but its files."""

    def __init__(self, folder: Path, digests: Digests) -> None:
        self._folder, self._digests = folder, digests
        folder.mkdir(exist_ok=True)
        entries = sorted(folder.glob("[!.]*.*"), key=lambda entry: entry.stat().st_mtime_ns)
        self._by_key = {entry.stem: entry for entry in entries}
        self._by_lineage = {entry.suffix[1:]: entry for entry in entries}

    def result(self, key: str) -> Result | None:
        return self._verified(self._by_key.get(key))

    def latest(self, lineage: str) -> Result | None:
        return self._verified(self._by_lineage.get(lineage))

    def _verified(self, entry: Path | None) -> Result | None:
        """A result that has been edited or damaged is as good as none."""
        with suppress(OSError, ValueError, KeyError, TypeError, InputError):
            if entry is not None:
                manifest = json.loads((entry / _MANIFEST).read_bytes())
                if self._digests.afresh(entry / _FILES) == manifest["sha256"]:
                    return Result(entry / _FILES, manifest["inputs"], manifest["warnings"])
        return None

    def begin(self, key: str, resume: bool) -> Path:
        """A folder to work in. Of a killed attempt's files, only checkpoints stay."""
        folder = self._folder / f".{key}" / _FILES
        folder.mkdir(parents=True, exist_ok=True)
        for entry in folder.iterdir():
            if not (resume and entry.match(".*.resume")):
                remove(entry)
        return folder

    def finish(self, key: str, lineage: str, inputs: dict[str, str], warnings: list[str]) -> Result:
        partial, entry = self._folder / f".{key}", self._folder / f"{key}.{lineage}"
        for file in files_in(partial / _FILES):
            if file.stat().st_nlink == 1 and file.resolve().is_relative_to(partial.resolve()):  # not a link to an input
                flush(file)
                with suppress(OSError):  # results are links to it, so an edit would reach into other runs
                    file.chmod(file.stat().st_mode & ~0o222)
        manifest: dict[str, Any] = {"sha256": self._digests.afresh(partial / _FILES), "inputs": inputs}
        (partial / _MANIFEST).write_text(json.dumps(manifest | {"warnings": warnings}))
        if key in self._by_key:
            remove(self._by_key[key])
        partial.rename(entry)
        self._digests.moved(partial / _FILES, entry / _FILES)
        self._by_key[key] = self._by_lineage[lineage] = entry
        return Result(entry / _FILES, inputs, warnings)

    def abandon(self, key: str) -> None:
        remove(self._folder / f".{key}")

    def keep_only(self, keys: Collection[str]) -> None:
        for entry in list(self._folder.iterdir()):
            if entry.stem not in keys:
                remove(entry)
