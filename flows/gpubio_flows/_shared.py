"""What several flows need: names for files, and tables that pass exactly from step to step."""

import json
import os
from pathlib import Path

import pandas as pd

FASTA = (".fa", ".fasta", ".fas", ".fsa", ".mfa")
PROTEINS = (".faa", ".pep", ".aa", *FASTA)
_COMPRESSIONS = (".gz", ".bz2", ".xz", ".zst")


def labelled(paths: list[Path]) -> dict[str, Path]:
    """Short, distinct names: without suffixes, and with folders only where they differ."""
    root = os.path.commonpath([path.parent for path in paths])
    names = [path.relative_to(root) for path in paths]
    stems = [(name.with_suffix("") if name.suffix in _COMPRESSIONS else name).with_suffix("") for name in names]
    labels = stems if len(set(stems)) == len(stems) else names
    return {os.fsencode(x).decode(errors="backslashreplace"): path for x, path in zip(labels, paths, strict=True)}


def some(names: list[str]) -> str:
    """The first few, for a message."""
    return ", ".join(names[:3]) + f" and {len(names) - 3:,} more" * (len(names) > 3)


def save(frame: pd.DataFrame, path: Path) -> None:
    """Keep every digit, type and character, as CSV would not."""
    columns = [[name, str(column.dtype), column.tolist()] for name, column in frame.items()]
    path.write_text(json.dumps(columns))


def load(path: Path) -> pd.DataFrame:
    columns = json.loads(path.read_text())
    return pd.DataFrame({name: pd.Series(values, dtype=dtype) for name, dtype, values in columns})
