"""Takes the compression off an input, and names the kinds of file that no reader takes. Both go by content alone."""

import bz2
import io
import lzma
import re
from collections.abc import Callable
from typing import IO, Any

from gpubio import limits
from gpubio.errors import InputError

ZIP_MARK = b"PK\x03\x04"
_MOST_LAYERS = 3  # a browser may compress a .gz again, and a mail program zip that
_COMPRESSIONS = ("gz", "bz2", "xz", "zst")
_ARCHIVES = (*_COMPRESSIONS, "zip", "tar", "7z", "rar", "lz4", "Z")
_MULTI_STREAM = {"bz2": bz2.BZ2Decompressor, "xz": lzma.LZMADecompressor}
_MISTAKES = {
    rb"\xd0\xcf\x11\xe0": "an old or encrypted Office file. Save it as .xlsx or as plain text.",
    rb"\{\\rtf|%PDF": "a formatted document. Save it as plain text.",
    rb"(?i)\s*<(!doctype html|html)": "a web page. Did its download fail?",
    rb"version https://git-lfs": "a Git LFS pointer. Run: git lfs pull",
    rb"PAR1\x15|ARROW1\0": "a Parquet or Arrow file. Pass it from Python as a DataFrame, or save it as CSV.",
}


def unpacked(stored: io.RawIOBase, name: str) -> IO[bytes]:
    """The content of a file in gzip, bzip2, xz or Zstandard, or of the one file in a zip archive, or else the file."""
    stream: Any = io.BufferedReader(stored)
    for _ in range(_MOST_LAYERS + 1):
        start = stream.peek(512)
        is_text = start.isascii() and b"\0" not in start  # which may say "mustard" just where tar says "ustar"
        kind = None if is_text else _archive_kind(start)
        if kind in _COMPRESSIONS:
            from xopen import xopen

            strict = _MULTI_STREAM.get(kind)
            content: Any = _Members(stream, strict) if strict else xopen(stream, "rb", threads=0, format=kind)
            stream = io.BufferedReader(content)
        elif kind == "zip":
            stream, is_workbook = _unzipped(stream, name)
            if is_workbook:
                return stream
        elif kind and b"\0" in start:
            raise InputError(f"{name}: this is a {kind} archive. Unpack it first.")
        elif mistake := next((said for mark, said in _MISTAKES.items() if re.match(mark, start)), None):
            raise InputError(f"{name}: this is {mistake}")
        else:
            return stream
    raise InputError(f"{name}: it is compressed more than {_MOST_LAYERS} times over.")


def _archive_kind(start: bytes) -> str | None:
    import filetype

    return getattr(filetype.match(start, [filetype.get_type(ext=kind) for kind in _ARCHIVES]), "extension", None)


def is_cut_bgzip(start: bytes, end: bytes) -> bool:
    """Whether bgzip's closing block is missing. What is left of such a file is often valid gzip."""
    return start[:4] + start[12:14] == b"\x1f\x8b\x08\x04BC" and not end.endswith(b"BC\x02\0\x1b\0\x03" + bytes(9))


class _Members(io.RawIOBase):
    """Compressed streams laid end to end. xopen's bzip2 and xz take padding or a damaged later one for the end."""

    def __init__(self, stream: IO[bytes], decompressor: Callable[[], Any]) -> None:
        self._stream, self._new, self._member = stream, decompressor, decompressor()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        content = b""
        while not content:
            if self._member.eof:
                data = self._member.unused_data.lstrip(b"\0")  # padding
                while not data and (data := self._stream.read(1 << 16)):
                    data = data.lstrip(b"\0")
                if not data:
                    return 0
                self._member = self._new()
            elif not self._member.needs_input:
                data = b""
            elif not (data := self._stream.read(1 << 16)):
                raise EOFError("the compressed data end early")
            content = self._member.decompress(data, len(buffer))
        buffer[: len(content)] = content
        return len(content)


def _unzipped(stream: IO[bytes], name: str) -> tuple[IO[bytes], bool]:
    """An archive's only file, or the archive itself if it is a workbook."""
    import zipfile

    data = io.BytesIO()
    while block := stream.read(1 << 24):
        data.write(block)
        limits.check_held(data.tell(), name)
    archive = zipfile.ZipFile(data)
    files = [
        file for file in archive.infolist() if not (file.is_dir() or re.search(r"__MACOSX/|\.DS_St", file.filename))
    ]
    names = [file.filename for file in files]
    if "xl/workbook.xml" in names:
        limits.check_held(sum(file.file_size for file in files), name)
        data.seek(0)
        return data, True
    if "word/document.xml" in names or "content.xml" in names:
        raise InputError(f"{name}: this is an office document. Save it as .xlsx or as plain text.")
    if len(files) != 1:
        raise InputError(f"{name}: this zip archive holds {len(files):,} files. Unpack it, and name the one to read.")
    return archive.open(files[0]), False
