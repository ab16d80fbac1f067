import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpubio_kernels.text.fasta import count_lines, marked_lines
from gpubio_kernels.text.packing import SKIP, pack_rows
from gpubio_kernels.text.printf import format_rows
from gpubio_kernels.text.strings import Strings
from gpubio_kernels.text.wrapping import wrap

FLOAT_FIELDS = ["%9.2g", "%.2g", "%.6g", "%6.1f", "%4.2f", "%.0f"]


def assert_as_python(template, values):
    assert format_rows(template, [np.array(values)]).decoded() == [template % value for value in values]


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

    assert format_rows("%3d %c%5.1f\n", columns).decoded() == ["  7 !  0.2\n", "1234 ?  2.0\n"]
    assert format_rows("%d", [np.array([], int)]).decoded() == []
    with pytest.raises(ValueError, match="2 fields"):
        format_rows("%d %d", columns)


def test_blocks_number_their_letters_and_pad_names_by_character():
    rows = ["H" * 85, " " * 85, "a" * 39 + "." + "a" * 45, "+" * 85, "A" * 40 + "-" * 40 + "A" * 5, "9" * 85]
    lines = np.array([list(row.encode()) for row in rows], np.uint8)
    shown, ends = np.array([[True, False, True, True, True, True]]), np.array([[[1, 84], [61, 105]]])

    [text] = wrap(lines, np.array([85]), shown, ends, Strings.of([b"hmm", "é→xx".encode()]), 10).decoded()

    first, deleted, last = (block.split("\n") for block in text.removesuffix("\n\n").split("\n\n"))
    assert first[1] == f"   hmm   1 {'a' * 39}. 39 "
    assert deleted[3] == f"  é→xx   - {'-' * 40}   -"
    assert last == [
        "           HHHHH CS",
        "   hmm  80 aaaaa 84 ",
        "           +++++",
        "  é→xx 101 AAAAA 105",
        "           99999 PP",
    ]


@given(st.lists(st.tuples(st.integers(0, 9), st.text("aé→ ", max_size=7), st.sampled_from([0.5, 0.25, 1e300]))))
def test_text_is_padded_and_cut_by_characters_as_in_python(rows):
    sizes, numbers = np.array([row[0] for row in rows], int), np.array([row[2] for row in rows])
    texts, template = Strings.of([row[1].encode() for row in rows]), "%-*s|%*s|%.*s|%s%4s %.1f"

    found = format_rows(template, [sizes, texts, sizes, texts, sizes, texts, texts, "é", numbers])

    assert found.decoded() == [template % (*(size, text) * 3, text, "é", number) for size, text, number in rows]


@given(st.lists(st.tuples(st.text("aé ", max_size=3).map(str.encode), st.integers(0, 1))), st.randoms())
def test_strings_behave_as_a_list_of_bytes(rows, random):
    order = random.choices(range(len(rows)), k=len(rows))
    strings, rows = Strings.of([text for text, _ in rows])[np.array(order, int)], [rows[at] for at in order]
    texts = [text for text, _ in rows]

    assert Strings.join([strings, strings.copy()]).tolist() == texts * 2
    assert strings.widths().tolist() == [len(text.decode()) for text in texts]
    assert strings.stripped(b" a").tolist() == [text.lstrip(b" a") for text in texts]
    assert [side.tolist() for side in strings.split(b" ")] == [[t.partition(b" ")[at] for t in texts] for at in (0, 2)]
    assert strings.or_else(Strings.of([b"-"])).tolist() == [text or b"-" for text in texts]
    assert strings.translated(bytes.maketrans(b"a", b"b")).tolist() == [text.replace(b"a", b"b") for text in texts]
    assert strings.sums().tolist() == list(map(sum, texts))
    assert strings.first_equal(np.array([group for _, group in rows], int)).tolist() == list(map(rows.index, rows))


def random_text(size, letters):
    return np.random.default_rng(size).choice(np.frombuffer(letters, np.uint8), size).tobytes()


@pytest.mark.parametrize("letters", [bytes(range(128)), bytes(range(130))])
@pytest.mark.parametrize("size", [31, 64, 65, 1000])
def test_long_strings_are_translated_and_compared(size, letters):
    text, table = random_text(size, letters), bytes(range(255, -1, -1))
    assert Strings.of([text]).translated(table).tolist() == [text.translate(table)]
    texts = [text, *(text[:at] + b"\xff" + text[at + 1 :] for at in range(size))] * 2
    assert Strings.of(texts).first_equal(np.zeros(len(texts), int)).tolist() == [*range(size + 1)] * 2


@pytest.mark.parametrize("letters", [b"\n", b">\n", b"a" * 90 + b">\n"])
@pytest.mark.parametrize("size", [0, 62, 63, 64, 40_000])
def test_lines_are_counted_and_those_with_a_mark_are_found(size, letters):
    text, expected, start = random_text(size, letters) + b"\n", [], 0
    for number, line in enumerate(text.split(b"\n")):
        expected += [[start + line.find(b">"), start + len(line), number]] * (b">" in line)
        start += len(line) + 1
    assert count_lines(text) == text.count(b"\n")
    assert marked_lines(text).T.tolist() == expected


@pytest.mark.parametrize("letters", [b"AcG-", b"AcG-" * 20 + b"\n", b"Ac \n\xa0\xc1"])
@pytest.mark.parametrize("size", [8, 64, 65, 500])
def test_rows_are_packed_whatever_their_blanks(size, letters):
    blanks, known = b" \n\xa0", b"AcG-\xc1"
    codes = bytes(SKIP if byte in blanks else known.find(byte) % 256 for byte in range(256))
    expected = (text := random_text(size, letters)).translate(codes, blanks)
    packed = np.zeros((3, len(expected)), np.uint8)
    for bad in (b"!", b"\xff"):
        assert (
            pack_rows([text, text, text.replace(text.strip(blanks)[:1], bad, 1)], codes, len(expected), False, packed)
            == 2
        )
        assert packed[:2].tobytes() == 2 * expected
