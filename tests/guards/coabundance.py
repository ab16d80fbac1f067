import tempfile
from pathlib import Path
from unittest import mock

import numpy as np

import gpubio
from gpubio.io.tables.pair_files import NumberedPairs, text_formatter
from gpubio_kernels.coabundance.cpu import pairs
from gpubio_kernels.coabundance.cpu.rows import make_rows, rank
from gpubio_kernels.coabundance.cpu.screen import PANEL, SPAN
from gpubio_kernels.coabundance.cpu.text import extend_lines, parse_lines
from tests.coabundance.samples import community, mixed
from tests.guards.edges import EVERY, around, paired

FIELDS = ("", "1", "-", "N", "NA", "1.", "1e", "1e-", "1e-5", '"', '"1', '"1"', "9" * 30, "0." + "1" * 30)


def block(table, threshold):
    return pairs.Block(make_rows([table], *table.shape), threshold)


def compare(table, other):
    for threshold, absolute in ((0.9, False), (0.2, True), (-1, False)):
        rows = block(table, threshold)
        pairs.find_pairs(rows, None, absolute)
        pairs.find_pairs(rows, block(other, threshold), absolute)
    pairs.find_best(rows, None, False, 1 + len(table) % 5)


def cases():
    for genes, samples in paired([*EVERY, *around(128, 256)], [*EVERY[2:], *around(96, 128, 256, 1024)]):
        yield f"{genes} genes in {samples} samples"
        table = mixed(genes, samples, seed=genes)
        compare(table, mixed(samples % 131 + 1, samples))
        compare(np.random.default_rng(genes).normal(size=table.shape), table)
        for dtype in (np.uint16, np.int32, np.float32):
            block(np.abs(table).clip(max=999).astype(dtype), 0.9)
        rank(table)
    with mock.patch.object(pairs, "_BATCH", 100):
        for genes in around(16, 128):
            yield f"{genes} genes whose pairs fill several batches"
            compare(mixed(genes, 30), mixed(genes, 30))
    for genes in around(SPAN * PANEL):
        yield f"{genes} genes, whose panels end a span"
        table = np.random.default_rng(genes).lognormal(0, 3, (genes, 20))
        pairs.find_pairs(block(table[:65], 0.9), block(table, 0.9), False)
    with tempfile.TemporaryDirectory() as folder:
        for genes in (2, 17, 129):
            yield f"the pairs and groups of {genes} genes, in order"
            table = community(genes, 33, species=2)[0] + np.arange(33) % 2
            for options in ({"threshold": 0.5}, {"top": 3}, {"method": "spearman", "against": table[:2]}):
                gpubio.correlate(table, device="cpu", **options).compute()
            gpubio.write_correlations(table, Path(folder, f"{genes}.tsv"), threshold=0.5, device="cpu")
            gpubio.species(table, device="cpu").compute()
    for length in EVERY:
        yield f"writing names of {length} bytes"
        names, numbers = ["g", "x" * length], np.array([0, 1, 1], np.uint32)
        for count in (1, 3):
            text_formatter(names, names, b"\t")(
                NumberedPairs(numbers[-count:], numbers[-count:], -np.ones(count, np.float32))
            )
        lines, endings = (
            np.frombuffer(bytearray(b"x" * length + b"\ng\n"), np.uint8),
            np.full((2, length), 49, np.uint8),
        )
        extend_lines(lines, np.array([length + 1, length + 3]), endings, np.empty(lines.size + endings.size, np.uint8))
    for field in FIELDS:
        for text in (f"g\t{field}\n", f"{field}\n", f"g\t1\t{field}\n", f"g\t1\ng\t{field}\n"):
            yield f"reading {text!r}"
            parse_lines(text.encode(), 0, 9, 46, np.array([-1, 0]), np.zeros((2, 1)), np.zeros((2, 2), np.int64))
