"""Distance matrices as the common tools write them give the plain matrix, or advice that leads to it."""

from itertools import combinations, product

import numpy as np
import pytest

from gpubio import InputError
from gpubio.io.files.source import Source
from gpubio.io.trees.matrix_text import read_matrices, with_zero_diagonal

NAMES = ["al-der", "2birch", "cedar", "elm", "fir"]
VALUES = (
    np.array([[0, 6, 15, 21, 23], [6, 0, 14, 22, 24], [15, 14, 0, 16, 19], [21, 22, 16, 0, 8], [23, 24, 19, 8, 0]])
    / 128
)
IDENTITIES = 100 - 100 * VALUES
SHAPES = {
    "lower": lambda i, j: j < i,
    "lower with diagonal": lambda i, j: j <= i,
    "upper": lambda i, j: j > i,
    "upper with diagonal": lambda i, j: j >= i,
    "all but the diagonal": lambda i, j: j != i,
}
LOWER, UPPER = SHAPES["lower"], SHAPES["upper"]


def rows(shape=lambda i, j: True, mark=",", other="", names=NAMES, values=VALUES):
    """A cell outside `shape` is `other`, or is left out for None."""
    cells = ([name, *(values[i, j] if shape(i, j) else other for j in range(5))] for i, name in enumerate(names))
    return "".join(mark.join(str(cell) for cell in row if cell is not None) + "\n" for row in cells)


def header(names=NAMES, mark=",", corner=""):
    return mark.join(names if corner is None else [corner, *names]) + "\n"


def pairs(line, places=None, names=NAMES, values=VALUES):
    places = places or product(range(5), repeat=2)
    return "".join(line.format(names[i], names[j], values[i, j], n=n) + "\n" for n, (i, j) in enumerate(places, 1))


def mega(shape, form):
    listed = "".join(f"[{i + 1}] #{name}\n" for i, name in enumerate(NAMES))
    start = (
        f"#mega\n!Title: trees;\n!Format DataType=Distance DataFormat={form} NTaxa=5;\n!Description\n  Sites = 9\n;\n"
    )
    return f"{start}\n{listed}\n[   1  2  3  4  5 ]\n" + rows(shape, " ", "[0.01]", [f"[{i + 1}]" for i in range(5)])


def nexus(form, matrix):
    taxa = f"#NEXUS\nbegin taxa; dimensions ntax=5; taxlabels {' '.join(NAMES)}; end;\n"
    return f"{taxa}BEGIN Distances;\nFORMAT {form};\nMATRIX\n{matrix};\nEND;\n"


def read(path, similarity=None):
    with Source(path) as source:
        ((names, columns, values),) = read_matrices(source, similarity)
    assert names == columns
    return names, with_zero_diagonal(names, values, source.name).tolist()


NONE, UP, NUMBERS = [None] * 5, [*combinations(range(5), 2)], list("12345")
DISTANCES = {
    **{f"a table's {name}": header() + rows(shape) for name, shape in SHAPES.items()},
    **{f"NA beside the {name}": header() + rows(shape, other="NA") for name, shape in SHAPES.items()},
    **{f"PHYLIP's {name}": "5\n" + rows(shape, " ", None) for name, shape in [*SHAPES.items()][:4]},
    **{
        f"ragged {name}": header(mark=" ", corner=None) + rows(shape, " ", None)
        for name, shape in [*SHAPES.items()][:4]
    },
    "zeros above": header() + rows(LOWER, other=0),
    "dashes on the diagonal": header(mark="\t") + rows(LOWER, "\t", "-"),
    "decimal commas": "Distances\n" + header(mark=";") + rows(LOWER, ";").replace(".", ","),
    "R's print of a dist": header(NAMES[:4], " ") + rows(LOWER, " ", None).split("\n", 1)[1],
    "R's make.names": header(["al.der", "X2birch", *NAMES[2:]]) + rows(),
    "R's V1": header([f"V{i}" for i in NUMBERS]) + rows(),
    "numbered rows": header() + rows(names=NUMBERS),
    "pandas' index": header(["name", *NAMES]) + rows(names=[f"{i},{name}" for i, name in enumerate(NAMES)]),
    "columns in another order": header(NAMES[::-1]) + rows(values=VALUES[:, ::-1]),
    "sourmash": header(corner=None) + rows(names=NONE),
    "a triangle under names": header(corner=None) + rows(SHAPES["lower with diagonal"], names=NONE),
    "no header": rows(mark="\t"),
    "mash dist -t": header(mark="\t", corner="#query") + rows(mark="\t"),
    "mash triangle": "\t5\n" + rows(LOWER, "\t", None),
    "rounding": header() + rows(values=VALUES + np.diag([1e-16, 0, -2e-16, 6e-8, 0])),
    "rounding in PHYLIP": "5\n" + rows(mark=" ", values=VALUES + np.diag([1e-16, 0, -2e-16, 6e-8, 0])),
    "MEGA": mega(LOWER, "LowerLeft"),
    "MEGA's upper right": mega(UPPER, "UpperRight"),
    "MEGA's CSV": header(NUMBERS) + rows(LOWER) + "\nTable. Estimates of Evolutionary Divergence\n1. Kumar S., 2018\n",
    "PAUP": nexus("triangle=lower nodiagonal", rows(LOWER, " ", None)),
    "SplitsTree": nexus("labels=no diagonal triangle=both", rows(mark=" ", names=NONE)),
    "snp-dists -m": pairs("{}\t{}\t{}"),
    "mash dist": pairs("{}\t{}\t{}\t0\t900/1000", [(j, i) for i, j in product(range(5), repeat=2)]),
    "mothur's columns": pairs("{} {} {}", [(i, j) for i in range(5) for j in range(i)]),
    "RAxML": pairs("{} {} \t {}", UP),
    "R's melt": '"","Var1","Var2","value"\n' + pairs('"{n}","{}","{}",{}'),
    "pandas' stack": ",,0\n" + pairs("{},{},{}"),
    "pandas' stack with an index": ",level_0,level_1,0\n" + pairs("{n},{},{},{}", UP),
    "dissimilarities": "a,b,dissimilarity\n" + pairs("{},{},{}", UP),
    "a ragged upper triangle with commas": header() + rows(UPPER, other=None),
    "MEGA with decimal commas": mega(LOWER, "LowerLeft").replace("0.", "0,"),
    "EMBOSS distmat": "Distance Matrix\n---------------\n\nGap weighting is 0.0\n\n\t 1\t 2\t 3\t 4\t 5\n"
    + "".join(
        "\t" * (i + 1) + "".join(f"  {x}\t" for x in VALUES[i, i:]) + f"\t{NAMES[i]} {i + 1}\n" for i in range(5)
    ),
    "pairs with more columns": "a\tb\tsites\tdistance\n" + pairs("{}\t{}\t900\t{}", UP),
}


@pytest.mark.parametrize("tool", DISTANCES)
def test_distances(file, tool):
    assert read(file(DISTANCES[tool])) == (NAMES, VALUES.tolist())


def test_names_with_blanks_or_of_digits(file):
    long = [f"my genomes/bin {i}.fna" for i in range(5)]
    assert read(file("5\n" + rows(LOWER, "\t", None, long))) == (long, VALUES.tolist())
    assert read(file("5\n" + rows(mark="  ", names=long))) == (long, VALUES.tolist())
    bare = [rows(SHAPES[f"{side} with diagonal"], other=None, names=NUMBERS) for side in ("lower", "upper")]
    for text in (pairs("{}\t{}\t{}", names=NUMBERS), header(NUMBERS) + rows(LOWER, names=NUMBERS), *bare):
        assert read(file(text)) == (NUMBERS, VALUES.tolist())


SKEW = np.triu(np.ones((5, 5)), 1) / 4
SIMILARITIES = {
    "FastANI's matrix": "5\n" + rows(LOWER, "\t", None, values=IDENTITIES),
    "FastANI's list": pairs("{}\t{}\t{}\t900\t1000", values=IDENTITIES + SKEW - SKEW.T),
    "skani's list": "Ref_file\tQuery_file\tANI\tAlign_fraction_ref\n"
    + pairs("{}\t{}\t{}\t80.5", UP, values=IDENTITIES),
    "pyani": header(mark="\t") + rows(mark="\t", values=1 - VALUES),
    "sourmash": header(corner=None) + rows(names=NONE, values=1 - VALUES),
    "Clustal Omega": "5\n" + rows(mark=" ", values=IDENTITIES),
    "Clustal's percent identities": "#\n#  Percent Identity  Matrix - created by Clustal2.1\n#\n\n"
    + rows(mark="  ", names=[f"  {i + 1}: {name}" for i, name in enumerate(NAMES)], values=IDENTITIES),
    "CompareM": "Genome A\tGenes in A\tGenome B\tGenes in B\tMean AAI\n"
    + pairs("{}\t3000\t{}\t3100\t{}", UP, values=IDENTITIES),
    "BioEdit": "Sequence Identity Matrix\n\n"
    + header(mark="\t", corner="Seq->")
    + rows(SHAPES["all but the diagonal"], "\t", "ID", values=1 - VALUES),
    "Geneious": header() + rows(SHAPES["all but the diagonal"], values=IDENTITIES),
}


@pytest.mark.parametrize("tool", SIMILARITIES)
def test_similarities_are_converted_only_when_asked(file, tool):
    with pytest.raises(InputError, match=r"seem to be similarities.* --similarity"):
        read(path := file(SIMILARITIES[tool]))
    assert read(path, similarity=True) == (NAMES, VALUES.tolist())


@pytest.mark.parametrize(
    "text",
    [
        "# seqname1 seqname2 %id nid\n" + pairs("{} {} {} 30", UP, values=IDENTITIES - 50),  # esl-alipid
        pairs("{}\t{}\t{}\t900\t1000", values=IDENTITIES - np.diag([0.02, 0, 0, 0.004, 0])),
    ],
)
def test_low_identities_and_an_inexact_diagonal_get_the_advice(file, text):
    with pytest.raises(InputError, match="--similarity"):
        read(file(text))


def test_the_choice_among_a_pairs_values_is_said(file, caplog):
    assert read(file("Query\tReference\tCore\tAccessory\n" + pairs("{}\t{}\t{}\t0.5", UP)))[1] == VALUES.tolist()
    assert '"Core" is read, and not "Accessory"' in caplog.text


def test_distances_that_look_like_identities(file):
    expected = (IDENTITIES - 100 * np.eye(5)).tolist()
    assert read(file(SIMILARITIES["FastANI's matrix"]), similarity=False)[1] == expected
    assert read(file(header() + rows(values=np.array(expected))))[1] == expected
    with pytest.raises(InputError, match="its diagonal is 0"):
        read(file(header() + rows()), similarity=True)


def test_a_pair_that_is_not_listed_has_no_distance(file):
    values = np.array(read(file(pairs("{} {} {}", UP[:-1])))[1])
    assert np.argwhere(np.isnan(values)).tolist() == [[3, 4], [4, 3]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (header() + rows(LOWER).replace("0.171875", ""), 'line 5: "elm" has 2 distances, but needs 3'),
        (header() + rows(LOWER).replace("0.171875", "0.1x"), "line 5: the row of \"elm\" has '0.1x'"),
        (header() + rows(LOWER).rsplit("fir", 1)[0], "Is the file cut"),
        (header(corner=None) + rows(SHAPES["upper with diagonal"], other="-", names=NONE), "line 2"),
        (DISTANCES["EMBOSS distmat"][:70], "has no distances"),
        (header(NAMES[::-1]) + rows(LOWER), "not in the order"),
        (rows(LOWER).split("\n", 1)[1], "lacks a row"),
        (pairs("{} {} {}", UP) + "elm fir 9\n", 'line 10: the pair of "elm" and "fir" is listed again'),
        (pairs("{} {} {}") * 2 + "elm fir\n", "line 51: this is a list of pairs"),
        (mega(LOWER, "LowerLeft").rsplit("[5]", 1)[0], "5 names need 10 distances, but there are 6"),
        ('"a\n' + pairs("{},{},{}"), "line 1: a quote is not closed"),
        (nexus("triangle=lower", rows(LOWER, " ", None)), "need 20 words, but there are 15"),
    ],
    ids=range(12),
)
def test_damage_is_named(file, text, message):
    with pytest.raises(InputError, match=message):
        read(file(text))


def test_the_advice_works_as_it_is_typed(cli, file):
    expected, path = cli("tree", file(header() + rows())).out, file(SIMILARITIES["FastANI's matrix"])
    assert "--similarity" in cli("tree", path).err
    assert cli("tree", path, "--similarity").out == expected != cli("tree", path, "--no-similarity").out != ""
