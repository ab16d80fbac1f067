import io

import numpy as np

from gpubio_kernels.text.fasta import count_lines, marked_lines, split_records
from gpubio_kernels.text.nodes import Nodes, read_nodes
from gpubio_kernels.text.packing import pack_rows
from gpubio_kernels.text.printf import format_rows
from gpubio_kernels.text.strings import Strings
from gpubio_kernels.text.wrapping import wrap
from tests.guards import readers
from tests.guards.edges import EVERY, around
from tests.search.samples import built_profile

VALUES = (0.0, -0.0, -1e-289, -9.99999e289, -999_999_999.4, -1.23456789e-5, 0.000123456789, 1e300, np.inf, np.nan)


def read(text, start, length):
    arrays = [np.empty(shape, np.float32) for shape in (20, (length, 20), (length + 1, 7))]
    return read_nodes(text, start, Nodes(*arrays, np.empty((4, length), np.uint8)))


def cases():
    yield from readers.cases()
    for length in (1, 2, 3):
        built_profile(length).write(file := io.BytesIO())
        text = file.getvalue()
        start = text.index(b"\n  COMPO") + 1
        assert read(text, start, length)
        for cut in range(start, len(text)):
            yield f"a profile of {length} nodes that is cut at byte {cut}"
            read(text[:cut] + b"\n//\n", start, length)
            read(text[:cut] + b"\n//\n", start, length + 1)
    for template in ("%d", "%30d", "%.0f", "%.9f", "%.1g", "%.9g", "%9.2g", "%.9g %.9g|"):
        for value in VALUES[:7] if "d" in template else VALUES:
            yield f"{value} as {template}"
            for count in (0, 1, 3):
                format_rows(template, [np.full(count, value)] * template.count("%"))
    for columns in [*EVERY, *around(80, 120)]:
        for first in (1, 1000 - columns, 1001 - columns, 999_999):
            for names in (["", ""], ["p", "é" * 60], ["p" * 200, "s"]):
                yield f"{columns} columns from position {first}, named {names}"
                lines, ends = np.full((6, columns), ord("A"), np.uint8), [first, first + columns - 1]
                labels = Strings.of([name.encode() for name in names])
                for width in (0, 10, 120):
                    wrap(lines, np.array([columns]), np.ones((1, 6), bool), np.array([[ends, ends]]), labels, width)
    for length in EVERY:
        yield f"strings and records of {length} letters"
        strings = Strings.of([b"A" * length, b"", "é".encode() * length, b"A" * length])[np.array([3, 2, 1, 0])]
        strings.stripped(b"A").split(b" ")[0].translated(bytes(256)).first_equal(np.zeros(4, np.int64))
        strings.sums()
        format_rows("%-*s%.*s%9s", [length, strings, length // 2, strings, strings])
        for text in (b">a\n" * (length + 1), b">" + b"a" * length + b"\n", b">a\n" + b"M" * length + b"\n"):
            split_records(text), marked_lines(text), count_lines(text * 255)
            pack_rows([text, b"A" * length], bytes(256), len(text), True, np.zeros((2, (len(text) + 1) // 2), np.uint8))
