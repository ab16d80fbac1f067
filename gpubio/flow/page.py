"""A run's report as one HTML file that loads nothing: what the flow wrote, and then what the record says."""

import re
from html import escape
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import gpubio
from gpubio.flow.history import LOG, RECORD, Record
from gpubio.flow.report import Markup, Report, can_plot, html_of, html_table
from gpubio.io.files.output import open_output

if TYPE_CHECKING:
    from gpubio.runtime.timeline import Timeline

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_MOST_ROWS, _MOST_WARNINGS = 200, 20


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def step_counts(record: Record) -> str:
    states = [step["state"] for step in record["steps"]]
    return f"{states.count('ran'):,} ran, {states.count('skipped'):,} skipped"


def write_page(path: Path, summary: str, record: Record, report: Report, timeline: "Timeline") -> None:
    done = record["status"] == "done"
    findings, tasks = html_of(report) if done else [], Report()
    if done and len(timeline) and can_plot():
        tasks.figure("Each heavy task, by worker and thread", lambda: gpubio.plot.timeline(timeline))
    title = f"{Path(record['file']).stem}, run {record['run']}"
    when = f"{record['started'][:16].replace('T', ' ')} on {record['host']}, in {duration(record['seconds'])}"
    parts = [
        f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{escape(title)}</title>',
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<style>{files(__package__).joinpath('page.css').read_text()}</style>",
        f'<h1>{escape(title)} <span class="status {record["status"]}">{record["status"]}</span></h1>',
        f'<p class="faint">{escape(summary)}<br>{escape(when)}. Steps: {step_counts(record)}.</p>',
        *_notices(record),
        *findings,
        "<h2>Files</h2>",
        _files(record),
        "<h2>This run</h2>",
        _workers(record),
        *html_of(tasks),
        *_details(record),
        "</html>\n",
    ]
    with open_output(path) as stream:
        stream.write("\n".join(parts).encode(errors="replace"))


def announce_failure(report: Path, newer: Path, record: Record) -> None:
    """Tell the reader of the latest good `report` that the run in the folder `newer` has not succeeded."""
    when, what = record["started"][:16].replace("T", " "), "failed" if record["status"] == "failed" else "was stopped"
    text = f"These results may be out of date. A newer run, runs/{newer.name} of {when}, {what}: {record['error']}"
    notice = f'<p class="notice error" id="newer">{escape(text)}</p>'
    page = re.sub(rb'(?s)<p class="notice error" id="newer">.*?</p>', b"", report.read_bytes())
    with open_output(report) as stream:
        stream.write(page.replace(b"</h1>", b"</h1>" + notice.encode(errors="replace"), 1))


def _notices(record: Record) -> list[str]:
    where = "".join(f'In the step "{step["name"]}": ' for step in record["steps"][-1:] if step["state"] == "unfinished")
    notices = [f'<p class="notice error">{escape(where + record["error"])}</p>'] if record["error"] else []
    warnings = list(dict.fromkeys(record["warnings"]))
    if len(warnings) > _MOST_WARNINGS:
        warnings[_MOST_WARNINGS:] = [f"The record has {len(warnings) - _MOST_WARNINGS:,} more warnings."]
    return notices + [f'<p class="notice">{escape(warning)}</p>' for warning in warnings]


def _files(record: Record) -> str:
    def link(name: str) -> Markup:
        return Markup(f'<a href="./{quote(name, errors="replace")}">{escape(name)}</a>')

    rows = [(link(result["name"]), result["bytes"]) for result in record["results"]]
    return html_table(("name", "bytes"), [*rows, (link(RECORD), None), (link(LOG), None)])


def _workers(record: Record) -> str:
    rows = [(x["worker"], x["device"], x["tasks"], x["seconds"], round(100 * x["share"], 1)) for x in record["workers"]]
    if not rows:
        return '<p class="faint">No heavy task ran.</p>'
    return html_table(("worker", "device", "tasks", "seconds", "% of the work"), rows)


def _details(record: Record) -> list[str]:
    def listed(value: Any) -> Any:
        return ", ".join(map(str, value)) if isinstance(value, list | tuple) else value

    settings = record.get("settings", {}) | record["execution"]
    sections: dict[str, tuple[tuple[str, ...], list[Any]]] = {
        "Steps": (("step", "state", "seconds"), [(x["name"], x["state"], x["seconds"]) for x in record["steps"]]),
        "Settings": (("setting", "value"), [(name, listed(value)) for name, value in settings.items()]),
        "Inputs": (("file", "SHA-256"), [(x["path"], x["sha256"]) for x in record["inputs"]]),
        "Versions": (("of", "version"), list(record["versions"].items())),
    }
    return [
        f"<details><summary>{name}</summary>{html_table(headings, rows[:_MOST_ROWS], len(rows))}</details>"
        for name, (headings, rows) in sections.items()
    ]
