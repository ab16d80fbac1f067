"""Decides how each row of a block is screened, and in what order the block's rows make panels."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpubio_kernels import vector as v
from gpubio_kernels.coabundance.arrays import Rows
from gpubio_kernels.coabundance.cpu.flat import narrow_rows, needed_depth
from gpubio_kernels.coabundance.cpu.narrow import Narrow
from gpubio_kernels.coabundance.cpu.rows import CELL_SCALE, HEAD, ONE, SAMPLE, SLACK, WEIGHT, Heads
from gpubio_kernels.coabundance.cpu.screen import PANEL
from gpubio_kernels.jit import kernel

_TIER_ENDS = np.array([12, 24, 96])  # of the number of leading cells
_LEAD_SHARE, _LEAD_DEVIATIONS = 0.75, 1.5
# Up to so many more cells are cheap, and are taken if they make the slack so much less.
_SHORT_LEAD, _TIGHTER = 12, ONE // 5
_LONGEST_LEAD = 400  # with more, the rounding errors of a scan hide too much
FLAT_TIER = len(_TIER_ENDS) + 1
_FLAT = 1 << 14  # in place of a number of leading cells


class Plan(NamedTuple):
    """Rows fall into tiers by what they cost to screen. A pair is screened from the side of its cheaper row.

    Within a tier, panels hold rows that peak in the same samples, so that a row's partners lie close together.
    """

    floors: NDArray[np.float64]  # (rows,) the least r that each row keeps
    coarse_floors: NDArray[np.int16]  # the same for scans
    fine_floors: NDArray[np.int32]  # and for matrix products, less their rounding error
    scanned: NDArray[np.int32]  # the rows that are scanned, cheapest first
    scanned_places: NDArray[np.int32]
    script: NDArray[np.int16]  # for each of them: a count, a limit, and so many samples with their weights
    script_starts: NDArray[np.int32]
    flat: NDArray[np.int32]  # the other rows, by place
    narrow: Narrow  # and rounded
    depth: int  # about how many samples it takes to rule out a pair of them
    lanes: NDArray[np.int32]  # (panels * PANEL,) the row at each place, or -1
    places: NDArray[np.int32]  # (rows,)
    panel_tiers: NDArray[np.int64]
    tier_ends: NDArray[np.int64]  # how many scanned rows are in tiers before the 0th, the 1st, and so on


def make_plan(rows: Rows, heads: Heads, floors: NDArray[np.float64]) -> Plan:
    # A first look should leave room for what unrelated columns reach by chance.
    targets = np.floor(ONE * (_LEAD_SHARE * floors - _LEAD_DEVIATIONS / np.sqrt(rows.width))).astype(np.int64)
    leads, peaks = np.zeros(len(floors), np.int16), np.zeros(len(floors), np.int64)
    # A cell of a scan takes as long as seven samples of a product, which also has a cost for starting.
    depth = needed_depth(rows.width, float(np.median(floors)))
    _count_leads(heads, targets, min(24 + depth // 7, _LONGEST_LEAD), leads, peaks)
    tiers = np.where(leads == _FLAT, FLAT_TIER, np.searchsorted(_TIER_ENDS, leads))
    order = np.sort((tiers << 56 | peaks << 16 | np.arange(len(leads)))[leads > 0]).astype(np.uint16).astype(np.int32)
    sizes = np.bincount(tiers[order], minlength=FLAT_TIER + 1)
    panels = -(-sizes // PANEL)
    gaps = panels * PANEL - sizes
    places, lanes = np.zeros(len(leads), np.int32), np.full(panels.sum() * PANEL, -1, np.int32)
    places[order] = np.arange(len(order)) + np.repeat(np.cumsum(gaps) - gaps, sizes)
    lanes[places[order]] = order
    scanned, flat = np.split(order, [len(order) - sizes[FLAT_TIER]])
    scanned = scanned[np.argsort(leads[scanned], kind="stable")]
    coarse = np.floor(floors * ONE).astype(np.int16)
    starts = np.concatenate([[0], np.cumsum(2 + 2 * leads[scanned].astype(np.int32))]).astype(np.int32)
    script = np.empty(starts[-1], np.int16)
    _write_script(heads, scanned, leads, coarse, script)
    error = np.sqrt(rows.width) * CELL_SCALE + rows.width  # each row is within sqrt(width) / 2 of its rounding
    fine = np.floor(floors * CELL_SCALE**2 - error).astype(np.int32)
    panel_tiers, tier_ends = np.repeat(np.arange(FLAT_TIER + 1), panels), np.cumsum([0, *sizes[:FLAT_TIER], 0])
    return Plan(
        floors,
        coarse,
        fine,
        scanned,
        places[scanned],
        script,
        starts,
        flat,
        narrow_rows(rows, flat, fine),
        depth,
        lanes,
        places,
        panel_tiers,
        tier_ends,
    )


@kernel
def _count_leads(heads: Any, targets: Any, most: int, leads: Any, peaks: Any) -> None:
    for row in range(len(leads)):
        head, count = v.pointer(heads.fields) + heads.starts[row] * HEAD, heads.starts[row + 1] - heads.starts[row]
        if count:
            lead = 1
            while lead < count and head[(lead - 1) * HEAD + SLACK] > targets[row] and head[lead * HEAD + WEIGHT]:
                lead += 1
            # A first look that falls short of its target rules out little, and the second repeats it.
            cost = lead * 3 if head[(lead - 1) * HEAD + SLACK] > targets[row] else lead
            while lead < min(count, _SHORT_LEAD) and head[(lead - 1) * HEAD + SLACK] > targets[row] - _TIGHTER:
                lead += 1
            leads[row] = lead if cost <= most else _FLAT
            peaks[row] = np.int64(np.uint16(head[SAMPLE])) << 16 | np.int64(np.uint16(head[HEAD + SAMPLE]))


@kernel
def _write_script(heads: Any, scanned: Any, leads: Any, floors: Any, script: Any) -> None:
    out = v.pointer(script)
    for index in range(len(scanned)):
        row = scanned[index]
        head, lead = v.pointer(heads.fields) + heads.starts[row] * HEAD, np.int64(leads[row])
        out[0], out[1] = lead, floors[row] - head[(lead - 1) * HEAD + SLACK]
        for at in range(lead):
            out[2 * at + 2], out[2 * at + 3] = head[at * HEAD + SAMPLE], head[at * HEAD + WEIGHT]
        out += 2 * lead + 2
