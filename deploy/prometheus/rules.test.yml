# promtool test rules deploy/prometheus/rules.test.yml
# ALERTS is read so that the tests need not repeat every text.
rule_files: [rules.yml]

tests:
  - name: one page for a severe incident on two replicas, which lasts through a restart
    interval: 1m
    input_series:
      - series: flowsieve_severe_incident_info{instance="a", incident="4f", console="https://c.example"}
        values: _ _ 1 1 stale 1 1 stale
      - series: flowsieve_severe_incident_info{instance="b", incident="4f", console="https://c.example"}
        values: _ _ 1 1 stale
    alert_rule_test:
      - {eval_time: 1m, alertname: FlowsieveSevereIncident}
      - eval_time: 2m
        alertname: FlowsieveSevereIncident
        exp_alerts: &severe
          - exp_labels: {severity: critical, incident: 4f, console: "https://c.example"}
            exp_annotations:
              summary: Flowsieve has a severe incident
              description: >-
                Open https://c.example/#/incidents/4f for its hosts and evidence.
                Acknowledging or closing it there ends this alert.
              incident_url: https://c.example/#/incidents/4f
              runbook: docs/monitoring.md#flowsievesevereincident
      - {eval_time: 4m, alertname: FlowsieveSevereIncident, exp_alerts: *severe}
      - {eval_time: 10m, alertname: FlowsieveSevereIncident}

  - name: a page says what kind of attack it is
    interval: 1m
    input_series:
      - series: flowsieve_severe_incident_info{incident="4f", console="https://c.example", kind="beacon", technique="T1071"}
        values: "1"
    alert_rule_test:
      - eval_time: 0m
        alertname: FlowsieveSevereIncident
        exp_alerts:
          - exp_labels: {severity: critical, incident: 4f, console: "https://c.example", kind: beacon, technique: T1071}
            exp_annotations:
              summary: "Flowsieve has a severe incident: beacon (ATT&CK T1071)"
              description: >-
                Open https://c.example/#/incidents/4f for its hosts and evidence.
                Acknowledging or closing it there ends this alert.
              incident_url: https://c.example/#/incidents/4f
              runbook: docs/monitoring.md#flowsievesevereincident

  - name: replicas' counts of severe incidents are not added up
    interval: 1m
    input_series:
      - series: flowsieve_stored_incidents{instance="a", state="open", severity="high"}
        values: 10x4 11x4
      - series: flowsieve_stored_incidents{instance="b", state="open", severity="high"}
        values: 10x4 11x4
      - series: flowsieve_stored_incidents{instance="a", state="closed", severity="high"}
        values: 50x9
    alert_rule_test:
      - {eval_time: 4m, alertname: FlowsieveSevereBacklog}
    promql_expr_test:
      - eval_time: 5m
        expr: count without (alertname, alertstate) (ALERTS{alertname="FlowsieveSevereBacklog", alertstate="firing"})
        exp_samples: [{labels: '{severity="critical"}', value: 1}]

  - name: a short burst is no storm
    interval: 1m
    input_series:
      - series: flowsieve_alert_storm
        values: 1x3 0 1x9
    alert_rule_test:
      - {eval_time: 3m, alertname: FlowsieveAlertStorm}
      - {eval_time: 9m, alertname: FlowsieveAlertStorm}
    promql_expr_test:
      - eval_time: 10m
        expr: count without (alertname, alertstate) (ALERTS{alertname="FlowsieveAlertStorm", alertstate="firing"})
        exp_samples: [{labels: '{severity="warning"}', value: 1}]

  - name: flows in learning mode and a restarted counter are not silence
    interval: 1m
    input_series:
      - series: flowsieve_flows_unscored_total
        values: 0+100x20 0x40
      - series: flowsieve_flows_scored_total
        values: 0x20 0+100x19 1900x20
    alert_rule_test:
      - {eval_time: 20m, alertname: FlowsieveFeedSilent}
      - {eval_time: 40m, alertname: FlowsieveFeedSilent}
      - {eval_time: 52m, alertname: FlowsieveFeedSilent}
    promql_expr_test:
      - eval_time: 56m
        expr: count without (alertname, alertstate) (ALERTS{alertname="FlowsieveFeedSilent", alertstate="firing"})
        exp_samples: [{labels: '{severity="critical"}', value: 1}]

  - name: only the sensor that no replica has heard from is silent
    interval: 1m
    input_series:
      - series: flowsieve_sensor_last_seen_timestamp_seconds{instance="a", sensor="dmz"}
        values: 0x30
      - series: flowsieve_sensor_last_seen_timestamp_seconds{instance="a", sensor="core"}
        values: 0x30
      - series: flowsieve_sensor_last_seen_timestamp_seconds{instance="b", sensor="core"}
        values: 0+60x30
    alert_rule_test:
      - {eval_time: 20m, alertname: FlowsieveSensorSilent}
    promql_expr_test:
      - eval_time: 21m
        expr: count without (alertname, alertstate) (ALERTS{alertname="FlowsieveSensorSilent", alertstate="firing"})
        exp_samples: [{labels: '{severity="warning", sensor="dmz"}', value: 1}]

  - name: half a percent of rows may be rejected, and five may not
    interval: 1m
    input_series:
      - series: flowsieve_flows_scored_total
        values: 0+1000x60
      - series: flowsieve_flows_unscored_total
        values: 0x60
      - series: flowsieve_flows_rejected_total
        values: 0+5x30 200+50x29
    alert_rule_test:
      - {eval_time: 30m, alertname: FlowsieveRowsRejected}
    promql_expr_test:
      - eval_time: 50m
        expr: count without (alertname, alertstate) (ALERTS{alertname="FlowsieveRowsRejected", alertstate="firing"})
        exp_samples: [{labels: '{severity="warning"}', value: 1}]

  - name: one refusal is let pass, and steady ones are not
    interval: 1m
    input_series:
      - series: flowsieve_requests_refused_total{status="401"}
        values: 0 1x29
      - series: flowsieve_requests_refused_total{status="422"}
        values: 0x12 1+1x17
    alert_rule_test:
      - {eval_time: 12m, alertname: FlowsieveRequestsRefused}
    promql_expr_test:
      - eval_time: 25m
        expr: count without (alertname, alertstate) (ALERTS{alertname="FlowsieveRequestsRefused", alertstate="firing"})
        exp_samples: [{labels: '{severity="warning", status="422"}', value: 1}]

  - name: the stream may hold a minute of flows
    interval: 1m
    input_series:
      - series: flowsieve_stream_oldest_entry_seconds{instance="a"}
        values: 70x10 130+60x9
      - series: flowsieve_stream_oldest_entry_seconds{instance="b"}
        values: 70x10 130+60x9
    alert_rule_test:
      - {eval_time: 10m, alertname: FlowsieveStreamLag}
    promql_expr_test:
      - eval_time: 16m
        expr: count without (alertname, alertstate) (ALERTS{alertname="FlowsieveStreamLag", alertstate="firing"})
        exp_samples: [{labels: '{severity="critical"}', value: 1}]

  - name: a new dead letter alerts for an hour
    interval: 1m
    input_series:
      - series: flowsieve_stream_dead_letters_total
        values: 7x5 8x70
    alert_rule_test:
      - {eval_time: 5m, alertname: FlowsieveDeadLetters}
      - {eval_time: 70m, alertname: FlowsieveDeadLetters}
    promql_expr_test:
      - eval_time: 6m
        expr: count without (alertname, alertstate) (ALERTS{alertname="FlowsieveDeadLetters", alertstate="firing"})
        exp_samples: [{labels: '{severity="warning"}', value: 1}]

  - name: drift must last a day
    interval: 1m
    input_series:
      - series: flowsieve_drifted_features
        values: 4x600 0x100 4x1500
    alert_rule_test:
      - {eval_time: 10h, alertname: FlowsieveDrift}
      - {eval_time: 35h, alertname: FlowsieveDrift}
    promql_expr_test:
      - eval_time: 36h
        expr: count without (alertname, alertstate) (ALERTS{alertname="FlowsieveDrift", alertstate="firing"})
        exp_samples: [{labels: '{severity="warning"}', value: 1}]

  - name: the threshold stays at its cap
    interval: 1m
    input_series:
      - series: flowsieve_threshold_at_cap
        values: 0x4 1x40
    alert_rule_test:
      - {eval_time: 34m, alertname: FlowsieveThresholdAtCap}
    promql_expr_test:
      - eval_time: 35m
        expr: count without (alertname, alertstate) (ALERTS{alertname="FlowsieveThresholdAtCap", alertstate="firing"})
        exp_samples: [{labels: '{severity="warning"}', value: 1}]

  - name: learning is an alarm only after there has been a model
    interval: 1m
    input_series:
      - series: flowsieve_learning{instance="a"}
        values: 1x10 0x9 stale
      - series: flowsieve_learning{instance="b"}
        values: _x22 1x10
    alert_rule_test:
      - {eval_time: 10m, alertname: FlowsieveModelLost}
      - {eval_time: 20m, alertname: FlowsieveModelLost}
    promql_expr_test:
      - eval_time: 27m
        expr: count without (alertname, alertstate) (ALERTS{alertname="FlowsieveModelLost", alertstate="firing"})
        exp_samples: [{labels: '{severity="critical"}', value: 1}]

  - name: an install may take a moment to reach every replica
    interval: 1m
    input_series:
      - series: flowsieve_model_info{instance="a", model="old"}
        values: 1x20 stale
      - series: flowsieve_model_info{instance="a", model="new"}
        values: _x21 1x20
      - series: flowsieve_model_info{instance="b", model="old"}
        values: 1x41
    alert_rule_test:
      - {eval_time: 20m, alertname: FlowsieveModelsDiffer}
      - {eval_time: 30m, alertname: FlowsieveModelsDiffer}
    promql_expr_test:
      - eval_time: 36m
        expr: count without (alertname, alertstate) (ALERTS{alertname="FlowsieveModelsDiffer", alertstate="firing"})
        exp_samples: [{labels: '{severity="warning"}', value: 1}]

  - name: each source has a model of its own, and only replicas that disagree on one differ
    interval: 1m
    input_series:
      - series: flowsieve_model_info{instance="a", source="zeek", model="z"}
        values: 1x50
      - series: flowsieve_model_info{instance="b", source="zeek", model="z"}
        values: 1x50
      - series: flowsieve_model_info{instance="a", source="legacy", model="old"}
        values: 1x50
      - series: flowsieve_model_info{instance="b", source="legacy", model="old"}
        values: 1x29 stale
      - series: flowsieve_model_info{instance="b", source="legacy", model="new"}
        values: _x30 1x20
    alert_rule_test:
      - {eval_time: 29m, alertname: FlowsieveModelsDiffer}
    promql_expr_test:
      - eval_time: 46m
        expr: count without (alertname, alertstate) (ALERTS{alertname="FlowsieveModelsDiffer", alertstate="firing"})
        exp_samples: [{labels: '{severity="warning", source="legacy"}', value: 1}]

  - name: an unscored sensor alerts beside a model, and not on the first day
    interval: 1m
    input_series:
      - series: flowsieve_learning{instance="a"}
        values: 1x29 0x30
      - series: flowsieve_sensor_unscored{instance="a", sensor="core"}
        values: 1x29 0x30
      - series: flowsieve_sensor_unscored{instance="a", sensor="branch"}
        values: 1x49 0x10
      - series: flowsieve_sensor_unscored{instance="b", sensor="branch"}
        values: 1x49 0x10
    alert_rule_test:
      - {eval_time: 29m, alertname: FlowsieveSensorUnscored}
      - {eval_time: 44m, alertname: FlowsieveSensorUnscored}
      - {eval_time: 51m, alertname: FlowsieveSensorUnscored}
    promql_expr_test:
      - eval_time: 46m
        expr: count without (alertname, alertstate) (ALERTS{alertname="FlowsieveSensorUnscored", alertstate="firing"})
        exp_samples: [{labels: '{severity="warning", sensor="branch"}', value: 1}]

  - name: the detections may take a moment to change hands, and may not stay behind
    interval: 1m
    input_series:
      - series: flowsieve_detections_delay_seconds{instance="a"}
        values: 0 150 200 0 100x9 130+60x10
      - series: flowsieve_detections_delay_seconds{instance="b"}
        values: 0 150 200 0 100x9 130+60x10
    alert_rule_test:
      - {eval_time: 2m, alertname: FlowsieveDetectionsBehind}
      - {eval_time: 18m, alertname: FlowsieveDetectionsBehind}
    promql_expr_test:
      - eval_time: 20m
        expr: count without (alertname, alertstate) (ALERTS{alertname="FlowsieveDetectionsBehind", alertstate="firing"})
        exp_samples: [{labels: '{severity="critical"}', value: 1}]

  - name: dropped totals page once, whichever replica dropped them
    interval: 1m
    input_series:
      - series: flowsieve_dropped_total{instance="a", what="totals"}
        values: 0x30
      - series: flowsieve_dropped_total{instance="b", what="totals"}
        values: 0x5 900x25
    alert_rule_test:
      - {eval_time: 5m, alertname: FlowsieveTotalsDropped}
      - {eval_time: 6m, alertname: FlowsieveDataDropped}
      - {eval_time: 25m, alertname: FlowsieveTotalsDropped}
    promql_expr_test:
      - eval_time: 6m
        expr: count without (alertname, alertstate) (ALERTS{alertname="FlowsieveTotalsDropped", alertstate="firing"})
        exp_samples: [{labels: '{severity="critical"}', value: 1}]

  - name: one failed write of the history is not an outage
    interval: 1m
    input_series:
      - series: flowsieve_history_up
        values: 1 0 1 0x9
    alert_rule_test:
      - {eval_time: 7m, alertname: FlowsieveHistoryDown}
    promql_expr_test:
      - eval_time: 8m
        expr: count without (alertname, alertstate) (ALERTS{alertname="FlowsieveHistoryDown", alertstate="firing"})
        exp_samples: [{labels: '{severity="warning"}', value: 1}]

  - name: the service is down when its last replica is, whatever the workers do
    interval: 1m
    input_series:
      - series: up{job="flowsieve", instance="a"}
        values: 0x12
      - series: up{job="flowsieve", instance="b"}
        values: 1x6 0x5
      - series: up{job="flowsieve-worker", instance="w"}
        values: 1x12
    alert_rule_test:
      - {eval_time: 6m, alertname: FlowsieveDown}
      - {eval_time: 8m, alertname: FlowsieveDown}
    promql_expr_test:
      - eval_time: 9m
        expr: count without (alertname, alertstate) (ALERTS{alertname="FlowsieveDown", alertstate="firing"})
        exp_samples: [{labels: '{severity="critical"}', value: 1}]

  - name: the service is down when its target has gone
    interval: 1m
    input_series:
      - series: up{job="flowsieve", instance="a"}
        values: 1x4 stale
    alert_rule_test:
      - {eval_time: 4m, alertname: FlowsieveDown}
    promql_expr_test:
      - eval_time: 7m
        expr: count without (alertname, alertstate) (ALERTS{alertname="FlowsieveDown", alertstate="firing"})
        exp_samples: [{labels: '{severity="critical"}', value: 1}]

  - name: a worker is down while the service is up
    interval: 1m
    input_series:
      - series: up{job="flowsieve", instance="a"}
        values: 1x10 0x10
      - series: up{job="flowsieve-worker", instance="w"}
        values: 1 0x20
      - series: up{job="other", instance="x"}
        values: 0x21
    alert_rule_test:
      - {eval_time: 5m, alertname: FlowsieveReplicaDown}
      - {eval_time: 20m, alertname: FlowsieveReplicaDown}
    promql_expr_test:
      - eval_time: 6m
        expr: count without (alertname, alertstate) (ALERTS{alertname="FlowsieveReplicaDown", alertstate="firing"})
        exp_samples: [{labels: '{severity="warning", job="flowsieve-worker", instance="w"}', value: 1}]

  - name: one replica without its store is enough, and a blip is not
    interval: 1m
    input_series:
      - series: flowsieve_store_up{instance="a"}
        values: 1 0 1 1 0x5
      - series: flowsieve_store_up{instance="b"}
        values: 1x9
    alert_rule_test:
      - {eval_time: 1m, alertname: FlowsieveStoreDown}
      - {eval_time: 3m, alertname: FlowsieveStoreDown}
    promql_expr_test:
      - eval_time: 5m
        expr: count without (alertname, alertstate) (ALERTS{alertname="FlowsieveStoreDown", alertstate="firing"})
        exp_samples: [{labels: '{severity="critical"}', value: 1}]

  - name: the store is found empty
    interval: 1m
    input_series:
      - series: flowsieve_store_losses_total
        values: 0x5 1x70
    alert_rule_test:
      - {eval_time: 5m, alertname: FlowsieveStoreEmptied}
      - {eval_time: 70m, alertname: FlowsieveStoreEmptied}
    promql_expr_test:
      - eval_time: 6m
        expr: count without (alertname, alertstate) (ALERTS{alertname="FlowsieveStoreEmptied", alertstate="firing"})
        exp_samples: [{labels: '{severity="warning"}', value: 1}]

  - name: lost events alert, and evicted incidents do not
    interval: 1m
    input_series:
      - series: flowsieve_dropped_total{what="incidents"}
        values: 0+9x30
      - series: flowsieve_dropped_total{what="eve_events"}
        values: 0x5 3x25
    alert_rule_test:
      - {eval_time: 5m, alertname: FlowsieveDataDropped}
      - {eval_time: 25m, alertname: FlowsieveDataDropped}
    promql_expr_test:
      - eval_time: 6m
        expr: count without (alertname, alertstate) (ALERTS{alertname="FlowsieveDataDropped", alertstate="firing"})
        exp_samples: [{labels: '{severity="warning", what="eve_events"}', value: 1}]

  - name: a twentieth of batches may be slow, and a half may not
    interval: 1m
    input_series:
      - series: flowsieve_request_duration_seconds_bucket{le="2.5"}
        values: 0+95x20 1950+50x29
      - series: flowsieve_request_duration_seconds_bucket{le="10.0"}
        values: 0+100x50
      - series: flowsieve_request_duration_seconds_bucket{le="+Inf"}
        values: 0+100x50
    alert_rule_test:
      - {eval_time: 20m, alertname: FlowsieveSlowScoring}
    promql_expr_test:
      - eval_time: 40m
        expr: count without (alertname, alertstate) (ALERTS{alertname="FlowsieveSlowScoring", alertstate="firing"})
        exp_samples: [{labels: '{severity="warning"}', value: 1}]
