"""The sizes at which loops over vectors end differently."""

import random

# Every remainder by the widest vector, which is of 64 bytes, and the first of a second round.
EVERY = range(1, 67)


def around(*sizes):
    return [size + step for size in sizes for step in (-1, 0, 1)]


def paired(sizes, others):
    """Each size with one of the others, in an order that does not keep small with small."""
    sizes, others = list(sizes), list(others)
    random.Random(0).shuffle(others)
    return [(sizes[n % len(sizes)], others[n % len(others)]) for n in range(max(len(sizes), len(others)))]
