"""Every distance kernel on made-up sequences. See `gpubio_kernels.gpu.proof`."""

from collections.abc import Iterator

import google_crc32c
import numpy as np

from gpubio_kernels.gpu.device import Device
from gpubio_kernels.gpu.proof import same_bits
from gpubio_kernels.phylo.cpu import distances as cpu
from gpubio_kernels.phylo.cpu import residues
from gpubio_kernels.phylo.cpu.layout import COUNT, LIKELIHOOD, LOGARITHMS, LOGDET, Differences, Formula, Sites
from gpubio_kernels.phylo.gpu import distances as gpu
from gpubio_kernels.phylo.gpu.chunks import make_chunk

_SHAPE = 70, 400


def checks(device: Device) -> Iterator[tuple[str, bool]]:
    rng, exact = np.random.default_rng(0), device.specification.exact_floats
    reference, weights = 1 << rng.integers(4, size=_SHAPE[1]), rng.integers(1, 6, _SHAPE[1], np.int32)
    changed = rng.random(_SHAPE) < np.linspace(0, 0.9, _SHAPE[0])[:, None]
    letters = np.where(changed, rng.choice([1, 2, 4, 8] * 20 + [0, 5, 10], _SHAPE), reference)
    row, site = np.nonzero(letters != reference)
    rows = Differences(
        np.searchsorted(row, np.arange(_SHAPE[0] + 1)), (site << 4 | letters[row, site]).astype(np.uint32)
    )
    totals = np.array([[weights[reference == 1 << base].sum() for base in range(4)]], np.int32)
    sites = Sites(reference.astype(np.uint8), weights, np.zeros(_SHAPE[1], np.uint8), totals)

    unequal, codes = 1 - np.eye(4, dtype=np.uint8), np.arange(16)
    closed = Formula(LOGARITHMS, unequal, np.array([[0, 4 / 3]]), np.array([0.75]), 0.5)
    classes = np.where(codes[:, None] & codes, 0, 1).astype(np.uint8)
    classes[0] = classes[:, 0] = 2
    terms = np.array([[0.25, 0, 0.75, 0], [0.25, 0, -0.25, 1]])
    formulas = [
        ("sum_planes, or one before it", Formula(COUNT, unequal, np.array([[0.0, 1]]))),
        ("apply_formula", closed),
        ("apply_formula", Formula(LOGDET, codes.astype(np.uint8).reshape(4, 4), np.zeros((0, 16)))),
        (
            "maximise_likelihood, or letters_at",
            Formula(LIKELIHOOD, unequal, np.zeros((0, 2)), classes=classes, terms=terms, plain_steps=99, steps=99),
        ),
    ]
    for kernel, formula in formulas:
        arguments = rows, None, sites, formula
        found = device.download(gpu.tile(device, *arguments)) if exact else gpu.finished_on_host(device, *arguments)
        yield kernel, same_bits(found, cpu.distances(*arguments))
    if exact:
        proteins = residues.Residues(letters.astype(np.uint8))
        tile, wanted = (
            gpu.tile(device, proteins, None, sites, closed),
            residues.distances(proteins, None, weights, closed),
        )
        yield "count_equal", same_bits(device.download(tile), wanted)
        chunk, wanted = make_chunk(device, tile[:50], (75, 60), True), np.pad(wanted[:50].T, [(0, 5), (0, 10)])
        summary = google_crc32c.value(wanted.tobytes()), np.isinf(wanted).sum(), np.isnan(wanted).sum()
        yield "make_chunk", same_bits(chunk.values, wanted) and chunk[1:] == summary
