"""A tile of distances on the CPU."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpubio_kernels import vector as v
from gpubio_kernels.phylo.cpu.closed_forms import LANES, apply_formula
from gpubio_kernels.phylo.cpu.layout import LIKELIHOOD, Differences, Formula, Sites, with_ordinary_arrays
from gpubio_kernels.phylo.cpu.likelihood import Workspace, find_partials, maximise_likelihood
from gpubio_kernels.phylo.cpu.tallies import STRIP, Counter
from gpubio_kernels.phylo.cpu.transpose import mirror_upper


def distances(
    rows: Differences, columns: Differences | None, sites: Sites, formula: Formula, counter: Any = None
) -> NDArray[np.float32]:
    """The distance from each row to each column, or with no columns to each row.

    It is NaN where a pair has no site to compare, and infinite where the formula saturates. A pair's value has the
    same bits in any tile, either way round, on any device. Another `counter` may give the tallies.
    """
    symmetric = columns is None
    rows, sites, formula = with_ordinary_arrays(rows), with_ordinary_arrays(sites), with_ordinary_arrays(formula)
    columns = rows if columns is None else with_ordinary_arrays(columns)
    out = np.empty((rows.sequences, columns.sequences), np.float32)
    counter = counter or Counter(rows, columns, sites, formula)
    if formula.form == LIKELIHOOD:
        own = find_partials(rows, columns, sites)
        theirs = own if symmetric else find_partials(columns, rows, sites)
        space = Workspace.of(formula)
    else:
        scratch = v.aligned_empty((formula.tallies, LANES), np.float64)

    for start in range(0, columns.sequences, STRIP):
        strip = np.arange(start, min(start + STRIP, columns.sequences))
        if formula.form == LIKELIHOOD:  # pairs with partial codes are slower, so they go in the same vectors
            strip = strip[np.argsort(np.diff(theirs.starts)[strip], kind="stable")]
        needed = start + len(strip) if symmetric else rows.sequences
        for first in range(0, needed, counter.batch):
            last = min(first + counter.batch, needed)
            tallies = counter.count(first, last, strip)
            if formula.form == LIKELIHOOD:
                maximise_likelihood(tallies, first, strip, own, theirs, formula, space, out)
            else:
                apply_formula(tallies, formula, scratch, out[first:last], start)
    if symmetric:
        mirror_upper(out, STRIP)
    return out
