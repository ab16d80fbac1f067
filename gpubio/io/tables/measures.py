"""Chooses among the several columns that some tools write for each sample, such as a mean and a variance."""

import re
import shlex
from collections import defaultdict

from gpubio.errors import InputError, UsageError
from gpubio.io.tables.layouts import ABUNDANCES, OTHER_MEASURES, WEAK_ABUNDANCES

_MEASURE = f"(?P<measure>{OTHER_MEASURES.pattern}|{ABUNDANCES.pattern}|{WEAK_ABUNDANCES.pattern})"
_BETWEEN = r"[\s._:|/(\[-]+"
_GLUED = r"(?<=\d)(?=[a-z]{3})"
# R writes dots for brackets and percent signs.
_LAST = re.compile(rf"(?:(?P<sample>.+?)(?:{_BETWEEN}|{_GLUED}))??{_MEASURE}[.)\]]*", re.IGNORECASE)
_FIRST = re.compile(rf"{_MEASURE}{_BETWEEN}(?P<sample>.+?)[)\]]?", re.IGNORECASE)
_LONGEST_HEADING = 300


def _key(measure: str) -> str:
    return re.sub(r"[\W_]", "", measure.lower()) or measure


def other_measures(headings: dict[int, str], wanted: str | None, source: str) -> set[int]:
    """The places of the columns to leave out, so that each sample has one."""
    parts, plain = dict[int, tuple[str, str]](), dict[str, int]()
    for at, heading in headings.items():
        found = len(heading) < _LONGEST_HEADING and (_LAST.fullmatch(heading) or _FIRST.fullmatch(heading))
        if found and (found["sample"] or not WEAK_ABUNDANCES.fullmatch(heading)):
            parts[at] = found["sample"] or "", found["measure"]
        else:
            plain[heading] = at
    if wanted is not None:
        return _all_but(wanted, headings, parts, source)
    # Beside samples, a column that is only called "count" or "coverage" describes the gene.
    named = [_key(measure) for sample, measure in parts.values() if sample]
    bare = {at: _key(measure) for at, (sample, measure) in parts.items() if not sample}
    others = {at for at, key in bare.items() if len(plain) >= 3 or (len(named) >= 3 and key not in named)}
    present = set(headings.values())  # MetaBAT's depths have only the sample's name, and its variances more
    others |= {at for at, (sample, measure) in parts.items() if sample in present and OTHER_MEASURES.fullmatch(measure)}
    of_samples = defaultdict[str, dict[str, str]](dict)
    for sample, measure in (part for at, part in parts.items() if at not in others):
        of_samples[sample][_key(measure)] = measure
    if of_samples.keys() <= plain.keys():
        for sample, measures in of_samples.items():
            measures[""], parts[plain[sample]] = "plain", (sample, "")
    several = {key: name for measures in of_samples.values() if len(measures) > 1 for key, name in measures.items()}
    if not several:
        return others
    names = [headings[at] for at, (_, measure) in sorted(parts.items()) if _key(measure) in several]
    if len(of_samples) == 1 and len(names) == len(several) and len(plain) < 3:
        raise InputError(
            f"{source}: the columns {_listed(names)} are measures of one sample. "
            "Join one of them from each sample's file into a table."
        )
    abundances = {key: name for key, name in several.items() if not OTHER_MEASURES.fullmatch(name)}
    if len(abundances) != 1 or any(map(WEAK_ABUNDANCES.fullmatch, abundances.values())):
        choices = (f"--measure {shlex.quote(name)}" for name in (abundances or several).values())
        raise InputError(
            f"{source}: each sample has several columns, such as {_listed(names[: len(several)])}. "
            f"Choose one with {' or '.join(choices)}. If each is a sample, use --keep '*'."
        )
    return others | {at for at, (_, measure) in parts.items() if _key(measure) in several.keys() - abundances.keys()}


def _all_but(wanted: str, headings: dict[int, str], parts: dict[int, tuple[str, str]], source: str) -> set[int]:
    """A measure that no tool is known to write is taken from the start or the end of the headings."""
    key = _key(wanted)
    chosen = {at for at, (_, measure) in parts.items() if _key(measure) == key}
    if key == "plain":
        samples = {sample for sample, _ in parts.values()}
        chosen = {at for at, heading in headings.items() if heading in samples}
    for fits in (str.endswith, str.startswith):
        chosen = chosen or {at for at, heading in headings.items() if key and fits(_key(heading), key)}
    if not chosen:
        raise UsageError(f"{source} has no measure {wanted!r}. Its columns start with {_listed([*headings.values()])}.")
    return headings.keys() - chosen


def _listed(names: list[str]) -> str:
    return ", ".join(f'"{name}"' for name in names[:8])
