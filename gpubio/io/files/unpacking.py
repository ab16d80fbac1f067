"""Takes the compression off an input, and names the kinds of file that no reader takes. Both go by content alone."""

import bz2
import io
import lzma
import re
from collections.abc import Callable
from typing import IO, Any

from xopen import xopen

from gpubio import limits
from gpubio.errors import InputError

ZIP_MARK = b"PK\x03\x04"
_MOST_LAYERS = 3  # a browser may compress a .gz again, and a mail program zip that
_FOREIGN = {
    rb"(?s).{257}ustar[\0 ]": "a tar archive. Unpack it first.",
    rb"7z\xbc\xaf|Rar!\x1a|\x04\x22\x4d\x18|\x1f\x9d": "in 7z, RAR, LZ4 or .Z format. Unpack it first.",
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
        if re.match(rb"BZh[1-9](1AY&SY|\x17rE8P)", start):
            stream = io.BufferedReader(_Members(stream, bz2.BZ2Decompressor))
        elif start.startswith(b"\xfd7zXZ\0"):
            stream = io.BufferedReader(_Members(stream, lzma.LZMADecompressor))
        elif start.startswith(b"\x1f\x8b"):
            stream = io.BufferedReader(xopen(stream, "rb", threads=0, format="gz"))
        elif re.match(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18", start):  # pzstd starts with a frame to skip
            stream = xopen(stream, "rb", threads=0, format="zst")
        elif start.startswith(ZIP_MARK):
            stream, is_workbook = _unzipped(stream, name)
            if is_workbook:
                return stream
        elif kind := next((kind for mark, kind in _FOREIGN.items() if re.match(mark, start)), None):
            raise InputError(f"{name}: this is {kind}")
        else:
            return stream
    raise InputError(f"{name}: it is compressed more than {_MOST_LAYERS} times over.")


def is_cut_bgzip(start: bytes, end: bytes) -> bool:
    """Whether bgzip's closing block is missing. What is left of such a file is often valid gzip."""
    return start[:4] + start[12:14] == b"\x1f\x8b\x08\x04BC" and not end.endswith(b"BC\x02\0\x1b\0\x03" + bytes(9))


class _Members(io.RawIOBase):
    """Compressed streams laid end to end. The standard library's files take a damaged later one for the end."""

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
