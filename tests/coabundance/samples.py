"""Tables of the kinds that take different paths through the kernels, and what plain NumPy finds in them."""

import numpy as np

from gpubio_kernels.coabundance.reference import correlations


def community(genes, samples, species=6, seed=0):
    """Read counts of genes, half of which belong to species. Returns them, and each gene's species or -1."""
    rng = np.random.default_rng(seed)

    def profiles(count, least):
        present = rng.random((count, samples)) < np.exp(rng.uniform(np.log(least), 0, (count, 1)))
        return present * rng.lognormal(2, 1.3, (count, samples))

    labels = np.where(rng.random(genes) < 0.5, rng.integers(species, size=genes), -1)
    means = np.where(labels[:, None] >= 0, profiles(species, 0.2)[labels], profiles(genes, 0.02))
    return rng.poisson(means * rng.lognormal(0, 0.5, (genes, 1))), labels


def mixed(genes, samples, seed=0):
    """Sparse, dense, log-scaled, mirrored, far from zero, and constant rows, in random order."""
    rng = np.random.default_rng(seed)
    counts = community(genes, samples, seed=seed)[0].astype(float)
    smooth = rng.normal(size=(4, samples))[rng.integers(4, size=genes)]
    smooth += rng.normal(size=smooth.shape) * rng.uniform(0.1, 1.5, (genes, 1))
    kinds = np.stack([counts, counts, np.log1p(counts), -counts, smooth, -smooth, smooth + 1000, counts * 0 + 0.1])
    return kinds[rng.integers(len(kinds), size=genes), np.arange(genes)]


def expected_pairs(rows, columns=None, method="pearson", threshold=0.9, absolute=False):
    matrix = correlations(rows, columns, method)
    passes = (np.abs(matrix) if absolute else matrix) >= threshold - 1e-12
    a, b = np.nonzero(np.triu(passes) if columns is None else passes)
    return a, b, matrix[a, b]


def assert_pairs(found, expected):
    np.testing.assert_array_equal(np.asarray(found[0]), expected[0])
    np.testing.assert_array_equal(np.asarray(found[1]), expected[1])
    np.testing.assert_allclose(np.asarray(found[2]), expected[2], rtol=0, atol=4e-8)


def numbers(frame):
    """The columns of `correlate`'s table, with genes as numbers."""
    return frame.gene_a.cat.codes, frame.gene_b.cat.codes, frame.r


def as_text(values, separator="\t"):
    header = ["gene", *(f"s{j}" for j in range(values.shape[1]))]
    rows = [[f"g{i}", *map(repr, row)] for i, row in enumerate(values.tolist())]
    return "".join(separator.join(cells) + "\n" for cells in [header, *rows])
