"""Prometheus metrics, read from the service when they are scraped."""

from collections.abc import Iterator, Mapping
from itertools import accumulate
from typing import Any

from prometheus_client import CollectorRegistry, Metric, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector

from flowsieve.model.scorer import Scorer
from flowsieve.pipeline.service import Service
from flowsieve.server.activity import SCORE_EDGES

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


class ServiceCollector(Collector):
    def __init__(self, service: Service) -> None:
        self._service = service

    def collect(self) -> Iterator[Metric]:
        yield from self._flows()
        yield from self._incidents()
        yield from self._health()
        detector = self._service.detector
        yield gauge("learning", "1 while there is no model.", detector is None)
        if detector is not None:
            yield from self._model(detector)

    def _flows(self) -> Iterator[Metric]:
        totals, activity = self._service.totals, self._service.activity
        yield counter("flows_scored", "Flows given a score.", totals["scored"])
        yield counter("flows_unscored", "Flows accepted in learning mode.", totals["unscored"])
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
        yield counter(
            "sensor_flows",
            "Flows from the sensor, over all replicas.",
            {(one.name, one.meter): one.flows for one in sensors},
            "sensor",
            "meter",
        )

    def _incidents(self) -> Iterator[Metric]:
        recorder = self._service.recorder
        counts = {
            (state, severity): count
            for state, severities in recorder.counts.items()
            for severity, count in severities.items()
        }
        yield gauge("stored_incidents", "Incidents in the store.", counts, "state", "severity")
        raised = {(severity,): count for severity, count in recorder.raised.items()}
        yield counter(
            "incidents", "Incidents opened at, or raised to, a severity.", raised, "severity"
        )
        severe = {(incident.id,): 1 for incident in recorder.severe}
        yield gauge(
            "severe_incident_info", "The ten worst open severe incidents.", severe, "incident"
        )
        yield counter("flows_suppressed", "Flows kept out of incidents.", recorder.suppressed_flows)

    def _health(self) -> Iterator[Metric]:
        service, flow_log = self._service, self._service.flow_log
        yield gauge(
            "store_up", "1 while the store can be read and written.", not service.store_problem
        )
        yield counter("store_losses", "Times the store was found emptied.", service.store_losses)
        dropped = {
            ("incident_flows",): service.recorder.dropped_flows,
            ("digests",): service.failed_digests,
            ("incidents",): service.incidents.evicted,
            ("eve_events",): service.recorder.dropped_events,
            ("logged_flows",): flow_log.dropped if flow_log else 0,
        }
        yield counter("dropped", "What a bound or a fault has cost.", dropped, "what")
        if flow_log is not None:
            yield gauge("flow_log_bytes", "The flow log's size on disk.", flow_log.size())
            yield gauge("flow_log_up", "1 while the flow log can be written.", not flow_log.problem)
        kinds = [verdict.verdict for verdict in service.verdicts.entries]
        verdicts = {(kind,): kinds.count(kind) for kind in ("attack", "benign")}
        yield gauge("verdicts", "Stored verdicts.", verdicts, "verdict")

    def _model(self, detector: Scorer) -> Iterator[Metric]:
        model, state = detector.model, detector.state
        info = {(model.id, model.schema.meter, model.session.device): 1}
        yield gauge("model_info", "The running model.", info, "model", "meter", "device")
        rate = model.calibration.false_alert_rate
        yield gauge("false_alert_ratio", "The false-alert rate that was asked for.", rate)
        verified = model.calibration.verified
        yield gauge("calibration_verified", "0 if hidden attacks may have skewed it.", verified)
        yield gauge("threshold", "The live threshold.", detector.threshold)
        yield gauge("threshold_anchor", "The calibrated threshold.", detector.rule.anchor)
        yield gauge("threshold_cap", "The highest threshold allowed.", detector.rule.cap)
        yield gauge("threshold_at_cap", "1 if it would need to rise, and may not.", state.at_cap)
        yield gauge("alert_storm", "1 while a storm holds the threshold still.", state.storm)
        yield gauge("bank_size", "Seed and confirmed attack flows.", detector.bank.size)
        yield gauge("bank_matchers", "Matchers made from verdicts.", detector.bank.matcher_count)
        distances = {(name,): value for name, value in detector.drift.distances().items()}
        yield gauge("feature_drift_ratio", "Distance from the training data.", distances, "feature")
        yield gauge("drifted_features", "Features past the drift limit.", len(detector.drifted))


def service_registry(service: Service) -> CollectorRegistry:
    registry = CollectorRegistry()
    registry.register(ServiceCollector(service))
    ProcessCollector(registry=registry)
    return registry
