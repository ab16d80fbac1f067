"""Newick trees, without recursion, so that depth is no limit."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from gpubio import limits
from gpubio.errors import InputError

_SPECIAL = r"\s()\[\]':;,"
_NEEDS_QUOTES = re.compile(rf'^$|[{_SPECIAL}"={{}}\\]')
_TOKEN = re.compile(rf"\s+|\[[^\]]*\]|('(?:[^']|'')*+'|[^{_SPECIAL}]+|\S)")


class Nodes(NamedTuple):
    """A tree's nodes, each before its descendants. The root's parent is -1, and a missing length is NaN."""

    parents: list[int]
    labels: list[str]
    lengths: list[float]


def quote(name: str) -> str:
    return "'" + name.replace("'", "''") + "'" if _NEEDS_QUOTES.search(name) else name


def nest(children: Sequence[Sequence[int]], texts: Sequence[str], line_end: str = "") -> str:
    """The tree whose root is the last node. Each node's text follows its children, and `line_end` each ( and comma."""
    pieces: list[str] = []
    todo: list[int | str] = [";", len(children) - 1]
    while todo:
        if isinstance(node := todo.pop(), str):
            pieces.append(node)
            continue
        todo.append(f"){texts[node]}" if children[node] else texts[node])
        for place, child in reversed(list(enumerate(children[node]))):
            todo += [child, ("," if place else "(") + line_end]
    return "".join(pieces)


def format_newick(children: Sequence[Sequence[int]], labels: Sequence[str], lengths: Sequence[float]) -> str:
    """On one line. Lengths have up to ten decimals, and never an exponent."""
    texts = [quote(label) if label or not below else "" for label, below in zip(labels, children, strict=True)]
    for node, length in enumerate(lengths[:-1]):
        if not math.isnan(length):
            texts[node] += ":" + f"{length:z.10f}".rstrip("0").rstrip(".")
    return nest(children, texts)


def parse_newick(text: str, source: str) -> Nodes:
    """The one tree in `text`. Comments are skipped, and underscores are kept."""
    limits.TREE_NODES.check(text.count("(") + text.count(",") + 1, f"{source}: the tree")
    nodes = Nodes([-1], [""], [math.nan])
    node, previous = 0, ""

    def fault(position: int, cause: str) -> InputError:
        return InputError.at(source, 1 + text.count("\n", 0, position), f"{cause} at character {position + 1:,}.")

    for match in _TOKEN.finditer(text):
        if not (token := match[1]):
            continue
        parent, fresh = nodes.parents[node], previous in ("", "(", ",")
        if previous == ";":
            raise fault(match.start(), "expected one tree, but more text follows it")
        if previous == ":":
            try:
                nodes.lengths[node] = float(token)
            except ValueError:
                raise fault(match.start(), f"expected a branch length, found {token[:40]!r}") from None
        elif (token == "(" and fresh) or (token == "," and parent >= 0):
            nodes.parents.append(node if token == "(" else parent)
            nodes.labels.append("")
            nodes.lengths.append(math.nan)
            node = len(nodes.parents) - 1
        elif token == ")" and parent >= 0:
            node = parent
        elif token not in "()[]':;," and (fresh or previous == ")"):
            nodes.labels[node] = token[1:-1].replace("''", "'") if token.startswith("'") else token
        elif not ((token == ":" and math.isnan(nodes.lengths[node])) or (token == ";" and parent < 0 and previous)):
            raise fault(match.start(), f"unexpected {token[:40]!r}")
        previous = token
    if previous != ";":
        raise fault(len(text), 'the tree ends without its ";"')
    return nodes
