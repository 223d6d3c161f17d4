# Generated from prometheus/rules.yml by deploy/generate.py.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {name: flowsieve}
spec:
  # Critical alerts page. Warnings wait for working hours. Runbooks are in docs/monitoring.md.
  # Series that come from the store are the same on every replica, so they take max, never sum.
  groups:
    - name: flowsieve-security
      rules:
        - alert: FlowsieveSevereIncident
          expr: max by (incident, console, kind, technique) (flowsieve_severe_incident_info)
          # So that a restart does not resolve it and page again.
          keep_firing_for: 2m
          labels: {severity: critical}
          annotations:
            summary: >-
              Flowsieve has a severe incident{{ with $labels.kind }}: {{ . }}{{ end }}{{ with
              $labels.technique }} (ATT&CK {{ . }}){{ end }}
            description: >-
              Open {{ $labels.console }}/#/incidents/{{ $labels.incident }} for its hosts and
              evidence. Acknowledging or closing it there ends this alert.
            incident_url: "{{ $labels.console }}/#/incidents/{{ $labels.incident }}"
            runbook: docs/monitoring.md#flowsievesevereincident

        - alert: FlowsieveSevereBacklog
          expr: max(flowsieve_stored_incidents{state="open", severity="high"}) > 10
          keep_firing_for: 2m
          labels: {severity: critical}
          annotations:
            summary: "{{ $value }} severe incidents are open"
            description: >-
              Only the ten worst have an alert of their own, so a new one may not page.
              Acknowledge or close some in the console.
            runbook: docs/monitoring.md#flowsieveseverebacklog

        - alert: FlowsieveAlertStorm
          expr: max(flowsieve_alert_storm) == 1
          for: 5m
          keep_firing_for: 5m
          labels: {severity: warning}
          annotations:
            summary: Far more flows are flagged than the false-alert rate explains
            description: >-
              This is a large attack, or traffic that the model has never seen. The threshold is
              held still meanwhile. Start with the largest incident in the console.
            runbook: docs/monitoring.md#flowsievealertstorm

    - name: flowsieve-feed
      rules:
        - alert: FlowsieveFeedSilent
          expr: >-
            sum(rate(flowsieve_flows_scored_total[10m]) + rate(flowsieve_flows_unscored_total[10m]))
            == 0
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: No flows are being accepted
            description: Nothing is being watched. Check the meters, and `flowsieve watch` beside them.
            runbook: docs/monitoring.md#flowsievefeedsilent

        - alert: FlowsieveSensorSilent
          expr: time() - max by (sensor) (flowsieve_sensor_last_seen_timestamp_seconds) > 900
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: Sensor {{ $labels.sensor }} has sent nothing for {{ $value | humanizeDuration }}
            description: >-
              Its part of the network is not being watched. Check its meter, or retire the sensor
              if it is gone for good.
            runbook: docs/monitoring.md#flowsievesensorsilent

        - alert: FlowsieveSensorUnscored
          # With no model at all, the service is learning, as it should on the first day.
          expr: max by (sensor) (flowsieve_sensor_unscored) == 1 and on () min(flowsieve_learning) == 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: No model scores the flows of sensor {{ $labels.sensor }}
            description: >-
              It sends another source than the running models'. Its flows are kept and its hosts
              watched. Train a model for it, or check whether its meter has changed.
            runbook: docs/monitoring.md#flowsievesensorunscored

        - alert: FlowsieveRowsRejected
          expr: >-
            sum(rate(flowsieve_flows_rejected_total[10m]))
            / sum(
              rate(flowsieve_flows_rejected_total[10m])
              + rate(flowsieve_flows_scored_total[10m])
              + rate(flowsieve_flows_unscored_total[10m])
            ) > 0.01
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: "{{ $value | humanizePercentage }} of rows are rejected"
            description: They are not scored. The replies to the sensor give each row's reason.
            runbook: docs/monitoring.md#flowsieverowsrejected

        - alert: FlowsieveRequestsRefused
          expr: sum by (status) (rate(flowsieve_requests_refused_total[5m])) > 0
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: Batches keep being refused with status {{ $labels.status }}
            description: None of their flows is scored. The reply to the sensor names the cause.
            runbook: docs/monitoring.md#flowsieverequestsrefused

        - alert: FlowsieveStreamLag
          expr: max(flowsieve_stream_oldest_entry_seconds) > 120
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: Flows wait {{ $value | humanizeDuration }} in the stream
            description: Workers are down or too few. Sensors are held back once the stream is full.
            runbook: docs/monitoring.md#flowsievestreamlag

        - alert: FlowsieveDeadLetters
          expr: max(increase(flowsieve_stream_dead_letters_total[1h])) > 0
          labels: {severity: warning}
          annotations:
            summary: Stream entries could not be read in the last hour
            description: Their flows were not scored. The workers' logs give the reason.
            runbook: docs/monitoring.md#flowsievedeadletters

    - name: flowsieve-model
      rules:
        - alert: FlowsieveDrift
          expr: max(flowsieve_drifted_features) > 0
          # Night differs from day, so it must last through both.
          for: 24h
          keep_firing_for: 1h
          labels: {severity: warning}
          annotations:
            summary: Traffic has drifted from the training data in {{ $value }} features
            description: If this is the network's new normal, retrain.
            runbook: docs/monitoring.md#flowsievedrift

        - alert: FlowsieveThresholdAtCap
          expr: max(flowsieve_threshold_at_cap) == 1
          for: 30m
          keep_firing_for: 15m
          labels: {severity: warning}
          annotations:
            summary: Over twice the asked share of flows is flagged, and the threshold may not rise
            description: Review the incidents. If they are false, give benign verdicts or retrain.
            runbook: docs/monitoring.md#flowsievethresholdatcap

        - alert: FlowsieveModelLost
          expr: max(flowsieve_learning) == 1 and min(min_over_time(flowsieve_learning[7d])) == 0
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: Flowsieve had a model and is back in learning mode
            description: Flows are accepted and not scored. Check the store, or install the model again.
            runbook: docs/monitoring.md#flowsievemodellost

        - alert: FlowsieveModelsDiffer
          expr: count by (source) (count by (source, model) (flowsieve_model_info)) > 1
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: Replicas are running {{ $value }} different models for {{ $labels.source }}
            description: A flow's score depends on which replica gets it. Run `flowsieve install` again.
            runbook: docs/monitoring.md#flowsievemodelsdiffer

    - name: flowsieve-detections
      rules:
        - alert: FlowsieveDetectionsBehind
          expr: max(flowsieve_detections_delay_seconds) > 120
          for: 5m
          keep_firing_for: 2m
          labels: {severity: critical}
          annotations:
            summary: The detections are {{ $value | humanizeDuration }} behind the flows
            description: >-
              Flows are scored, but incidents open and page that much later. Read the log of the
              process that runs the detections, and check its CPU and disk.
            runbook: docs/monitoring.md#flowsievedetectionsbehind

        - alert: FlowsieveTotalsDropped
          expr: sum(increase(flowsieve_dropped_total{what="totals"}[15m])) > 0
          labels: {severity: critical}
          annotations:
            summary: Flows are being left out of the detections
            description: >-
              Their totals found no room, so an attack among them cannot page. The store is away,
              or the detections are far behind.
            runbook: docs/monitoring.md#flowsievetotalsdropped

        - alert: FlowsieveHistoryDown
          expr: min(flowsieve_history_up) == 0
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: The history cannot be written
            description: The console's notice gives the reason. Check the disk under --data.
            runbook: docs/monitoring.md#flowsievehistorydown

    - name: flowsieve-service
      rules:
        - alert: FlowsieveDown
          # Also true when the job has no targets at all.
          expr: absent(up{job="flowsieve"} == 1)
          for: 2m
          labels: {severity: critical}
          annotations:
            summary: No Flowsieve service can be scraped
            description: No incident can page until it is back. Its log says why it stopped.
            runbook: docs/monitoring.md#flowsievedown

        - alert: FlowsieveReplicaDown
          expr: up{job=~"flowsieve|flowsieve-worker"} == 0 and on () (up{job="flowsieve"} == 1)
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: "{{ $labels.instance }} cannot be scraped"
            description: The other replicas carry its load. Its log says why it stopped.
            runbook: docs/monitoring.md#flowsievereplicadown

        - alert: FlowsieveStoreDown
          expr: min(flowsieve_store_up) == 0
          for: 1m
          keep_firing_for: 1m
          labels: {severity: critical}
          annotations:
            summary: Flowsieve cannot use its store
            description: >-
              Scoring goes on, but new incidents cannot be saved or page, and verdicts are refused.
              Check Redis, its memory and its disk.
            runbook: docs/monitoring.md#flowsievestoredown

        - alert: FlowsieveStoreEmptied
          expr: max(increase(flowsieve_store_losses_total[1h])) > 0
          labels: {severity: warning}
          annotations:
            summary: The store was found empty
            description: >-
              Verdicts were restored from memory, and incidents are lost. Find out why Redis did not
              keep its data.
            runbook: docs/monitoring.md#flowsievestoreemptied

        - alert: FlowsieveDataDropped
          # A store that evicts its least pressing incidents is working as intended. Totals page.
          expr: sum by (what) (increase(flowsieve_dropped_total{what!~"incidents|totals"}[15m])) > 0
          labels: {severity: warning}
          annotations:
            summary: Flowsieve is dropping {{ $labels.what }}
            description: A bound was reached or a write failed. Scoring is not affected.
            runbook: docs/monitoring.md#flowsievedatadropped

        - alert: FlowsieveSlowScoring
          expr: >-
            histogram_quantile(0.9, sum by (le) (rate(flowsieve_request_duration_seconds_bucket[5m])))
            > 2.5
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: Over a tenth of batches take more than 2.5 seconds
            description: The service is short of CPU. Send smaller batches, or add replicas.
            runbook: docs/monitoring.md#flowsieveslowscoring
