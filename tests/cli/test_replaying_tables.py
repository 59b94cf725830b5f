import json
from pathlib import Path

import numpy as np
import polars as pl
from click.testing import CliRunner

from stream_cluster.cli import cli
from tests.support.workers import blobs

RECIPE = Path(__file__).parents[2] / "config/segments.toml"
FEATURES = ["income", "recency", "spend"]


def test_replay_ends_with_each_living_key_in_its_segment(tmp_path):
    rows, truth = blobs(800, 10 * np.eye(4)[:, :3])
    table = [
        {"id": int(id_), **dict(zip(FEATURES, rows[id_], strict=True))} for id_ in np.argsort(truth, kind="stable")
    ]
    changes = [{"payload": {"before": None, "after": row}} for row in table]
    changes += [{"payload": {"before": table[0], "after": None}}, None, {"payload": {"after": {"id": 1}}}]
    (file := tmp_path / "changes.jsonl").write_text("".join(json.dumps(change) + "\n" for change in changes))
    result = CliRunner().invoke(cli, ["replay", str(file), "--config", str(RECIPE), "-o", str(tmp_path / "out.csv")])
    assert result.exit_code == 0, result.output
    assert "rejected 1." in result.output
    lines = pl.read_csv(tmp_path / "out.csv", infer_schema_length=None).drop_nulls("id")
    assert (lines["cause"] == "model").any()
    assert lines.select(pl.col("cluster").shift().over("id").eq_missing(pl.col("from")).all()).item()
    final = lines.unique("id", keep="last").drop_nulls("cluster")
    assert sorted(final["id"]) == list(range(2, 800))
    assert len(set(zip(truth[final["id"]], final["cluster"], strict=True))) == final["cluster"].n_unique() == 4
