import errno
import mmap
import os

import google_crc32c
import numpy as np
import pytest

from gpubio.io.files.scratch import read_whole, write_whole


@pytest.mark.parametrize("refused", [False, True])
@pytest.mark.parametrize("start", [0, 3])
@pytest.mark.parametrize("size", [0, 4095, 4096, 3 * 4096 + 17])
def test_a_direct_write_gives_the_same_file(tmp_path, monkeypatch, size, start, refused):
    def open_without_direct(path, flags, *rest, real=os.open):
        if flags & os.O_DIRECT:
            raise OSError(errno.EINVAL, "Invalid argument")
        return real(path, flags, *rest)

    if refused:
        monkeypatch.setattr(os, "open", open_without_direct)
    data = np.frombuffer(mmap.mmap(-1, 1 << 16), np.uint8)[start : start + size]
    data[:] = np.random.default_rng(0).integers(256, size=size)
    write_whole(tmp_path / "file", [data, b"end"], google_crc32c.value(data.tobytes() + b"end"), direct=True)

    assert read_whole(tmp_path / "file").tobytes() == data.tobytes() + b"end"
    assert [path.name for path in tmp_path.iterdir()] == ["file"]
