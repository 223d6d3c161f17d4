"""The whole Compose project but Grafana, as local processes."""

import json
import re
from functools import partial

import polars as pl
import yaml

from tests.deploy.stack import Stack
from tests.support import ROOT, eventually, shared


def read(path):
    return (ROOT / path).read_text()


def real_flows(name, rows):
    path = shared("data", "ids2017-corrected", f"{name}.csv.gz")
    flows = pl.read_csv(path, infer_schema=False, n_rows=rows)
    return flows.drop("Label", "Attempted Category", strict=False)


def dashboard_queries():
    for path in sorted((ROOT / "deploy/grafana/dashboards").glob("*.json")):
        for panel in json.loads(path.read_text())["panels"]:
            for target in panel["targets"]:
                yield target["expr"].replace("$__rate_interval", "1m")


def test_a_real_scan_pages_on_day_one_and_one_command_puts_a_model_in_service(tmp_path, webhook):
    benign = real_flows("benign-2500", 2_500)
    scan, later_scan = real_flows("portscan-5000", 600).iter_slices(300)
    settings = {"FLOWSIEVE_MODE": "live", "FLOWSIEVE_WEBHOOK_URL": f"{webhook.url}/pager"}
    with Stack(tmp_path, **settings) as stack:
        stack.run("init")
        stack.up("alertmanager", "prometheus", "redis", "flowsieve")
        analyst, sensor, *_ = stack.shown()

        def call(method, path, token=analyst, **options):
            url = stack.url("flowsieve") + path
            return stack.http.request(method, url, auth=("", token), **options).raise_for_status()

        def send(flows):
            headers = {"Content-Type": "text/csv", "X-Flowsieve-Sensor": "edge"}
            return call("POST", "/score", sensor, content=flows.write_csv(), headers=headers).json()

        assert send(benign)["model"] is None
        eventually(lambda: stack.query("flowsieve_flows_unscored_total == 2500"))
        assert not stack.query("flowsieve_severe_incident_info")

        send(scan)
        page = eventually(lambda: webhook.alerts("FlowsieveSevereIncident"))[0]
        assert (page["path"], page["labels"]["severity"]) == ("/pager", "critical")
        console, incident_id = page["annotations"]["incident_url"].split("/#/incidents/")
        assert console == f"http://localhost:{stack.ports['flowsieve']}"
        incident = call("GET", f"/incidents/{incident_id}").json()
        assert incident["src_ip"] == scan["Src IP"].mode().item()

        flows = scan.head(30).to_dicts()
        call("POST", "/verdicts", json={"verdict": "attack", "name": "Scan", "flows": flows})
        assert "is in service" in stack.run("train", "--seed", 1)
        model = send(benign)["model"]
        assert model is not None

        # The model and the verdict outlive a power cut.
        for name in ("flowsieve", "redis"):
            stack.running[name].kill()
        stack.run("init")
        stack.up("redis", "flowsieve")
        reply = send(later_scan)
        assert reply["model"] == model
        assert sum(reply["is_anomaly"]) > 0.75 * len(later_scan)
        assert len(call("GET", "/verdicts").json()["verdicts"]) == 1

        def has_data(query):
            # Rates and quantiles need traffic between two scrapes.
            send(benign.sample(20))
            return any(one["value"][1] != "NaN" for one in stack.query(query))

        queries = list(dashboard_queries())
        assert len(queries) > 30
        for query in queries:
            eventually(partial(has_data, query))

        exported = set(re.findall(r"^# TYPE (flowsieve_\w+)", call("GET", "/metrics").text, re.M))
        documented = re.findall(r"^\| `(flowsieve_\w+)`", read("docs/monitoring.md"), re.M)
        assert set(documented) == exported
        groups = yaml.safe_load(read("deploy/prometheus/rules.yml"))["groups"]
        expressions = " ".join(rule["expr"] for group in groups for rule in group["rules"])
        for metric in set(re.findall(r"flowsieve_\w+", expressions)):
            assert stack.query(metric), f"a rule reads {metric}, which nothing exports"


def test_the_demo_needs_no_preparation_and_pages_nobody(tmp_path, webhook):
    with Stack(tmp_path, FLOWSIEVE_WEBHOOK_URL=webhook.url) as stack:
        stack.run("init")
        stack.up("alertmanager", "prometheus", "redis", "flowsieve", "feed")
        url = f"{stack.url('alertmanager')}/api/v2/alerts"
        alerts = eventually(lambda: stack.http.get(url).json(), 60)
        assert alerts[0]["labels"]["alertname"] == "FlowsieveSevereIncident"
        assert alerts[0]["receivers"] == [{"name": "nobody"}]
        assert stack.query("flowsieve_flows_scored_total > 0")
        assert stack.http.get(f"{stack.url('flowsieve')}/incidents").status_code == 401
    assert "webhook" not in (stack.volume("alertmanager-secrets") / "alertmanager.yml").read_text()
    assert webhook.received == []
