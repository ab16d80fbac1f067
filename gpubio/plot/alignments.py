"""Coloured alignments: letter by letter if they are small, and otherwise as an overview."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import TextPath
from matplotlib.ticker import MaxNLocator, StrMethodFormatter
from matplotlib.transforms import IdentityTransform
from numpy.typing import NDArray

from gpubio.errors import InputError, UsageError
from gpubio.io.files.source import Source
from gpubio.io.sequences.letters import GAPS, LAYOUT, letters_of
from gpubio.io.sequences.records import read_records
from gpubio.io.stores.store import is_store
from gpubio.phylo import alignments
from gpubio.plot import canvas

_BLOCK, _LINES = 80, 130  # letters are drawn in blocks of this many columns, if that takes no more lines than this
_NARROW_BLOCK = 30
_CELL = 0.105  # inches that a letter is wide
_NAMED, _ROWS, _PIXELS, _CELLS = 70, 600, 480, 100_000_000  # an overview's most names, rows, columns and cells read
_GAP, _OTHER, _AS_MOST = 0, 1, 2  # shades; each class of letters follows
_PLAIN = ("#ffffff", "#c4c4c4", "#ececec")
_BASES = {"A": ("A", "#5cb85c"), "C": ("C", "#56a0e9"), "G": ("G", "#f2b134"), "T or U": ("TU", "#ec6a5e")}
_RESIDUES = {
    "hydrophobic": ("AILMFWV", "#8fb4f0"),
    "positive": ("KR", "#f0796c"),
    "negative": ("DE", "#cf8ad6"),
    "polar": ("NQST", "#86d186"),
    "H, Y": ("HY", "#5cc8c8"),
    "C": ("C", "#f7bcc4"),
    "G": ("G", "#f2aa62"),
    "P": ("P", "#e3df5a"),
}


@dataclass(frozen=True)
class _Window:
    """The part of an alignment that is drawn."""

    names: list[str]
    letters: NDArray[np.uint8]  # upper case, with "-" for a gap
    start: int
    whole: tuple[int, int]


def alignment(aligned: Any, *, start: int = 0, end: int | None = None, title: str | None = None) -> Figure:
    """Draw an alignment, coloured by base or by class of residue.

    If it fits in 130 lines of 80 columns, its letters are shown. A larger one is an overview of up to 600 evenly spaced
    rows, under a track of each column's conservation; there, only bases that differ from the commonest are coloured.

    Parameters
    ----------
    aligned
        The result of `gpubio.align` or `gpubio.alignment`, a mapping from names to rows, Biopython records, or a path.
    start, end
        The columns to draw, as in a slice. The axis counts from 1.
    """
    window = _read(aligned, start, end)
    letters = window.letters
    if not letters.size:
        return canvas.blank(title, "The alignment is empty.")
    counts = np.sum([np.bincount(row, minlength=256) for row in letters], axis=0)
    nucleotide = counts[list(b"ACGTUN?")].sum() >= 0.9 * (letters.size - counts[ord("-")])
    classes = _BASES if nucleotide else _RESIDUES
    shade_of = np.full(256, _OTHER, np.uint8)
    shade_of[ord("-")] = _GAP
    for shade, (members, _) in enumerate(classes.values(), len(_PLAIN)):
        shade_of[list(members.encode())] = shade
    colours = {label: colour for label, (_, colour) in classes.items()}
    palette = to_rgba_array([*_PLAIN, *colours.values()])

    rows, columns = letters.shape
    length = _NARROW_BLOCK if canvas.narrow.get() else _BLOCK
    if rows * -(-columns // length) <= _LINES and columns <= 15 * length:
        figure = _lettered(window, palette[shade_of[letters]], length)
    else:
        figure = _overview(window, shade_of, palette, only_changes=nucleotide)
        colours |= {"as most": _PLAIN[_AS_MOST], "unknown": _PLAIN[_OTHER]} if nucleotide else {}
    figure.set_figheight(figure.get_figheight() + 0.3 * bool(title))
    canvas.add_legend(figure, colours)
    caption = (
        f"{canvas.part_of(rows, window.whole[0], 'sequence')}, {canvas.part_of(columns, window.whole[1], 'column')}"
    )
    return canvas.finished(figure, title, caption)


def _rows_of(source: Any) -> tuple[list[str], Iterator[bytes]]:
    if isinstance(source, str | os.PathLike) and not is_store(source):
        with Source(source) as file:
            records = list(read_records(file))
        return [record.name() for record in records], (record.body.translate(None, LAYOUT) for record in records)
    source = canvas.computed(source)
    if isinstance(source, Mapping):
        return list(source), (letters_of(*named) for named in source.items())
    if not isinstance(source, Iterable | os.PathLike | alignments.Alignment):
        raise UsageError(f"this plot takes an alignment, not a {type(source).__name__}.")
    held = alignments.alignment(source)
    return list(held.names), (row.encode() for _, row in held.items())


def _read(source: Any, start: int, end: int | None) -> _Window:
    names, rows = _rows_of(source)
    kept, width, columns, chosen = {}, 0, range(0), set[int]()
    for number, row in enumerate(rows):
        if not number:
            width, columns = len(row), range(len(row))[start:end]
            if width and not columns:
                raise UsageError(f"start={start} and end={end} leave none of the alignment's {width:,} columns.")
            chosen = set(canvas.spread(len(names), min(_ROWS, max(_CELLS // (len(columns) or 1), 2))).tolist())
        if len(row) != width:
            raise InputError(f'"{names[number]}" has {len(row):,} columns, but "{names[0]}" has {width:,}. Align them.')
        if number in chosen:
            kept[number] = row[columns.start : columns.stop].upper().translate(bytes.maketrans(GAPS, b"-" * len(GAPS)))
    letters = np.frombuffer(b"".join(kept.values()), np.uint8).reshape(len(kept), len(columns))
    return _Window([names[number] for number in kept], letters, columns.start, (len(names), width))


def _lettered(window: _Window, cells: NDArray[np.float64], length: int) -> Figure:
    rows, columns = window.letters.shape
    firsts, across = range(0, columns, length), min(max(columns, 40), length)
    size = 0.3 + len(firsts) * (0.16 * rows + 0.32), max(0.2 + canvas.inches_of(window.names) + _CELL * across, 5)
    figure = canvas.picture(*size)
    font = FontProperties(family="DejaVu Sans Mono")
    for axes, first in zip(figure.subplots(len(firsts), squeeze=False)[:, 0], firsts, strict=True):
        block, left = window.letters[:, first : first + length], window.start + first + 1
        _show(axes, cells[:, first : first + length], left, left + block.shape[1])
        for code in np.unique(block).tolist():  # a text for each letter would take a hundred times as long
            y, x = np.nonzero(block == code)
            shape = TextPath((-0.3, -0.36), chr(code).replace("$", r"\$"), size=1, prop=font, usetex=False)
            places = np.column_stack([left + x, y])
            glyphs = PathCollection([shape], [canvas.FONT**2], offsets=places, offset_transform=axes.transData)
            glyphs.set(transform=IdentityTransform(), facecolor="black", linewidth=0, snap=False)
            axes.add_collection(glyphs, autolim=False)
        axes.set(
            xlim=(left - 0.5, left + across - 0.5),
            xticks=[x for x in range(left, left + block.shape[1]) if x % 10 == 0],
        )
        axes.spines[:].set_visible(False)
        canvas.name_ticks(axes.yaxis, window.names)
    return figure


def _overview(window: _Window, shade_of: NDArray[np.uint8], palette: NDArray[np.float64], only_changes: bool) -> Figure:
    letters, (rows, columns) = window.letters, window.letters.shape
    commonest, most = np.zeros(columns, np.uint8), np.zeros(columns, np.int64)
    for code in range(256):
        if shade_of[code] >= len(_PLAIN):
            count = np.count_nonzero(letters == code, axis=0)
            commonest[count > most], most = code, np.maximum(count, most)
    shades, edges = shade_of[letters], np.linspace(0, columns, min(columns, _PIXELS) + 1).round().astype(int)
    if only_changes:  # where a pixel covers several columns, a change wins, so that no lone mutation is lost
        shades[letters == commonest] = _AS_MOST
        shades = np.maximum.reduceat(shades, edges[:-1], axis=1)
    else:
        shades = shades[:, edges[:-1]]

    height = max(0.13 * rows, 0.5) if rows <= _NAMED else 7.0
    figure = canvas.picture(height + 1.5)
    track, axes = figure.subplots(2, sharex=True, height_ratios=[0.5, height])
    shares = np.add.reduceat(most, edges[:-1]) / np.diff(edges) / rows
    track.stairs(100 * shares, window.start + 0.5 + edges, fill=True, color="grey")
    track.set(ylim=(0, 100), yticks=[0, 100])
    track.set_ylabel("% alike", fontsize=canvas.FONT)
    track.tick_params(labelsize=canvas.FONT, bottom=False)
    track.spines[["top", "right"]].set_visible(False)
    _show(axes, palette[shades], window.start + 1, window.start + 1 + columns)
    axes.xaxis.set_major_locator(MaxNLocator(4 if canvas.narrow.get() else 10, integer=True))
    axes.set_xlabel("column")
    canvas.name_ticks(axes.yaxis, window.names if rows <= _NAMED else [])
    return figure


def _show(axes: Axes, cells: NDArray[np.float64], left: int, right: int) -> None:
    extent = (left - 0.5, right - 0.5, len(cells) - 0.5, -0.5)
    axes.imshow(cells, aspect="auto", interpolation="nearest", extent=extent)
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.tick_params(labelsize=canvas.FONT)
