"""Distances and trees, written plainly from their definitions. It shares no code with the kernels."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

BASES = "ACGT"
_PARTIAL = {"R": "AG", "Y": "CT", "M": "AC", "K": "GT", "S": "CG", "W": "AT"}
_PARTIAL |= {"B": "CGT", "D": "AGT", "H": "ACT", "V": "ACG"}
_MEANINGS = {**{base: base for base in BASES}, **_PARTIAL}


def _members(letter: str) -> NDArray[np.float64]:
    return np.array([base in _MEANINGS.get(letter, BASES) for base in BASES], float)


def _is_transition(x: str, y: str) -> bool:
    return {x, y} in ({"A", "G"}, {"C", "T"})


def protein_distance(first: str, second: str, model: str, gamma: float = 0, weights: Sequence[int] = ()) -> float:
    """Between two upper-case rows of an alignment."""
    compared = differing = 0
    for x, y, weight in zip(first, second, weights or [1] * len(first), strict=True):
        if not {x, y} & set("-BJXZ*"):
            compared += weight
            differing += weight * (x != y)
    if not compared:
        return math.nan
    p = differing / compared
    if model in ("p", "similarity", "snp", "overlap"):
        return {"p": p, "similarity": 1 - p, "snp": differing, "overlap": compared}[model]
    most = 0.95 if model == "jukes-cantor" else 1
    left = 1 - p - 0.2 * p * p if model == "kimura" else 1 - p / most
    return math.inf if left < 1e-12 else most * (gamma * (left ** (-1 / gamma) - 1) if gamma else -math.log(left))


def distances(sequences: Sequence[str], model: str, **options: Any) -> NDArray[np.float64]:
    """The matrix of upper-case `sequences`, with the options of ``gpubio.DistanceModel``."""
    weights = options.get("weights") or [1] * len(sequences[0])
    categories = options.get("categories") or [1] * len(weights)
    letters = Counter[str]()
    for sequence in sequences:
        for letter, weight in zip(sequence, weights, strict=True):
            letters[letter] += weight
    if options.get("deletion") == "complete":
        weights = [weight * all(row[site] in BASES for row in sequences) for site, weight in enumerate(weights)]
    rates = np.array(options.get("rates") or [1.0])[np.array(categories) - 1]
    rates = rates / np.average(rates, weights=weights)

    frequencies = np.full(4, 0.25)
    if options.get("frequencies"):
        frequencies = np.array(options["frequencies"])
    elif model == "tn93":
        frequencies = np.array([letters[base] for base in BASES]) / sum(letters[base] for base in BASES)
    elif model == "f84":
        for _ in range(8):
            shared = sum(n * _members(x) * frequencies / (_members(x) @ frequencies) for x, n in letters.items())
            frequencies = np.array(shared) / letters.total()

    matrix = np.zeros((len(sequences), len(sequences)))
    for i, j in np.ndindex(matrix.shape):
        sites = Counter[tuple[str, str, float]]()
        for x, y, weight, rate in zip(sequences[i], sequences[j], weights, rates, strict=True):
            if weight and x in _MEANINGS and y in _MEANINGS:
                sites[x, y, rate] += weight
        if i == j and model != "overlap":
            matrix[i, j] = model == "similarity"
        elif j < i:
            matrix[i, j] = matrix[j, i]
        elif model in ("f84", "kimura") or (
            model == "jukes-cantor" and (options.get("rates") or set(sequences[i] + sequences[j]) & set(_PARTIAL))
        ):
            ttratio = 0.5000001 if model == "jukes-cantor" else options.get("ttratio", 2)
            matrix[i, j] = _most_likely(sites, frequencies, ttratio, options.get("gamma"), options.get("invariant", 0))
        else:
            matrix[i, j] = _by_formula(sites, model, frequencies, options.get("gamma"), options.get("invariant", 0))
    return matrix


def _by_formula(
    sites: Counter[tuple[str, str, float]], model: str, frequencies: Any, gamma: float | None, invariant: float
) -> float:
    table = np.array([[sites[x, y, 1.0] for y in BASES] for x in BASES], float)
    compared = table.sum()
    if not compared:
        return math.nan
    if model in ("snp", "overlap"):
        return float(compared - (np.trace(table) if model == "snp" else 0))
    table /= compared
    p, purine, pyrimidine = 1 - np.trace(table), table[0, 2] + table[2, 0], table[1, 3] + table[3, 1]
    transversion = p - purine - pyrimidine

    def events(left: float) -> float:
        return math.inf if left < 1e-12 else gamma * (left ** (-1 / gamma) - 1) if gamma else -math.log(left)

    match model:
        case "p" | "similarity":
            return float(p if model == "p" else 1 - p)
        case "jukes-cantor":
            return 0.75 * events(1 - p / 0.75 / (1 - invariant))
        case "k80":
            return events(1 - 2 * (purine + pyrimidine) - transversion) / 2 + events(1 - 2 * transversion) / 4
        case "tn93":
            a, c, g, t = frequencies
            r, y = a + g, c + t
            return float(
                2 * a * g / r * events(1 - r * purine / (2 * a * g) - transversion / (2 * r))
                + 2 * c * t / y * events(1 - y * pyrimidine / (2 * c * t) - transversion / (2 * y))
                + 2 * (r * y - a * g * y / r - c * t * r / y) * events(1 - transversion / (2 * r * y))
            )
    if (determinant := np.linalg.det(table)) < 1e-17:
        return math.inf
    return float(np.log(table.sum(axis=0) * table.sum(axis=1)).sum() / 2 - math.log(determinant)) / 4


def _most_likely(
    sites: Counter[tuple[str, str, float]], frequencies: Any, ttratio: float, gamma: float | None, invariant: float
) -> float:
    """The first peak of the likelihood, from the eigenvectors of F84's rate matrix. None by time 10 is saturation."""
    if not sites:
        return math.nan
    transition = np.array([[_is_transition(x, y) for y in BASES] for x in BASES])
    transversion = ~transition & ~np.eye(4, dtype=bool)
    anywhere = np.tile(frequencies, (4, 1))
    nearby = ~transversion * anywhere / (~transversion @ frequencies)[:, None]

    def flow(rates: Any, where: Any) -> float:
        return float((frequencies[:, None] * rates * where).sum())

    extra = max(ttratio * flow(anywhere, transversion) - flow(anywhere, transition), 0) / flow(nearby, transition)
    generator = (anywhere + extra * nearby) / (1 + extra) - np.eye(4)
    root = np.sqrt(frequencies)
    values, vectors = np.linalg.eigh(root[:, None] * generator / root)
    left, right = (np.array([_members(site[k]) for site in sites]) * root @ vectors for k in (0, 1))  # type: ignore[arg-type]
    parts, decay = left * right, np.outer([site[2] for site in sites], -values)
    weights = np.array(list(sites.values()))

    def slope(time: float) -> float:
        stays = (1 + decay * time / gamma) ** -gamma if gamma else np.exp(-decay * time)
        change = -decay * stays / (1 + decay * time / gamma if gamma else 1)
        chance = (parts * ((1 - invariant) * stays + invariant)).sum(axis=1)
        return float(weights @ ((parts * change).sum(axis=1) / chance))

    return _first_root(slope) * flow(generator, transition | transversion)


def _first_root(slope: Callable[[float], float]) -> float:
    high = next((tenths / 10 for tenths in range(1, 100) if slope(tenths / 10) < 0), math.inf)
    low = high - 0.1
    for _ in range(25 if high < math.inf else 0):
        middle = (low + high) / 2
        low, high = (low, middle) if slope(middle) < 0 else (middle, high)
    return low


def branches(matrix: NDArray[np.float64], upgma: bool) -> dict[frozenset[int], float]:
    """The tree of three or more taxa: each branch's length, by the leaves under it. Every step looks at every pair."""
    nodes = [frozenset([leaf]) for leaf in range(len(matrix))]
    between = {(a, b): float(matrix[i, j]) for i, a in enumerate(nodes) for j, b in enumerate(nodes)}
    lengths, heights = {}, dict.fromkeys(nodes, 0.0)
    while len(nodes) > (1 if upgma else 3):
        total = {a: 0 if upgma else sum(between[a, b] for b in nodes) for a in nodes}
        spare = 1 if upgma else len(nodes) - 2
        pairs = [(nodes[i], nodes[j]) for j in range(len(nodes)) for i in range(j)]
        a, b = min(pairs, key=lambda pair: spare * between[pair] - total[pair[0]] - total[pair[1]])
        nodes[nodes.index(a)] = joined = a | b
        nodes.remove(b)
        if upgma:
            heights[joined] = between[a, b] / 2
            lengths[a], lengths[b] = heights[joined] - heights[a], heights[joined] - heights[b]
        else:
            lengths[a] = (between[a, b] + (total[a] - total[b]) / spare) / 2
            lengths[b] = between[a, b] - lengths[a]
        for c in nodes:
            if c == joined:
                value = 0.0
            elif upgma:
                value = (len(a) * between[a, c] + len(b) * between[b, c]) / len(joined)
            else:
                value = (between[a, c] + between[b, c] - between[a, b]) / 2
            between[joined, c] = between[c, joined] = value
    for b, c in combinations(nodes, 2):
        (a,) = set(nodes) - {b, c}
        lengths[a] = (between[a, b] + between[a, c] - between[b, c]) / 2
    return lengths
