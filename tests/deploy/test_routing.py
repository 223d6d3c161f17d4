"""Alertmanager with the configuration that the init service writes."""

from tests.deploy.stack import Stack
from tests.support import eventually


def test_pages_and_warnings_part_ways_and_a_cause_mutes_its_symptoms(tmp_path, webhook):
    urls = {
        "FLOWSIEVE_WEBHOOK_URL": f"{webhook.url}/pages?key=a&b='c'",
        "FLOWSIEVE_WARNING_WEBHOOK_URL": f"{webhook.url}/warnings",
    }
    with Stack(tmp_path, FLOWSIEVE_MODE="live", **urls) as stack:
        stack.run("init")
        stack.up("alertmanager")
        url = f"{stack.url('alertmanager')}/api/v2/alerts"

        def fire(*alerts):
            labels = [{"alertname": f"Flowsieve{name}", "severity": s} for name, s in alerts]
            stack.http.post(url, json=[{"labels": one} for one in labels]).raise_for_status()

        def muted():
            alerts = stack.http.get(url).json()
            return {one["labels"]["alertname"] for one in alerts if one["status"]["inhibitedBy"]}

        fire(
            ("StoreDown", "critical"),
            ("SevereIncident", "critical"),
            ("StreamLag", "critical"),
            ("DetectionsBehind", "critical"),
            ("SensorSilent", "warning"),
            ("SensorUnscored", "warning"),
            ("Drift", "warning"),
        )
        eventually(lambda: len(webhook.received) >= 3)
        assert {one["labels"]["alertname"]: one["path"] for one in webhook.received} == {
            "FlowsieveStoreDown": "/pages?key=a&b='c'",
            "FlowsieveSevereIncident": "/pages?key=a&b='c'",
            "FlowsieveDrift": "/warnings",
        }
        symptoms = {"FlowsieveStreamLag", "FlowsieveSensorSilent"}
        symptoms |= {"FlowsieveDetectionsBehind", "FlowsieveSensorUnscored"}
        assert muted() == symptoms

        fire(("Down", "critical"), ("FeedSilent", "critical"))
        eventually(lambda: muted() == symptoms | {"FlowsieveFeedSilent", "FlowsieveDrift"})


def test_live_mode_starts_with_no_webhook(tmp_path):
    with Stack(tmp_path, FLOWSIEVE_MODE="live") as stack:
        stack.run("init")
        stack.up("alertmanager")
        receivers = stack.http.get(f"{stack.url('alertmanager')}/api/v2/receivers").json()
        assert {one["name"] for one in receivers} == {"pages", "warnings"}
