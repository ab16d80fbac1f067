"""Finds the correlated pairs between two blocks of genes, or within one."""

import math
import os
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpubio_kernels import vector as v
from gpubio_kernels.coabundance.arrays import LANES, Pairs, Rows, floor_of, padded
from gpubio_kernels.coabundance.cpu.flat import Flat, fill_strips, multiply
from gpubio_kernels.coabundance.cpu.order import Best, Packed, in_order
from gpubio_kernels.coabundance.cpu.plan import FLAT_TIER, Plan, make_plan
from gpubio_kernels.coabundance.cpu.rows import Heads, make_heads
from gpubio_kernels.coabundance.cpu.screen import (
    MASKS_AT_ONCE,
    PANEL,
    SPAN,
    STRIPS,
    Shortlists,
    fill_panel,
    look_at_peaks,
    peaks_of,
    rows_left,
    scan,
)
from gpubio_kernels.coabundance.cpu.settle import BACKWARD, FORWARD, TRIANGLE, settle, settle_full
from gpubio_kernels.jit import kernel

_BATCH = 1 << 22  # pairs


class Block:
    """Rows to be compared at one threshold, on any device."""

    def __init__(
        self, rows: Rows | Callable[[], Iterator[Rows]], threshold: float, key: str = "", for_cpu: bool = True
    ) -> None:
        """A GPU keeps the rows under `key`, so equal keys must mean equal rows.

        Unless they are `for_cpu`, what only its screen needs is not made until it asks. Given a function that reads
        them in parts, the block holds no rows until then either: a GPU reads them if it lacks them.
        """
        self._rows, self.floor, self.key = rows, floor_of(threshold), key or os.urandom(16).hex()
        self._screening: tuple[Heads, Plan] | None = None
        self._peaks: NDArray[np.int16] | None = None
        if for_cpu:
            self.screening()

    def parts(self) -> Iterator[Rows]:
        return iter([rows]) if isinstance(rows := self._rows, Rows) else rows()

    @property
    def rows(self) -> Rows:
        if not isinstance(rows := self._rows, Rows):
            self._rows = rows = Rows.join(list(rows()))
        return rows

    def __len__(self) -> int:
        return len(self.rows.offsets)

    def __sizeof__(self) -> int:
        screening = (*self.heads, *self.plan, *self.plan.narrow) if self._screening else ()
        rows = self._rows if isinstance(self._rows, Rows) else ()
        return sum(getattr(part, "nbytes", 0) for part in (*rows, *screening))

    def screening(self) -> tuple[Heads, Plan]:
        if self._screening is None:
            heads = make_heads(self.rows)
            self._screening = heads, make_plan(self.rows, heads, np.full(len(self), self.floor))
        return self._screening

    @property
    def heads(self) -> Heads:
        return self.screening()[0]

    @property
    def plan(self) -> Plan:
        return self.screening()[1]

    @property
    def peaks(self) -> NDArray[np.int16]:
        if self._peaks is None:
            self._peaks = peaks_of(self.rows, self.plan.lanes)
        return self._peaks

    def screening_cost(self) -> float:
        """About how many cycles it takes to screen a pair of such rows."""
        flat = len(self.plan.flat) / max(len(self), 1)
        return 0.1 + len(self.plan.script) / 2 / max(len(self), 1) / 48 + flat**2 * (0.5 + self.plan.depth / 25)


def find_pairs(a: Block, b: Block | None, absolute: bool) -> Pairs:
    """The pairs of a row of `a` and a row of `b` that reach the threshold. Without `b`, each such pair within `a`."""
    if b is None:
        return in_order(list(_cheaper_rows_against(a, a, TRIANGLE, absolute)), len(a), len(a))
    batches = [*_cheaper_rows_against(a, b, FORWARD, absolute), *_cheaper_rows_against(b, a, BACKWARD, absolute)]
    return in_order(batches, len(a), len(b))


def find_best(a: Block, b: Block | None, absolute: bool, k: int) -> Pairs:
    """Each row's `k` best pairs among those that reach the threshold, best first."""
    columns = a if b is None else b
    best, plan = Best(len(a), min(k, len(columns)), absolute), a.plan
    # Each round, of panels spread over the block, raises the floors, and so makes the next one cheaper.
    panels = columns.plan.lanes.reshape(-1, PANEL)
    panels = panels[np.argsort(np.arange(len(panels)) * (math.sqrt(5) - 1) / 2 % 1)]
    done = 0
    while done < len(panels):
        lanes = panels[done : 4 * done + 1]
        reach = np.tile([len(plan.scanned), len(plan.flat)], (len(lanes), 1))
        for batch in _batches(a, plan, columns, lanes.reshape(-1), reach, FORWARD, absolute):
            best.offer_packed(batch, b is None)
        done, plan = done + len(lanes), make_plan(a.rows, a.heads, best.floors(a.floor))
    starts, partners, r = best.result()
    return Pairs(starts, partners.astype(np.uint16), r)


def _cheaper_rows_against(a: Block, b: Block, way: int, absolute: bool) -> Iterator[Packed]:
    """Pairs whose row in `a` is of a lower tier than that in `b`, or, except backward, of the same."""
    tiers = b.plan.panel_tiers + (way != BACKWARD)
    flat = np.where(tiers > FLAT_TIER, len(a.plan.flat), 0)
    if way == TRIANGLE:
        flat = np.minimum(flat, np.cumsum(tiers > FLAT_TIER) * PANEL)
    reach = np.stack([a.plan.tier_ends[tiers], flat], axis=1)
    return _batches(a, a.plan, b, b.plan.lanes, reach, way, absolute)


class _Scratch(NamedTuple):
    panel: NDArray[np.int16]
    rounded: NDArray[np.int16]  # one column's cells
    masks: NDArray[np.uint16]
    strip: NDArray[np.float64]
    alive: NDArray[np.int32]
    flat: Flat


def _batches(
    a: Block, plan: Plan, b: Block, lanes: NDArray[np.int32], reach: NDArray[np.int64], way: int, absolute: bool
) -> Iterator[Packed]:
    """`reach` says how many scanned rows and how many flat rows each panel of `lanes` is compared with."""
    if not reach.any():
        return
    columns, length, flat = b.rows, padded(b.rows.width), plan.flat[: reach[:, 1].max()]
    scratch = _Scratch(
        v.aligned_empty((length, PANEL), np.int16),
        np.empty(length, np.int16),
        np.empty(len(a) + MASKS_AT_ONCE, np.uint16),
        v.aligned(np.zeros((length + 2, LANES))),
        np.empty(len(a) + PANEL + STRIPS, np.int32),
        Flat.of(plan.narrow, columns.width),
    )
    full = ((np.diff(columns.starts)[lanes] == length) | (lanes < 0)).reshape(-1, PANEL).all(axis=1)
    full &= (np.diff(a.rows.starts)[flat] == length).all()
    reach = np.column_stack([reach, full])
    lists, panel = Shortlists(np.zeros(STRIPS, np.int64), np.empty((STRIPS, len(a) + 1), np.uint32)), 0
    # Only scanned rows look at peaks.
    peaks = (
        scratch.panel[None] if not reach[:, 0].any() else b.peaks if lanes is b.plan.lanes else peaks_of(columns, lanes)
    )
    sides = a.rows, a.heads, plan, columns, b.plan, peaks
    while panel < len(reach):
        out = np.empty(min(_BATCH, len(a) * len(lanes)) + len(a) * PANEL, np.int64)
        panel, count = _compare(*sides, lanes, reach, panel, way, absolute, scratch, lists, out)
        yield out[:count]


@kernel
def _compare(
    rows: Any,
    heads: Any,
    plan: Any,
    columns: Any,
    their_plan: Any,
    peaks: Any,
    lanes: Any,
    reach: Any,
    first: int,
    way: int,
    absolute: bool,
    scratch: Any,
    lists: Any,
    out: Any,
) -> tuple[int, int]:
    """Goes through panels from `first` on while `out` has room. Returns the next panel and the number of pairs.

    The third column of `reach` says whether those flat rows and the panel's columns are all full.
    """
    found = 0
    for panel in range(first, len(reach)):
        if found + len(rows.offsets) * PANEL > len(out):
            return panel, found
        scanned, flat, full = reach[panel, 0], reach[panel, 1], reach[panel, 2]
        chosen = v.pointer(lanes) + panel * PANEL
        if panel == first or panel % SPAN == 0:
            most = 0
            for later in range(panel, min(panel - panel % SPAN + SPAN, len(reach))):
                most = max(most, reach[later, 0])
            if most:
                look_at_peaks(plan, most, peaks[panel // SPAN], scratch.masks)
        before = (panel + 1) * PANEL if way == TRIANGLE else 1 << 30
        left = rows_left(plan, scratch.masks, scanned, panel % SPAN, before, scratch.alive)
        if left:
            fill_panel(columns, chosen, scratch.panel, v.pointer(scratch.rounded))
            scan(heads, plan, left, scratch.panel, absolute, scratch.alive, lists)
        fine = fill_strips(scratch.flat, columns, their_plan, chosen) if flat else v.pointer(scratch.rounded)
        if not full:
            multiply(plan, scratch.flat, fine, flat, columns.width, absolute, lists)
        for strip in range(STRIPS):
            place, count, to = panel * PANEL + strip * LANES, lists.counts[strip], v.pointer(out) + found
            if count:
                entries, own = v.pointer(lists.entries) + strip * lists.entries.shape[1], chosen + strip * LANES
                found += settle(rows, plan, entries, count, columns, own, place, way, absolute, scratch.strip, to)
                lists.counts[strip] = 0
        if full:
            multiply(plan, scratch.flat, fine, flat, columns.width, absolute, lists)
            place, to = panel * PANEL, v.pointer(out) + found
            found += settle_full(rows, plan, flat, lists, columns, chosen, place, way, absolute, scratch.alive, to)
    return len(reach), found
