from contextlib import contextmanager
from unittest.mock import patch

import numpy as np

import gpubio
from gpubio_kernels.phylo.cpu import joining, tallies
from gpubio_kernels.phylo.cpu.genotypes import call_bases
from gpubio_kernels.phylo.cpu.numbers import MAX_DECIMALS, Labels, format_lines, parse_numbers
from gpubio_kernels.phylo.cpu.transpose import transposed
from tests.guards.edges import EVERY, around, paired
from tests.msa.samples import evolve
from tests.phylo.samples import every_option, matrix, related

MODELS = ("f84", "snp", "tn93")


@contextmanager
def idle_helper(_, memory, rows):
    """Fences serve one thread. The leader runs all the code that a helper does, but for its waiting."""
    joining._help(memory, rows)
    yield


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
            for name in ("poisson", "lg") if count < 200 else ("poisson",):
                model = gpubio.DistanceModel(name, weights=[weight] * sites)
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
        for method, dtype in (("nj", np.float32), ("nj", float), ("upgma", np.float32), ("upgma", float)):
            with patch.object(joining, "_helpers", idle_helper):
                gpubio.tree(
                    values := np.abs(points[:, None] - points).sum(axis=2).astype(dtype), method=method
                ).compute()
        gpubio.spanning_tree(values).compute()
    for text in (b"", b"0", b"0/", b"|", b"1|0:5\t.", b"0\t0\t0\t0", b"99999999999999999999", b"0:"):
        yield f"the genotypes {text!r}"
        for samples in (1, 2, 3):
            call_bases(np.frombuffer(text + b"\t", np.uint8), np.array([1, 2], np.uint8), np.zeros(samples, np.uint8))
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
                values = np.full((count, count), value, np.float32)
                text = format_lines(Labels.of([b""]), np.zeros((count, 1), int), values, b" ", decimals).tobytes()
                parse_numbers(text), parse_numbers(text.strip()), parse_numbers(text + b" ")
