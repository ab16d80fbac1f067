"""Works on a stream's blocks while the next are read. No graph can be planned for an input whose length is unknown."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")
U = TypeVar("U")
_MOST_THREADS = 8  # more would wait for the one that reads


def map_on_threads(function: Callable[[T], U], items: Iterable[T], threads: int) -> Iterator[U]:
    """As `map`, with only a few items in hand."""
    if (threads := min(threads, _MOST_THREADS)) == 1:
        yield from map(function, items)
        return
    from concurrent.futures import Future, ThreadPoolExecutor

    with ThreadPoolExecutor(threads) as pool:
        running = deque[Future[U]]()
        for item in items:
            running.append(pool.submit(function, item))
            if len(running) > threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
