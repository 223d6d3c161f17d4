"""What is remembered of the traffic: flows, conversation totals and baselines."""
