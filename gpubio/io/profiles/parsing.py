"""Reads what a search needs of a profile. pyhmmer is slower, holds the GIL and is slow to import, so it gets only text
that is not as hmmbuild writes it.
"""

import re

import numpy as np

from gpubio.alphabet import ALPHABETS
from gpubio.io.profiles import binary, hmmfile
from gpubio.io.profiles.profile import Annotation, Profile, ProfileHeader
from gpubio_kernels.text.nodes import Nodes, read_nodes

_NUMBER = rb"-?\d{1,9}(?:\.\d+)?"
_HEADER = re.compile(
    rb"HMMER3/([bf])(?: .*)?\n(?:"
    rb"(?:NAME|ACC|DESC|ALPH|DATE|BM|SM|CKSUM|COM +\[\d+\]) +[^\s#].*\n"
    rb"|(?:LENG|MAXL|NSEQ) +[1-9]\d{0,8}\n|EFFN +(?=[\d.]{0,9}[1-9])\d{1,9}\.\d+\n"
    rb"|(?:RF|MM|CONS|CS|MAP) +(?:yes|no)\n|(?:GA|TC|NC)(?: +%b;?){1,2}\n"
    rb"|STATS LOCAL (?:MSV|VITERBI|FORWARD) +%b +%b\n"
    rb")++HMM .*\n +m->m.*\n" % (_NUMBER, _NUMBER, _NUMBER)
)
_STATISTICS = re.compile(rb"\nSTATS LOCAL (\w+) +(\S+) +(\S+)")
_PRESENT = re.compile(rb"\n(RF|CONS|CS) +yes")
# What the letters at the end of a match line are, in the two versions that libraries come in.
_MARKS = {b"b": (b"RF", b"CS"), b"f": (b"CONS", b"RF", b"MM", b"CS")}


def read_profile(record: bytes, header: ProfileHeader, source: str, by_pyhmmer: bool = False) -> Profile:
    if binary.is_binary(record):
        profile = binary.read_profile(record, header.place(source))
    elif by_pyhmmer or not (profile := read_usual_text(record, header)):  # type: ignore[assignment]
        profile = binary.read_profile(hmmfile.binary(hmmfile.parse(record, place := header.place(source))), place)
    if profile.annotation.consensus:
        return profile
    letters, likeliest = ALPHABETS[header.alphabet].canonical, profile.matches.argmax(axis=1)
    is_weak = profile.matches.max(axis=1) < np.float32(0.5 if header.alphabet == "protein" else 0.9)
    consensus = np.frombuffer((letters + letters.lower()).encode(), np.uint8)[likeliest + len(letters) * is_weak]
    return profile._replace(annotation=profile.annotation._replace(consensus=consensus.tobytes()))


def read_usual_text(record: bytes, header: ProfileHeader) -> Profile | None:
    """None unless all is as hmmbuild writes it. The consensus is empty if the text has none."""
    if not (start := _HEADER.match(record)):
        return None
    fits = {name: pair for name, *pair in _STATISTICS.findall(record, 0, start.end())}
    kinds, present = _MARKS[start[1]], _PRESENT.findall(record, 0, start.end())
    if len(fits) < 3 or not set(present) <= set(kinds):
        return None
    nodes, letters = header.length, len(ALPHABETS[header.alphabet].canonical)
    read = Nodes(
        np.zeros(letters, np.float32),
        np.empty((nodes, letters), np.float32),
        np.empty((nodes + 1, 7), np.float32),
        np.empty((len(kinds), nodes), np.uint8),
    )
    if not read_nodes(record, start.end(), read):
        return None
    statistics = np.array([float(text) for name in (b"MSV", b"VITERBI", b"FORWARD") for text in fits[name]], np.float32)
    lines = (read.marks[kinds.index(kind)].tobytes() if kind in present else b"" for kind in (b"CS", b"RF", b"CONS"))
    return Profile(read.matches, read.transitions, read.composition, statistics, Annotation(*lines))
