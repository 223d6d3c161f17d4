"""Write the Grafana dashboards and the Kubernetes copy of the alert rules.

Run `python deploy/generate.py` after changing this file or prometheus/rules.yml.
"""

import json
import textwrap
from pathlib import Path
from typing import Any

from grafana_foundation_sdk.builders import common, dashboard, heatmap, stat, table, timeseries
from grafana_foundation_sdk.builders.prometheus import Dataquery
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.common import BigValueGraphMode, BigValueTextMode
from grafana_foundation_sdk.models.heatmap import HeatmapColorMode
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

HERE = Path(__file__).parent
SOURCE = model.DataSourceRef(type_val="prometheus", uid="prometheus")


def rate(counter: str, by: str = "") -> str:
    return f"sum{f' by ({by}) ' if by else ''}(rate({counter}[$__rate_interval]))"


def steps(first: str, *later: tuple[float, str]) -> dashboard.ThresholdsConfig:
    levels = [model.Threshold(None, first), *(model.Threshold(*step) for step in later)]
    return dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(levels)


def number(title: str, query: str, *colours: tuple[float, str], unit: str = "short") -> stat.Panel:
    return (
        stat.Panel()
        .title(title)
        .span(4)
        .height(4)
        .unit(unit)
        .graph_mode(BigValueGraphMode.NONE)
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .thresholds(steps("green" if colours else "text", *colours))
        .with_target(Dataquery().ref_id("A").expr(query).instant())
    )


def state(title: str, query: str, zero: tuple[str, str], one: tuple[str, str]) -> stat.Panel:
    """A gauge that is 0 or 1, shown as a word in a colour."""
    words = {"0": model.ValueMappingResult(*zero), "1": model.ValueMappingResult(*one)}
    return number(title, query).text_mode(BigValueTextMode.VALUE).mappings([model.ValueMap(words)])


def lines(title: str, unit: str, queries: dict[str, str], about: str = "") -> timeseries.Panel:
    panel = timeseries.Panel().title(title).description(about).span(8).height(8).unit(unit).min(0)
    for letter, (legend, query) in zip("ABCD", queries.items(), strict=False):
        panel.with_target(Dataquery().ref_id(letter).expr(query).legend_format(legend).range())
    return panel.legend(common.VizLegendOptions().show_legend(True))


def rows(title: str, query: str, *columns: str, value: str = "") -> table.Panel:
    """A table of the query's labels, with its value too if that is given a heading."""
    shown = {"include": {"names": [*columns, *(["Value"] if value else [])]}}
    panel = (
        table.Panel()
        .title(title)
        .span(8)
        .height(8)
        .with_target(Dataquery().ref_id("A").expr(query).instant().format(PromQueryFormat.TABLE))
        .with_transformation(model.DataTransformerConfig("filterFieldsByName", options=shown))
    )
    if value:
        panel.override_by_name("Value", [model.DynamicConfigValue("displayName", value)])
    return panel


def security() -> list[Any]:
    scored, flagged = rate("flowsieve_flows_scored_total"), rate("flowsieve_anomalies_total")
    open_incidents = 'max(flowsieve_stored_incidents{{state="open", severity="{}"}})'
    link = {
        "title": "Open in the console",
        "url": "${__data.fields.console}/#/incidents/${__data.fields.incident}",
        "targetBlank": True,
    }
    silence = "time() - max by (sensor) (flowsieve_sensor_last_seen_timestamp_seconds)"
    unscored = "max by (sensor) (flowsieve_sensor_unscored)"
    sent = "rate(flowsieve_sensor_flows_total[$__rate_interval])"
    colours = heatmap.HeatmapColorOptions().mode(HeatmapColorMode.SCHEME).scheme("Oranges")
    scores = Dataquery().ref_id("A").expr(rate("flowsieve_score_bucket", "le")).range()
    return [
        number("Open severe incidents", open_incidents.format("high"), (1, "red")),
        number("Open medium incidents", open_incidents.format("medium"), (1, "orange")),
        number("Open low incidents", open_incidents.format("low")),
        state("Mode", "max(flowsieve_learning)", ("Scoring", "green"), ("Learning", "blue")),
        state("Alert storm", "max(flowsieve_alert_storm)", ("No", "green"), ("Yes", "red")),
        number("Attack flows in the bank", "max(flowsieve_bank_size)"),
        rows(
            "Worst open incidents",
            "max by (incident, console) (flowsieve_severe_incident_info)",
            "incident",
            "console",
        )
        .no_value("None")
        .override_by_name("incident", [model.DynamicConfigValue("links", [link])])
        .override_by_name("console", [model.DynamicConfigValue("custom.hidden", True)]),
        lines(
            "Incidents in the last hour",
            "short",
            {"{{severity}}": "sum by (severity) (increase(flowsieve_incidents_total[1h]))"},
            "Opened at, or raised to, each severity.",
        ),
        lines(
            "Share of flows flagged",
            "percentunit",
            {"Flagged": f"{flagged} / {scored}", "Asked for": "max(flowsieve_false_alert_ratio)"},
            "With no attack, the two lines should be close.",
        ),
        heatmap.Panel()
        .title("Scores")
        .description("A score of 3 is as unusual as one benign flow in a thousand.")
        .span(8)
        .height(8)
        .color(colours.steps(64).fill("dark-orange").exponent(0.5))
        .filter_values(heatmap.FilterValueRange().le(1e-9))
        .with_target(scores.format(PromQueryFormat.HEATMAP).legend_format("{{le}}")),
        lines(
            "Threshold",
            "none",
            {
                "{{source}}": "max by (source) (flowsieve_source_threshold)",
                "Calibrated": "max(flowsieve_threshold_anchor)",
                "Cap": "max(flowsieve_threshold_cap)",
            },
            "Each source's live threshold. The other two lines are the latest model's.",
        ),
        rows(
            "Features furthest from the training data",
            "sort_desc(topk(10, max by (feature) (flowsieve_feature_drift_ratio)))",
            "feature",
            value="Distance (drifted above 0.3)",
        ),
        lines(
            "Flows by sensor",
            "cps",
            {"{{sensor}}": f"max by (sensor) ({sent})"},
        ),
        rows("Sensors", f"sort_desc({silence})", "sensor", value="Silent for").unit("s"),
        rows("Scoring by sensor", f"sort_desc({unscored})", "sensor", value="1 if unscored"),
        lines("Verdicts", "short", {"{{verdict}}": "max by (verdict) (flowsieve_verdicts)"}),
    ]


def health() -> list[Any]:
    jobs = '{job=~"flowsieve|flowsieve-worker"}'
    latency = rate("flowsieve_request_duration_seconds_bucket", "le")
    firing = 'ALERTS{alertstate="firing", alertname=~"Flowsieve.*"}'
    good, bad = ("Up", "green"), ("Down", "red")
    return [
        number("Replicas up", f"sum(up{jobs})").thresholds(steps("red", (1, "green"))),
        state("Store", "min(flowsieve_store_up)", bad, good),
        state("Flow log", "min(flowsieve_flow_log_up)", bad, good).no_value("Off"),
        number("Flow log size", "max(flowsieve_flow_log_bytes)", unit="bytes"),
        state(
            "Calibration",
            "min(flowsieve_calibration_verified)",
            ("Unverified", "orange"),
            ("Verified", "green"),
        ),
        state(
            "Threshold",
            "max(flowsieve_threshold_at_cap)",
            ("In range", "green"),
            ("Cannot rise further", "orange"),
        ),
        rows(
            "Firing alerts",
            f"count by (alertname, severity) ({firing})",
            "alertname",
            "severity",
            value="Count",
        ).no_value("None"),
        lines(
            "Flows",
            "cps",
            {
                "Scored": rate("flowsieve_flows_scored_total"),
                "With no model": rate("flowsieve_flows_unscored_total"),
                "Rejected": rate("flowsieve_flows_rejected_total"),
                "Suppressed": rate("flowsieve_flows_suppressed_total"),
            },
        ),
        lines(
            "Time to answer POST /score",
            "s",
            {f"p{p}": f"histogram_quantile({p / 100}, {latency})" for p in (50, 90, 99)},
        ),
        lines(
            "Refused requests",
            "reqps",
            {"{{status}}": rate("flowsieve_requests_refused_total", "status")},
        ),
        lines(
            "Stream entries",
            "short",
            {
                "Waiting": "max(flowsieve_stream_lag_entries)",
                "Being scored": "max(flowsieve_stream_pending_entries)",
                "Unreadable, last hour": "max(increase(flowsieve_stream_dead_letters_total[1h]))",
            },
        ),
        lines(
            "Longest wait in the stream",
            "s",
            {"Wait": "max(flowsieve_stream_oldest_entry_seconds)"},
        ),
        lines(
            "CPU",
            "percentunit",
            {"{{instance}}": rate(f"process_cpu_seconds_total{jobs}", "instance")},
        ),
        lines("Memory", "bytes", {"{{instance}}": f"process_resident_memory_bytes{jobs}"}),
        lines("Dropped", "cps", {"{{what}}": rate("flowsieve_dropped_total", "what")}),
        lines(
            "Detections behind the flows",
            "s",
            {"Delay": "max(flowsieve_detections_delay_seconds)"},
            "How long totals wait before they can open an incident.",
        ),
        lines(
            "Running the detections",
            "short",
            {"{{instance}}": "flowsieve_detections_leader"},
            "One process at a time should be at 1.",
        ),
        lines("History size", "bytes", {"History": "max(flowsieve_history_bytes)"}),
        rows("Models", "flowsieve_model_info", "instance", "source", "model", "device").span(24),
    ]


def as_json(name: str, title: str, panels: list[Any]) -> str:
    others = dashboard.DashboardLink("Flowsieve").type(model.DashboardLinkType.DASHBOARDS)
    board = (
        dashboard.Dashboard(f"Flowsieve: {title}")
        .uid(f"flowsieve-{name}")
        .tags(["flowsieve"])
        .link(others.tags(["flowsieve"]).keep_time(True))
        .time("now-1h", "now")
        .refresh("30s")
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
    )
    for position, panel in enumerate(panels, 1):
        board.with_panel(panel.id(position).datasource(SOURCE))
    return json.dumps(board.build(), cls=JSONEncoder, indent=1, sort_keys=True) + "\n"


def prometheus_rule() -> str:
    return (
        "# Generated from prometheus/rules.yml by deploy/generate.py.\n"
        "apiVersion: monitoring.coreos.com/v1\nkind: PrometheusRule\n"
        "metadata: {name: flowsieve}\nspec:\n"
    ) + textwrap.indent((HERE / "prometheus/rules.yml").read_text(), "  ")


def generated() -> dict[Path, str]:
    return {
        HERE / "grafana/dashboards/security.json": as_json("security", "security", security()),
        HERE / "grafana/dashboards/health.json": as_json("health", "service health", health()),
        HERE / "kubernetes/monitoring/rules.yml": prometheus_rule(),
    }


if __name__ == "__main__":
    for path, text in generated().items():
        path.write_text(text)
