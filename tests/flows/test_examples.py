"""Each flow's example runs as it is written, and its report stands alone."""

import json
from html.parser import HTMLParser
from pathlib import Path

import pytest


class Tags(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.found = []
        self.feed(page)

    def handle_starttag(self, tag, attrs):
        self.found.append((tag, dict(attrs)))


@pytest.mark.parametrize(
    ("name", "plots"),
    [("annotate", 2), ("gene-family", 5), ("outbreak", 4), ("phylogeny", 4), ("species", 2), ("species-tree", 2)],
)
def test_an_example_runs_and_reports(cli, name, plots):
    status, _, said = cli("run", "--example", name)
    assert status == 0 and cli(*said.split()[-2:]).status == 0
    latest = Path(f"{name}-example/{name}-results/latest")
    record, tags = json.loads((latest / "record.json").read_text()), Tags((latest / "report.html").read_text()).found
    assert record["warnings"] == [] and sum(worker["share"] for worker in record["workers"]) == pytest.approx(1)
    sources = [attributes["src"] for _, attributes in tags if "src" in attributes]
    assert len(sources) == plots and all(source.startswith("data:image/png;base64,iVBOR") for source in sources)
    assert not {"script", "link", "iframe"} & {tag for tag, _ in tags}
    assert all((latest / attributes["href"]).exists() for tag, attributes in tags if tag == "a")
