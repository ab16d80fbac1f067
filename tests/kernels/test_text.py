import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpubio_kernels.text.printf import format_rows
from gpubio_kernels.text.wrapping import wrap

FLOAT_FIELDS = ["%9.2g", "%.2g", "%.6g", "%6.1f", "%4.2f", "%.0f"]


def assert_as_python(template, values):
    assert format_rows(template, [np.array(values)]) == [template % value for value in values]


@pytest.mark.parametrize("template", FLOAT_FIELDS)
def test_floats_of_every_size_and_at_every_tie_print_as_in_python(template):
    rng = np.random.default_rng(0)
    ties = np.array([float(f"{digits}5e{power}") for digits in (0, 1, 12, 99, 999999) for power in range(-320, 20)])
    powers = 10.0 ** np.arange(-323, 308)
    edges = np.concatenate([ties, powers])
    spread = rng.standard_normal(20_000) * 10.0 ** rng.integers(-12, 9, 20_000)
    values = np.concatenate([edges, np.nextafter(edges, 0), np.nextafter(edges, np.inf), spread, -edges])

    assert_as_python(template, [*values.tolist(), 0.0, -0.0, -0.04, np.inf, -np.inf, np.nan])


@settings(derandomize=True, deadline=None)
@given(st.sampled_from(FLOAT_FIELDS), st.lists(st.floats(), min_size=1))
def test_any_float_prints_as_in_python(template, values):
    assert_as_python(template, values)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.integers(-(2**63), 2**63 - 1), min_size=1))
def test_any_integer_prints_as_in_python(values):
    assert_as_python("<%5d>", values)


def test_fields_and_text_alternate():
    columns = [np.array([7, 1234]), np.array(list(b"!?")), np.array([0.25, 2], np.float32)]

    assert format_rows("%3d %c%5.1f\n", columns) == ["  7 !  0.2\n", "1234 ?  2.0\n"]
    assert format_rows("%d", [np.array([], int)]) == []
    with pytest.raises(ValueError, match="2 fields"):
        format_rows("%d %d", columns)


def test_blocks_number_their_letters_and_pad_names_by_character():
    rows = ["H" * 85, " " * 85, "a" * 39 + "." + "a" * 45, "+" * 85, "A" * 40 + "-" * 40 + "A" * 5, "9" * 85]
    lines = np.array([list(row.encode()) for row in rows], np.uint8)
    shown, ends = np.array([[True, False, True, True, True, True]]), np.array([[[1, 84], [61, 105]]])

    [text] = wrap(lines, np.array([85]), shown, ends, ["hmm", "é\udcffxx"], 10)

    first, deleted, last = (block.split("\n") for block in text.removesuffix("\n\n").split("\n\n"))
    assert first[1] == f"   hmm   1 {'a' * 39}. 39 "
    assert deleted[3] == f"  é\udcffxx   - {'-' * 40}   -"
    assert last == [
        "           HHHHH CS",
        "   hmm  80 aaaaa 84 ",
        "           +++++",
        "  é\udcffxx 101 AAAAA 105",
        "           99999 PP",
    ]
