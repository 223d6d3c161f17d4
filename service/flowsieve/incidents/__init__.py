"""From flagged flows to a short queue of incidents."""
