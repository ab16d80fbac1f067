"""Whatever the public API returns shows itself in a notebook, without computing and with names as text."""

import inspect
from html import escape
from xml.etree import ElementTree

import dask
import numpy as np
import pandas as pd
import pytest

import gpubio
from gpubio.display import MAX_CHARACTERS, MAX_COLUMNS, MAX_ROWS, Fixed, card
from tests.coabundance.samples import community
from tests.search.samples import REAL

HOSTILE = "<script>&'\""
NAMES = [f"{HOSTILE}{number}" for number in range(300)]


@pytest.fixture(scope="module")
def objects(tmp_path_factory):
    """Something from each public function, lazy and computed. Files, sequences, profiles and samples are `HOSTILE`."""
    folder = tmp_path_factory.mktemp("reprs")
    hmm = REAL[0].copy()
    hmm.name = HOSTILE
    with (profiles := folder / f"{HOSTILE}.hmm").open("wb") as file:
        hmm.write(file)
    (proteins := folder / f"{HOSTILE}.faa").write_text(f">{HOSTILE}\n{hmm.consensus}\n>other\n{hmm.consensus[9:]}\n")
    (dna := folder / f"{HOSTILE}.fna").write_text(
        "".join(f">{n}\nACGTACGTAC{'ACG'[i]}\n" for i, n in enumerate(NAMES[:3]))
    )
    table = gpubio.read_table(pd.DataFrame(community(300, 60, species=3)[0], NAMES, NAMES[:60]))
    search = gpubio.hmmsearch(profiles, proteins)
    lazy = [search, search.hits, gpubio.align(proteins), gpubio.tree(dna), gpubio.species(table)]
    with gpubio.Timeline() as timeline:
        done = [each.compute() for each in lazy]
    timeline._rows = {(HOSTILE, *row[1:]): arrival for row, arrival in timeline._rows.items()}
    return [
        *lazy,
        *done,
        *(gpubio.read_profiles(profiles), gpubio.read_sequences(proteins), gpubio.alignment(dna), table, timeline),
        *(gpubio.distance(dna), gpubio.close_pairs(dna, 1), gpubio.DistanceModel("k80", gamma=0.5)),
        *(gpubio.correlate(table), gpubio.correlation_matrix(table), gpubio.map_chunks(len, NAMES)),
        gpubio.align_batch([proteins, folder / f"{HOSTILE} is missing"], folder / "aligned"),
    ]


def refuse(*_, **__):
    raise AssertionError("a repr computed something")


def test_each_object_has_html_that_computes_nothing_and_escapes_names(objects):
    assert [type(each).__name__ for each in objects if not hasattr(each, "_repr_html_")] == []
    with dask.config.set(scheduler=refuse):
        shown = [(type(each).__name__, each._repr_html_(), repr(each)) for each in objects]
    assert [name for name, html, _ in shown if "<script" in html or not html] == []
    assert [name for name, _, text in shown if " object at 0x" in text] == []
    named = {name for name, html, _ in shown if escape(HOSTILE) in html}
    assert named >= {"SearchResults", "MultipleAlignment", "Alignment", "Timeline"}


def test_each_public_class_has_html():
    classes = [each for name in gpubio.__all__ if inspect.isclass(each := getattr(gpubio, name))]
    assert [each for each in classes if not issubclass(each, Exception) and not hasattr(each, "_repr_html_")] == []


def words(html):
    return list(ElementTree.fromstring(html.replace("&times;", "x")).itertext())


def test_a_card_shows_everything_as_text():
    table = pd.DataFrame({HOSTILE: [Fixed(HOSTILE)]}, pd.Index([HOSTILE], name=HOSTILE))
    assert words(card(HOSTILE, {HOSTILE: HOSTILE}, table)) == [HOSTILE] * 7


def test_a_card_formats_numbers_and_shortens_what_is_long():
    facts = {"a": np.int64(12345), "b": np.float32(0.1), "c": None, "d": True, "e": "\udce9" + "x" * 999}
    *short, long = words(card("title", facts))
    assert short == ["title", "a", "12,345", "b", "0.1", "d", "yes", "e"]
    assert len(long.encode().decode()) == MAX_CHARACTERS


def test_a_card_reads_only_the_corner_of_a_table():
    shown = words(card("title", {}, {f"column {number}": range(10**12) for number in range(50)}))
    assert len(shown) == 2 + (1 + MAX_ROWS) * MAX_COLUMNS and shown[-1] == "1,000,000,000,000 rows x 50 columns"
