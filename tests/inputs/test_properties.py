"""Every parser against made and mutated files. `make fuzz` runs the same tests for longer, with new seeds."""

import contextlib
import functools
import os
import re
import signal
from unittest import mock

import numpy as np
import pytest
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

import gpubio
from gpubio.io.profiles.hmmfile import parse
from gpubio.search.examples import DATA
from tests.inputs import formats
from tests.inputs.formats import ALIGNED, COMPRESSIONS, ENCODINGS, LAYOUTS, PACKINGS, TEXTS, UNALIGNED

FUZZ = int(os.environ.get("GPUBIO_FUZZ", "0"))
examples = settings(
    max_examples=FUZZ or 12, derandomize=not FUZZ, print_blob=True, suppress_health_check=list(HealthCheck)
)
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@contextlib.contextmanager
def no_hang(cpu_seconds=120):
    """The allowance covers compiling a kernel."""

    def stop(*_):
        pytest.fail("the reader hangs")

    previous = signal.signal(signal.SIGVTALRM, stop)
    signal.setitimer(signal.ITIMER_VIRTUAL, cpu_seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)


def value_or_refusal(read, path):
    """None for a refusal, which must name the file."""
    try:
        with no_hang():
            return read(path)
    except gpubio.InputError as error:
        assert path.name in str(error)
        return None


def one_of(choices):
    return st.sampled_from(list(choices)).map(choices.get)


names = st.tuples(st.sampled_from("aAEzé"), st.text("ACeT01é_.|", max_size=7), st.sampled_from("012")).map("".join)
distinct_names = functools.partial(st.lists, names, unique_by=str.lower)
numbers = st.one_of(st.integers(0, 99_999).map(float), st.floats(0, 1e30), st.floats(0, 1, width=32))


@st.composite
def families(draw, letters):
    row = st.text(letters, min_size=(size := draw(st.integers(1, 45))), max_size=size)
    return {name: draw(row) for name in draw(distinct_names(min_size=1, max_size=5))}


@pytest.mark.parametrize("form", ALIGNED)
@examples
@given(rows=st.sampled_from(["ACGT-NRY", "ACDEFGHIKLMNPQRSTVWY-"]).flatmap(families))
def test_alignments_come_back(file, form, rows):
    alphabet = "DNA" if set("".join(rows.values())) <= set("ACGT-NRY") else "protein"
    try:
        assert dict(gpubio.alignment(file(ALIGNED[form](rows)), alphabet).items()) == rows
    except gpubio.InputError as error:
        assert "both as interleaved and as sequential" in str(error)


@pytest.mark.parametrize("form", UNALIGNED)
@examples
@given(rows=st.dictionaries(names, st.text("ACDEFGHIKLMNPQRSTVWY", min_size=1, max_size=70), min_size=1, max_size=5))
def test_sequences_come_back(file, form, rows):
    found = [(record.description, str(record.seq)) for record in gpubio.read_sequences(file(UNALIGNED[form](rows)))]
    assert found == [(f"{name} about it", row) for name, row in rows.items()]


@pytest.mark.parametrize("write", [*formats.TABLES.values(), formats.biom2], ids=[*formats.TABLES, "BIOM 2"])
@examples
@given(genes=distinct_names(min_size=1, max_size=5), samples=distinct_names(min_size=3, max_size=5), data=st.data())
def test_tables_come_back(file, write, genes, samples, data):
    cells = {gene: {sample: data.draw(numbers) for sample in samples} for gene in genes}
    assert formats.read_table(file(write(cells))) == cells


@pytest.mark.parametrize("form", formats.MATRICES)
@examples
@given(taxa=distinct_names(min_size=2, max_size=5), data=st.data())
def test_matrices_come_back(file, form, taxa, data):
    pairs = {frozenset((a, b)): data.draw(numbers) for a in taxa for b in taxa if a < b}
    cells = {a: {b: pairs.get(frozenset((a, b)), 0.0) for b in taxa} for a in taxa}
    assert formats.read_distances(file(formats.MATRICES[form](cells))) == cells


@examples
@given(
    leaves=st.lists(st.text("ab '(),:;[]é_", min_size=1, max_size=5), min_size=2, max_size=9, unique=True),
    data=st.data(),
)
def test_trees_come_back(file, leaves, data):
    clades = ["'" + name.replace("'", "''") + "':0.5" for name in leaves]
    members, groups = [frozenset([name]) for name in leaves], set()
    while len(clades) > 1:
        at, size = data.draw(st.integers(0, len(clades) - 2)), data.draw(st.integers(2, 3))
        clades[at : at + size] = [f"({','.join(clades[at : at + size])}):2"]
        members[at : at + size] = [frozenset().union(*members[at : at + size])]
        groups.add(members[at])
    tree = gpubio.Tree.read(file(f"{clades[0]};"))
    assert sorted(tree.names) == sorted(leaves)
    assert tree.lengths[:-1].tolist() == [0.5] * len(leaves) + [2] * (len(tree.parents) - len(leaves) - 1)
    for found in (tree, gpubio.Tree.from_newick(tree.to_newick())):
        assert {
            frozenset(leaf.name for leaf in clade.get_terminals()) for clade in found.to_biopython().get_nonterminals()
        } == groups


@pytest.mark.parametrize("form", TEXTS)
@examples
@given(one_of(LAYOUTS), one_of(ENCODINGS), one_of({"none": bytes, **PACKINGS}), st.integers(1, 200))
def test_no_way_of_saving_and_no_size_of_block_changes_the_value(file, form, layout, encoding, packing, block):
    read, text, value = TEXTS[form]
    with mock.patch("gpubio.io.files.source.BLOCK_BYTES", block):
        assert read(file(packing(encoding(layout(text))))) == value


REAL = {"real HMMER3": "txt/Thioesterase.hmm", "real HMMER2": "txt2/Thioesterase.hmm2"}


@functools.cache
def other_samples():
    pressed = formats.saved(
        lambda stream: [hmm.write(stream, binary=True) for hmm in map(_parsed, formats.EMISSIONS.items())]
    )
    values = np.array([list(row.values()) for row in formats.COUNTS.values()])
    numbered = {f"gene{i}": {f"sample{j}": value for j, value in enumerate(row)} for i, row in enumerate(values)}
    return {
        **{name: (formats.read_profiles, (DATA / "hmms" / path).read_bytes(), None) for name, path in REAL.items()},
        "pressed profiles": (formats.read_profiles, pressed, formats.EMISSIONS),
        "workbook": (formats.read_table, formats.workbook(formats.COUNTS), formats.COUNTS),
        "BIOM 2": (formats.read_table, formats.biom2(formats.COUNTS), formats.COUNTS),
        "NumPy": (formats.read_table, formats.saved(lambda stream: np.save(stream, values)), numbered),
    }


def _parsed(named):
    return parse(formats.profile(named[0], named[1][1:]).encode(), named[0])


def sample(form):
    read, content, value = TEXTS.get(form) or other_samples()[form]
    return read, content.encode() if isinstance(content, str) else content, value


BINARIES = ["pressed profiles", "workbook", "BIOM 2", "NumPy"]
WORDS = [
    b"//",
    b"\n//\n",
    b"9" * 12,
    b"9" * 5000,
    b"1e999",
    b"-1",
    b"nan",
    b"\xff\xfe",
    b"\xc2\xa0",
    b"\x85",
    b"''",
    b"\n\n",
]
splinters = st.one_of(
    st.binary(max_size=2), st.sampled_from([*WORDS, *(bytes([mark]) for mark in b"\n\r\t ,;.\"'#>*()[]{}=:-0AE")])
)
edits = st.tuples(st.integers(0, 1 << 16), st.integers(0, 3), splinters)


def edited(content, edit):
    place, cut, added = edit
    place = place * 40_503 % (len(content) + 1)  # small numbers are drawn most, and should not all hit the start
    return content[:place] + added + content[place + cut :]


@pytest.mark.parametrize("form", [*TEXTS, *BINARIES, *REAL])
@examples
@given(changes=st.lists(edits, min_size=2, max_size=6))
def test_a_mangled_file_is_read_or_refused(file, form, changes):
    read, content, _ = sample(form)
    value_or_refusal(read, file(functools.reduce(edited, changes, content)))


@pytest.mark.parametrize("form", TEXTS)
@examples
@given(edit=edits)
def test_a_slip_in_one_place_loses_or_changes_no_other(file, form, edit):
    """It may touch the two rows that it falls between. Anything more would be a silent misread."""
    read, content, value = sample(form)
    if form == "matrix in PHYLIP triangle":  # which gives each number to two rows
        value = {name: dict(list(row.items())[:at]) for at, (name, row) in enumerate(value.items())}
    in_first_line = edited(content, edit).split(b"\n")[0] != content.split(b"\n")[0]
    assume(not (in_first_line and form in ("proteins in PIR", "gene lengths", "scores")))  # it may be another good file
    if (found := value_or_refusal(read, file(edited(content, edit)))) is None:
        return

    if in_first_line and form.startswith(("table", "matrix")):
        value = {name: {} for name in value}  # other headings are other samples

    def is_kept(row, original):
        if not isinstance(original, dict):
            return row == original or (form == "tree" and row is not None)
        return (
            row is not None
            and len(original.items() - row.items()) <= 2
            and all(row.get(c, v) == v for c, v in original.items())
        )

    lost = [name for name, row in value.items() if not is_kept(found.get(name), row)]
    assert len(lost) <= 2, edited(content, edit)


@pytest.mark.parametrize(
    "form", [form for form in TEXTS if form.startswith(("table", "matrix")) and "BIOM" not in form]
)
@examples
@given(data=st.data())
def test_a_lost_or_spoilt_number_is_refused(file, form, data):

    read, text, _ = TEXTS[form]
    found = data.draw(
        st.sampled_from(
            list(re.finditer(r"\d+[.,]\d+", text) if form != "table in CSV" else re.finditer(r"\d+\.\d+", text))
        )
    )
    assume("," not in found[0] or "CSV" not in form)
    spoilt = data.draw(
        st.sampled_from(["", f"{found[0]}x", f"{found[0]} 1", f"1_{found[0]}", f"{found[0]}-", "0x1", "1..2"])
    )
    assert value_or_refusal(read, file(text[: found.start()] + spoilt + text[found.end() :])) is None


@pytest.mark.parametrize("form", ALIGNED)
@examples
@given(row=st.sampled_from(list(formats.DNA.values())), piece=st.integers(0, 2), added=st.sampled_from(["", "AA"]))
def test_a_lost_or_added_letter_is_refused(file, form, row, piece, added):
    text, letters = ALIGNED[form](formats.DNA), formats.pieces(row.replace("-", "." if form == "MSF" else "-"))[piece]
    assert value_or_refusal(formats.read_alignment, file(text.replace(letters, letters[:-1] + added, 1))) is None


# The other formats mark no end, so a cut between rows cannot be told.
ENDED = ("PIR", "GenBank", "UniProt", "EMBL", "PHYLIP", "sequential", "relaxed", "NEXUS", "Stockholm", "MSF", "BIOM")


@pytest.mark.parametrize(
    "form", [*(form for form in TEXTS if form.endswith(ENDED) and "matrix" not in form), "profiles", "tree", *BINARIES]
)
@examples
@given(place=st.integers(0, 1 << 16))
def test_a_cut_file_gives_no_part_of_a_record(file, form, place):
    read, content, value = sample(form)
    # A shorter piece of PIR is good FASTA.
    found = value_or_refusal(read, file(content[: max(place * 40_503 % len(content), 20)]))
    assert found is None or all(value[name] == row for name, row in found.items())


@pytest.mark.parametrize("packing", COMPRESSIONS)
@examples
@given(edit=edits, cut=st.booleans(), parts=st.booleans())
def test_damaged_compression_gives_all_or_nothing(file, packing, edit, cut, parts):
    assume(cut or packing != "Zstandard")  # which has no checksum unless it is asked for one
    read, text, value = TEXTS["proteins in FASTA"]
    first = COMPRESSIONS[packing](text.encode()[:150]) if parts and packing != "zip" else b""
    rest = COMPRESSIONS[packing](text.encode()[150 if first else 0 :])
    rest = rest[: 1 + edit[0] % len(rest)] if cut else edited(rest, edit)
    assert value_or_refusal(read, file(first + rest)) in (None, value)
