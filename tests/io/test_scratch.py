import errno
import mmap
import os

import google_crc32c
import numpy as np
import pytest

from gpubio.io.files import scratch
from gpubio.io.files.scratch import read_whole, write_whole


@pytest.mark.parametrize("refused", [False, True])
@pytest.mark.parametrize("start", [0, 3])
@pytest.mark.parametrize("size", [0, 4095, 4096, 3 * 4096 + 17])
def test_a_direct_write_gives_the_same_file(tmp_path, monkeypatch, size, start, refused):
    def refuse(*_):
        raise OSError(errno.EINVAL, "Invalid argument")

    monkeypatch.setattr(scratch, "_DIRECT_BYTES", 8192)
    if refused:
        monkeypatch.setattr(os, "pwrite", refuse)
    data = np.frombuffer(mmap.mmap(-1, 1 << 16), np.uint8)[start : start + size]
    data[:] = np.random.default_rng(0).integers(256, size=size)
    whole = data.tobytes() + b"odd" + data.tobytes()
    write_whole(tmp_path / "file", [data, b"odd", data], google_crc32c.value(whole), direct=True)

    assert read_whole(tmp_path / "file").tobytes() == whole
    assert [path.name for path in tmp_path.iterdir()] == ["file"]
