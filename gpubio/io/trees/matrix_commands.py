"""Distance matrices in the formats of commands: MEGA's files, and NEXUS's DISTANCES blocks."""

import re
from collections.abc import Iterator

import numpy as np

from gpubio import limits
from gpubio.errors import InputError
from gpubio.io.files.source import Source, decode
from gpubio.io.sequences import mega, nexus
from gpubio.io.trees.matrix_values import Cells, Shape, allocate, numbers

_UNKNOWN = re.compile(rb"\?|n/c")


def read_mega(source: Source) -> Iterator[Cells]:
    settings, lines = mega.read_parts(source)
    names = [mega.name_of(text) for _, text in lines if text.startswith(b"#")]
    mega.check_count(settings, (b"ntaxa", b"nseqs"), size := len(names), "taxa", source.name)
    limits.MATRIX_SIDE.check(size, source.name)
    is_upper = settings.get(b"dataformat", b"").lower() == b"upperright"
    shape, needed = Shape(not is_upper, False, is_upper), size * (size - 1) // 2
    parts, found, row, ends = [np.empty(0)], 0, 0, np.cumsum([len(shape.span(at, size)) for at in range(size)])
    for line, text in lines:
        if names and not text.startswith(b"#"):
            row = min(int(np.searchsorted(ends, found, "right")), size - 1)
            cells = _UNKNOWN.sub(b"nan", text if b"." in text else text.replace(b",", b"."))  # it follows the locale
            parts.append(numbers(cells, source.name, line, names[row], needed - found))
            found += len(parts[-1])
    if found != needed or not names:
        raise InputError(f"{source.name}: {size:,} names need {needed:,} distances, but there are {found:,}.")
    values = allocate(size, size, source.name)
    for at, part in enumerate(np.split(np.concatenate(parts), ends[:-1])):
        values[at, (span := shape.span(at, size)).start : span.stop] = part
    shape.complete(values)
    yield Cells(names, names, values)


def read_nexus(source: Source) -> Iterator[Cells]:
    """As PAUP, SplitsTree and phangorn write them."""
    settings, taxa, block, found = dict[bytes, bytes](), list[str](), b"", False
    for first, *rest in nexus.commands(source.text(), source.name):
        command = first.text.lower()
        if command == b"begin":
            block = rest[0].text.lower() if rest else b""
        elif block in (b"taxa", b"distances") and command in (b"dimensions", b"format"):
            settings |= nexus.settings_of(rest)
        elif command == b"taxlabels":
            taxa = [token.name() for token in rest]
        elif block == b"distances" and command == b"matrix":
            found = True
            yield _nexus_matrix(rest, settings, taxa, source.name, first.line)
    if not found:
        raise InputError(f"{source.name}: its DISTANCES block has no matrix.")


def _nexus_matrix(
    tokens: list[nexus.Token], settings: dict[bytes, bytes], taxa: list[str], source: str, line: int
) -> Cells:
    def is_on(key: bytes) -> bool:
        return b"no" + key not in settings and settings.get(key, b"").lower() != b"no"

    if settings.get(b"interleave", b"no").lower() != b"no":
        raise InputError.at(source, line, "an interleaved DISTANCES block is not supported.")
    count, triangle = settings.get(b"ntax", b""), settings.get(b"triangle", b"lower").lower()
    size, labelled = int(count) if re.fullmatch(rb"\d{1,12}", count) else len(taxa), is_on(b"labels")
    limits.MATRIX_SIDE.check(size, f"{source}, line {line:,}: NTAX")
    if not size or not (labelled or len(taxa) == size):
        raise InputError.at(source, line, "the matrix needs NTAX before it, and TAXLABELS if it has no labels.")
    shape = Shape(triangle != b"upper", is_on(b"diagonal") or triangle == b"both", triangle != b"lower")
    spans = [shape.span(row, size) for row in range(size)]
    if len(tokens) != (needed := sum(map(len, spans)) + labelled * size):
        cause = (
            f"{size:,} taxa in this FORMAT ({decode(triangle)}) need {needed:,} words, but there are {len(tokens):,}."
        )
        raise InputError.at(source, line, cause)
    names, values, at, missing = [], allocate(size, size, source), 0, settings.get(b"missing", b"?")
    for row, span in enumerate(spans):
        names.append(tokens[at].name() if labelled else taxa[row])
        if words := tokens[at + labelled : (at := at + labelled + len(span))]:
            text = b" ".join(b"nan" if word.text == missing else word.text for word in words)
            values[row, span.start : span.stop] = numbers(text, source, words[0].line, names[row], len(span))
    shape.complete(values)
    return Cells(names, names, values)
