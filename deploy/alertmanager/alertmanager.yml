# Routing in live mode. deploy/init.py fills in the two marked lists from the settings they name.
# Other kinds of receiver, such as pagerduty_configs or slack_configs, can be added beside them.
receivers:
  - name: pages
    webhook_configs: [] # FLOWSIEVE_WEBHOOK_URL
  - name: warnings
    webhook_configs: [] # FLOWSIEVE_WARNING_WEBHOOK_URL

route:
  receiver: warnings
  group_by: [alertname]
  group_wait: 1m
  group_interval: 5m
  repeat_interval: 24h
  routes:
    - matchers: [severity="critical"]
      receiver: pages
      # Pagers fold a group into one page, so a new incident must not join an acknowledged one.
      group_by: [alertname, incident]
      group_wait: 10s
      group_interval: 1m
      repeat_interval: 4h

# A cause mutes its symptoms. Nothing mutes a severe incident.
inhibit_rules:
  - source_matchers: [alertname="FlowsieveDown"]
    target_matchers: [alertname="FlowsieveFeedSilent"]
  # Sensors' last-seen times are read from the store.
  - source_matchers: [alertname=~"FlowsieveStoreDown|FlowsieveFeedSilent"]
    target_matchers: [alertname="FlowsieveSensorSilent"]
  - source_matchers: [alertname="FlowsieveStoreDown"]
    target_matchers: [alertname=~"FlowsieveStreamLag|FlowsieveModelsDiffer"]
  - source_matchers: [alertname="FlowsieveStoreDown"]
    target_matchers: [alertname=~"FlowsieveDetectionsBehind|FlowsieveTotalsDropped"]
  - source_matchers: [alertname="FlowsieveSensorSilent"]
    target_matchers: [alertname="FlowsieveSensorUnscored"]
    equal: [sensor]
  # These three keep their last value while no flows arrive.
  - source_matchers: [alertname="FlowsieveFeedSilent"]
    target_matchers: [alertname=~"FlowsieveAlertStorm|FlowsieveDrift|FlowsieveThresholdAtCap"]
