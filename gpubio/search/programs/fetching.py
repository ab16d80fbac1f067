"""hmmfetch: profiles by name or accession, and the index that finds them in a large text file."""

import mmap
import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from gpubio.errors import InputError
from gpubio.io.files.output import check_outputs, staged
from gpubio.io.files.paths import PathLike
from gpubio.io.profiles import hmmfile
from gpubio.io.profiles.library import ProfileInput, ProfileLibrary, ProfileRecords, profile_records
from gpubio.io.profiles.profile import ProfileHeader

if TYPE_CHECKING:
    from pyhmmer.plan7 import HMM

_START = re.compile(rb"HMMER[23]\S*")


def hmmfetch(profiles: ProfileInput, keys: str | Iterable[str]) -> list["HMM"]:
    """The profiles with these names or accessions, in the order of `keys`, as pyhmmer's ``HMM``.

    `profiles` is anything that `read_profiles` takes. A text file is not read through if it has an index that is up
    to date, from ``hmmfetch --index``.
    """
    keys = [keys] if isinstance(keys, str) else list(keys)
    if isinstance(profiles, str | os.PathLike) and (found := _from_index(profiles, keys)):
        return found
    library = profile_records(profiles)
    return [ProfileLibrary(library)[number] for number in _numbers_of(library, keys)]


def in_file_order(profiles: ProfileInput, keys: list[str]) -> list["HMM"]:
    """Each once, as HMMER fetches them from a file that has no index."""
    library = profile_records(profiles)
    return [ProfileLibrary(library)[number] for number in sorted(set(_numbers_of(library, keys)))]


def _numbers_of(library: ProfileRecords, keys: list[str]) -> list[int]:
    numbers = dict[str, int]()
    for field in ("name", "accession"):
        for number, header in enumerate(library.headers):
            numbers.setdefault(getattr(header, field), number)
    if missing := [key for key in keys if not key or key not in numbers]:
        more = f", nor are {len(missing) - 1:,} more of the keys" * (len(missing) > 1)
        raise InputError(f'{library.name}: "{missing[0]}" is not the name or accession of a profile in it{more}.')
    return [numbers[key] for key in keys]


def _from_index(path: PathLike, keys: list[str]) -> list["HMM"] | None:
    """None unless the index leads to every one. It is only a hint: what it points to is checked."""
    from pyhmmer.easel import SSIReader

    index, found = Path(f"{os.fspath(path)}.ssi"), []
    with suppress(OSError, ValueError, KeyError, RuntimeError), SSIReader(index) as reader, _mapped(path) as text:
        for key in keys:
            start = reader.find_name(key).record_offset  # type: ignore[arg-type]
            if not _START.match(text, start):
                return None
            hmm = hmmfile.parse(text[start : text.find(b"\n//", start)] + b"\n//\n", os.fspath(path))
            if key not in (hmm.name, hmm.accession):
                return None
            found.append(hmm)
        return found
    return None


def _mapped(path: PathLike) -> mmap.mmap:
    with Path(path).open("rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


def indexed_keys(headers: Sequence[ProfileHeader]) -> str:
    """How HMMER counts what it has indexed."""
    accessions = sum(bool(header.accession) for header in headers)
    return f"{len(headers)} HMMs ({len(headers)} names{f' and {accessions} accessions' * bool(accessions)})"


def write_index(path: PathLike) -> list[ProfileHeader]:
    """Write Easel's index beside a text file of profiles, and return their headers."""
    from pyhmmer.easel import SSIWriter

    index, headers = f"{os.fspath(path)}.ssi", profile_records(path).headers
    check_outputs([index], [path])
    with _mapped(path) as text:
        if not _START.match(text):
            raise InputError(f"{path}: only profiles in a plain text file can be indexed.")
        starts = [0]
        while len(starts) < len(headers):
            starts.append(text.find(b"\nHMMER", text.find(b"\n//", starts[-1])) + 1)
    seen: set[str] = set()
    for header in headers:
        if repeated := seen & (keys := {header.name, header.accession} - {""}):
            raise InputError(f'{path}: "{min(repeated)}" stands for several profiles, so it cannot be indexed.')
        seen |= keys
    with staged(index) as unfinished:
        unfinished.unlink()  # Easel overwrites nothing
        with SSIWriter(unfinished) as writer:
            number = writer.add_file(Path(path).name)
            for header, start in zip(headers, starts, strict=True):
                writer.add_key(header.name, number, start)
                if header.accession not in ("", header.name):
                    writer.add_alias(header.accession, header.name)
    return headers
