"""The rates of the distance, correlation and alignment kernels on a GPU, with transfers, beside one CPU core's."""

import time

import numpy as np

import gpubio
from benchmarks import jobs
from benchmarks.phylo_tiles import tile_inputs
from gpubio.alphabet import PROTEIN
from gpubio_kernels.coabundance import devices as correlation
from gpubio_kernels.coabundance.cpu.pairs import Block
from gpubio_kernels.coabundance.cpu.rows import make_rows
from gpubio_kernels.gpu.proof import same_bits
from gpubio_kernels.msa import devices as alignment
from gpubio_kernels.msa.cpu.clustalw.layout import CODES, PairCosts
from gpubio_kernels.msa.cpu.layout import PairScoring, Sequences
from gpubio_kernels.phylo import devices as distance


def report(device, data, small):
    """Returns whether every result was the CPU's."""
    agreed = []

    def row(name, amount, unit, function, *arguments):
        rates, results = [], []
        for place in (device, device, None, None):  # the first of each loads code
            start = time.perf_counter()
            results.append(function(place, *arguments))
            rates.append(amount / (time.perf_counter() - start))
        agreed.append(same_bits(results[1], results[3]))
        print(f"{name:<34}{rates[1]:>10.4g}{rates[3]:>10.4g}  {unit}{'' if agreed[-1] else '  DIFFERENT'}")

    print(f"{'Tiles':<34}{'GPU':>10}{'one core':>10}")
    edge = 20 if small else 2048
    genes = {str(index): gene for index, gene in enumerate(jobs.grown(jobs.genes(data), edge, "ACGT"))}
    for model in ("f84", "k80", "snp"):
        [rows], scheme = tile_inputs(gpubio.DistanceModel(model), genes)
        row(
            f"distances, {model}",
            edge**2 / 1e6,
            "M pairs/s",
            distance.distances,
            rows,
            rows,
            scheme.sites,
            scheme.formula,
        )

    edge = 20 if small else 16_384
    pieces = [make_rows([each], *each.shape) for each in np.split(jobs.counts(2 * edge).astype(float), 2)]
    for threshold in (0.9, 0.5):
        blocks = [Block(each, threshold) for each in pieces]
        row(f"correlation, r of {threshold}", edge**2 / 1e9, "G pairs/s", correlation.find_pairs, *blocks, False)
    row("correlation, the best 10", edge**2 / 1e9, "G pairs/s", correlation.find_best, *blocks, False, 10)

    family = jobs.grown(jobs.family(data), 6 if small else 200, PROTEIN.canonical)
    codes = np.frombuffer(bytearray(b"".join(family).translate(PROTEIN.codes)), np.uint8).clip(max=20)
    rows, cells, ranks = (
        Sequences(codes, np.cumsum([0, *map(len, family)])),
        len(codes) ** 2 / 1e9,
        np.arange(len(family)),
    )
    matrix = (6 * np.eye(CODES) - 1).astype(np.int32)
    scoring, costs = (
        PairScoring(matrix.astype(np.int16), 10, 1),
        PairCosts(matrix, np.full(len(codes), 10, np.int32), 1),
    )
    row("common subsequences", cells, "GCUPS", alignment.common_lengths, rows, rows)
    row("local scores", cells, "GCUPS", alignment.local_scores, rows, rows, scoring)
    row("ClustalW's pairs", cells, "GCUPS", alignment.clustalw_identities, rows, rows, costs, ranks, ranks + len(ranks))
    return all(agreed)
