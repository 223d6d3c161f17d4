# The demo's alerts show in Alertmanager's own page, and go nowhere else.
route:
  receiver: nobody
  group_by: [alertname]
receivers:
  - name: nobody
