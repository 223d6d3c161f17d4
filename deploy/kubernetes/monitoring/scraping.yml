apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {name: flowsieve}
spec:
  # The rules expect the jobs flowsieve and flowsieve-worker.
  jobLabel: app.kubernetes.io/name
  selector:
    matchExpressions:
      - {key: app.kubernetes.io/name, operator: In, values: [flowsieve, flowsieve-worker]}
  podMetricsEndpoints:
    - port: http
      interval: 15s
      authorization:
        credentials: {name: flowsieve, key: flowsieve_metrics_token}
      relabelings:
        # Set this to the console's address as people reach it. Alerts link to it.
        - {targetLabel: console, replacement: "http://localhost:8000"}
