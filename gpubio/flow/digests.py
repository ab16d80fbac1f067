"""Hashes of files, remembered for as long as a file is provably the same."""

import hashlib
import json
import os
import stat
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from gpubio.errors import InputError
from gpubio.io.files.output import open_output

# A file's times have a coarse grain, so a second change soon after the first may leave them as they were.
_SETTLED_NS = 2 * 10**9


def digest_of(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


def files_in(path: Path) -> list[Path]:
    """The file itself, or all that are under the folder."""
    if not path.is_dir():
        return [path]
    return sorted(Path(folder, name) for folder, _, names in os.walk(path, followlinks=True) for name in names)


class Digests:
    """The SHA-256 of files and folders during one run. `own` is the folder of those that steps have made."""

    def __init__(self, memory: Path, own: Path) -> None:
        self._memory, self._own = memory, own
        self._remembered: dict[str, list[Any]] = {}
        with suppress(OSError, ValueError, TypeError):
            self._remembered = dict(json.loads(memory.read_bytes()))
        self._files: dict[str, list[Any]] = {}  # of this run: the signature, the digest, and whether it had settled
        self._made: dict[Path, str] = {}
        self.inputs: dict[Path, str] = {}

    def is_own(self, path: Path) -> bool:
        return path.is_relative_to(self._own)

    def __call__(self, path: Path) -> str:
        """Raises InputError if an input is no longer what it was earlier in the run."""
        if self.is_own(path):
            if path not in self._made:
                self._made[path] = self.afresh(path)
            return self._made[path]
        if self.inputs.setdefault(path, digest := self.afresh(path)) != digest:
            raise InputError(f"{path}: it changed during the run. Run the flow again when it is whole.")
        return digest

    def afresh(self, path: Path) -> str:
        """A folder's digest is that of its files' names and digests."""
        try:
            if path.is_dir():
                return digest_of(*((str(file.relative_to(path)), self._of_file(file)) for file in files_in(path)))
            return self._of_file(path)
        except OSError as error:
            raise InputError(f"{error.filename or path}: cannot be read: {error.strerror}.") from error

    def _of_file(self, path: Path) -> str:
        status, own = path.stat(), self.is_own(path)
        if not stat.S_ISREG(status.st_mode):
            raise InputError(f"{path}: a flow's input must be a file that can be read twice, not a pipe or a device.")
        # Only the change time cannot be set back. Publishing a step's file moves it, though, by adding a link.
        signature = [status.st_size, status.st_mtime_ns, status.st_ino, 0 if own else status.st_ctime_ns]
        known = self._files.get(str(path)) or self._remembered.get(str(path))
        if not known or known[0] != signature:
            settled = own or time.time_ns() - status.st_ctime_ns > _SETTLED_NS
            with path.open("rb") as stream:
                known = [signature, hashlib.file_digest(stream, "sha256").hexdigest(), settled]
        self._files[str(path)] = known
        return str(known[1])

    def moved(self, old: Path, new: Path) -> None:
        """Spare a folder that was renamed from being read again."""
        for file in files_in(new):
            self._files[str(file)] = self._files.pop(str(old / file.relative_to(new)))

    def save(self, whole: bool) -> None:
        """Remember this run's files for the next. Unless the run is `whole`, those it did not reach stay too."""
        settled = {path: known for path, known in self._files.items() if known[2]}
        with open_output(self._memory) as stream:
            stream.write(json.dumps(settled if whole else self._remembered | settled).encode())
