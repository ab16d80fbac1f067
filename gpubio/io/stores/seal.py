"""What a store records of its own files, so that a lost chunk or altered metadata is found when it is opened.

Zarr would read a lost chunk as fill values, and take any shape for true.
"""

import json
import os
import zlib
from pathlib import Path
from typing import Any

# What decides how an array is read. Attributes, which other programs may add, do not.
_LAYOUT = ("shape", "data_type", "chunk_grid", "chunk_key_encoding", "fill_value", "codecs", "dimension_names")


def seal(store: Path) -> None:
    """Complete the stamp of a store whose arrays are all written."""
    root = json.loads((store / "zarr.json").read_bytes())
    stamp = root["attributes"]["gpubio"]
    stamp["arrays"] = {file.parent.name: _survey(file.parent) for file in sorted(store.glob("*/zarr.json"))}
    stamp["checksum"] = _stamp_checksum(stamp)
    (store / "zarr.json").write_text(json.dumps(root, indent=2))


def damage(store: Path, stamp: dict[str, Any]) -> str | None:
    """What has changed since the store was sealed, short of the bytes within chunks, which have checksums."""
    if stamp.get("checksum") != _stamp_checksum(stamp):
        return "its zarr.json does not match its checksum"
    for name, sealed in stamp["arrays"].items():
        try:
            found = _survey(store / name)
        except (OSError, ValueError, AttributeError):
            return f"the layout of {name!r} cannot be read"
        if found["layout"] != sealed["layout"]:
            return f"the layout of {name!r} has changed"
        if found["chunks"] != sealed["chunks"]:
            return f"{name!r} has {found['chunks']:,} chunks, and not {sealed['chunks']:,}"
        if found["sizes"] != sealed["sizes"]:
            return f"a chunk of {name!r} has changed its size"
    return None


def _checksum(value: Any) -> int:
    return zlib.crc32(json.dumps(value, sort_keys=True).encode())


def _stamp_checksum(stamp: dict[str, Any]) -> int:
    return _checksum({key: value for key, value in stamp.items() if key != "checksum"})


def _survey(array: Path) -> dict[str, int]:
    metadata = json.loads((array / "zarr.json").read_bytes())
    sizes = _chunk_sizes(os.fspath(array / "c"), "c") if (array / "c").exists() else {}
    layout = _checksum({key: metadata.get(key) for key in _LAYOUT})
    return {"layout": layout, "chunks": len(sizes), "sizes": _checksum(sizes)}


def _chunk_sizes(folder: str, key: str) -> dict[str, int]:
    sizes = {}
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.name.isdigit() and entry.is_dir():
                sizes.update(_chunk_sizes(entry.path, f"{key}/{entry.name}"))
            elif entry.name.isdigit():
                sizes[f"{key}/{entry.name}"] = entry.stat().st_size
    return sizes
