"""Tells from a table's headings and first rows which column has the names, and which have abundances."""

import logging
import math
import re
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise, takewhile

from gpubio.errors import InputError
from gpubio.io.tables import layouts
from gpubio.io.tables.measures import other_measures
from gpubio.io.tables.numbers import Notation
from gpubio.io.tables.stream import Layout

log = logging.getLogger(__name__)
_LIKE_A_NUMBER = re.compile(r"[-+<>~]?[\d.,\s]*\d\s*%?")
_TELLING_ROWS = 5  # fewer may add up or count up by chance
_PLAIN = Notation()


@dataclass(frozen=True)
class Columns:
    """Places among a table's headings."""

    name: int | None
    kept: list[int]  # the abundances
    length: int | None  # of the gene
    samples_in_rows: bool
    left_out: list[str]  # as the user is told


def choose_columns(
    headings: Sequence[str],
    rows: Sequence[Sequence[str]],
    layout: Layout,
    source: str,
    name: int | None = None,
    short: bool = False,
    notation: Notation = _PLAIN,
) -> Columns:
    """`rows` are the first few, as text. `name` is the column of names, if known. A `short` header omits it."""
    table = _Trial(headings, rows, notation, source)
    forced, skipped = layout.kept(headings), layout.skipped(headings, source)
    if not (any(headings) or forced or skipped):
        table.find_headings()
    numbered = set[int]()
    if name is None:
        name = table.name_column(skipped | forced, sure=short)
        numbered = {0} if name and 0 not in forced and table.is_before_names(0) else numbered
    end = len(headings)
    while rows and end and not headings[end - 1] and not any(table.cells(end - 1)):  # each line ends in a separator
        end -= 1
    rest = [at for at in range(end) if at != name and at not in skipped and at not in forced]
    table.refuse_long_form([at for at in range(end) if at not in skipped | forced])
    samples_in_rows = table.has_samples_in_rows(name, rest, layout.samples_in_rows)
    if samples_in_rows:
        others, length = table.metadata(rest), None
    else:
        others = table.not_samples(rest, layout.measure)
        length = table.length_column(others)
    others |= numbered
    kept = [at for at in range(end) if at != name and at not in skipped and at not in others]
    left_out = [headings[at] or f"column {at + 1}" for at in sorted((skipped | others) - {name})]
    return Columns(name, kept, length, samples_in_rows, left_out)


def _most_are(names: Sequence[str], kind: re.Pattern[str]) -> bool:
    some = names[:: len(names) // 200 + 1]
    return bool(some) and 2 * sum(bool(kind.fullmatch(name)) for name in some) > len(some)


def _shared_start(texts: Sequence[str]) -> str:
    return "".join(letters[0] for letters in takewhile(lambda same: len(set(same)) == 1, zip(*texts, strict=False)))


class _Trial:
    def __init__(self, headings: Sequence[str], rows: Sequence[Sequence[str]], notation: Notation, source: str) -> None:
        self._written, self._headings = headings, [heading.strip("#'\" ") for heading in headings]
        self._rows, self._notation, self._source = rows, notation, source

    def cells(self, at: int) -> list[str]:
        return [row[at].strip() for row in self._rows]

    def _values(self, at: int) -> list[float]:
        """A column's numbers, with NaN for all else."""
        return [math.nan if (value := self._notation.value(cell)) is None else value for cell in self.cells(at)]

    def _is(self, at: int, kind: re.Pattern[str]) -> bool:
        return bool(kind.fullmatch(self._headings[at][:300]))

    def _has_numbers(self, at: int) -> bool:
        return any(self._notation.is_value(row[at]) or _LIKE_A_NUMBER.fullmatch(row[at]) for row in self._rows)

    def _words(self, at: int) -> set[str]:
        """The different texts of a column that has no numbers."""
        return set() if self._has_numbers(at) else {c for c in self.cells(at) if self._notation.value(c) is None}

    def _counts_up(self, at: int) -> bool:
        values = self._values(at)
        return len(values) > 1 and all(after == before + 1 for before, after in pairwise(values))

    def _named(self, places: Iterable[int]) -> str:
        return ", ".join(f'"{self._written[at]}"' if self._written[at] else str(at + 1) for at in places)

    def _doubt(self, places: Sequence[int], cause: str) -> InputError:
        listed, s = self._as_option(places), "s" * (len(places) > 1)
        return InputError(
            f"{self._source}: the column{s} {self._named(places[:8])}{' and more' * (len(places) > 8)} {cause}. "
            f"Use --skip-columns {listed} if so, or --keep {listed} to read {'them' if s else 'it'} as abundances."
        )

    def _as_option(self, places: Sequence[int]) -> str:
        """A pattern that only these columns fit, if they are many, or else their numbers."""
        headings = [self._written[at] for at in places]
        start, end = _shared_start(headings), _shared_start([heading[::-1] for heading in headings])[::-1]
        for pattern in (f"*{end}", f"{start}*") if len(places) > 3 else ():
            if Layout(keep=pattern).kept(self._written) == set(places):
                return shlex.quote(pattern)
        return ",".join(str(at + 1) for at in places)

    def refuse_long_form(self, places: list[int]) -> None:
        """A row for each gene in each sample."""
        samples, genes = (
            [at for at in places[:6] if self._is(at, kind)] for kind in (layouts.SAMPLE_KEY, layouts.FEATURE_NAMES)
        )
        if samples and genes and 0 < len(self._words(samples[0])) < len(self._rows):
            raise InputError(
                f"{self._source}: the columns {self._named([genes[0], samples[0]])} show a row for each gene in each "
                f"sample. Pivot the table to a column for each sample, or if it has them, use --skip-columns "
                f"{samples[0] + 1}."
            )

    def find_headings(self) -> None:
        """Of a table without a header, as bedtools and samtools write."""
        lines = ["\t".join(row[:12]) for row in self._rows]
        for start, kind in layouts.NOT_TABLES.items():
            if any(map(start.match, lines)):
                raise InputError(f"{self._source}: this is {kind}. Join a column from each sample's file into a table.")
        known = next((names for start, names in layouts.UNHEADED.items() if lines and all(map(start.match, lines))), "")
        if not known and len(lines) >= _TELLING_ROWS and len(self._headings) > 3 and self._words(0):
            names, starts, ends = self.cells(0), self._values(1), self._values(2)
            within = [at for at in range(len(names) - 1) if names[at] == names[at + 1]]
            spans = all(start < end and not (start % 1 or end % 1) for start, end in zip(starts, ends, strict=True))
            if 2 * len(within) >= len(names) and all(
                starts[at] < starts[at + 1] and not starts[at] % 1 for at in within
            ):
                known = "chr start end" if spans and all(ends[at] < ends[at + 1] for at in within) else "chr pos"
            elif spans and len(set(starts)) == 1 and starts[0] <= 1 and min(ends) >= 100:
                raise self._doubt([1, 2], "may be the starts and ends of a BED file")
        self._headings[: len(known.split())] = known.split()

    def is_before_names(self, at: int) -> bool:
        if self._is(at, layouts.BEFORE_NAMES) and self._headings[at].lower().startswith("chr"):
            return True
        return not self._words(at) and (self._is(at, layouts.BEFORE_NAMES) or self._counts_up(at))

    def name_column(self, chosen: set[int], sure: bool) -> int | None:
        """The first, unless it has row numbers or the like and a later one has names. `chosen` are the user's."""
        if self._is_shared_file():
            if len(labels := set(self.cells(0))) > 1:
                cause = f"it has a table for each of the labels {', '.join(sorted(labels))}. Keep the rows of one."
                raise InputError(f"{self._source}: {cause}")
            return 1
        is_named = sure or self._is_headed_as_names() or not self._first_has_values()
        if not is_named or 0 in chosen or self.is_before_names(0):
            later = [at for at in range(1, len(self._headings)) if at not in chosen]
            for at in later:
                if self._is(at, layouts.NAMES) and not any(cell in ("", "NA") for cell in self.cells(at)):
                    return at
            for at in [at for at in later if not self._is(at, layouts.ANNOTATION)][:1]:
                follows_numbers = at == 1 and self._is(0, layouts.BEFORE_NAMES) and self._counts_up(0)
                if len(self._words(at)) == len(self._rows) > 1 and (follows_numbers or not self._is(at, layouts.TEXT)):
                    return at
        numbers = is_named and self._rows and all(map(self._notation.is_value, self.cells(0)))
        if numbers and not (sure or self._is_headed_as_names() or self._rises()):
            if 0 not in chosen and any(
                self._is(at, layouts.NAMES) for at in range(2, len(self._headings)) if at not in chosen
            ):
                raise self._doubt([0], "may hold numbers that name the rows")
            cause = "the first column has distinct whole numbers, so it is read as names and not as values."
            log.warning(f"{self._source}: {cause}")
        return 0 if is_named else None

    def _is_shared_file(self) -> bool:
        return bool(layouts.SHARED_FILE.fullmatch("\t".join(self._headings[:3])))

    def _is_headed_as_names(self) -> bool:
        return any(self._written) and bool(layouts.CORNER.fullmatch(self._written[0]))

    def _rises(self) -> bool:
        values = self._values(0)
        return (len(values) > 5 and all(a < b for a, b in pairwise(values))) or (len(values) > 3 and self._counts_up(0))

    def _first_has_values(self) -> bool:
        """Names that are numbers are whole, distinct, and headed unlike the samples."""
        values = [value for value in self._values(0) if not math.isnan(value)]
        if not values or any(self._notation.value(cell) is None for cell in self.cells(0)):
            return False
        stems = [re.sub(r"\d+", "0", heading) for heading in self._written[:3]]
        like_the_rest = bool(stems[0]) and len(set(stems)) == 1
        return like_the_rest or 4 * len(set(values)) <= 3 * len(values) or any(value % 1 for value in values)

    def has_samples_in_rows(self, name: int | None, rest: list[int], said: bool | None) -> bool:
        if said is not None or name is None:
            return bool(said)
        if self._is_shared_file():
            return True
        columns, rows, corner = [self._headings[at] for at in rest], self.cells(name), self._headings[name]
        if _most_are(rows, layouts.FEATURE_LIKE) or _most_are(columns, layouts.SAMPLE_LIKE):
            return False
        of_genes = _most_are(columns, layouts.FEATURE_LIKE)
        signs = [
            self._is(name, layouts.SAMPLE_NAMES),
            of_genes or _most_are(columns, layouts.MAYBE_FEATURE),
            _most_are(rows, layouts.SAMPLE_LIKE),
            any(self._is(at, layouts.METADATA) for at in rest[:1] + rest[-1:]),
        ]
        if sum(signs) > 1:
            return True
        if layouts.FEATURE_NAMES.fullmatch(self._written[name]):  # but not BIOM's "#OTU ID", which is always written
            return False
        if of_genes:
            log.warning(
                f"{self._source}: columns such as {self._named([rest[len(rest) // 2]])[:60]} are named like genes, "
                "so the rows are read as samples. If they are not, use --genes-in-rows."
            )
        elif any(columns) and len(rows) > 2 and all(map(layouts.ONLY_SAMPLE.fullmatch, rows)):
            raise InputError(
                f'{self._source}: rows such as "{rows[0]}" are named like samples, and columns such as '
                f"{self._named(rest[:3])} are not. Use --samples-in-rows, or --genes-in-rows."
            )
        elif corner.lower().startswith("sample"):
            log.warning(f'{self._source}: the first column is "{corner}". If rows are samples, use --samples-in-rows.')
        return of_genes

    def metadata(self, rest: list[int]) -> set[int]:
        """Where samples are in rows, the columns at either side that are no genes."""
        others = {at for at in rest[:3] if self._is(at, layouts.BEFORE_GENES)}
        rest = [at for at in rest if at not in others]
        genes_are_known = _most_are([self._headings[at] for at in rest], layouts.FEATURE_LIKE)
        for side in (rest, rest[::-1]):
            others |= set(takewhile(lambda at: self._is(at, layouts.METADATA), side))
            if genes_are_known:
                block = list(takewhile(lambda at: not self._is(at, layouts.FEATURE_LIKE), side))
                has_text = any(map(self._words, block))
                others |= {at for at in block if has_text or self._is(at, layouts.METADATA)}
        return others

    def not_samples(self, rest: list[int], measure: str | None) -> set[int]:
        """Each rule sees only what those before it have left."""
        for at in rest:
            if self._is(at, layouts.RANKS) and len(ranks := set(self.cells(at))) > 1:
                raise InputError(
                    f"{self._source}: the column {self._named([at])} has the ranks {', '.join(sorted(ranks)[:8])}, "
                    f"so some rows sum up others. Keep the rows of one rank, or read all with --skip-columns {at + 1}."
                )
        left = set(rest) - self._coordinates()
        left -= {at for at in left if self._is(at, layouts.ANNOTATION)}
        left -= self._text(sorted(left))
        left -= other_measures({at: self._headings[at] for at in sorted(left)}, measure, self._source)
        left -= {at for at in left if self._is(at, layouts.LENGTHS) or self._is(at, layouts.AVERAGES)}
        if 2 * len(averages := {at for at in left if self._is(at, layouts.GROUP_AVERAGES)}) < len(left):
            left -= averages
        left -= self._extremes(left)
        left -= self._sums(sorted(left))
        left -= {at for at in left if self._is(at, layouts.GC) and self._is_gc_content(at)}
        if 0 < 2 * len(identifiers := [at for at in sorted(left) if self._is(at, layouts.OTHER_IDS)]) <= len(left):
            raise self._doubt(identifiers, "may hold names")
        numbering = [at for at in left if self._rows and self._rows[0][at] in ("0", "1") and self._counts_up(at)]
        if len(numbering) == 1 and len(self._rows) >= _TELLING_ROWS and self._is(numbering[0], layouts.COUNTERS):
            if not self._headings[numbering[0]] and not any(self._written):
                raise self._doubt(numbering, "may number the rows")
            left -= set(numbering)
        self._refuse_twins(sorted(left))
        return set(rest) - left

    def _extremes(self, places: set[int]) -> set[int]:
        """A sample may be called "Max"."""
        named = {at: pick for kind, pick in layouts.EXTREMES.items() for at in places if self._is(at, kind)}
        others = [self._values(at) for at in places - named.keys()] if named else []
        return {at for at, pick in named.items() if self._values(at) == [*map(pick, zip(*others, strict=True))]}

    def _refuse_twins(self, places: list[int]) -> None:
        """Second measures under unknown names: each a multiple of its sample's first, or the same in all samples."""
        half = len(places) // 2
        if len(places) % 2 or half < 3:
            return
        for firsts, seconds in ((places[::2], places[1::2]), (places[:half], places[half:])):
            if self._ratio(firsts[0], firsts[1]) is not None:
                return
            ratios = (self._ratio(first, second) for first, second in zip(firsts, seconds, strict=True))
            if all(ratio not in (None, 1) for ratio in ratios):
                raise self._doubt(seconds, f"may only be others, such as {self._named(firsts[:2])}, in another unit")
            if all(self._ratio(seconds[0], second) == 1 for second in seconds[1:]):
                raise self._doubt(seconds, "are all the same, so they may describe the genes")

    def _ratio(self, first: int, second: int) -> float | None:
        """What one column is of another in every row, but for rounding, if enough different values show it."""
        pairs = [(self._number(row[first]), self._number(row[second])) for row in self._rows]
        if len({a for a, b in pairs if a > 0 and b > 0}) < _TELLING_ROWS:
            return None
        top, its_twin = max(pairs)
        ratio = its_twin / top
        return ratio if all(abs(b - ratio * a) <= 0.002 * b + 1e-4 * its_twin for a, b in pairs) else None

    def _is_gc_content(self, at: int) -> bool:
        values = self._values(at)
        return any(all(0.15 * unit <= value <= 0.85 * unit for value in values) for unit in (1, 100))

    def _coordinates(self) -> set[int]:
        places = range(min(len(self._headings), 40) - 1)
        runs = [at for at in places for a, b in layouts.COORDINATES if self._is(at, a) and self._is(at + 1, b)]
        return {*runs, *(at + 1 for at in runs)}

    def _text(self, places: list[int]) -> set[int]:
        """Known ones, and others at either side. Among numbers, they show that some of those may be no samples."""
        known = {at for at in places if self._is(at, layouts.TEXT) or self._is(at, layouts.OTHER_IDS)}
        known = {at for at in known if not self._has_numbers(at)}
        found = set(known)
        for side in (places, places[::-1]) if len(self._rows) >= 3 else ():
            found |= set(takewhile(lambda at: at in known or len(self._words(at)) > 1, side))
        return found

    def _sums(self, places: list[int]) -> set[int]:
        """A sample may be called "total", as of RNA, and a sum may be called anything."""
        named = [at for at in places if self._is(at, layouts.SUMS)]
        found = set()
        for at in named or (places[:1] + places[-1:] if len(places) > 3 and len(self._rows) >= _TELLING_ROWS else []):
            adds_up = is_largest = True
            telling = 0
            for row in self._rows:
                own, *others = (
                    self._number(row[place]) for place in (at, *(p for p in places if p not in (at, *named)))
                )
                adds_up = adds_up and math.isclose(own, sum(others), rel_tol=0.01 if named else 1e-9)
                is_largest, telling = (
                    is_largest and own >= max(others, default=0),
                    telling + (own > max(others, default=0)),
                )
                if not (adds_up or (named and is_largest)):
                    break
            if named and (adds_up or self._headings[at].lower() != "total"):
                found.add(at)
            elif (named and is_largest) or (adds_up and telling >= _TELLING_ROWS):
                raise self._doubt([at], "may sum up the samples")
        return found

    def _number(self, cell: str) -> float:
        value = self._notation.value(cell)
        return value if value is not None and math.isfinite(value) else 0

    def length_column(self, others: set[int]) -> int | None:
        """The first with lengths in bases. An effective length serves if there is no other."""
        found = [at for at in sorted(others) if self._is(at, layouts.LENGTHS) and self._has_numbers(at)]
        found = [at for at in found if re.search(r"len(?!.*(kb|aa))", self._headings[at], re.IGNORECASE)]
        found = [at for at in found if all(self._notation.value(cell) is not None for cell in self.cells(at))]
        return min(found, key=lambda at: "eff" in self._headings[at].lower(), default=None)
