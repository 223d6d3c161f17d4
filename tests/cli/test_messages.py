import json
import os

import polars as pl
import pytest

from flowsieve.cli.verdicts import add
from flowsieve.errors import FlowsieveError
from tests.support import free_port, run


def test_watch_reads_its_own_variable_and_no_other():
    settings = {"FLOWSIEVE_PORT": "tcp://127.0.0.1:8000", "FLOWSIEVE_LOG_FORMAT": "json"}
    to = f"http://127.0.0.1:{free_port()}"
    result = run("watch", "-", "--to", to, input="", env=os.environ | settings)
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stderr.splitlines()[-1])["message"].startswith("Sent 0 flows")


def test_a_bad_flow_is_numbered_from_the_start_of_its_file(tmp_path, demo_flows):
    # Padded, so that the file is read in several pieces.
    flows = demo_flows.head(3_000).with_columns(
        pl.col("idle_max").cast(str), note=pl.lit("x" * 999)
    )
    flows.head(5).write_csv(good := tmp_path / "good.csv")
    flows[2_999, "idle_max"] = "oops"
    flows.write_csv(bad := tmp_path / "bad.csv")
    with pytest.raises(FlowsieveError, match=r"bad\.csv: flow 3,000 cannot be read"):
        add("attack", [good, bad], to=f"http://127.0.0.1:{free_port()}")


def test_a_rollback_has_no_dry_run():
    result = run("install", "--rollback", "--dry-run", "--to", f"http://127.0.0.1:{free_port()}")
    assert result.returncode == 1 and "--dry-run" in result.stderr
