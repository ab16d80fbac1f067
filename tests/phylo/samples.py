"""Seeded alignments, and small helpers, for the tests of distances and trees."""

import subprocess

import numpy as np

import gpubio
from benchmarks.phylo_tiles import tile_inputs
from gpubio.phylo.tasks import compute_tile

PARTIAL = "RYMKSWBDHV"


def related(count, sites, *, seed=0, change=0.08, unknown=0.1, partial=0.02):
    """Sequences that each descend from an earlier one. Every other one has partial codes, and some sites are empty."""
    rng = np.random.default_rng(seed)
    rows = [rng.choice(4, sites, p=[0.35, 0.15, 0.2, 0.3])]
    while len(rows) < count:
        step = rng.choice(4, sites, p=[1 - change, change * 0.2, change * 0.6, change * 0.2])
        rows.append((rows[rng.integers(len(rows))] + step) % 4)
    letters = np.array(list("ACGT"))[np.array(rows)]
    empty = rng.random(sites) < unknown
    letters[rng.random(letters.shape) < np.where(empty, 0.7, unknown)] = "-"
    letters[rng.random(letters.shape) < unknown / 3] = "N"
    vague = rng.random(letters.shape) < partial * (np.arange(count) % 2)[:, None]
    letters[vague] = rng.choice(list(PARTIAL), vague.sum())
    return {f"s{index}": "".join(row) for index, row in enumerate(letters)}


def per_site(sites, seed=0):
    """Weights, and categories from 1 to 3."""
    rng = np.random.default_rng(seed)
    return rng.choice([0, 1, 1, 2, 35], sites, p=[0.2, 0.3, 0.3, 0.19, 0.01]).tolist(), rng.integers(
        1, 4, sites
    ).tolist()


def every_option(sites):
    """Each model with each of its options, as (name, options)."""
    weights, categories = per_site(sites)
    rated = {"rates": [0.3, 1, 2.5], "categories": categories}
    cases = [(name, {}) for name in ("f84", "kimura", "jukes-cantor", "logdet", "similarity")]
    cases += [(name, {}) for name in ("snp", "p", "k80", "tn93", "overlap")]
    cases += [(name, {"weights": weights}) for name, _ in cases]
    for name in ("f84", "kimura", "jukes-cantor"):
        cases += [(name, {"gamma": 0.7}), (name, {"gamma": 2, "invariant": 0.2}), (name, {"invariant": 0.3})]
        cases += [(name, rated), (name, {**rated, "weights": weights})]
    cases += [(name, {"ttratio": ratio}) for name in ("f84", "kimura") for ratio in (0.2, 0.8, 12)]
    cases += [(name, {"frequencies": [0.1, 0.2, 0.3, 0.4]}) for name in ("f84", "tn93")]
    return [*cases, ("k80", {"gamma": 0.7}), ("tn93", {"gamma": 0.7}), ("f84", {**rated, "gamma": 1.5})]


def case_name(value):
    return "+".join(value) or "plain" if isinstance(value, dict) else None


def matrix(sequences, name="f84", device=None, **options):
    """The whole matrix as one tile."""
    (block,), scheme = tile_inputs(gpubio.DistanceModel(name, **options), sequences)
    return compute_tile(device, block, None, scheme)


def fasta(path, sequences):
    path.write_text("".join(f">{name}\n{letters}\n" for name, letters in sequences.items()))
    return path


def phylip_text(sequences):
    sites = len(next(iter(sequences.values())))
    return f"{len(sequences)} {sites}\n" + "".join(f"{name:10}{letters}\n" for name, letters in sequences.items())


def run_phylip(launcher, program, folder, infile, answers=()):
    """Run one of PHYLIP's programs in `folder`, typing `answers` and then Y unless they have one."""
    for name in ("outfile", "outtree"):
        (folder / name).unlink(missing_ok=True)
    (folder / "infile").write_text(infile)
    typed = "".join(f"{answer}\n" for answer in (answers if "Y" in answers else [*answers, "Y"]))
    subprocess.run(
        [launcher, program], input=typed, cwd=folder, text=True, capture_output=True, check=True, timeout=120
    )


def branches(tree):
    """Each branch's length, by the names under it. In an unrooted tree, by the side without the least name."""
    under = [{name} for name in tree.names] + [set() for _ in range(len(tree.parents) - len(tree.names))]
    found, everything, anchor = {}, frozenset(tree.names), min(tree.names)
    for node, parent in enumerate(tree.parents[:-1]):
        under[parent] |= under[node]
        side = frozenset(under[node]) if tree.rooted or anchor not in under[node] else everything - under[node]
        found[side] = found.get(side, 0) + tree.lengths[node]
    return found
