global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [rules.yml]

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["alertmanager:9093"]

scrape_configs:
  - job_name: flowsieve
    authorization:
      credentials_file: /run/flowsieve/metrics_token
    # Written by deploy/init.py. Its `console` label is what alerts and dashboards link to.
    file_sd_configs:
      - files: [/run/flowsieve/targets.json]
