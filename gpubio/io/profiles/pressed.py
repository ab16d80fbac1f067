"""Pressed libraries: the binary files that HMMER's hmmpress, or ours, puts beside a library's text.

A search takes profiles from the ``.h3m`` file where they lie, and first tries the MSV tables of the ``.h3f`` file.
"""

import logging
import mmap
import os
from collections.abc import Iterator
from contextlib import suppress
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpubio import limits
from gpubio.alphabet import ALPHABETS
from gpubio.errors import GpubioError, InputError
from gpubio.io.files.output import check_outputs, reporting_write_errors
from gpubio.io.files.paths import PathLike, expanded, is_url
from gpubio.io.files.scratch import flush, partial
from gpubio.io.files.source import Source
from gpubio.io.profiles import binary, hmmfile
from gpubio.io.profiles.parsing import read_profile
from gpubio.io.profiles.profile import ProfileHeader, ProfileRecord
from gpubio_kernels import cache
from gpubio_kernels.search.tables.striped import record_sizes

log = logging.getLogger(__name__)
SUFFIXES = (".h3m", ".h3i", ".h3f", ".h3p")
SMALL_TEXT = 1 << 20  # bytes, which are read about as fast as any pressed files
_MAPPED_BYTES = 16 << 20
_SAME, _STALE = b"same", b"stale"


class Pressed(NamedTuple):
    """Where a library's profiles lie in its pressed files. Paths are absolute."""

    profiles: str
    filters: str | None  # unless it is missing, or is not of these profiles
    headers: list[ProfileHeader]
    sizes: NDArray[np.int64]  # (profiles, 2) of each record in the two files
    identity: str  # changes whenever the profiles' file does

    def check_unchanged(self) -> None:
        if not Path(self.profiles).exists() or _identity(Path(self.profiles)) != self.identity:
            raise GpubioError(f"{self.profiles}: it was changed or removed after it was opened.")


def file_read_for(path: PathLike) -> PathLike:
    """`path` itself, unless only its pressed form exists."""
    pressed = Path(f"{expanded(path)}.h3m")
    return pressed if not is_url(path) and not Path(expanded(path)).exists() and pressed.exists() else path


def open_pressed(path: PathLike) -> Pressed | None:
    """The pressed files that `path` names, or those beside it if they hold the very same profiles."""
    if is_url(path) or os.fspath(path) == "-" or not (named := Path(expanded(file_read_for(path)))).is_file():
        return None
    if _starts_binary(named):
        return _mapped(named, os.fspath(file_read_for(path)))
    beside = Path(f"{named}.h3m")
    if named.stat().st_size <= SMALL_TEXT or not beside.is_file() or not os.access(beside, os.R_OK):
        return None
    if cache.kept(_verdict_name(named, beside), lambda: _SAME if _holds_the_same(named, beside) else _STALE) == _SAME:
        return _mapped(beside, os.fspath(path))
    log.warning(f"{path}: its pressed files hold other profiles, and are not used. Run: gpubio hmmpress -f {path}")
    return None


def read_bytes(path: str, start: int, size: int) -> bytes:
    with Path(path).open("rb", buffering=0) as file:
        return os.pread(file.fileno(), size, start)


def hmmpress(path: PathLike, *, force: bool = False) -> list[Path]:
    """Press a file of profiles, as HMMER's hmmpress does. Searches of `path` then load it many times faster.

    Parameters
    ----------
    path
        A HMMER3 or HMMER2 file, plain or compressed. Names must be unique within it, and so must accessions.
    force
        Replace pressed files that are there already.

    Returns
    -------
    The four new files, which HMMER reads too: `path` with ``.h3m``, ``.h3i``, ``.h3f`` and ``.h3p`` added.
    """
    import pyhmmer

    if is_url(path) or not (text := Path(expanded(path))).is_file():
        raise InputError(f"{path}: only a file can be pressed, and there is none of this name.")
    outputs, before = [Path(f"{text}{suffix}") for suffix in SUFFIXES], _identity(text)
    if not force and any(map(Path.exists, outputs)):
        found = "its SSI index, or another pressed file, already exists"
        raise GpubioError(f"{path} is pressed already: {found}. Use -f, or force=True, to press it again.")
    check_outputs(outputs, [text])
    with reporting_write_errors(outputs[0]), Source(text) as source, partial(outputs[0], folder=True) as folder:
        records = _unique(hmmfile.read_records(source), source.name)
        pyhmmer.hmmpress((hmmfile.parse(data, header.place(source.name)) for header, data in records), folder / "new")
        for output in outputs:  # a killed run must not leave old files among new ones
            output.unlink(missing_ok=True)
        for output in reversed(outputs):
            flush(finished := folder / f"new{output.suffix}")
            finished.replace(output)
    if _identity(text) == before:
        cache.kept(_verdict_name(text, outputs[0]), lambda: _SAME)
    return outputs


def _unique(records: Iterator[ProfileRecord], source: str) -> Iterator[ProfileRecord]:
    """The index of a pressed library finds a profile by its name or its accession."""
    seen = set()
    for header, data in records:
        for key in (("name", header.name), ("accession", header.accession)):
            if key in seen and key[1]:
                raise InputError(f"{header.place(source)} has the {key[0]} of an earlier one, so it cannot be indexed.")
            seen.add(key)
        yield header, data
    if not seen:
        raise InputError(f"{source}: there are no profiles in it.")


def _starts_binary(path: Path) -> bool:
    with suppress(OSError):  # whoever reads it next says why it cannot be read
        return binary.is_binary(read_bytes(str(path), 0, 4))
    return False


def _mapped(path: Path, name: str) -> Pressed:
    headers, rows, at, released, identity = list[ProfileHeader](), [], 0, 0, _identity(path)
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        while at < len(data):
            fields = binary.read_fields(data, at, name, len(headers) + 1)
            headers.append(fields.header)
            rows.append((fields.end - at, fields.header.length, fields.name_bytes))
            if (at := fields.end) - released > _MAPPED_BYTES:  # pages that were touched would count as memory in use
                data.madvise(mmap.MADV_DONTNEED)
                released = at
    limits.PROFILES.check(len(headers), name)
    sizes, nodes, name_bytes = np.array(rows, np.int64).T
    filter_sizes = record_sizes(nodes, name_bytes, len(ALPHABETS[headers[0].alphabet].symbols))
    filters = path.with_suffix(".h3f")
    fits = path.suffix == ".h3m" and os.access(filters, os.R_OK) and filters.stat().st_size == filter_sizes.sum()
    absolute = os.path.realpath(path), os.path.realpath(filters) if fits else None
    return Pressed(*absolute, headers, np.stack([sizes, filter_sizes], axis=1), identity)


def _identity(path: Path) -> str:
    """No program can change a file and leave its status time as it was."""
    status = path.stat()
    return f"{status.st_ino:x}.{status.st_size:x}.{status.st_mtime_ns:x}.{status.st_ctime_ns:x}"


def _verdict_name(text: Path, pressed: Path) -> str:
    return f"pressed/{_identity(text)}-{_identity(pressed)}"


def _holds_the_same(text: Path, pressed: Path) -> bool:
    """Compares all that a search reads. Dates prove nothing: copying a folder renews them."""
    with Source(text) as first, Source(pressed) as second:
        try:
            pairs = zip_longest(hmmfile.read_records(first), binary.split(second))
            return all(ours and theirs and _searched_parts(*ours) == _searched_parts(*theirs) for ours, theirs in pairs)
        except InputError:  # if the fault is in the text, reading that will say so
            return False


def _searched_parts(header: ProfileHeader, record: bytes) -> list[object]:
    *arrays, annotation = read_profile(record, header, "")
    cutoffs = {key: np.array(pair, np.float32).tobytes() for key, pair in header.cutoffs.items()}
    return [header._replace(cutoffs=cutoffs, line=0), annotation, *(array.tobytes() for array in arrays)]  # type: ignore[arg-type]
