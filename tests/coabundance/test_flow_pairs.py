"""The species flow also writes the pairs that the command does."""

from pathlib import Path

import pandas as pd
import pytest

from tests.coabundance.samples import community


@pytest.mark.parametrize(
    ("setting", "option"), [("pair_method: rho", "--method=rho"), ("adjust: bh", "--adjust=bh")], ids=["rho", "bh"]
)
def test_the_flow_writes_the_command_s_pairs(cli, tmp_path, monkeypatch, setting, option):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame(community(120, 30, species=2)[0]).add_prefix("s").rename(index="g{}".format).to_csv("t.csv")
    lines = ["flow: species", "table: t.csv", "pairs: [pairs.tsv, network.graphml]", "pair_threshold: 0.7", setting]
    Path("f.yaml").write_text("\n".join(lines))
    assert cli("run", "f.yaml").status == 0
    for name in ("pairs.tsv", "network.graphml"):
        written = Path("f-results/latest", name).read_text()
        assert cli("correlate", "t.csv", "--threshold", "0.7", option, "-o", name).status == 0
        assert written == Path(name).read_text() and written.count("\n") > 100
