"""Copies a store from a URL. Its metadata names all its files, so the server need not list folders."""

import json
import shutil
from contextlib import suppress
from itertools import product
from pathlib import Path

from gpubio.io.files.paths import open_bytes

_DOWNLOADS = 8  # at a time


def read_root(url: str) -> bytes:
    with open_bytes(f"{url}/zarr.json") as stream:
        return stream.read()


def copy_store(url: str, root: bytes, folder: Path) -> None:
    """`root` is what `read_root` gave. What the server lacks is left out, for the store's seal to find."""

    from concurrent.futures import ThreadPoolExecutor

    def copy(key: str) -> None:
        (folder / key).parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileNotFoundError), open_bytes(f"{url}/{key}") as stream, (folder / key).open("wb") as file:
            shutil.copyfileobj(stream, file, 1 << 22)

    folder.mkdir()
    (folder / "zarr.json").write_bytes(root)
    arrays = json.loads(root).get("attributes", {}).get("gpubio", {}).get("arrays", ())
    with ThreadPoolExecutor(_DOWNLOADS) as pool:
        for name in filter(str.isidentifier, arrays):  # so that nothing lands outside the folder
            copy(f"{name}/zarr.json")
            array = json.loads((folder / name / "zarr.json").read_bytes())
            steps = array["chunk_grid"]["configuration"]["chunk_shape"]
            grid = (map(str, range(-(-size // step))) for size, step in zip(array["shape"], steps, strict=True))
            list(pool.map(copy, ("/".join([name, "c", *place]) for place in product(*grid))))
