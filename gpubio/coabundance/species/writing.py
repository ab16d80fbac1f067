"""The files that groups are written to."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import chain, repeat
from typing import TYPE_CHECKING, Any

import numpy as np

from gpubio.errors import UsageError, import_extra
from gpubio.io.files.delimited import COMMA, TAB, are_plain, line, text_cell
from gpubio.io.files.output import check_outputs, choose_format, open_output, staged
from gpubio.io.files.paths import PathLike
from gpubio.io.stores.store import check_replaceable, create_store
from gpubio.io.tables import group_files

if TYPE_CHECKING:
    from gpubio.coabundance.species.results import Grouping, Groups, Provenance

_TEXT = {".tsv": "tsv", ".csv": "csv"}
_FURTHER = {"genes": {".zarr": "zarr"}, "abundance": {".biom": "biom"}}
_LINES = 1 << 16  # at a time


@dataclass(frozen=True)
class GroupFiles:
    """The path and format of each table that is wanted."""

    files: Mapping[str, tuple[PathLike, str]]
    canopy: bool

    @classmethod
    def of(cls, paths: Mapping[str, PathLike | None], canopy: bool, inputs: Iterable[PathLike]) -> "GroupFiles":
        """Settle the formats, and refuse what cannot be written, before any work."""
        check_outputs(paths.values(), inputs, also=[".zarr", ".biom"])
        files = {}
        for name, path in paths.items():
            if path is not None:
                files[name] = path, (format := choose_format(path, _TEXT | _FURTHER.get(name, {}), "tsv"))
                if format == "zarr":
                    check_replaceable(path)
                    if canopy:
                        raise UsageError(f"{path}: canopy's layout is text, so it cannot be a store.")
                elif format == "biom":
                    import_extra("h5py", "biom", "Writing BIOM")
        return cls(files, canopy)


def write_groups(groups: "Groups", grouping: "Grouping", provenance: "Provenance", outputs: GroupFiles) -> None:
    """None of the files appears unless all can be written."""
    with ExitStack() as stack:
        for name, (path, format) in outputs.files.items():
            if format == "zarr":
                group_files.write_dataset(store := stack.enter_context(create_store(path)), groups.to_xarray())
                summary = {"groups": len(grouping.names), "genes": len(grouping.r), "samples": len(grouping.samples)}
                store.update_attributes(group_files.GROUPS.stamp(summary, [provenance.source], **provenance.parameters))
            elif format == "biom":
                names = {"observation": grouping.names, "sample": grouping.samples}
                lineages = grouping.notes.get("taxonomy")
                lineages = None if lineages is None else lineages.tolist()
                group_files.write_biom(stack.enter_context(staged(path)), grouping.abundance, names, lineages)
            else:
                stream = stack.enter_context(open_output(path))
                stream.writelines(_text(name, grouping, COMMA if format == "csv" else TAB, outputs.canopy))
                stream.flush()


def _text(table: str, grouping: "Grouping", separator: bytes, canopy: bool) -> Iterable[bytes]:
    plain = canopy and table in ("genes", "profiles")
    if table in ("genes", "classes"):
        header = ["group", "gene", "r" if table == "genes" else "class"]
        lines = _member_lines(grouping, None if plain else header[2], separator)
    elif table == "summary":
        header = list(summary := grouping.summary())
        lines = (line(row, separator) for row in zip(*(np.asarray(x).tolist() for x in summary.values()), strict=True))
    else:
        header, values = ["group", *grouping.samples], getattr(grouping, table)
        numbers = (separator + b"%.7g") * values.shape[1] + b"\n"
        lines = (
            name.encode() + numbers % tuple(row.tolist()) for name, row in zip(grouping.names, values, strict=True)
        )
    return chain([line(header, separator)] * (not plain), lines)


def _member_lines(grouping: "Grouping", third: str | None, separator: bytes) -> Iterable[bytes]:
    groups = np.repeat(np.array(grouping.names, object), grouping.sizes)
    for at in range(0, len(groups), _LINES):
        span = slice(at, at + _LINES)
        genes: Sequence[Any] = grouping.genes[span].tolist()
        if isinstance(genes[0], str) and not are_plain(genes, separator):
            genes = [text_cell(gene, separator).decode() for gene in genes]
        last = {"r": grouping.r[span], "class": grouping.class_names()[span]}[third].tolist() if third else repeat("")
        template = (
            separator.decode().join(["%s", "%s", "%.7g" if third == "r" else "%s"])
            if third
            else f"%s{separator.decode()}%s%s"
        )
        cells = tuple(chain.from_iterable(zip(groups[span].tolist(), genes, last, strict=False)))
        yield (f"{template}\n" * len(genes) % cells).encode(errors="backslashreplace")
