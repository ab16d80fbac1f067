import numpy as np

import gpubio
from gpubio_kernels.phylo.cpu import tallies
from gpubio_kernels.phylo.cpu.numbers import MAX_DECIMALS, format_numbers, parse_numbers
from gpubio_kernels.phylo.cpu.transpose import transposed
from tests.guards.edges import EVERY, around, paired
from tests.msa.samples import evolve
from tests.phylo.samples import every_option, matrix, related

MODELS = ("f84", "snp", "tn93")


def cases():
    rng = np.random.default_rng(0)
    for count, sites in paired([*EVERY, *around(128, tallies.STRIP)], [*EVERY, *around(128, 256)]):
        yield f"{count} sequences of {sites} sites"
        sequences = related(count, sites, seed=count, change=0.2) | {"s0": ("ACGT" * sites)[:sites]}
        for model in MODELS if sites > 3 else ("snp",):
            matrix(sequences, model)
        gpubio.distance(related(sites, sites), against=sequences, model="p", device="cpu").compute()
    for count, sites in paired([*EVERY, *around(128, 256, tallies.STRIP)], [*EVERY, *around(256)]):
        yield f"{count} proteins of {sites} sites"
        proteins, one = (gpubio.alignment(evolve(n, sites, indels=0), "protein") for n in (count, 1))
        for rows, columns, weight in ((proteins, None, 1), (one, proteins, 300), (proteins, one, 1)):
            model = gpubio.DistanceModel("poisson", weights=[weight] * sites)
            gpubio.distance(rows, against=columns, model=model, device="cpu").compute()
    for name, options in every_option(65):
        yield f"{name} with {', '.join(options) or 'no options'}"
        matrix(related(17, 65), name, **options)
    for sites in (1, 3, 4, 40):
        yield f"{sites} sites whose weights take several segments"
        matrix(related(33, sites, change=0.5), "snp", weights=[10_000] * sites)
    for taxa in [*EVERY, *around(128)]:
        yield f"trees of {taxa} taxa"
        points = rng.integers(4, size=(taxa, 5))
        for method in ("nj", "upgma"):
            gpubio.tree(np.abs(points[:, None] - points).sum(axis=2).astype(float), method=method).compute()
    for taxa, sites in paired(around(4, 16, 32), around(16, 32, 64)):
        yield f"bootstrap trees of {taxa} taxa and {sites} sites"
        gpubio.tree(related(taxa, sites), model="p", bootstrap=2, replace_undefined=1, device="cpu").compute()
    for rows, columns in paired([*EVERY, *around(128)], [*EVERY, *around(128)]):
        yield f"transposing {rows} by {columns}"
        transposed(np.zeros((rows, columns), np.float32))
    for decimals in range(MAX_DECIMALS + 1):
        for value in (0, 1e-9, 0.9999999, 999.9999, 999_999.94, 1e7, 3e38, -1, -999_999.94, np.inf, np.nan):
            yield f"writing and reading {value} with {decimals} decimals"
            for count in (1, 2, 9):
                text = format_numbers(np.full(count, value, np.float32), b" ", decimals)
                parse_numbers(text), parse_numbers(text.strip()), parse_numbers(text + b" ")
