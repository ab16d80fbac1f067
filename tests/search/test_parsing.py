"""Our readers of profiles, and the tables made of them, have pyhmmer's bits."""

import io
import platform
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyhmmer import easel, plan7

from gpubio.alphabet import ALPHABETS
from gpubio.errors import InputError
from gpubio.io.profiles import hmmfile
from gpubio.io.profiles.parsing import read_profile, read_usual_text
from gpubio.search.tables import optimise, profile_set
from gpubio_kernels.search.arrays import DD
from tests.search.samples import REAL, built_profile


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
    composition = np.array(optimise(hmm).compositions, np.float32)[: hmm.alphabet.K]
    arrays = np.asarray(hmm.match_emissions)[1:], hmm.transition_probabilities, composition
    lines = tuple((line or "").encode() for line in (hmm.consensus_structure, hmm.reference, hmm.consensus))
    return [np.asarray(array).tobytes() for array in (*arrays, hmm.evalue_parameters.as_vector())], lines


def as_read(record, header):
    *arrays, lines = read_profile(record, header, "")
    return [array.tobytes() for array in arrays], lines


SMALL = as_text(built(easel.Alphabet.dna(), "ACGTTA"))
TEXTS = [*map(as_text, REAL), SMALL, as_text(built(easel.Alphabet.amino(), "W"))]


@pytest.mark.parametrize("change", [bytes, as_version_b, lambda text: re.sub(rb"\n +COMPO.*", b"", text)])
def test_usual_profiles_are_read_quickly_and_exactly(change):
    for text in map(change, TEXTS):
        expected = hmmfile.parse(text, "")
        header, record = hmmfile.record_of(expected, "")

        assert read_usual_text(text, header)
        assert as_read(text, header) == as_read(record, header) == searched_parts(expected)


@settings(derandomize=True, deadline=None, max_examples=1500)
@given(st.integers(0, len(SMALL) - 1), st.integers(0, 3), st.text("0179 .*-/e#\n\tn", max_size=3))
def test_a_changed_profile_is_never_read_otherwise_than_by_pyhmmer(place, removed, added):
    text = SMALL[:place] + added.encode() + SMALL[place + removed :]
    try:
        header, text = hmmfile._text_record("", 1, text)
    except InputError:
        return

    if read_usual_text(text, header):
        assert as_read(text, header) == searched_parts(hmmfile.parse(text, ""))


def pressed_tables(profile, lanes, dtype, end):
    """The emissions and transitions, by node, that lie before byte `end` of a pressed profile; and where they start."""
    profile.write(io.BytesIO(), stream := io.BytesIO())
    rows, vectors = 8 + profile.alphabet.Kp, max(2, -(-profile.M // lanes))
    start = end - rows * vectors * 16
    striped = np.frombuffer(stream.getvalue()[start:end], dtype).reshape(rows, vectors, lanes)
    steps = np.concatenate([striped[:DD].reshape(-1, DD, lanes).swapaxes(0, 1), striped[DD:8]])
    return [table.swapaxes(1, 2).reshape(len(table), -1)[:, : profile.M] for table in (striped[8:], steps)], start


@pytest.mark.skipif(platform.machine() != "x86_64", reason="elsewhere pyhmmer is built with fused multiply-add")
@pytest.mark.parametrize("alphabet", ["protein", "DNA"])
def test_the_tables_are_pyhmmers(alphabet):
    forbidding = built_profile(64).copy()
    np.asarray(forbidding.transition_probabilities)[10:50, :3] = [1, 0, 0]
    np.asarray(forbidding.match_emissions)[5] = np.eye(20)[3]
    hmms = [*REAL, built_profile(1), forbidding] if alphabet == "protein" else [hmmfile.parse(SMALL, "")]

    ours = profile_set(hmms, ALPHABETS[alphabet])

    for number, theirs in enumerate(map(optimise, hmms)):
        floats, start = pressed_tables(theirs, 4, np.float32, -72)
        words, _ = pressed_tables(theirs, 8, np.int16, start - 28)
        costs = np.asarray(theirs.rbv).reshape(len(ours.odds), -1, 16).swapaxes(1, 2).reshape(len(ours.odds), -1)
        tables = ours.odds, ours.transitions, ours.viterbi_emissions, ours.viterbi_transitions, ours.msv_costs
        for table, expected in zip(tables, [*floats, *words, costs[:, : theirs.M]], strict=True):
            np.testing.assert_array_equal(
                table[:, ours.starts[number] : ours.starts[number + 1]], expected, strict=True
            )
        assert ours.parameters[number].item() == (theirs.bias_b, theirs.tbm, *theirs.evalue_parameters.as_vector())
