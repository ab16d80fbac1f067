"""Runs that are left alone: records, skipping, failures, kills and overlaps."""

import hashlib
import os
import re
from pathlib import Path

import pandas as pd
import pytest

import gpubio
from benchmarks.cluster_rig import Rig
from gpubio.flow import digests, report
from gpubio.flow.advice import in_settings
from gpubio_flows import species
from tests.flows.kills import moments_survived
from tests.flows.samples import WORDS, history, ran, record, results, start, wait_for, words_flow, write_flow

ALL = ["count a", "count b", "total"]


def test_a_run_leaves_results_a_record_a_log_and_a_report(cli):
    words_flow(shortest=4, threads=1)
    assert cli("run", "-q", "f.yaml") == (0, "", "")
    assert results() == {"words.tsv": b"text\twords\na\t1\nb\t2\n"}
    found, a = record(), Path("texts/a.txt")
    assert found["inputs"][0] == {"path": str(a.absolute()), "sha256": hashlib.sha256(a.read_bytes()).hexdigest()}
    assert (found["status"], found["settings"]["shortest"], found["execution"]["threads"]) == ("done", 4, 1)
    assert found["versions"]["gpubio"] == gpubio.__version__ and found["started"] <= found["ended"]
    assert "count b: done in" in Path("f-results/latest/log.txt").read_text()
    assert "<h2>Words</h2>" in Path("f-results/latest/report.html").read_text()


def test_only_what_a_change_reaches_is_redone(cli):
    words_flow()
    assert (ran(cli), ran(cli)) == (ALL, [])
    Path("texts/a.txt").touch()
    assert ran(cli) == []
    Path("texts/c.txt").write_text("six")
    assert ran(cli) == ["count c", "total"]
    Path("texts/c.txt").write_text("ten")  # the count is the same
    assert ran(cli) == ["count c"]
    Path("texts/c.txt").unlink()
    assert ran(cli, "--threads", 1, "--device", "cpu") == []
    write_flow(flow="words.py", texts="texts", shortest=4)
    assert ran(cli) == ["count a", "count b", "total"]
    assert ran(cli, "--force") == ALL


def test_an_edit_that_keeps_size_and_date_is_noticed(cli, monkeypatch):
    monkeypatch.setattr(digests, "_SETTLED_NS", -(10**12))  # so that hashes are remembered at once
    words_flow()
    ran(cli)
    assert str(Path("texts/a.txt").absolute()) in Path("f-results/.gpubio/digests.json").read_text()
    before = Path("texts/a.txt").stat()
    Path("texts/a.txt").write_text("one-two-three")
    os.utime("texts/a.txt", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert ran(cli) == ["count a", "total"]


def test_code_counts_where_a_step_reaches_it(cli, monkeypatch):
    words_flow()
    Path("helper_of_words.py").write_text("LIMIT = 1")
    Path("words.py").write_text(source := WORDS.replace("import os", "import os, helper_of_words"))
    ran(cli)
    Path("words.py").write_text(source := source.replace('"Words"', '"Counts"') + "# a comment")
    assert ran(cli) == []
    Path("words.py").write_text(source.replace(">= shortest", "> shortest"))
    assert ran(cli) == ["count a", "count b"]
    Path("helper_of_words.py").write_text("LIMIT = 2")
    assert ran(cli) == ALL
    monkeypatch.setattr(gpubio, "__version__", "99")
    assert ran(cli) == ALL


@pytest.mark.parametrize("harm", ["edit", "delete", "manifest", "memory"])
def test_damaged_work_is_not_trusted(cli, harm):
    words_flow()
    ran(cli)
    expected, (kept,) = results(), Path("f-results/.gpubio/steps").glob("*/files/words.tsv")
    if harm == "edit":
        kept.chmod(0o644)
        Path("f-results/latest/words.tsv").write_text("edited")
    elif harm == "delete":
        kept.unlink()
    else:
        (kept.parent.parent / "step.json" if harm == "manifest" else Path("f-results/.gpubio/digests.json")).write_text(
            "["
        )
    assert ran(cli) == ["total"] * (harm != "memory") and results() == expected


def test_a_failure_leaves_a_log_and_the_last_results(cli):
    words_flow()
    ran(cli)
    expected = results()
    Path("texts/c.txt").write_text("fine")
    Path("texts/d.txt").write_text("BUG")
    status, _, said = cli("run", "f.yaml")
    assert status == 1 and "words.py, line 34: ZeroDivisionError" in said and "Traceback" not in said
    log = Path(said.split()[-1])
    assert 'error in the step "count d"' in log.read_text() and "Traceback" in log.read_text()
    assert re.search("count d.*ZeroDivisionError", log.with_name("report.html").read_text())
    assert results() == expected
    Path("texts/d.txt").write_text("mended")
    assert ran(cli) == ["count d", "total"]
    assert [line.split()[4] for line in cli("runs").out.splitlines()[1:]] == ["done", "failed", "done"]


def test_a_skipped_steps_warnings_are_still_reported(cli):
    words_flow()
    Path("texts/a.txt").write_text("ODD")
    ran(cli)
    assert ran(cli) == [] and record()["warnings"] == ["an odd word"]
    assert "an odd word" in Path("f-results/latest/report.html").read_text()


def test_an_input_that_changes_under_a_step_fails_the_run_and_poisons_nothing(cli):
    words_flow()
    meddling = '    if os.path.exists("meddle"):\n        path.write_text("1 2 3 4 5 6")\n    words = path.read'
    Path("words.py").write_text(WORDS.replace("    words = path.read", meddling))
    Path("meddle").touch()
    status, _, said = cli("run", "f.yaml")
    assert status == 1 and "a.txt: it changed during the run" in said
    Path("meddle").unlink()
    Path("texts/a.txt").write_text("one two three")
    assert ran(cli) == ALL and b"a\t3" in results()["words.tsv"]


def test_old_results_go_only_if_asked_and_old_steps_after_three_runs(cli):
    words_flow()
    for count in range(5):
        Path("texts/a.txt").write_text("word " * count)
        ran(cli)
    assert len(list(Path().glob("f-results/runs/*/words.tsv"))) == 5
    assert len(list(Path().glob("f-results/.gpubio/steps/*"))) == 1 + 3 * 2
    write_flow(flow="words.py", texts="texts", keep=2)
    ran(cli)
    assert sorted(path.parent.name[:4] for path in Path().glob("f-results/runs/*/words.tsv")) == ["0005", "0006"]
    assert [run["run"] for run in history(cli, "f.yaml")] == [1, 2, 3, 4, 5, 6]
    assert [run["run"] for run in history(cli, "f-results", "-n", 2)] == [5, 6]


def test_an_output_folder_serves_one_flow_and_spares_what_else_is_there(cli):
    words_flow(output=".")
    Path("latest").write_text("mine")
    assert "is in the way" in cli("run", "f.yaml").err and Path("latest").read_text() == "mine"
    Path("latest").unlink()
    assert cli("run", "f.yaml").status == 0
    write_flow("g", flow="outbreak", genomes="texts/a.txt", max_snps=1, output=".")
    assert "it holds runs of the flow words" in cli("run", "g.yaml").err


def test_names_stay_text(cli):
    words_flow()
    Path("texts/=SUM(1)<img src=x>.txt").write_text("word")
    ran(cli, "-q")
    page = Path("f-results/latest/report.html").read_text()
    assert "<img" not in page and "=SUM(1)&lt;img src=x&gt;" in page
    assert b"\n'=SUM(1)<img src=x>\t1\n" in results()["words.tsv"]


def test_a_plot_that_cannot_be_drawn_does_not_cost_the_results(cli, monkeypatch):
    words_flow()
    Path("words.py").write_text(WORDS.replace('heading("Words")', 'figure("Bars", lambda: 1 / 0)'))
    ran(cli)
    assert record()["warnings"] == ['the plot "Bars" cannot be drawn: division by zero']
    monkeypatch.setattr(report, "find_spec", lambda _: None)
    ran(cli)
    assert "pip install '.[plot]'" in record()["warnings"][0]


def test_a_heading_goes_with_its_plot(monkeypatch):
    monkeypatch.setattr(report, "find_spec", lambda _: None)
    page = report.Report()
    for heading in ("Tree", "Genomes", "Alignment"):
        page.heading(heading)
        page.text("Nine.") if heading == "Genomes" else page.figure(heading, print)
    assert report.html_of(page) == ["<h2>Genomes</h2>", "<p>Nine.</p>"]


@pytest.mark.parametrize("plot", ["tree", "heatmap", "alignment"])
def test_a_plot_is_drawn_again_to_fit_a_small_screen(plot):
    aligned = gpubio.alignment({f"{'long name ' * 6}{n}": "ACGT" * 20 + "ACGT"[n % 4] * 4 for n in range(12)})
    data = {"tree": gpubio.tree, "heatmap": gpubio.distance, "alignment": gpubio.alignment}[plot](aligned)
    (page := report.Report()).figure("A plot", lambda: getattr(gpubio.plot, plot)(data))
    small, wide = map(int, re.findall(r' width="(\d+)"', *report.html_of(page)))
    assert small <= 500 < 700 < wide


@pytest.mark.parametrize(
    ("advice", "expected"),
    [
        ("Use --header or --no-header.", "Use `header: true` or `header: false`."),
        ("Use --samples-in-rows, or --genes-in-rows.", "Use `samples_in_rows: true`, or `samples_in_rows: false`."),
        ("--measure 'Read Count' or --measure TPM.", "`measure: 'Read Count'` or `measure: TPM`."),
        ("--skip-columns a,2-4 if so, or --keep '*'.", "`skip_columns: a,2-4` if so, or `keep_columns: '*'`."),
        ("as with --level species, or --level all.", "as with `level: species`, or `level: all`."),
    ],
)
def test_advice_gives_keys_with_their_whole_values(advice, expected):
    assert in_settings(advice, species.Settings) == expected


def test_a_second_run_waits_and_resumes_what_the_first_left(cli):
    words_flow()
    Path("texts/b.txt").write_text("HOLD")
    with start("run", "f.yaml") as first:
        try:
            wait_for(Path("held").exists, first)
            refused = cli("run", "--no-wait", "f.yaml")
            assert refused.status == 1 and f"run 1 (process {first.pid} " in refused.err
            assert [run["status"] for run in history(cli)] == ["running"]
            with start("run", "f.yaml") as second:
                assert "waiting for run 1" in second.stderr.readline()
                first.kill()
                first.wait()
                Path("go").touch()
                assert second.wait() == 0
        finally:
            Path("go").touch()
    assert [run["status"] for run in history(cli)] == ["killed", "done"]
    assert [step["state"] for step in record()["steps"]] == ["skipped", "ran", "ran"]
    assert results() == {"words.tsv": b"text\twords\na\t3\nb\t1\n"}


def test_a_killed_run_resumes_to_the_same_result(cli):
    words_flow(keep=1)
    ran(cli)
    Path("texts/b.txt").write_text("changed")
    assert moments_survived(Path.cwd(), stride=4) > 10


@pytest.mark.usefixtures("no_plots")
def test_a_users_function_runs_on_a_cluster_that_lacks_its_file(cli):
    words_flow()
    spread = 'sum(gpubio.map_chunks(size, words, **step.placement).compute()) // ("BUG"'
    source = WORDS.replace('long_enough(words, shortest) // ("BUG"', spread).replace("import os", "import os, gpubio")
    Path("words.py").write_text(f"{source}\n\ndef size(word):\n    return len(word)\n")
    with Rig() as rig:
        rig.start_scheduler()
        rig.start_worker("board")
        rig.wait_for_workers()
        write_flow(flow="words.py", texts="texts", scheduler=rig.address, workers="board")
        ran(cli)
    assert results() == {"words.tsv": b"text\twords\na\t11\nb\t8\n"}
    assert [(x["worker"], x["tasks"], x["share"]) for x in record()["workers"]] == [("board", 5, pytest.approx(1))]


def test_overrides_let_one_file_serve_other_inputs(cli, monkeypatch):
    words_flow()
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    Path("c.txt").write_text("seven eight nine ten")
    assert cli("run", "../f.yaml", "--set", "texts=*.txt", "--set", "shortest=4", "--set", "output=out").status == 0
    assert results("out") == {"words.tsv": b"text\twords\nc\t3\n"}
    assert cli("run", "../f.yaml", "--set", "texts=[c.txt, ../texts/b.txt]").status == 0
    assert results("../f-results") == {"words.tsv": b"text\twords\nc\t4\nb\t2\n"}
    assert (
        '--set shortst: there is no setting "shortst". Is it shortest?'
        in cli("run", "../f.yaml", "--set", "shortst=1").err
    )
    assert cli("run", "../f.yaml", "--set", "shortest").status == 2


def test_a_pasted_file_with_no_break_spaces_and_a_home_folder_is_read(cli, monkeypatch):
    words_flow()
    monkeypatch.setenv("HOME", str(Path.cwd()))
    Path("texts/b.txt").rename("texts/b\xa0c.txt")
    Path("f.yaml").write_text("flow:\xa0words.py\xa0\xa0# ours\ntexts:\n\xa0\xa0-\xa0~/texts/b\xa0c.txt\xa0\n")
    assert cli("run", "~/f.yaml").status == 0
    assert results() == {"words.tsv": "text\twords\nb\xa0c\t2\n".encode()}


def test_a_failure_advises_the_files_keys_and_shows_in_the_latest_good_report(cli):
    words_flow()
    ran(cli)
    advice = "Use --shortest 3, or --shortest to choose. See: gpubio info --shortest"
    Path("words.py").write_text(f"import gpubio\n{WORDS}\ndef run(*_): raise gpubio.InputError({advice!r})")
    for number in (2, 3):
        said = cli("run", "f.yaml").err
        assert "Use `shortest: 3`, or the setting `shortest` to choose. See: gpubio info --shortest" in said
        page = Path("f-results/latest/report.html").read_text()
        assert re.findall(r"A newer run, runs/000(\d)\S* of [^,]*, failed: Use", page) == [str(number)]


def test_a_tables_labels_are_written_and_its_row_numbers_are_not():
    frame = pd.DataFrame({"gene": ["a", "b"], "count": [1, 2]})
    for table in (frame, frame.set_index("gene"), frame.set_index("gene", drop=False), frame.set_axis([7, 3])):
        gpubio.flow.write_table(table, "t.tsv")
        assert Path("t.tsv").read_text() == "gene\tcount\na\t1\nb\t2\n"
