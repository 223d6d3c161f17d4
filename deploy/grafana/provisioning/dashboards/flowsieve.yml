apiVersion: 1
providers:
  - name: flowsieve
    folder: Flowsieve
    type: file
    options:
      path: /etc/grafana/dashboards
