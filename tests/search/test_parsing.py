"""The quick reader of profiles gives pyhmmer's bits, or leaves the profile to pyhmmer."""

import io
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyhmmer import easel, plan7

from gpubio.errors import InputError
from gpubio.io.profiles import hmmfile
from gpubio.search.parsing import _parse_usual
from tests.search.samples import REAL


def as_text(hmm):
    hmm.write(stream := io.BytesIO())
    return re.sub(rb"\n(DATE|COM) .*", b"", stream.getvalue())


def as_version_b(text):
    text = re.sub(rb"\n(MM|CONS) .*", b"", text.replace(b"HMMER3/f", b"HMMER3/b"))
    return re.sub(rb"(?m) \S (\S) \S (\S)$", rb" \1 \2", text)


def built(alphabet, sequence):
    digital = easel.TextSequence(name="built", sequence=sequence).digitize(alphabet)
    return plan7.Builder(alphabet).build(digital, plan7.Background(alphabet))[0]


def searched_parts(hmm):
    arrays = hmm.match_emissions, hmm.insert_emissions, hmm.transition_probabilities, hmm.evalue_parameters.as_vector()
    composition = None if hmm.composition is None else list(hmm.composition)
    lines = hmm.consensus, hmm.reference, hmm.consensus_structure
    return [np.asarray(array).tobytes() for array in arrays], composition, lines, hmm.alphabet


SMALL = as_text(built(easel.Alphabet.dna(), "ACGTTA"))
TEXTS = [*map(as_text, REAL), SMALL, as_text(built(easel.Alphabet.amino(), "W"))]


@pytest.mark.parametrize("change", [bytes, as_version_b, lambda text: re.sub(rb"\n +COMPO.*", b"", text)])
def test_usual_profiles_are_read_quickly_and_exactly(change):
    for text in map(change, TEXTS):
        expected = hmmfile.parse(text, "")

        assert searched_parts(_parse_usual(text, expected.M)) == searched_parts(expected)


@settings(derandomize=True, deadline=None, max_examples=1500)
@given(st.integers(0, len(SMALL) - 1), st.integers(0, 3), st.text("0179 .*-/e#\n\tn", max_size=3))
def test_a_changed_profile_is_never_read_otherwise_than_by_pyhmmer(place, removed, added):
    text = SMALL[:place] + added.encode() + SMALL[place + removed :]
    try:
        header, text = hmmfile._text_record("", 1, text)
    except InputError:
        return

    if quick := _parse_usual(text, header.length):
        assert searched_parts(quick) == searched_parts(hmmfile.parse(text, ""))
