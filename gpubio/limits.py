"""The limits on inputs and results, all well above real use. docs/limits.md describes each."""

import contextlib
import os
import resource
import shutil
from dataclasses import dataclass
from pathlib import Path

from gpubio.errors import GpubioError, InputError


@dataclass
class Limit:
    most: int
    unit: str

    def check(self, found: int, subject: str, advice: str = "") -> None:
        """Refuse a size over the limit. `subject` names the file and the thing, as in ``a.fa, line 3: "titin"``."""
        if found > self.most:
            raise InputError(f"{subject} is over the limit of {self.most:,} {self.unit}. {advice}".rstrip())


# Any file
LINE = Limit(300_000_000, "bytes in a line")
RECORD = Limit(400_000_000, "bytes in a record")
BLANK_RUN = Limit(16_000_000, "blank bytes in a row")
WHOLE_FILE = Limit(4_000_000_000, "bytes for a format that is read whole")
EXPANSION = Limit(10_000, "bytes from each compressed byte")
FREE_EXPANSION = 500_000_000  # bytes that any file may expand to

# Search
SEQUENCES = Limit(2_000_000_000, "sequences")
SEARCH_TARGET = Limit(1_000_000, "residues in a sequence to search")
PROFILES = Limit(5_000_000, "profiles")
PROFILE_NODES = Limit(100_000, "nodes in a profile")

# Distances and trees
ALIGNMENT_ROWS = Limit(50_000_000, "sequences in an alignment")
ALIGNMENT_SITES = Limit((1 << 28) - 1, "sites in an alignment")
MATRIX_SIDE = Limit(1_000_000, "rows or columns in a matrix")
TREE_NODES = Limit(20_000_000, "nodes in a tree")

# Co-abundance
GENES = Limit(500_000_000, "genes")
SAMPLES = Limit(65_520, "samples")
COLUMNS = Limit(20_000_000, "columns in a table")
SHEET_ROWS = Limit(1 << 20, "rows in a sheet")
SPARSE_CELLS = Limit(200_000_000_000, "cells in a sparse table")
CORRELATION_MATRIX = Limit(200_000, "genes in a whole matrix of correlations")

# Multiple alignment
FAMILY = Limit(1_000_000, "sequences to align")
FAMILY_LENGTH = Limit(1_000_000, "residues in a sequence to align")
ALIGNED_CELLS = Limit(1 << 34, "cells in a new alignment")
CLUSTALW_TREE = Limit(10_000, "sequences in a ClustalW tree")


def memory() -> int:
    """The bytes that this process may use: the machine's, or less under ``ulimit -v`` or in a container."""
    caps = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), resource.getrlimit(resource.RLIMIT_AS)[0]]
    with contextlib.suppress(OSError, ValueError):  # no such file, or "max"
        caps.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return min(cap for cap in caps if cap > 0)


def check_memory(needed: float, subject: str, advice: str = "") -> None:
    """Refuse what this process could never hold. Call it before allocating."""
    if needed > (there := memory()):
        cause = f"needs more than the {size_text(there)} of memory here: at least {size_text(needed)}"
        raise InputError(f"{subject} {cause}. {advice}".rstrip())


def check_held(size: int, source: str) -> None:
    """Refuse to read `size` bytes of a format that is read whole, which takes at least three times as much memory."""
    WHOLE_FILE.check(size, source)
    if size > 1 << 24:
        check_memory(3 * size, f"{source}: its format is read whole, so this file")


def check_disk(needed: float, path: str | os.PathLike[str], advice: str = "") -> None:
    """Refuse an output that its disk has no room for. `path` need not exist yet."""
    target = Path(path).absolute()
    free = shutil.disk_usage(next(folder for folder in (target, *target.parents) if folder.is_dir())).free
    if needed > free:
        raise GpubioError(
            f"{path} needs {size_text(needed)}, but its disk has {size_text(free)} free. {advice}".rstrip()
        )


def size_text(count: float) -> str:
    power = sum(count >= 1000**larger for larger in (2, 3, 4))
    return f"{count / 1000 ** (power + 1):,.1f} {'kMGT'[power]}B"
