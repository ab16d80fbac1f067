"""Each plot draws what its data says, at any size, with any names."""

import io
import subprocess
import sys
import warnings
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex

import gpubio
from gpubio import plot
from gpubio.search.examples import PROFILE_FILES, PROTEOME
from tests.coabundance.samples import community
from tests.phylo.samples import fasta, related

ODD = [r"$\broken{$", "_underscore_", "Müller <b>&amp;", r"50% \$ a^b"]


def domain_rows(*rows):
    return pd.DataFrame(rows, columns=["sequence", "sequence_length", "profile", "env_from", "env_to", "score"])


def ladder(names):
    """The deepest tree that there is."""
    count = len(names)
    parents = np.array([count, *range(count, 2 * count - 1), *range(count + 1, 2 * count - 1), -1][-2 * count + 1 :])
    return gpubio.Tree(tuple(names), parents, np.ones(len(parents)), np.linspace(0, 100, len(parents)), True, 100)


def distances_of(places, names):
    return pd.DataFrame(np.abs(np.subtract.outer(places, places)), names, names, float)


def chain_of(names):
    return pd.DataFrame({"sequence_a": names, "sequence_b": [*names[1:], "last"][: len(names)], "distance": 2.0})


def tasks_of(names):
    start = np.arange(len(names))
    columns = {"worker": names, "device": "CPU", "thread": 0, "kind": names, "start": start, "end": start + 1}
    return pd.DataFrame(columns)


EACH = {
    "domains": lambda names, **options: plot.domains(domain_rows(*((n, 99, n, 5, 60, 1) for n in names)), **options),
    "heatmap": lambda names, **options: plot.heatmap(distances_of(range(len(names)), names), limit=300, **options),
    "tree": lambda names, **options: plot.tree(ladder(names), groups={name: name for name in names}, **options),
    "alignment": lambda names, **options: plot.alignment(dict.fromkeys(names, "MKV-LW$"), **options),
    "species": lambda names, **options: plot.species(pd.DataFrame(1.0, names, names[:500]), **options),
    "spanning_tree": lambda names, **options: plot.spanning_tree(chain_of(names), **options),
    "timeline": lambda names, **options: plot.timeline(tasks_of(names[:200] * (len(names) // 200 or 1)), **options),
}


def drawn_text(figure):
    """The text in the finished picture. A warning, such as that the layout has collapsed, is an error."""
    with matplotlib.rc_context({"svg.fonttype": "none"}), warnings.catch_warnings(action="error"):
        figure.savefig(buffer := io.BytesIO(), format="svg")
    return [element.text for element in ElementTree.fromstring(buffer.getvalue()).findall(".//{*}text")]


def names_on(axis):
    return [label.get_text() for label in axis.get_ticklabels()]


def caption(figure):
    return figure.axes[0].get_title("left")


def boxes(collection):
    return [(path.get_extents().x0, path.get_extents().x1) for path in collection.get_paths()]


@pytest.mark.parametrize("name", plot.__all__)
def test_names_and_titles_stay_text(name):
    text = drawn_text(EACH[name](ODD, title=ODD[0] + "!"))
    assert {*ODD, ODD[0] + "!"} <= set(text)


@pytest.mark.parametrize("count", [1, 3000])
@pytest.mark.parametrize("name", plot.__all__)
def test_one_item_or_thousands_with_long_names_fit_a_page(name, count):
    figure = EACH[name]([f"{'a long name ' * 20}\n{number}" for number in range(count)])
    assert len(drawn_text(figure)) < 300 and max(figure.get_size_inches()) < 20


@pytest.mark.parametrize("name", sorted(set(plot.__all__) - {"tree"}))
def test_nothing_to_draw_is_said(name):
    (said,) = drawn_text(EACH[name]([]))
    assert "No " in said or " no " in said or "empty" in said


@pytest.mark.parametrize("name", plot.__all__)
def test_the_wrong_kind_of_thing_is_refused_by_name(name):
    with pytest.raises(gpubio.UsageError, match=r"this plot takes .* not a int"):
        getattr(plot, name)(5)


def test_plots_need_no_pyplot_and_a_missing_extra_is_named():
    script = """if True:
        import sys, gpubio
        sys.modules["matplotlib"] = None
        try:
            import gpubio.plot
        except gpubio.GpubioError as error:
            print(error)
        del sys.modules["matplotlib"]
        print(gpubio.plot.alignment({"a": "ACGT"})._repr_png_()[1:4], "matplotlib.pyplot" in sys.modules)
    """
    refusal, drawn = subprocess.check_output([sys.executable, "-c", script], text=True).splitlines()
    assert refusal.endswith("pip install '.[plot]'") and drawn == "b'PNG' False"


def test_domains_are_to_scale_grouped_and_without_weaker_twins():
    rows = domain_rows(
        ("lone", 400, "B", 201, 300, 9),
        ("lone", 400, "twin of B", 211, 310, 8),
        ("lone", 400, "A", 111, 210, 1),
        *((name, length, "A", 1, 50, 5) for name, length in (("short", 60), ("long", 90), ("middling", 70))),
    )
    figure = plot.domains(rows)
    assert names_on(figure.axes[0].yaxis) == ["middling (+2)", "lone"]
    assert boxes(figure.axes[0].collections[1]) == [(0, 50), (110, 210), (200, 300)]
    assert caption(figure) == "2 architectures in 4 sequences"
    assert names_on(plot.domains(rows, group=False, limit=2).axes[0].yaxis) == ["lone", "short"]
    with pytest.raises(gpubio.InputError, match="no column env_to"):
        plot.domains(rows.drop(columns="env_to"))


def test_a_search_shows_only_its_included_domains():
    search = gpubio.hmmsearch(PROFILE_FILES[0], PROTEOME)
    found = search.domains.compute()
    assert found.sequence.nunique() > (included := found[found.included].sequence.nunique())
    assert caption(plot.domains(search, group=False)) == f"{included} sequences"


def test_a_heat_map_keeps_each_value_with_its_names_and_brings_neighbours_together():
    matrix = distances_of([0, 100, 1, 101, 3, 50], list("axbycm"))
    matrix.loc["a", "y"] = matrix.loc["y", "a"] = np.inf
    figure = plot.heatmap(matrix)
    order, shown = names_on(figure.axes[0].yaxis), figure.axes[0].images[0].get_array()
    assert order == names_on(figure.axes[0].xaxis) == list("xymcab")
    np.testing.assert_array_equal(shown.filled(np.inf), matrix.loc[order, order])
    assert caption(figure) == "6 sequences; grey is undefined"


def test_heat_maps_of_lazy_sampled_rectangular_and_stored_matrices(tmp_path):
    rows = related(9, 200)
    assert caption(plot.heatmap(gpubio.distance(rows), limit=4)) == "4 of 9 sequences"
    assert caption(plot.heatmap(gpubio.distance(related(2, 200), against=rows))) == "2 sequences against 9 sequences"
    gpubio.write_distances(rows, tmp_path / "d.zarr", model="snp")
    assert "distance (snp)" in drawn_text(plot.heatmap(tmp_path / "d.zarr"))


def test_a_tree_has_its_lengths_and_support_in_the_right_places():
    axes = plot.tree(gpubio.Tree.from_newick("((a:1,(b:1,c:-1)64:2)99:1,d:4);")).axes[0]
    assert names_on(axes.yaxis) == list("dabc")
    assert [tuple(branch[-1]) for branch in axes.collections[0].get_segments()[:4]] == [(2, 1), (4, 2), (3, 3), (4, 0)]
    assert {text.get_text(): text.xy for text in axes.texts} == {"64": (3, 2.5), "99": (1, 1.75)}


def test_a_tree_without_lengths_and_groups_that_name_no_leaf(tmp_path):
    (path := tmp_path / "tree.nwk").write_text("((a,b),c);")
    assert plot.tree(path).axes[0].get_xlabel() == "branches from the root"
    with pytest.raises(gpubio.UsageError, match="names no leaf"):
        plot.tree(path, groups={"A": 1})


def test_a_large_tree_marks_only_well_supported_branches():
    tree = ladder([f"s{number}" for number in range(80)])
    support = tree.support[80:-1]
    strong, good = (len(dots.get_offsets()) for dots in plot.tree(tree).axes[0].collections[-2:])
    assert (strong, strong + good) == ((support >= 95).sum(), (support >= 70).sum())


def test_an_alignment_is_the_same_picture_from_any_source(tmp_path):
    rows = related(4, 30, partial=0)
    path, held = fasta(tmp_path / "rows.fasta", rows), gpubio.alignment(rows)
    first, *others = (plot.alignment(each, start=5, end=-5) for each in (rows, path, held, held.to_biopython()))
    cells = first.axes[0].images[0].get_array()
    colours = {
        (letter, to_hex(cell))
        for row, line in zip(rows.values(), cells, strict=True)
        for letter, cell in zip(row[5:-5], line, strict=True)
    }
    assert len(colours) == len(dict(colours)) == len(set(dict(colours).values())) >= 5
    assert first.axes[0].images[0].get_extent()[:2] == [5.5, 25.5]
    for other in others:
        np.testing.assert_array_equal(other.axes[0].images[0].get_array(), cells)
    assert caption(plot.alignment(gpubio.align({"a": "MKVLWAAGHE", "b": "MKVLAAGHE"}))) == "2 sequences, 10 columns"


def test_a_lone_mutation_shows_in_an_overview_of_a_genome():
    genome = "ACGT" * 10_000
    cells = plot.alignment({"a": genome, "b": genome[:30_001] + "T" + genome[30_002:], "c": genome}).axes[1].images[0]
    odd = np.argwhere((cells.get_array() != cells.get_array()[0, 0]).any(axis=2))
    assert odd.tolist() == [[1, 30_001 * cells.get_array().shape[1] // 40_000]]


def test_unaligned_rows_and_an_empty_window_are_refused():
    with pytest.raises(gpubio.InputError, match='"b" has 3 columns, but "a" has 4'):
        plot.alignment({"a": "ACGT", "b": "ACG"})
    with pytest.raises(gpubio.UsageError, match="leave none"):
        plot.alignment({"a": "ACGT"}, start=4)


def test_species_are_drawn_with_their_sizes():
    groups = gpubio.species(community(300, 60, species=3)[0], min_genes=10).compute()
    figure = plot.species(groups, limit=2)
    np.testing.assert_array_equal(figure.axes[0].images[0].get_array(), groups.profiles[:2])
    assert [bar.get_width() for bar in figure.axes[2].patches] == groups.summary.genes[:2].tolist()
    assert caption(figure) == "2 of 3 groups in 60 samples"
    assert plot.species(groups.profiles - 5).axes[0].images[0].norm.vmin < 0


def test_a_timeline_gives_each_thread_its_own_lane():
    tasks = tasks_of(["box", "box", "box", "pi"]).assign(thread=[0, 1, 0, 0]).set_axis([7, 7, 8, 9])
    axes = plot.timeline(tasks.assign(start=tasks.start + 50, end=tasks.end + 50)).axes[0]
    assert boxes(axes.collections[0]) == [(0, 1), (1, 2), (2, 3), (3, 4)]
    lanes = [path.get_extents().y0 for path in axes.collections[0].get_paths()]
    assert lanes[0] == lanes[2] < lanes[1] < lanes[3] and names_on(axes.yaxis) == ["box: CPU", "pi: CPU"]
