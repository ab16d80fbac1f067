import csv
import io

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpubio.io.files.delimited import COMMA, TAB, are_plain, line, restored, text_cell, write_frame

RUN = ["=1+1", " =A1", "+SUM(1)", "-2+3|x!A0", "@SUM(A1)", "\t=1", "'=1"]
CONVERTED = ["+abc", "-x", "@home", "007", "2310009E13", "1.10", "123456789012", "SEPT2", "March1", "3-4", "1/2/20"]
KEPT = ["gene1", "12", "0", "1.5", "-", "5'UTR", "'quoted'", "sp|P1|X(2)", "naïve", "MARCHF1", "a=b", ""]


def read_back(text, separator):
    return next(csv.reader(io.StringIO(text.decode(), newline=""), delimiter=separator.decode()))


@pytest.mark.parametrize(("separator", "marked"), [(COMMA, RUN + CONVERTED), (TAB, RUN)])
def test_only_what_a_spreadsheet_would_change_is_marked(separator, marked):
    texts = RUN + CONVERTED + KEPT
    assert read_back(line(texts, separator), separator) == ["'" * (text in marked) + text for text in texts]


@settings(max_examples=300)
@given(st.lists(st.text("'=+-(01.e\" ,;\t\r\na", max_size=5), min_size=2, max_size=3), st.sampled_from([COMMA, TAB]))
def test_any_text_comes_back(texts, separator):
    assert [restored(cell, separator) for cell in read_back(line(texts, separator), separator)] == texts
    assert are_plain(texts, separator) == all(text_cell(text, separator) == text.encode() for text in texts)


def test_numbers_in_a_frame_stay_numbers():
    frame = pd.DataFrame({"=name": ["-x", None], "score": [-1.23456789e-30, float("nan")], "n": [-123456789, 0]})
    write_frame(frame, stream := io.BytesIO(), COMMA, digits=6)
    assert stream.getvalue() == b"'=name,score,n\n'-x,-1.23457e-30,-123456789\n,,0\n"
