"""Grafana is not run. test_wire_to_pager.py puts every query to a real Prometheus."""

import json
import runpy

import pytest
import yaml

from tests.support import ROOT

GRAFANA = ROOT / "deploy/grafana"


def test_generated_files_are_current():
    generated = runpy.run_path(str(ROOT / "deploy/generate.py"))["generated"]()
    stale = [path.name for path, text in generated.items() if path.read_text() != text]
    assert not stale, "run: python deploy/generate.py"


@pytest.mark.parametrize("name", ["security", "health"])
def test_panels_use_the_provisioned_source_and_fit_side_by_side(name):
    provisioned = yaml.safe_load((GRAFANA / "provisioning/datasources/prometheus.yml").read_text())
    cells = []
    for panel in json.loads((GRAFANA / f"dashboards/{name}.json").read_text())["panels"]:
        assert panel["datasource"]["uid"] == provisioned["datasources"][0]["uid"]
        x, y, width, height = (panel["gridPos"][key] for key in "xywh")
        assert x + width <= 24
        cells += [(x + right, y + down) for right in range(width) for down in range(height)]
    assert len(set(cells)) == len(cells) > 0
