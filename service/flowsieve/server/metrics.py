"""Prometheus metrics, read from the process when they are scraped."""

from collections.abc import Iterator, Mapping
from itertools import accumulate
from typing import Any

from prometheus_client import CollectorRegistry, Metric, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector

from flowsieve.model.scorer import Scorer
from flowsieve.server.activity import SCORE_EDGES
from flowsieve.server.node import Node

#: One value, or a value for each tuple of labels.
Series = float | Mapping[Any, float]


def _family(
    kind: type[CounterMetricFamily | GaugeMetricFamily],
    name: str,
    text: str,
    series: Series,
    labels: tuple[str, ...],
) -> Metric:
    family = kind(f"flowsieve_{name}", text, labels=labels)
    for values, value in (series if isinstance(series, Mapping) else {(): series}).items():
        family.add_metric(values, value)
    return family


def counter(name: str, text: str, series: Series, *labels: str) -> Metric:
    return _family(CounterMetricFamily, name, text, series, labels)


def gauge(name: str, text: str, series: Series, *labels: str) -> Metric:
    return _family(GaugeMetricFamily, name, text, series, labels)


class _NodeCollector(Collector):
    def __init__(self, node: Node) -> None:
        self._node = node

    def collect(self) -> Iterator[Metric]:
        yield from self._flows()
        yield from self._incidents()
        yield from self._health()
        scorers = self._node.engine.models.running.scorers
        yield gauge("learning", "1 while there is no model.", not scorers)
        if scorers:
            yield from _models(scorers)

    def _flows(self) -> Iterator[Metric]:
        totals, activity = self._node.intake.counts, self._node.activity
        yield counter("flows_scored", "Flows given a score.", totals["scored"])
        yield counter("flows_unscored", "Flows of a source with no model.", totals["unscored"])
        yield counter("flows_rejected", "Rows rejected for a bad value.", totals["rejected"])
        yield counter("anomalies", "Flows at or above the threshold.", totals["flagged"])
        edges = [*map(str, SCORE_EDGES), "+Inf"]
        buckets = list(zip(edges, accumulate(activity.histogram.tolist()), strict=True))
        yield HistogramMetricFamily("flowsieve_score", "Scores.", buckets, activity.score_sum)
        sensors = activity.sensors.values()
        yield gauge(
            "sensor_last_seen_timestamp_seconds",
            "When any replica last had flows from the sensor.",
            {(one.name,): one.last_seen for one in sensors},
            "sensor",
        )
        yield gauge(
            "sensor_delay_seconds",
            "How long after their end the sensor's latest flows arrived.",
            {(one.name,): one.delay for one in sensors if one.delay is not None},
            "sensor",
        )
        yield gauge(
            "sensor_clock_error_seconds",
            "How far the sensor's clock is ahead, or behind if negative.",
            {(one.name,): one.clock_error for one in sensors if one.clock_error is not None},
            "sensor",
        )
        modelled = self._node.engine.models.running.scorers
        yield gauge(
            "sensor_unscored",
            "1 while the sensor sends flows of a source that has no model.",
            {(one.name,): one.is_unscored(modelled) for one in sensors},
            "sensor",
        )
        yield counter(
            "sensor_flows",
            "Flows from the sensor, over all replicas.",
            {(one.name, one.meter): one.flows for one in sensors},
            "sensor",
            "meter",
        )

    def _incidents(self) -> Iterator[Metric]:
        overview = self._node.overview
        counts = {
            (state, severity): count
            for state, severities in overview.counts.items()
            for severity, count in severities.items()
        }
        yield gauge("stored_incidents", "Incidents in the store.", counts, "state", "severity")
        raised = {(severity,): count for severity, count in self._node.leader.raised.items()}
        yield counter(
            "incidents", "Incidents opened at, or raised to, a severity.", raised, "severity"
        )
        severe = {(one.id, one.kind, one.technique or ""): 1 for one in overview.severe}
        yield gauge(
            "severe_incident_info",
            "The ten worst open severe incidents.",
            severe,
            "incident",
            "kind",
            "technique",
        )
        yield counter(
            "flows_suppressed",
            "Flows kept out of incidents.",
            self._node.engine.incidents.suppressed,
        )

    def _health(self) -> Iterator[Metric]:
        node, flow_log, overview = self._node, self._node.engine.flow_log, self._node.overview
        is_up = not node.jobs.store_problem
        yield gauge("store_up", "1 while the store can be read and written.", is_up)
        yield counter("store_losses", "Times the store was found emptied.", node.store_losses)
        dropped = {
            ("totals",): node.intake.dropped["flows"],
            ("incident_flows",): node.intake.dropped["flagged"],
            ("digests",): node.intake.dropped["groups"],
            ("detection_rounds",): node.leader.failed_rounds,
            ("incidents",): node.engine.incidents.evicted,
            ("eve_events",): node.leader.dropped_events,
            ("logged_flows",): flow_log.dropped if flow_log else 0,
        }
        yield counter("dropped", "What a bound or a fault has cost.", dropped, "what")
        if flow_log is not None:
            yield gauge("flow_log_bytes", "The flow log's size on disk.", flow_log.size())
            yield gauge("flow_log_up", "1 while the flow log can be written.", not flow_log.problem)
        is_leader, progress = node.leader.lease.is_held, overview.progress
        yield gauge("detections_leader", "1 in the process that runs the detections.", is_leader)
        yield gauge("detections_delay_seconds", "How long totals wait for them.", overview.delay)
        yield gauge("history_bytes", "The history's size on disk.", progress.size)
        yield gauge("history_up", "1 while the history can be written.", not progress.problem)
        kinds = [verdict.verdict for verdict in node.engine.verdicts.entries]
        verdicts = {(kind,): kinds.count(kind) for kind in ("attack", "benign")}
        yield gauge("verdicts", "Stored verdicts.", verdicts, "verdict")


def _models(scorers: Mapping[str, Scorer]) -> Iterator[Metric]:
    """A series with no source is the worst of the models', or else the latest model's."""
    every = list(scorers.values())
    latest, models = every[-1], {source: one.model for source, one in scorers.items()}
    info = {(m.id, m.schema.meter, m.session.device, source): 1 for source, m in models.items()}
    yield gauge("model_info", "The running models.", info, "model", "meter", "device", "source")
    rate = latest.model.calibration.false_alert_rate
    yield gauge("false_alert_ratio", "The false-alert rate that was asked for.", rate)
    verified = all(one.model.calibration.verified for one in every)
    yield gauge("calibration_verified", "0 if hidden attacks may have skewed it.", verified)
    yield gauge("threshold", "The live threshold.", latest.threshold)
    thresholds = {(source,): one.threshold for source, one in scorers.items()}
    yield gauge("source_threshold", "Each source's live threshold.", thresholds, "source")
    yield gauge("threshold_anchor", "The calibrated threshold.", latest.rule.anchor)
    yield gauge("threshold_cap", "The highest threshold allowed.", latest.rule.cap)
    at_cap, storm = any(one.state.at_cap for one in every), any(one.state.storm for one in every)
    yield gauge("threshold_at_cap", "1 if it would need to rise, and may not.", at_cap)
    yield gauge("alert_storm", "1 while a storm holds the threshold still.", storm)
    yield gauge("bank_size", "Known attack flows.", sum(one.bank.size for one in every))
    matchers = sum(one.bank.matcher_count for one in every)
    yield gauge("bank_matchers", "Matchers made from verdicts.", matchers)
    distances = sorted(pair for one in every for pair in one.drift.distances().items())
    furthest = {(name,): distance for name, distance in distances}
    yield gauge("feature_drift_ratio", "Distance from the training data.", furthest, "feature")
    drifted = sum(len(one.drifted) for one in every)
    yield gauge("drifted_features", "Features past the drift limit.", drifted)


def node_registry(node: Node) -> CollectorRegistry:
    registry = CollectorRegistry()
    registry.register(_NodeCollector(node))
    ProcessCollector(registry=registry)
    return registry
