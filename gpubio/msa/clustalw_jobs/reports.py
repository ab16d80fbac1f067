"""ClustalW's files of trees, distances and identities."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from gpubio.io.sequences.alignment_writers import nexus_word
from gpubio.io.trees.newick import nest, quote
from gpubio.msa.clustalw.guide import ordered_children
from gpubio.phylo.trees import Tree

if TYPE_CHECKING:
    from gpubio.msa.clustalw_jobs.distances import Rows


def newick(tree: Tree, on_nodes: bool = False, line_end: str = "\n") -> str:
    """In ClustalW's layout. Support is a count of replicates, after the branch's length or as the node's label."""
    leaves, lengths = len(tree.names), [*(f":{length:z.5f}" for length in tree.lengths[:-1].tolist()), ""]
    texts = [quote(name) + length for name, length in zip(tree.names, lengths, strict=False)]
    for count, length in zip(_counts(tree)[leaves:], lengths[leaves:], strict=True):
        tail = count + length if on_nodes else length + (count and f"[{count}]")
        texts.append(tail and line_end + tail)
    return nest(ordered_children(tree), texts, line_end) + "\n"


def _counts(tree: Tree) -> list[str]:
    return ["" if math.isnan(share) else str(round(share * tree.replicates / 100)) for share in tree.support.tolist()]


def nexus(tree: Tree, on_nodes: bool) -> str:
    names = ",\n".join(f"\t\t{number}\t{nexus_word(name)}" for number, name in enumerate(tree.names, 1))
    numbered = newick(replace(tree, names=tuple(map(str, range(1, len(tree.names) + 1)))), on_nodes, "")
    return f"#NEXUS\n\nBEGIN TREES;\n\n\tTRANSLATE\n{names}\n\t\t;\n\tTREE PAUP_1= {numbered}ENDBLOCK;\n"


def distance_matrix(names: Sequence[str], distances: NDArray[np.float64]) -> Iterator[str]:
    width = max(10, *map(len, names))
    yield f"{len(names):6}\n"
    for name, row in zip(names, distances.tolist(), strict=True):
        lines = ("".join(f"{value:z6.3f} " for value in row[start : start + 8]) for start in range(0, len(row), 8))
        yield f"{name:{width}} " + f"\n{'':10}".join(lines) + "\n"


def identity_matrix(names: Sequence[str], differing: NDArray[np.float64]) -> Iterator[str]:
    width = max(10, *map(len, names))
    yield "#\n#\n#  Percent Identity  Matrix - created by gpubio\n#\n#\n\n"
    for number, (name, row) in enumerate(zip(names, (100 * (1 - differing)).tolist(), strict=True), 1):
        yield f"{number:6}: {name:{width}}" + "".join(f"{value:8.0f}" for value in row) + "\n"


def joining_log(tree: Tree, rows: "Rows", seed: int) -> Iterator[str]:
    """Each distance, each join, and for a bootstrap each group's count. A node has the number of its first leaf."""
    leaves, children = len(tree.names), tree.children()
    distances, (differing, compared) = rows.distances(), rows.compare()
    transversions = differing if rows.protein else rows.transversions()
    yield "\n\n DIST   = percentage divergence (/100)\n"
    yield "" if rows.protein else " p      = rate of transition (A <-> G; C <-> T)\n q      = rate of transversion\n"
    yield " Length = number of sites used in comparison\n\n"
    for i, j in combinations(range(leaves), 2):
        distance, q = distances[i, j], transversions[i, j]
        nucleic = f":  DIST = {distance:z7.4f}; p = {differing[i, j] - q:z6.4f}; q = {q:z6.4f};"
        middle = f"  DIST = {distance:z6.4f}; " if rows.protein else nucleic
        yield f"{i + 1:4} vs.{j + 1:4}{middle} length = {compared[i, j]:6.0f}\n"
    yield f"\n\n\t\t\t{'UPGMA' if tree.rooted else 'Neighbor-joining'} Method\n\n"
    yield f" This is {'a ROOTED' if tree.rooted else 'an UNROOTED'} tree\n\n"
    yield " Numbers in parentheses are branch lengths\n\n"
    below = [1 << leaf for leaf in range(leaves)]  # a bit for each leaf

    def describe(node: int) -> str:
        first = (below[node] & -below[node]).bit_length()
        return f"{' SEQ' if node < leaves else 'Node'}:{first:4} ({tree.lengths[node]:z9.5f})"

    for cycle, group in enumerate(children[leaves:], 1):
        below.append(sum(below[child] for child in group))
        if len(group) == 2:
            yield f"\n Cycle{cycle:4}     = {describe(group[0])} joins {describe(group[1])}\n"
        else:
            yield (
                f"\n Cycle{cycle:4} (Last cycle, trichotomy):\n\n\t\t "
                + " joins\n\t\t ".join(map(describe, group))
                + "\n"
            )
    if tree.replicates:
        yield f"\n\n\t\t\tBootstrap Confidence Limits\n\n\n Random number generator seed = {seed:7}\n\n"
        yield f" Number of bootstrap trials   = {tree.replicates:7}\n\n"
        yield " A row for each cycle and a column for each sequence: stars mark the group, and its count follows.\n\n"
        for members, count in zip(below[leaves:-1], _counts(tree)[leaves:-1], strict=True):
            yield "".join("*" if members >> leaf & 1 else "." for leaf in range(leaves)) + f"{count:>7}\n"
