"""What a flow's file may say, and what is said of its mistakes."""

import gzip
from pathlib import Path

import pytest

from tests.flows.samples import WORDS, history, ran, record, words_flow, write_flow

OUTBREAK = "flow: outbreak\ngenomes: .\n"


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", 'f.yaml: a flow\'s file has lines such as "flow: annotate"'),
        ("- flow", "f.yaml: a flow's file has lines"),
        ("output: x", "f.yaml: flow is missing."),
        ("flow: anotate", 'f.yaml, line 1: there is no flow "anotate". Is it annotate?'),
        ("flow: gone.py", "gone.py does not exist"),
        ("flow: [a\n", "f.yaml, line 1: this is not valid YAML"),
        ("flow: a\x01", "f.yaml: this is not valid YAML"),
        ("flow: !!python/name:os.getcwd ''", "line 1: this is not valid YAML"),
        ("flow: " + "[" * 600, "this is not valid YAML"),
        ("flow: outbreak\nflow: species", "line 2: flow is already set, on line 1."),
        (OUTBREAK, "f.yaml: max_snps is missing. Genomes that differ"),
        (OUTBREAK + "max_snp: 5", 'line 3: there is no setting "max_snp". Is it max_snps?'),
        (OUTBREAK + "max_snps: -1", "line 3: max_snps must be greater than or equal to 0, not '-1'."),
        (OUTBREAK + "max_snps: yes", "line 3: max_snps must be a valid integer, not 'yes'."),
        (OUTBREAK + "max_snps:", "line 3: max_snps must be a valid integer, not nothing."),
        (OUTBREAK + "max_snps: 1\nmax_missing: nan", "line 4: max_missing must be a finite number"),
        (OUTBREAK + "device: tpu", "line 3: device must be one of auto, cpu, gpu, opencl,"),
        (OUTBREAK + "max_snps: 1\nworkers: a", "it needs a scheduler"),
        (OUTBREAK + "schedule: */5 * * * *", "Put a value that starts with * in quotes."),
        (OUTBREAK + "schedule: 61 * * * *", 'line 3: schedule: "61 * * * *" is not a cron expression: bad minute'),
        (OUTBREAK + "schedule: 0 0 L * *", "cron would refuse"),
        ("flow: outbreak\ngenomes: {a: b}\nmax_snps: 1", "line 2: genomes: it must be a path."),
        ("flow: phylogeny", "f.yaml: give either sequences or alignment."),
        ("flow: phylogeny\nalignment: f.yaml\nmodel: gtr", "the model must be one of"),
        (
            "flow: annotate\nsearch_space: 0",
            "line 2: search_space must be 'all' or 'each', or greater than 0, not '0'.",
        ),
    ],
    ids=lambda text: text[-30:],
)
def test_a_mistake_is_named_before_anything_is_made(cli, text, said):
    Path("f.yaml").write_text(text)
    status, _, error = cli("run", "f.yaml")
    assert status == 1 and said in error, error
    assert list(Path().iterdir()) == [Path("f.yaml")]


def test_a_missing_input_is_a_failed_run_in_the_history(cli):
    write_flow(flow="species", table="gone.tsv", gene_lengths="lost.tsv")
    assert cli("run", "--check", "f.yaml").status == 1 and not Path("f-results").exists()
    status, _, error = cli("run", "f.yaml")
    assert status == 1 and "gone.tsv does not exist" in error and "lost.tsv does not exist" in error
    assert [run["status"] for run in history(cli)] == ["failed"]


def test_inputs_are_found_from_the_files_folder(cli, monkeypatch):
    words_flow()
    for name in ("texts/.hidden.txt", "texts/notes.md", "texts/deep/c.txt", "007"):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text("word")
    Path("f.yaml").write_text("flow: words.py\ntexts: [texts, '**/c.txt', texts/a.txt, 007]\n")
    monkeypatch.chdir("texts")
    status, _, said = cli("run", "../f.yaml")
    assert status == 0 and "not taken as inputs, for their suffixes: notes.md." in said
    monkeypatch.chdir("..")
    assert [Path(path).name for path in record()["settings"]["texts"]] == ["a.txt", "b.txt", "c.txt", "007"]


def test_a_pattern_does_not_take_the_flows_own_results(cli):
    words_flow()
    write_flow(flow="words.py", texts="**/*.t*")
    assert (ran(cli), ran(cli)) == (["count a", "count b", "total"], [])
    assert len(record()["inputs"]) == 2


def test_a_folder_stands_for_compressed_files_and_stores(cli):
    Path("proteomes").mkdir()
    Path("proteomes/a.FAA.gz").write_bytes(gzip.compress(b">a\nMKVLE\n"))
    Path("proteomes/a.fna").touch()
    assert cli("ingest", "proteomes/a.FAA.gz", "proteomes/b.zarr").status == 0
    write_flow(flow="annotate", profiles="f.yaml", proteomes="proteomes")
    assert "is sound, and has 3 inputs" in cli("run", "--check", "f.yaml").err


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("import absent_package", "words.py, line 1: ModuleNotFoundError"),
        ("def run(:", "SyntaxError"),
        ("x = 1", "words is not a flow"),
        (WORDS.replace("shortest: int", "threads: int"), 'every flow has the setting "threads"'),
        (WORDS.replace('"total", total,', '"total", lambda *_: None,'), "a step must be a function at the top level"),
        (WORDS.replace("total, counts)", "total, pd.DataFrame())"), "a step cannot take a DataFrame"),
        (WORDS.replace("total, counts)", "total, iter(counts))"), "a step cannot take a dict_keyiterator"),
        (WORDS.replace('/ "words.tsv")\n    run', '/ "words.tsv", "log.txt")\n    run'), "cannot be named 'log.txt'"),
        (WORDS.replace('/ "words.tsv")\n    run', '/ "words.tsv", "../x")\n    run'), "cannot be named '../x'"),
        (WORDS.replace('run.report.heading("Words")', "raise SystemExit"), "the run was stopped"),
    ],
    ids=range(10),
)
def test_a_mistake_in_a_users_flow_is_explained(cli, source, said):
    words_flow()
    Path("words.py").write_text(source)
    status, _, error = cli("run", "f.yaml")
    assert status == 1 and said in error, error


def test_listing_and_usage(cli):
    names = [line.split()[0] for line in cli("run", "--list").out.splitlines()]
    assert names == ["annotate", "gene-family", "outbreak", "phylogeny", "species", "species-tree"]
    assert "gpubio run --example annotate" in cli("run", "annotate").err
    assert cli("run").status == cli("run", "--list", "f.yaml").status == 2


def test_an_example_shows_each_setting_at_its_default_and_replaces_nothing(cli):
    assert cli("run", "--example", "phylogeny").status == 0
    path = Path("phylogeny-example/phylogeny.yaml")
    text = path.read_text()
    assert "# How many resampled trees give the branches their support.\n# bootstrap: 100\n" in text
    entries = (entry.splitlines()[-1].removeprefix("# ") for entry in text.split("\n\n")[1:])
    path.write_text(changed := "\n".join(entries))
    assert cli("run", "--check", path).status == 0
    assert cli("run", "--example", "phylogeny").status == 1 and path.read_text() == changed
