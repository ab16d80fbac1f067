"""Writes groups of genes as a store, and their abundances as BIOM."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

import gpubio
from gpubio.errors import import_extra
from gpubio.io.stores.arrays import create_array
from gpubio.io.stores.store import StoreFormat

if TYPE_CHECKING:
    import xarray as xr

GROUPS = StoreFormat("groups")
_CHUNK_CELLS = 1 << 20


def write_dataset(group: Any, dataset: "xr.Dataset") -> None:
    """Each variable as an array of a store that is being made."""
    for name, variable in dataset.variables.items():
        values, is_text = variable.values, variable.dtype.kind in "OUT"
        chunks = [max(size, 1) for size in values.shape]
        chunks[0] = min(chunks[0], max(_CHUNK_CELLS // int(np.prod(chunks[1:])), 1))
        layout = {"shape": values.shape, "chunks": chunks, "dtype": str if is_text else values.dtype}
        create_array(group, str(name), list(map(str, variable.dims)), **layout)[:] = (
            values.astype(object) if is_text else values
        )


def write_biom(
    path: Path, values: NDArray[np.float64], names: Mapping[str, Sequence[Any]], lineages: Sequence[str] | None
) -> None:
    """BIOM 2.1. `names` has those of "observation", the rows, and of "sample"."""
    h5py = import_extra("h5py", "biom", "Writing BIOM")
    text = h5py.string_dtype()
    with path.open("r+b") as stream, h5py.File(stream, "w") as file:
        file.attrs.update({"id": "No Table ID", "type": "Taxon table", "format-url": "http://biom-format.org"})
        file.attrs.update({"format-version": (2, 1), "generated-by": f"gpubio {gpubio.__version__}"})
        file.attrs.update({"shape": values.shape, "nnz": np.count_nonzero(values)})
        file.attrs["creation-date"] = datetime.now(UTC).replace(tzinfo=None).isoformat(timespec="seconds")
        for axis, matrix in (("observation", values), ("sample", values.T)):
            rows, columns = np.nonzero(matrix)
            file.create_dataset(f"{axis}/ids", (len(matrix),), text)[:] = [str(name) for name in names[axis]]
            file[f"{axis}/matrix/data"], file[f"{axis}/matrix/indices"] = (
                matrix[rows, columns],
                columns.astype(np.int32),
            )
            file[f"{axis}/matrix/indptr"] = np.searchsorted(rows, np.arange(len(matrix) + 1)).astype(np.int32)
            for part in ("metadata", "group-metadata"):
                file.create_group(f"{axis}/{part}")
        if lineages:
            ranks = [(lineage or "Unassigned").split(";") for lineage in lineages]
            padded = [each + [""] * (max(map(len, ranks)) - len(each)) for each in ranks]
            file.create_dataset("observation/metadata/taxonomy", data=np.array(padded, object), dtype=text)
